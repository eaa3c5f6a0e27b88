"""The contract that every model keeps."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import torch
from numpy import ndarray
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch, Sequences
from deepirt.data.inputs import Inputs
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary

State = tuple[Tensor, ...]  # each [students, ...]
# What is known when questions are asked: inputs as [students], item inputs as [questions, ...].
Known = Mapping[str, Tensor]
OUTPUTS = ("logit", "ability", "difficulty", "mastery")  # a prediction's fields, but for the state
DEFINED: dict[str, type["Model"]] = {}  # every model class that this process has, by its full name


class Prediction(NamedTuple):
    """Step t uses what is known when question t is shown, and nothing else."""

    logit: Tensor  # [steps]
    state: State  # after each student's last answer
    ability: Tensor | None = None  # [steps], on the logit scale
    difficulty: Tensor | None = None
    mastery: Tensor | None = None  # BKT's chance that the skill is known

    def map(self, function: Callable[[Tensor], Tensor]) -> "Prediction":
        """With `function` applied to each output, and no state."""
        optional = self.ability, self.difficulty, self.mastery
        mapped = [None if output is None else function(output) for output in optional]
        return Prediction(function(self.logit), (), *mapped)


class Model(nn.Module):
    """Subclasses take `(vocabulary, *, plain values)` and implement `forward`.

    Attributes:
        prefers: What `data.tag=auto` tells apart: "item", "skill" or "both".
        inputs: The numbers for each answer that `batch.inputs` is to hold, and whether each is
            known "before" or "after" its answer: time, stamp, duration, hints, errors, or any
            numeric column of the log. They are NaN where a log lacks them.
        item_inputs: The vectors for each item that `batch.inputs` is to hold: columns of the item
            table, or "item_key", an int64 that identifies the item.
        state_grows: Whether the state's shape depends on the history.
        measures_difficulty: Whether `difficulty` is the item's whole difficulty even though a new
            student's ability varies by item, because it is fitted apart from the ability.
        skips_state: Whether `forward` builds no state for a batch that needs none, so that
            `state_size` does not limit such a batch.
        ask_cost: Roughly how many times as long as Deep-IRT it takes over a question. A report
            follows fewer students answer by answer where this is high.
        training_window: What stands in for a null `data.window`; None is a whole history. `prepare`
            may set it, if the arrays that it returns hold what a step needs of its history.
    """

    prefers: ClassVar[str] = "item"
    inputs: ClassVar[Mapping[str, str]] = {}
    item_inputs: ClassVar[tuple[str, ...]] = ()
    state_grows: ClassVar[bool] = False
    measures_difficulty: ClassVar[bool] = False
    skips_state: ClassVar[bool] = False
    ask_cost: ClassVar[int] = 1
    training_window: int | None = None
    arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        DEFINED[class_name(cls)] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Defaults are recorded too, so that a saved model outlives a change of them.
        model = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(model, *args, **kwargs)
        bound.apply_defaults()
        model.arguments = {}
        for name, value in bound.arguments.items():
            if bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                model.arguments |= value
            elif name not in ("self", "vocabulary"):
                model.arguments[name] = value
        return model

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        """Predicts each step, going on from `state`, or from students with no history."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        """What training lowers."""
        return cross_entropy(self(batch).logit, batch)  # equation 15

    def prepare(self, data: Sequences, train: Part) -> Mapping[str, ndarray] | None:
        """Called once before fitting, to take statistics of the `train` answers into buffers.

        May return arrays with a row for each of the log's answers, which training batches then
        also carry in `batch.inputs`.
        """
        return None

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        """Each student's next prediction for each question, as [students, questions].

        This way runs `forward` on a copy of the state for each pair. An override may be faster,
        and is used once it has proved equal. Only a model that declares inputs is passed any.
        """
        students = len(state[0]) if state else 1
        question = torch.arange(questions.size).repeat(students)
        steps = len(question)
        known = inputs_of_pairs(self, inputs, students, questions.size)
        # Each pair is a student with a single step, whose result nothing reads.
        offsets = torch.arange(steps + 1)
        batch = Batch(offsets, question, question, torch.zeros(steps), questions, questions, known)
        copies = state and tuple(part.repeat_interleave(questions.size, 0) for part in state)
        return reshaped(self(batch, copies), students, questions.size)

    def ask_each(self, questions: Bags, state: State | None, chosen: Tensor) -> Prediction:
        """As `ask`, for each student's own `chosen` questions [students, any].

        Worth overriding where asking every question of every student is slow.
        """
        return of_chosen(self.ask(questions, state), chosen)

    def state_size(self) -> int:
        """Roughly how many numbers a student's state holds, where that limits a batch."""
        return 1

    def replayable(self) -> bool:
        """Whether to try CUDA graphs: `loss` averages by `batch.mean`, and reads no tensor's
        values on the host."""
        return False

    def tag_values(self) -> dict[str, Any]:
        """Fitted values worth showing, each [Q + 1] by tag, beyond the difficulty."""
        return {}

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def inputs_of(*models: Model | type[Model]) -> Inputs:
    """All that these models declare."""
    by_answer = {name: known for model in models for name, known in model.inputs.items()}
    by_item = dict.fromkeys(name for model in models for name in model.item_inputs)
    return Inputs(by_answer, tuple(by_item))


def sequences_for(model: Model, log: Log) -> Sequences:
    return Sequences(log, model.vocabulary, inputs_of(model))


def cross_entropy(logit: Tensor, batch: Batch) -> Tensor:
    return batch.mean(F.binary_cross_entropy_with_logits(logit, batch.correct, reduction="none"))


def reshaped(prediction: Prediction, students: int, questions: int) -> Prediction:
    return prediction.map(lambda output: output.reshape(students, questions))


def every_question(questions: Bags, state: State | None) -> Tensor:
    """The `chosen` [students, questions] with which `ask_each` does the work of `ask`."""
    students = len(state[0]) if state else 1
    return torch.arange(questions.size).expand(students, -1)


def inputs_of_pairs(
    model: Model, inputs: Known | None, students: int, asked: int
) -> dict[str, Tensor]:
    """For `asked` questions to each student. What is known only after an answer is NaN."""
    known = dict(inputs or {})
    for name, when in model.inputs.items():
        if when == "before":
            known[name] = known[name].repeat_interleave(asked)
        else:
            kind = torch.float64 if name == "stamp" else torch.float32
            known[name] = torch.full((students * asked,), torch.nan, dtype=kind)
    return known


def of_chosen(asked: Prediction, chosen: Tensor) -> Prediction:
    """From [students, questions] to each student's `chosen` ones. One row may serve them all."""
    student = torch.arange(len(asked.logit))[:, None]
    return asked.map(lambda output: output[student, chosen])


def for_every_pair(head: Callable[[Tensor, Tensor], Prediction], knowledge: Tensor) -> Prediction:
    """Runs `head(knowledge, question)` on knowledge [students, questions, width]."""
    students, questions, _ = knowledge.shape
    question = torch.arange(questions).repeat(students)
    return reshaped(head(knowledge.flatten(0, 1), question), students, questions)


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def is_ours(name: str) -> bool:
    """Whether a class's full name is within this package's models."""
    return name.startswith("deepirt.models.")
