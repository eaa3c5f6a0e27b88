"""Ragged batches: flat arrays and offsets, with each distinct question and answer listed once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.log import Log, Question
from deepirt.data.splits import Part
from deepirt.data.vocabulary import TagTable, Vocabulary
from deepirt.kernels import kernel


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

    @property
    def students(self) -> int:
        return self.offsets.shape[0] - 1

    def mean(self, values: Tensor) -> Tensor:
        """The mean of a value for each step."""
        return values.mean()

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self

        def move(tensors: Any) -> list[Any]:
            pinned = [x.pin_memory() for x in tensors] if device.type == "cuda" else tensors
            return [tensor.to(device, non_blocking=True) for tensor in pinned]

        return Batch(*move(self[:4]), *(Bags(*move(bags)) for bags in self[4:]))


def owners(offsets: Tensor, size: int) -> Tensor:
    """The group that each of `size` entries is in."""
    return torch.searchsorted(offsets[1:], torch.arange(size, device=offsets.device), right=True)


class Sequences:
    """Answers as one vocabulary sees them."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        questions: Sequence[Question],
        question: ndarray,
        correct: ndarray,
    ) -> None:
        self.vocabulary = vocabulary
        self.codes, self.table = vocabulary.encode(questions)
        # Read-only whether in memory or mapped from disk, so that one compiled kernel serves both.
        self.question, self.correct = np.asarray(question).view(), np.asarray(correct).view()
        self.question.flags.writeable = self.correct.flags.writeable = False
        self._places = np.full(len(self.table.offsets), -1, np.int32)

    @staticmethod
    def of(log: Log, vocabulary: Vocabulary) -> "Sequences":
        return Sequences(vocabulary, log.questions, log.question, log.correct)

    def batch(self, part: Part) -> Batch:
        steps, questions, answers = self.arrays(part)
        return Batch._make([*map(torch.from_numpy, steps), Bags.of(questions), Bags.of(answers)])

    def arrays(self, part: Part) -> Any:
        """A batch's steps, questions and answers, as three tuples of arrays."""
        return _collate(
            part.start.copy(),  # a copy is never read-only, which would compile the kernel again
            part.stop.copy(),
            self.question,
            self.correct,
            self.codes,
            tuple(self.table),
            self.vocabulary.size,
            self._places,
        )


@kernel
def distinct(keys: ndarray, places: ndarray) -> ndarray:
    """Replaces keys by their places among the distinct ones, which it returns.

    `places` is -1 throughout, before and after: the cost follows the batch, not the vocabulary.
    """
    found, count = np.empty_like(keys), 0
    for t, key in enumerate(keys):
        if places[key] < 0:
            places[key], found[count] = count, key
            count += 1
        keys[t] = places[key]
    for key in found[:count]:
        places[key] = -1
    return found[:count]


@kernel
def _bags(keys: ndarray, table: TagTable, tags: int) -> Any:
    """The bags of `keys`, each of which is 2 × question + correct."""
    tag, share, own, bounds = table
    offsets = np.zeros(len(keys) + 1, np.int64)
    for b, key in enumerate(keys):
        offsets[b + 1] = offsets[b] + bounds[key // 2 + 1] - bounds[key // 2]
    size = offsets[-1]
    bags = np.empty(size, np.int64), np.empty(size, np.float32), np.empty(size, np.bool_), offsets
    for b, key in enumerate(keys):
        for at in range(offsets[b], offsets[b + 1]):
            entry = bounds[key // 2] + at - offsets[b]
            bags[0][at] = tag[entry] + key % 2 * tags
            bags[1][at], bags[2][at] = share[entry], own[entry]
    return bags


@kernel
def _collate(
    starts: ndarray,
    stops: ndarray,
    asked: ndarray,
    results: ndarray,
    codes: ndarray,
    table: TagTable,
    tags: int,
    places: ndarray,
) -> Any:
    offsets = np.zeros(len(starts) + 1, np.int64)
    offsets[1:] = np.cumsum(stops - starts)
    question, correct = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float32)
    for s in range(len(starts)):
        for t in range(offsets[s], offsets[s + 1]):
            source = starts[s] + t - offsets[s]
            question[t], correct[t] = codes[asked[source]], results[source]
    found = distinct(question, places)
    questions = _bags(2 * found, table, tags)
    # Answers are found among the batch's questions, which unlike the whole table are in cache.
    answer = 2 * question + correct.astype(np.int64)
    answers = _bags(distinct(answer, np.full(2 * len(found), -1, np.int32)), questions, tags)
    return (offsets, question, answer, correct), questions, answers
