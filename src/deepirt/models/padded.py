"""Models whose `forward` takes padded [students, T] tensors, as in pyKT."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_count
from deepirt.models import padded_windows
from deepirt.models.contract import (
    OUTPUTS,
    Known,
    Model,
    Prediction,
    State,
    every_question,
    inputs_of_pairs,
    reshaped,
)
from deepirt.models.layers import TagEmbedding
from deepirt.models.padded_history import History, Ids, QuestionIds


class Padded(NamedTuple):
    """Windows of students' answers, oldest first, and then zeros. Ids count from 0.

    Where a model tells apart one kind of tag, `item` and `skill` both hold that kind.
    """

    item: Tensor  # [students, T]; an unseen item has the id of a known one with its skill
    skill: Tensor  # [students, T]; of several skills, the one with the most training answers
    correct: Tensor  # [students, T], 0 or 1, as int64
    mask: Tensor  # [students, T], False for padding
    unseen: Tensor  # [students, T], True where `item` only stands in
    skills: Tensor  # [students, T, any], all of a question's skills
    shares: Tensor  # [students, T, any], which sum to 1 over those skills
    inputs: Mapping[str, Tensor]  # what the model declares, each [students, T, ...]
    position: Tensor  # [1 or students, T], in the window
    # None, unless the model `takes_candidates` and is asked several questions at once. Then they
    # follow a history of H steps, and this [students, T, H] says which of those each step may read.
    visible: Tensor | None = None

    def mean_of_skills(self, embed: Callable[[Tensor], Tensor]) -> Tensor:
        """The mean of `embed(skill)` over each question's skills: [students, T, width]."""
        if self.skills.shape[2] == 1:
            return embed(self.skill)
        return (embed(self.skills) * self.shares[..., None]).sum(2)


class IdEmbedding(TagEmbedding):
    """As torch's Embedding. In a long table, training updates only the rows that a batch uses."""

    def forward(self, ids: Tensor) -> Tensor:  # type: ignore[override]
        return self.rows(ids.flatten() + 1).unflatten(0, ids.shape)


