"""Batches of one fixed shape, which a GPU needs in order to replay a recorded step.

The room that a batch leaves is filled with students whose answers weigh nothing, and with bags that
no step asks for. So a model sees an ordinary batch, and only `Batch.mean` knows the difference.
"""

from typing import Any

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


def needs(arrays: Any) -> ndarray:
    """For the students, questions and answers of `Sequences.arrays`: the groups, one more to
    take the padding, and the entries beyond each group's first."""
    (students, *_), (*_, questions), (*_, answers) = arrays
    return np.array([[len(x), x[-1] - len(x) + 1] for x in (students, questions, answers)])


class Frame:
    """Lays out the batches that need no more than `room`, each in one block of `size` bytes."""

    def __init__(self, room: ndarray) -> None:
        self.room, self.size, self.places = room, 0, []
        (students, steps), *bags = room.cumsum(1).tolist()
        fields = [(torch.int64, n) for n in (students + 1, steps, steps)]
        fields += [(torch.float32, steps)] * 2
        for count, entries in bags:
            fields += [(kind, entries) for kind in (torch.int64, torch.float32, torch.bool)]
            fields.append((torch.int64, count + 1))
        for kind, count in fields:
            self.places.append((slice(self.size, self.size + count * kind.itemsize), kind))
            self.size += -(-count * kind.itemsize // ALIGNMENT) * ALIGNMENT

    def batch(self, block: Tensor) -> Padded:
        """Views of the block."""
        views = [block[place].view(kind) for place, kind in self.places]
        batch = Padded._make([*views[:4], Bags(*views[5:9]), Bags(*views[9:])])
        batch.weight = views[4]
        return batch

    def arrays(self, block: Tensor) -> Any:
        """Views of a block on the host, for `fill`."""
        views = tuple(block[place].view(kind).numpy() for place, kind in self.places)
        return views[:5], views[5:9], views[9:]


@kernel
def _extend(offsets: ndarray, padded: ndarray, entries: int) -> None:
    """The added groups share the spare entries evenly, so that none is a long wait."""
    groups, spare = len(padded) - len(offsets), entries - offsets[-1]
    padded[: len(offsets)] = offsets
    for n in range(groups):
        padded[len(offsets) + n] = offsets[-1] + spare * (n + 1) // groups


@kernel
def _fill_bags(bags: Any, padded: Any) -> None:
    (tag, share, own, offsets), size = padded, len(bags[0])
    tag[:size], share[:size], own[:size] = bags[:3]
    tag[size:], share[size:], own[size:] = 0, 0, False
    _extend(bags[3], offsets, len(tag))


@kernel
def fill(arrays: Any, padded: Any) -> None:
    real, (offsets, question, answer, correct, weight) = arrays[0], padded[0]
    steps = len(real[1])
    for t in range(len(question)):
        source = t % steps  # repeats spread over the tables' rows, where one row would be a queue
        question[t], answer[t], correct[t] = real[1][source], real[2][source], real[3][source]
        weight[t] = (t < steps) / steps
    _extend(real[0], offsets, len(question))
    _fill_bags(arrays[1], padded[1])
    _fill_bags(arrays[2], padded[2])
