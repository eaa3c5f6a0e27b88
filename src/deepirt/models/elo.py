"""The Elo rating system, as adaptive practice uses it.

An answer is a match between a student and a question with the skills K:

    ability    = the student's overall rating + the mean of their ratings on K
    difficulty = a base + the mean of the difficulties of K + the item's own
    P(right)   = sigmoid(ability − difficulty)

Each rating then moves by step × (correct − P(right)), and in training each difficulty moves the
other way. A step shrinks as its rating grows certain: after n answers, it is

    first step / (1 + shrink × n).

Once training is over the difficulties stay as they are, so no student's prediction depends on
another's answers, unless the tracer is told to `observe` them. Where a log has no skills, a student
has a rating on each item instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import nn

from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_number
from deepirt.kernels import kernel
from deepirt.models.classical import Classical, Estimates, Steps, Tags
from deepirt.ops.runtime.launch import array

OVERALL = 0  # the tag that no question has: it holds the overall rating, and the base difficulty
VALUE, ANSWERS = range(2)  # of a rating or a difficulty


class Pace(NamedTuple):
    first_step: float
    shrink: float


class Paces(NamedTuple):
    """For overall ratings, ratings on skills, and difficulties."""

    student: Pace
    skill: Pace
    item: Pace


class Elo(Classical):
    """Each `_step` is a first step, and each `_shrink` says how fast it shrinks.

    Args:
        vocabulary: the items and skills.
        student_step, student_shrink: for a student's overall rating.
        skill_step, skill_shrink: for a student's rating on a skill.
        item_step, item_shrink: for the difficulty of an item or a skill.
    """

    prefers = "both"

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        student_step: float = 0.25,
        student_shrink: float = 0.006,
        skill_step: float = 0.2,
        skill_shrink: float = 0.003,
        item_step: float = 0.75,
        item_shrink: float = 0.15,
    ) -> None:
        super().__init__(vocabulary)
        for name, value in self.arguments.items():
            check_number(f"model.{name}", value)
        self.paces = Paces(
            student=Pace(float(student_step), float(student_shrink)),
            skill=Pace(float(skill_step), float(skill_shrink)),
            item=Pace(float(item_step), float(item_shrink)),
        )
        # Items' tags come before skills'. Students are rated on all but the first so many.
        self.unrated = len(vocabulary.item_tags) if vocabulary.skill_tags else 0
        # [tags + 1, 2]: each one's VALUE, and the ANSWERS behind it.
        self.difficulties = nn.Parameter(torch.zeros(vocabulary.size + 1, 2), requires_grad=False)

    def fresh(self, students: int) -> list[ndarray]:
        return [np.zeros((students, 1 + self.vocabulary.size - self.unrated, 2), np.float32)]

    def follow(
        self,
        steps: Steps,
        tags: Tags,
        state: Sequence[ndarray],
        learns: bool,
        training: bool = False,
    ) -> Estimates:
        ability, difficulty = _play(
            steps,
            tags,
            state[0],
            array(self.difficulties),
            self.unrated,
            self.paces,
            learns,
            training,
        )
        return Estimates(ability - difficulty, ability, difficulty)

    def count_parameters(self) -> int:
        return len(self.difficulties)


@kernel
def _play(
    steps: Steps,
    tags: Tags,
    ratings: ndarray,
    difficulties: ndarray,
    unrated: int,
    paces: Paces,
    learns: bool,
    training: bool,
) -> tuple[ndarray, ndarray]:
    """The ability and difficulty before each step. `ratings` is [students, 1 + rated tags, 2]."""
    tag, share, own, bounds = tags
    ability = np.empty(len(steps.question), np.float32)
    difficulty = np.empty(len(steps.question), np.float32)
    for student in range(len(steps.offsets) - 1):
        rating = ratings[student]
        for t in range(steps.offsets[student], steps.offsets[student + 1]):
            entries = range(bounds[steps.question[t]], bounds[steps.question[t] + 1])
            ability[t] = rating[OVERALL, VALUE]
            difficulty[t] = difficulties[OVERALL, VALUE]
            for at in entries:  # the shares of a question's skills sum to 1
                difficulty[t] += share[at] * difficulties[tag[at], VALUE]
                if tag[at] > unrated:
                    ability[t] += share[at] * rating[tag[at] - unrated, VALUE]
            if not learns:
                continue

            surprise = steps.correct[t] - 1 / (1 + np.exp(difficulty[t] - ability[t]))
            _move(rating, OVERALL, paces.student, surprise)
            for at in entries:
                if not own[at]:  # it only stands in for an item or skill that training never met
                    continue
                if tag[at] > unrated:
                    _move(rating, tag[at] - unrated, paces.skill, surprise)
                if training:
                    _move(difficulties, tag[at], paces.item, -surprise)
    return ability, difficulty


@kernel
def _move(table: ndarray, row: int, pace: Pace, surprise: float) -> None:
    table[row, VALUE] += pace.first_step / (1 + pace.shrink * table[row, ANSWERS]) * surprise
    table[row, ANSWERS] += 1
