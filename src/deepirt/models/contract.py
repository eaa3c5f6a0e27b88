"""The contract that every model keeps."""

import importlib
import inspect
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError

State = tuple[Tensor, ...]  # each [students, ...], with a shape that history does not change
_CLASSES: dict[str, type["Model"]] = {}


class Prediction(NamedTuple):
    """Step t uses the question at t and the answers before t, nothing else."""

    logit: Tensor  # [steps]
    state: State  # after each student's last answer
    ability: Tensor | None = None  # [steps], on the logit scale
    difficulty: Tensor | None = None
    mastery: Tensor | None = None  # BKT's chance that the skill is known


class Model(nn.Module):
    """Subclasses take `(vocabulary, *, plain values)` and implement `forward`."""

    prefers: ClassVar[str] = "item"  # what data.tag=auto tells apart: item, skill or both
    arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        _CLASSES[class_name(cls)] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Defaults are recorded too, so that a saved model outlives a change of them.
        model = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(model, *args, **kwargs)
        bound.apply_defaults()
        model.arguments = {}
        for name, value in bound.arguments.items():
            if name not in ("self", "vocabulary"):
                rest = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
                model.arguments |= value if rest else {name: value}
        return model

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        """Predicts each step, going on from `state`, or from students with no history."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(self(batch).logit, batch)  # equation 15

    def ask(self, questions: Bags, state: State | None = None) -> Prediction:
        """Each student's next prediction for each question, as [students, questions].

        This way gives each pair a copy of the state; models override it to be faster.
        """
        students, size = len(state[0]) if state else 1, questions.size
        each = torch.arange(size).repeat(students)
        steps = torch.arange(len(each) + 1)
        batch = Batch(steps, each, each, torch.zeros(len(each)), questions, questions)
        copies = state and tuple(part.repeat_interleave(size, 0) for part in state)
        return reshaped(self(batch, copies), students, size)

    def ask_each(self, questions: Bags, state: State | None, chosen: Tensor) -> Prediction:
        """As `ask`, for each student's own `chosen` questions [students, any]."""
        logit, _, *parts = self.ask(questions, state)
        own = torch.arange(len(logit))[:, None], chosen  # without a state, all are one new student
        return Prediction(logit[own], (), *(p if p is None else p[own] for p in parts))

    def state_size(self) -> int:
        """Roughly how many numbers a student's state holds, where that limits a batch."""
        return 1

    def fused(self) -> Any:
        """A way to this model's gradients that is faster than autograd, if it has one."""
        return None

    def replayable(self) -> bool:
        """Whether `loss` averages by `batch.mean`, and reads no tensor's values on the host."""
        return False

    def stepper(self) -> Any:
        """A way to take one student's single step that is faster than `forward`, if it has one."""
        return None

    def tag_values(self) -> dict[str, Any]:
        """Fitted values worth showing, each [Q + 1] by tag, beyond the difficulty."""
        return {}

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def cross_entropy(logit: Tensor, batch: Batch) -> Tensor:
    return batch.mean(F.binary_cross_entropy_with_logits(logit, batch.correct, reduction="none"))


def reshaped(prediction: Prediction, students: int, questions: int) -> Prediction:
    logit, _, *parts = prediction
    shape = students, questions
    return Prediction(logit.view(shape), (), *(p if p is None else p.view(shape) for p in parts))


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def find_class(name: str) -> type[Model]:
    """Only a `Model` is ever found, so a name in a file cannot make anything else run."""
    if name not in _CLASSES:
        try:
            importlib.import_module(name.rpartition(".")[0])
        except (ImportError, ValueError) as error:
            raise DeepIRTError(
                f"Cannot import the model {name} ({error}). Install its package, or add its "
                "folder to PYTHONPATH."
            ) from error
    if name not in _CLASSES:
        raise DeepIRTError(f"{name} is not a subclass of deepirt.Model. Check model._target_.")
    return _CLASSES[name]
