"""Which skill an item goes with, once overall ability is allowed for.

This is Yen's Q3 by skill: the correlation of an item's residuals with the same students'
residuals on the other items of a skill.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.special import ndtr, ndtri

from deepirt.explain.analysis.answers import Answers
from deepirt.explain.analysis.significance import discoveries, ratio

LEAST_STUDENTS = 50  # who answered both the item and others of the skill
LEAST_ITEMS = 3  # of a skill that an item may be moved to; two items can be near copies
LEAST_CORRELATION = 0.1
LEAST_LEAD = 2.0  # standard errors by which the other skill beats the item's own
SHRINKAGE = 2.0  # the precision of the prior on a student's strength in one skill


class SkillFit(NamedTuple):
    """Each [items]."""

    own_z: ndarray  # for the best of the item's own skills; NaN where none can be tested
    better: ndarray  # a skill that fits clearly better, or -1


class _Links(NamedTuple):
    """An entry for each pair of an item and a skill that enough students share."""

    item: ndarray
    skill: ndarray
    correlation: ndarray
    z: ndarray


def skill_fit(answers: Answers, chance: ndarray) -> SkillFit:
    """`chance` is the two-parameter model's, for each first try."""
    items = len(answers.items)
    better = np.full(items, -1)
    if not answers.has_skills:
        return SkillFit(np.full(items, np.nan), better)
    own, other = _links(answers, chance)

    own_z = _highest(own.z, own.item, items)
    own_correlation = _highest(own.correlation, own.item, items)
    best_z = _highest(other.z, other.item, items)
    # The best of many skills is high by chance too (Bonferroni).
    tests = np.bincount(other.item, minlength=items)
    is_real = discoveries(-ndtri((ndtr(-best_z) * tests).clip(max=0.5)))

    item = other.item
    lead = other.correlation - own_correlation[item].clip(0)
    is_better = is_real[item] & (other.z == best_z[item]) & (other.correlation >= LEAST_CORRELATION)
    is_better &= lead > other.correlation / 2
    is_better &= (other.z - own_z[item]) / np.sqrt(2) > LEAST_LEAD
    better[item[is_better]] = other.skill[is_better]
    return SkillFit(own_z, better)


def _links(answers: Answers, chance: ndarray) -> tuple[_Links, _Links]:
    """With the items' own skills, and with other skills."""
    first = answers.first
    items = len(answers.items)
    skills = len(answers.skills)
    residual = first.correct - chance
    weight = chance * (1 - chance)
    answer, skill, cell = answers.practice(
        first._replace(question=answers.usual_question[first.item])
    )

    # How much better each student did on each skill than their ability says, in logits.
    surplus = np.bincount(cell, residual[answer])
    precision = np.bincount(cell, weight[answer]) + SHRINKAGE
    without_own = (surplus[cell] - residual[answer]) / (precision[cell] - weight[answer])
    has_others = np.bincount(cell)[cell] > 1
    pairs, pair = np.unique(first.item[answer] * skills + skill, return_inverse=True)
    sums = [
        np.bincount(pair, has_others * terms)
        for terms in (
            1.0,
            residual[answer] * without_own,
            residual[answer] ** 2,
            without_own**2,
            weight[answer] * without_own**2,
        )
    ]
    own = _tested(pairs // skills, pairs % skills, *sums)

    tagged_items = np.bincount(pairs % skills, minlength=skills)
    is_candidate = (answers.is_skill & (tagged_items >= LEAST_ITEMS))[skill]
    entry = np.flatnonzero(is_candidate)[np.unique(cell[is_candidate], return_index=True)[1]]
    strength = (surplus / precision)[cell[entry]]
    places = (first.student[answer[entry]], skill[entry])
    is_common = np.bincount(first.item, minlength=items)[first.item] >= LEAST_STUDENTS

    def summed(of_answer: ndarray, of_cell: ndarray) -> sparse.csr_array:
        """The products, summed over students: [items, skills]."""
        where = (first.item[is_common], first.student[is_common])
        by_item = sparse.csr_array((of_answer[is_common], where), (items, answers.students))
        return by_item @ sparse.csr_array((of_cell, places), (answers.students, skills))

    every_answer = np.ones_like(residual)
    every_cell = np.ones_like(strength)
    item, other_skill = summed(every_answer, every_cell).nonzero()
    is_other = ~np.isin(item.astype(np.int64) * skills + other_skill, pairs)
    item = item[is_other]
    other_skill = other_skill[is_other]
    if not len(item):
        return own, _Links._make(values[:0] for values in own)
    sums = [
        summed(of_answer, of_cell).sorted_indices()[item, other_skill]
        for of_answer, of_cell in (
            (every_answer, every_cell),
            (residual, strength),
            (residual**2, every_cell),
            (every_answer, strength**2),
            (weight, strength**2),
        )
    ]
    return own, _tested(item, other_skill, *sums)


def _tested(
    item: ndarray,
    skill: ndarray,
    students: ndarray,
    product: ndarray,
    residual_squares: ndarray,
    strength_squares: ndarray,
    variance: ndarray,
) -> _Links:
    correlation = ratio(product, np.sqrt(residual_squares * strength_squares))
    z = ratio(product, np.sqrt(variance))
    kept = (students >= LEAST_STUDENTS) & np.isfinite(z + correlation)
    return _Links(item[kept], skill[kept], correlation[kept], z[kept])


def _highest(values: ndarray, item: ndarray, items: int) -> ndarray:
    highest = np.full(items, np.nan)
    np.fmax.at(highest, item, values)
    return highest
