"""A padded model's steps as plain ids: those that a state remembers, and the new ones."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional as F

from deepirt.data.batches import Bags
from deepirt.data.vocabulary import Vocabulary
from deepirt.models.contract import State


class Ids(NamedTuple):
    """A row for each question. See `Padded`."""

    item: Tensor
    unseen: Tensor
    skills: Tensor
    shares: Tensor


class QuestionIds:
    """From bags of tags to ids. Of an unseen tag's stand-ins, the one with most answers is kept."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        answers = [vocabulary.items[item] for item in vocabulary.item_tags]
        answers += [vocabulary.skills[skill] for skill in vocabulary.skill_tags]
        self.answers = np.array(answers)
        self.first_skill = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0

    def __call__(self, bags: Bags) -> Ids:
        offsets = bags.offsets.numpy(force=True)
        tag = bags.tag.numpy(force=True) - 1
        bag = np.arange(bags.size).repeat(np.diff(offsets))
        is_skill = tag >= self.first_skill
        # Items come before skills already, so this only puts the commonest first within each.
        tag = tag[np.lexsort((-self.answers[tag], is_skill, bag))]
        own = bags.own.numpy(force=True)

        first_skill = offsets[1:] - np.bincount(bag, is_skill).astype(np.int64)
        place = np.arange(len(tag)) - first_skill[bag]  # among its bag's skills
        kept = (place == 0) | (is_skill & own)
        skills = np.zeros((bags.size, place[kept].max() + 1), np.int64)
        shares = np.zeros(skills.shape, np.float32)
        skills[bag[kept], place[kept]] = tag[kept] - self.first_skill
        shares[bag[kept], place[kept]] = 1
        shares /= shares.sum(1, keepdims=True)
        found = tag[offsets[:-1]], ~own[offsets[:-1]], skills, shares
        return Ids._make(torch.from_numpy(ids).to(bags.tag.device) for ids in found)


class History:
    """Looks up steps by their student and their time, which counts that student's answers.

    A state is each student's count of answers, and then their latest steps: for each column, a
    tensor [students, kept, ...] that ends with the last answer.

    Attributes:
        answers: How many each student has given before the new `steps`.
    """

    def __init__(self, state: State | None, steps: list[Tensor], students: int) -> None:
        self.device = steps[0].device
        self.answers = state[0].numpy(force=True) if state else np.zeros(students, np.int64)
        self.kept = state[1].shape[1] if state else 0
        self.columns = []  # the remembered rows, the new ones, and a last row for padding
        for n, new in enumerate(steps):
            old = state[n + 1].flatten(0, 1) if state else new[:0]
            if new.dim() > 1:  # a question may have more skills than any before it
                width = max(old.shape[1], new.shape[1])
                old = F.pad(old, (0, width - old.shape[1]))
                new = F.pad(new, (0, width - new.shape[1]))
            self.columns.append(torch.cat([old, new, torch.zeros_like(new[:1])]))

    def at(
        self, student: ndarray, first_new: ndarray, time: ndarray, is_real: ndarray
    ) -> list[Tensor]:
        """Each column as [rows, T, ...], at `time` [rows, T], with zeros where not `is_real`.

        `student` and `first_new`, which is where their new steps start, are [rows, 1].
        """
        ahead = time - self.answers[student]
        remembered = (student + 1) * self.kept + ahead
        new = len(self.answers) * self.kept + first_new + ahead
        row = np.where(ahead < 0, remembered, new)
        row[~is_real] = len(self.columns[0]) - 1
        rows = torch.from_numpy(row.ravel()).to(self.device)
        return [column.index_select(0, rows).unflatten(0, row.shape) for column in self.columns]

    def state_after(self, offsets: ndarray, most: int) -> State:
        """Once student s has taken the new steps from offsets[s] up to offsets[s + 1]."""
        answers = self.answers + np.diff(offsets)
        time = answers[:, None] + np.arange(-min(most, answers.max()), 0)
        student = np.arange(len(answers))[:, None]
        latest = self.at(student, offsets[:-1, None], time, time >= 0)
        return (torch.from_numpy(answers).to(self.device), *latest)
