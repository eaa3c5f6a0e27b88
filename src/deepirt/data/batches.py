"""Ragged batches: flat arrays and offsets, with each distinct question and answer listed once."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data import inputs as model_inputs
from deepirt.data.collate import collate
from deepirt.data.inputs import Inputs
from deepirt.data.log import Log, spans
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary


class Bags(NamedTuple):
    """Bag b holds the entries from offsets[b] up to offsets[b + 1]. See `TagTable`."""

    tag: Tensor
    share: Tensor
    own: Tensor
    offsets: Tensor

    @property
    def size(self) -> int:
        return self.offsets.shape[0] - 1

    @staticmethod
    def of(table: Sequence[ndarray]) -> "Bags":
        return Bags(*map(torch.from_numpy, table))


class Batch(NamedTuple):
    """Student s owns the steps from offsets[s] up to offsets[s + 1], and has at least one."""

    offsets: Tensor  # [students + 1]
    question: Tensor  # [steps], into `questions`
    answer: Tensor  # [steps], into `answers`
    correct: Tensor  # [steps], 0.0 or 1.0
    questions: Bags  # tags from 1 to Q
    answers: Bags  # tags + Q × correct, from 1 to 2Q, as in section 4.2.1 of the paper
    # What the model declares: its `inputs` as [steps], its `item_inputs` as [questions, ...].
    inputs: Mapping[str, Tensor] = {}
    needs_state: bool = True  # False if nothing goes on from it, so a model may return no state

    @property
    def students(self) -> int:
        return self.offsets.shape[0] - 1

    def mean(self, values: Tensor) -> Tensor:
        """The mean of a value for each step."""
        return values.mean()

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self

        def move(tensor: Tensor) -> Tensor:
            if device.type == "cuda":
                return tensor.pin_memory().to(device, non_blocking=True)
            # Other devices would go on reading from memory that has been freed by then.
            return tensor.to(device)

        return Batch(
            offsets=move(self.offsets),
            question=move(self.question),
            answer=move(self.answer),
            correct=move(self.correct),
            questions=Bags(*map(move, self.questions)),
            answers=Bags(*map(move, self.answers)),
            inputs={name: move(values) for name, values in self.inputs.items()},
            needs_state=self.needs_state,
        )


class Arrays(NamedTuple):
    """A batch's ids and results as kernels take them, in plain tuples of arrays."""

    steps: tuple[ndarray, ndarray, ndarray, ndarray]  # offsets, question, answer, correct
    questions: tuple[ndarray, ndarray, ndarray, ndarray]  # as `Bags`
    answers: tuple[ndarray, ndarray, ndarray, ndarray]


def owners(offsets: Tensor, size: int) -> Tensor:
    """The group that each of `size` entries is in."""
    return torch.searchsorted(offsets[1:], torch.arange(size, device=offsets.device), right=True)


class Sequences:
    """A log as one model sees it: through its vocabulary, and with the inputs that it declares."""

    def __init__(self, log: Log, vocabulary: Vocabulary, inputs: Inputs = Inputs()) -> None:  # noqa: B008
        self.log = log
        self.vocabulary = vocabulary
        self.inputs = inputs
        self.columns = model_inputs.columns_of(log, inputs)
        self.added: Mapping[str, ndarray] = {}
        encoded = vocabulary.encode(log.questions, inputs.by_item, log.item_vectors)
        self.codes = encoded.codes
        self.table = encoded.table
        self.item_tables = encoded.item_inputs
        self.question = _read_only(log.question)
        self.correct = _read_only(log.correct)
        self._places = np.full(len(self.table.offsets), -1, np.int32)

    def with_columns(self, added: Mapping[str, ndarray]) -> "Sequences":
        """A copy whose batches also carry these arrays, each with a row for each answer."""
        other = copy.copy(self)
        other.added = added
        return other

    def with_results(self, correct: ndarray) -> "Sequences":
        """A copy in which the answers have these results."""
        other = copy.copy(self)
        other.correct = _read_only(correct)
        return other

    def arrays(self, part: Part) -> Arrays:
        """All of a part's steps, history included, without inputs."""
        return Arrays(*self._collate(part)[:3])

    def batch(self, part: Part, last_stamp: ndarray | None = None) -> Batch:
        """All of a part's steps, history included.

        `last_stamp` [students] is each student's latest stamp before them, where the students go
        on from a state. Otherwise the log says.
        """
        steps, questions, answers, codes = self._collate(part)
        offsets, question, answer, correct = map(torch.from_numpy, steps)
        found = {name: table[codes] for name, table in self.item_tables.items()}
        if self.inputs.by_answer or self.added:
            found |= self._answer_inputs(part, steps[0], last_stamp)
        tensors = {name: torch.from_numpy(values) for name, values in found.items()}
        return Batch(
            offsets, question, answer, correct, Bags.of(questions), Bags.of(answers), tensors
        )

    def _answer_inputs(
        self, part: Part, offsets: ndarray, last_stamp: ndarray | None
    ) -> dict[str, ndarray]:
        answers = spans(part.start, part.stop)
        found = {name: values[answers] for name, values in self.added.items()}
        clock = self._clock(part, answers, offsets, last_stamp) if self.inputs.uses_clock else {}
        for name in self.inputs.by_answer:
            if name in clock:
                found[name] = clock[name]
            elif name in self.columns:
                found[name] = self.columns[name][answers].astype(np.float32, copy=False)
            else:
                found[name] = np.full(len(answers), np.nan, np.float32)
        return found

    def _clock(
        self, part: Part, answers: ndarray, offsets: ndarray, last_stamp: ndarray | None
    ) -> dict[str, ndarray]:
        if last_stamp is None:
            is_first = part.start == self.log.offsets[self.log.student_of(part.start)]
            last_stamp = np.where(is_first, np.nan, model_inputs.stamps(self.log, part.start - 1))
        if "time" not in self.columns:  # as for a live student, no time passes
            still = last_stamp.repeat(np.diff(offsets))
            return {"time": still, "stamp": still.copy()}
        stamp = model_inputs.stamps(self.log, answers)
        starts = offsets[:-1]
        previous = np.roll(stamp, 1)
        stand_in = model_inputs.before_first(stamp[starts])
        previous[starts] = np.where(np.isnan(last_stamp), stand_in, last_stamp)
        return {"time": model_inputs.shown_at(stamp, previous), "stamp": stamp}

    def _collate(self, part: Part) -> Any:
        return collate(
            part.start.copy(),  # a copy is never read-only, which would compile the kernel again
            part.stop.copy(),
            self.question,
            self.correct,
            self.codes,
            tuple(self.table),
            self.vocabulary.size,
            self._places,
        )


def _read_only(values: ndarray) -> ndarray:
    """As a log that is mapped from disk has them, so that one compiled kernel serves both."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view
