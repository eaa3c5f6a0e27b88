"""Batches of one fixed shape, which a GPU needs in order to replay a recorded step.

The room that a batch leaves is filled with students whose answers weigh nothing, and with bags that
no step asks for. So a model sees an ordinary batch, and only `Batch.mean` knows the difference.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Bags, Batch
from deepirt.kernels import kernel

ALIGNMENT = 256  # bytes, as for a tensor of its own


class Padded(Batch):
    weight: Tensor  # [steps]: the same for each real step, and summing to 1

    def mean(self, values: Tensor) -> Tensor:
        return values.float().dot(self.weight)


class Field(NamedTuple):
    """Where one tensor lies in a block."""

    start: int
    dtype: torch.dtype
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def view(self, block: Tensor) -> Tensor:
        return block[self.start : self.start + self.bytes].view(self.dtype).view(self.shape)


def needs(batch: Batch) -> ndarray:
    """[3, 2]. For students, questions and answers: the groups, with one more to take the padding,
    and the entries beyond each group's first."""
    sizes = [
        (batch.students, len(batch.question)),
        (batch.questions.size, len(batch.questions.tag)),
        (batch.answers.size, len(batch.answers.tag)),
    ]
    return np.array([[groups + 1, entries - groups] for groups, entries in sizes])


class Frame:
    """Lays out the batches that need no more than `room`, each in one block of `size` bytes.

    They have the inputs of `example`, of which `item_inputs` have a row for each question.
    """

    def __init__(self, room: ndarray, example: Batch, item_inputs: Collection[str] = ()) -> None:
        self.room = room
        self.size = 0
        students, questions, answers = room[:, 0].tolist()
        steps, question_tags, answer_tags = room.sum(1).tolist()
        self.offsets = self._add(torch.int64, students + 1)
        self.question = self._add(torch.int64, steps)
        self.answer = self._add(torch.int64, steps)
        self.correct = self._add(torch.float32, steps)
        self.weight = self._add(torch.float32, steps)
        self.questions = self._add_bags(questions, question_tags)
        self.answers = self._add_bags(answers, answer_tags)
        self.inputs = {}
        for name, values in example.inputs.items():
            rows = questions if name in item_inputs else steps
            self.inputs[name] = self._add(values.dtype, rows, *values.shape[1:])

    def _add(self, dtype: torch.dtype, *shape: int) -> Field:
        field = Field(self.size, dtype, shape)
        self.size += math.ceil(field.bytes / ALIGNMENT) * ALIGNMENT
        return field

    def _add_bags(self, bags: int, entries: int) -> list[Field]:
        by_entry = [self._add(dtype, entries) for dtype in (torch.int64, torch.float32, torch.bool)]
        return [*by_entry, self._add(torch.int64, bags + 1)]

    def batch(self, block: Tensor) -> Padded:
        """Views of the block."""
        batch = Padded(
            offsets=self.offsets.view(block),
            question=self.question.view(block),
            answer=self.answer.view(block),
            correct=self.correct.view(block),
            questions=Bags(*(field.view(block) for field in self.questions)),
            answers=Bags(*(field.view(block) for field in self.answers)),
            inputs={name: field.view(block) for name, field in self.inputs.items()},
        )
        batch.weight = self.weight.view(block)
        return batch

    def fill(self, batch: Batch, padded: Padded) -> None:
        """Writes a batch into the views of a block on the host."""
        _fill_steps(_arrays(batch[:4]), _arrays(padded[:4]), padded.weight.numpy())
        _fill_bags(_arrays(batch.questions), _arrays(padded.questions))
        _fill_bags(_arrays(batch.answers), _arrays(padded.answers))
        for name, values in batch.inputs.items():
            room = padded.inputs[name].numpy()
            np.take(values.numpy(), np.arange(len(room)), axis=0, out=room, mode="wrap")


def _arrays(tensors: Any) -> tuple[ndarray, ...]:
    return tuple(tensor.numpy() for tensor in tensors)


@kernel
def _extend(offsets: ndarray, padded: ndarray, entries: int) -> None:
    """The added groups share the spare entries evenly, so that none is a long wait."""
    groups = len(padded) - len(offsets)
    spare = entries - offsets[-1]
    padded[: len(offsets)] = offsets
    for n in range(groups):
        padded[len(offsets) + n] = offsets[-1] + spare * (n + 1) // groups


@kernel
def _fill_bags(real: Any, padded: Any) -> None:
    real_tag, real_share, real_own, real_offsets = real
    tag, share, own, offsets = padded
    size = len(real_tag)
    tag[:size] = real_tag
    tag[size:] = 0
    share[:size] = real_share
    share[size:] = 0
    own[:size] = real_own
    own[size:] = False
    _extend(real_offsets, offsets, len(tag))


@kernel
def _fill_steps(real: Any, padded: Any, weight: ndarray) -> None:
    real_offsets, real_question, real_answer, real_correct = real
    offsets, question, answer, correct = padded
    steps = len(real_question)
    for t in range(len(question)):
        source = t % steps  # repeats spread over the tables' rows, where one row would be a queue
        question[t] = real_question[source]
        answer[t] = real_answer[source]
        correct[t] = real_correct[source]
        weight[t] = (t < steps) / steps
    _extend(real_offsets, offsets, len(question))
