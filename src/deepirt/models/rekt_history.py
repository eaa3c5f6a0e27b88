"""Where ReKT's states are: one for each tag that a student has met, advanced along its own chain.

A level is a range of tags: the items, the skills, or the one tag 0, which is the whole domain.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Bags
from deepirt.data.log import offsets_of, spans

TAGS = 1 << 32  # student × TAGS + tag is a key, so keys sort by student and then by tag
NEVER = 0  # the gap since a tag that the student has not met


class Visits(NamedTuple):
    """A row for each of the level's tags in each step's question. Unseen tags have none."""

    step: ndarray
    key: ndarray
    share: ndarray


def visits(bags: Bags, question: ndarray, student: ndarray, tags: range) -> Visits:
    """For steps that are each a `question` among `bags`, put to a `student`."""
    if tags.start == 0:
        return Visits(np.arange(len(question)), student * TAGS, np.ones(len(question), np.float32))
    tag, share, own, offsets = (x.numpy(force=True) for x in bags)
    kept = np.flatnonzero(own & (tag >= tags.start) & (tag < tags.stop))
    kept_offsets = np.searchsorted(kept, offsets)
    entry = kept[spans(kept_offsets[question], kept_offsets[question + 1])]
    step = np.arange(len(question)).repeat(np.diff(kept_offsets)[question])
    return Visits(step, student[step] * TAGS + tag[entry], share[entry])


class Slots(NamedTuple):
    """The states that students have at one level, sorted by key.

    A last slot, of zeros, stands for any tag that a student has not met.
    """

    key: ndarray
    age: ndarray  # steps from the tag's last visit to the student's next step
    z: Tensor  # [slots, d]

    @staticmethod
    def of(state: tuple[Tensor, ...], zero: Tensor) -> "Slots":
        """From what `as_state` gave, or from () for new students. `zero` is [1, d]."""
        key = np.array([np.iinfo(np.int64).max])
        age = np.array([NEVER])
        if not state:
            return Slots(key, age, zero)
        tags, ages, z = state
        student, place = np.nonzero(ages.numpy(force=True) != NEVER)
        keys = student * TAGS + tags.numpy(force=True)[student, place]
        return Slots(
            key=np.append(keys, key),
            age=np.append(ages.numpy(force=True)[student, place], age),
            z=torch.cat([z[ages != NEVER], zero]),
        )

    def find(self, key: ndarray) -> ndarray:
        slot = np.searchsorted(self.key, key)
        return np.where(self.key[slot] == key, slot, len(self.key) - 1)

    def as_state(self, students: int) -> tuple[Tensor, Tensor, Tensor]:
        """Tags and ages as [students, slots], and z as [students, slots, d]."""
        student = self.key[:-1] // TAGS
        counts = np.bincount(student, minlength=students)
        slot = np.full((students, max(counts.max(), 1)), len(self.key) - 1)
        slot[np.arange(slot.shape[1]) < counts[:, None]] = np.arange(len(student))
        tags = torch.from_numpy(self.key[slot] % TAGS).to(self.z.device)
        ages = torch.from_numpy(self.age[slot]).to(self.z.device)
        z = self.z.index_select(0, torch.from_numpy(slot.ravel()).to(self.z.device))
        return tags, ages, z.unflatten(0, slot.shape)


class Chains:
    """Visits in the order of their keys, so that each student's visits to a tag are consecutive.

    Attributes:
        step: Each row's step.
        share: Each row's share of its step.
        gap: The steps since the row's tag was last visited, or NEVER.
        offsets: Chain c has the rows from offsets[c] up to offsets[c + 1].
        slot: The slot that each chain goes on from.
    """

    def __init__(self, found: Visits, slots: Slots, step_offsets: ndarray) -> None:
        order = np.argsort(found.key, kind="stable")
        self.slots = slots
        self.step_offsets = step_offsets
        self.step = found.step[order]
        self.share = found.share[order]
        self.key, lengths = np.unique(found.key, return_counts=True)
        self.offsets = offsets_of(lengths)
        self.slot = slots.find(self.key)

        first = self.offsets[:-1]
        age = slots.age[self.slot]
        waited = self.step[first] - step_offsets[self.key // TAGS]
        self.gap = np.diff(self.step, prepend=0)
        self.gap[first] = np.where(age == NEVER, NEVER, age + waited)

    def slots_after(self, z: Tensor) -> Slots:
        """With each chain's last state `z` in place of the one that it went on from."""
        old = self.slots
        ends = self.step_offsets[1:]
        old_age = old.age.copy()
        old_age[:-1] += np.diff(self.step_offsets)[old.key[:-1] // TAGS]
        new_age = ends[self.key // TAGS] - self.step[self.offsets[1:] - 1]
        key, kept = np.unique(np.append(self.key, old.key), return_index=True)  # the first wins
        states = torch.cat([z, old.z]).index_select(0, torch.from_numpy(kept).to(z.device))
        return Slots(key, np.append(new_age, old_age)[kept], states)