class PaddedModel(Model):
    """Subclasses implement `forward(batch)`, from a `Padded` to logits [students, T].

    Calling the model takes a ragged batch and a state, like any other. It cuts them into windows,
    and runs `forward` on those. The state is a student's latest answers themselves.

    Args:
        window: The most steps that `forward` gets.
        stride: How far a full window moves on at a time; half a window by default. With 1, each
            prediction has a window of its own, which ends at it.

    Attributes:
        n_items: How many ids `batch.item` has.
        n_skills: How many ids `batch.skill` has.
        full_windows: Whether T is always `window`. Otherwise it is from 2 up to `window`.
        takes_candidates: Whether `forward` goes by `batch.position` and `batch.visible`. Then one
            pass over a history serves all the questions asked after it.
    """

    prefers = "both"
    state_grows = True
    ask_cost = 8
    full_windows: ClassVar[bool] = False
    takes_candidates: ClassVar[bool] = False

    def __init__(
        self, vocabulary: Vocabulary, *, window: int = 200, stride: int | None = None
    ) -> None:
        super().__init__(vocabulary)
        check_count("model.window", window, least=2)
        stride = window // 2 if stride is None else stride
        check_count("model.stride", stride, most=window - 1)
        self.window = window
        self.stride = stride
        self.n_items = len(vocabulary.item_tags) or vocabulary.size
        self.n_skills = len(vocabulary.skill_tags) or vocabulary.size
        self._question_ids = QuestionIds(vocabulary)

    def forward(self, batch: Padded) -> Tensor | Prediction:  # type: ignore[override]
        """The logit of a right answer at each step, from its question and the steps before it.

        To give an ability and a difficulty too, return a `Prediction` of such tensors.
        """
        raise NotImplementedError

    def __call__(self, batch: Batch, state: State | None = None) -> Prediction:
        steps = self._steps(batch.questions, batch.question, batch.correct, batch.inputs)
        history = History(state, steps, batch.students)
        offsets = batch.offsets.numpy(force=True)
        prediction = self._predict(history, offsets, np.arange(batch.students))
        if self.training:
            return prediction
        return prediction._replace(state=history.state_after(offsets, self.window - 1))

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        return self.ask_each(questions, state, every_question(questions, state), inputs)

    def ask_each(
        self, questions: Bags, state: State | None, chosen: Tensor, inputs: Known | None = None
    ) -> Prediction:
        """Each pair is one more step after its student's history, whose result nothing reads."""
        students, asked = chosen.shape
        pairs = students * asked
        known = inputs_of_pairs(self, inputs, students, asked)
        steps = self._steps(questions, chosen.flatten(), torch.zeros(pairs), known)
        history = History(state, steps, students)
        if self.takes_candidates:
            return self._predict_candidates(history, asked)
        student = np.arange(students).repeat(asked)
        return reshaped(self._predict(history, np.arange(pairs + 1), student), students, asked)

    def _steps(
        self, questions: Bags, question: Tensor, correct: Tensor, inputs: Known
    ) -> list[Tensor]:
        """A row for each step: the fields of `Ids`, the result, and then the inputs."""
        columns = [ids[question] for ids in self._question_ids(questions)]
        columns.append(correct.long())
        columns += [inputs[name] for name in self.inputs]
        columns += [inputs[name][question] for name in self.item_inputs]
        return columns

    def _padded(self, columns: list[Tensor], mask: Tensor) -> Padded:
        """From columns in the order of `_steps`."""
        ids = Ids(*columns[: len(Ids._fields)])
        correct, *inputs = columns[len(Ids._fields) :]
        return Padded(
            item=ids.item,
            skill=ids.skills[..., 0].contiguous(),
            correct=correct,
            mask=mask,
            unseen=ids.unseen,
            skills=ids.skills,
            shares=ids.shares,
            inputs=dict(zip([*self.inputs, *self.item_inputs], inputs, strict=True)),
            position=torch.arange(mask.shape[1], device=mask.device)[None],
        )

    def _predict(self, history: History, offsets: ndarray, student: ndarray) -> Prediction:
        """For runs of new steps, from offsets[r] up to offsets[r + 1], which are student[r]'s."""
        windows = padded_windows.cut(offsets, history.answers[student], self.window, self.stride)
        device = history.device
        sorts = device.type == "cpu" and not self.full_windows  # a GPU prefers one large call
        groups = padded_windows.group(windows.length, self.window, sorts, limited=not self.training)
        found = []
        first_output = np.empty(len(windows.length), np.int64)  # of each window, once joined
        outputs = 0
        for group in groups:
            length = windows.length[group, None]
            T = self.window if self.full_windows else max(2, int(length.max()))
            run = windows.run[group, None]
            time = windows.start[group, None] + np.arange(T)
            is_real = np.arange(T) < length
            columns = history.at(student[run], offsets[run], time, is_real)
            batch = self._padded(columns, torch.from_numpy(is_real).to(device))
            prediction = _checked(super().__call__(batch), batch.mask.shape)
            found.append(prediction.map(torch.flatten))
            first_output[group] = outputs + T * np.arange(len(group))
            outputs += is_real.size

        wanted = torch.from_numpy(first_output[windows.of_step] + windows.position).to(device)
        return _joined(found).map(lambda output: output.index_select(0, wanted))

    def _predict_candidates(self, history: History, asked: int) -> Prediction:
        """Each student has `asked` new steps, all of them candidates for the next."""
        answers = history.answers[:, None]
        start = padded_windows.start_of(answers, self.window, self.stride)
        length = answers - start
        H = max(1, int(length.max()))
        time = np.hstack([start + np.arange(H), answers + np.arange(asked)])
        position = np.minimum(time - start, length)  # every candidate is right after the history
        is_real = (time < answers) | (np.arange(H + asked) >= H)
        found = []
        size = max(1, padded_windows.MOST_STEPS // (H + asked))
        for at in range(0, len(answers), size):
            own = slice(at, at + size)
            student = np.arange(len(answers))[own, None]
            columns = history.at(student, student * asked, time[own], is_real[own])
            batch = self._padded(columns, torch.from_numpy(is_real[own]))
            own_position = torch.from_numpy(position[own])
            visible = torch.arange(H) < own_position[..., None]
            batch = batch._replace(position=own_position, visible=visible)
            found.append(_checked(super().__call__(batch), batch.mask.shape))
        return _joined(found).map(lambda output: output[:, H:])


def _joined(predictions: list[Prediction]) -> Prediction:
    joined = {}
    for name in OUTPUTS:
        parts = [getattr(prediction, name) for prediction in predictions]
        if parts[0] is not None:
            joined[name] = torch.cat(parts)
    return Prediction(state=(), **joined)


def _checked(output: Any, shape: torch.Size) -> Prediction:
    prediction = output if isinstance(output, Prediction) else Prediction(output, ())
    if not torch.is_tensor(prediction.logit):
        raise DeepIRTError(
            f"The model's `forward` returns a {type(prediction.logit).__name__}. Return the "
            "logits alone, as a tensor [students, T]."
        )
    for name in OUTPUTS:
        values = getattr(prediction, name)
        if values is not None and values.shape != shape:
            raise DeepIRTError(
                f"The model's `forward` gives the {name} the shape {list(values.shape)}, for a "
                f"batch of {list(shape)}. Give one number for each step, the first included."
            )
    return prediction
