"""Each item's and skill's difficulty in the Rasch model, from sums over its answers.

This is the normal approximation known as PROX. If the students who answered an item have a
mean ability m and a variance v, and a share r of their answers is right, then

    difficulty = m − sqrt(1 + v / 2.9) logit(r).

Sums can leave a fold of students out exactly. A model that is trained on each student's
out-of-fold difficulties learns how far to trust them for students whom it has not seen.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.special import expit, logit

from deepirt.data.batches import Sequences
from deepirt.data.parts import Part
from deepirt.ops.history import layout

FOLDS = 10  # numbered from 1; fold 0 leaves nobody out
PRIOR_ANSWERS = 4.0  # what a skill's difficulty counts for in its items', and the whole's in it
ROUNDS = 2  # of abilities given difficulties, and difficulties given those
CHUNK = 4_000_000  # answers


class Estimates(NamedTuple):
    usual: ndarray  # [1 + FOLDS, Q + 1, 3] float32, as `ops.history` takes it
    fold: ndarray  # [len(log)] int8


class Sums(NamedTuple):
    """Over the answers outside each fold: [questions or tags, 1 + FOLDS]."""

    answers: ndarray
    wins: ndarray
    ability: ndarray

    def by_tag(self, has_tag: sparse.csr_array) -> "Sums":
        return Sums._make(has_tag.T @ sums for sums in self)


def estimate(data: Sequences, train: Part) -> Estimates:
    has_item, has_skill = _memberships(data)
    skills = has_skill.sum(1)[:, None]  # [questions, 1]
    items = slice(1, len(data.vocabulary.item_tags) + 1)
    fold = np.zeros(len(data.correct), np.int8)
    of_questions = None
    for _ in range(1 + ROUNDS):
        sums, variance = _sum_answers(data, train, fold, of_questions)
        stretch = np.sqrt(1 + variance / 2.9)
        everyone = Sums._make(x[:, 0].sum() for x in sums)
        overall = _difficulty(everyone, 0.0, stretch)

        difficulty = _difficulty(sums.by_tag(has_skill), overall, stretch)  # [Q + 1, 1 + FOLDS]
        of_skills = np.where(skills, has_skill @ difficulty / skills.clip(1), overall)
        # An item is shrunk toward its skills. Should they vary, the commoner count for more.
        of_items = sums.by_tag(has_item)
        prior = has_item.T @ (sums.answers[:, :1] * of_skills) / of_items.answers[:, :1].clip(1)
        difficulty[items] = _difficulty(of_items, prior, stretch)[items]
        of_questions = np.where(has_item.sum(1)[:, None], has_item @ difficulty, of_skills)

    usual = np.empty((1 + FOLDS, len(difficulty), 3), np.float32)
    usual[..., layout.DIFFICULTY] = difficulty.T
    usual[..., layout.ANSWERS] = of_items.answers.T
    usual[..., layout.CROWD] = _crowd(of_items).T
    return Estimates(usual, fold)


def _crowd(sums: Sums) -> ndarray:
    """The mean ability of those who answered, with one ordinary student among them."""
    return sums.ability / (sums.answers + 1)


def _difficulty(sums: Sums, prior: ndarray | float, stretch: float) -> ndarray:
    """With no answers, it is the prior."""
    crowd = _crowd(sums)
    expected = expit((crowd - prior) / stretch)
    rate = (sums.wins + PRIOR_ANSWERS * expected) / (sums.answers + PRIOR_ANSWERS)
    return crowd - stretch * logit(rate)


def _memberships(data: Sequences) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Which item, and which skills, each distinct question has: [questions, Q + 1]."""
    table = data.table
    is_item = table.tag <= len(data.vocabulary.item_tags)
    shape = (len(table.offsets) - 1, data.vocabulary.size + 1)

    def of(chosen: ndarray) -> sparse.csr_array:
        matrix = sparse.csr_array((chosen, table.tag, table.offsets), shape, float, copy=True)
        matrix.eliminate_zeros()
        return matrix

    return of(table.own & is_item), of(table.own & ~is_item)


def _sum_answers(
    data: Sequences, train: Part, fold: ndarray, difficulty: ndarray | None
) -> tuple[Sums, float]:
    """Sums by question, and the variance of abilities. It also fills in each answer's `fold`.

    Abilities are fitted to `difficulty` [questions, 1 + FOLDS], and without it are 0.
    """
    questions = len(data.table.offsets) - 1
    size = questions * (1 + FOLDS)
    within = np.zeros((3, size))
    squares = 0.0
    first = 0
    for chunk in train.chunks(CHUNK):
        answers = chunk.answers()
        student = np.arange(len(chunk)).repeat(chunk.stop - chunk.scored)
        fold[answers] = 1 + (first + student) % FOLDS
        first += len(chunk)
        cell = data.codes[data.question[answers]] * (1 + FOLDS) + fold[answers]
        correct = data.correct[answers]
        within[0] += np.bincount(cell, minlength=size)
        within[1] += np.bincount(cell, correct, size)
        if difficulty is not None:
            ability = _abilities(student, correct, difficulty.ravel()[cell])[student]
            within[2] += np.bincount(cell, ability, size)
            squares += np.square(ability).sum()
    by_fold = within.reshape(3, questions, 1 + FOLDS)
    variance = squares / train.size - (within[2].sum() / train.size) ** 2
    return Sums._make(by_fold.sum(2, keepdims=True) - by_fold), variance


def _abilities(student: ndarray, correct: ndarray, difficulty: ndarray) -> ndarray:
    """Each student's, by Newton steps under a standard normal prior."""
    ability = np.zeros(student[-1] + 1)
    for _ in range(3):
        chance = expit(ability[student] - difficulty)
        slope = np.bincount(student, correct - chance) - ability
        curvature = np.bincount(student, chance * (1 - chance)) + 1
        ability += np.clip(slope / curvature, -1.5, 1.5)
    return ability
