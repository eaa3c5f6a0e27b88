"""P(right) = sigmoid(ability − difficulty), with the prior N(0, 1) on each ability."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel

LONGEST_STEP = 1.5  # logits; a Newton step from far away overshoots


class ItemSums(NamedTuple):
    """Over each item's answers, with p the chance that each was given."""

    right: ndarray  # Σ correct
    missed: ndarray  # Σ (p − correct): the log-likelihood's slope by the difficulty
    information: ndarray  # Σ p (1 − p): minus its curvature


def sweep_students(
    starts: ndarray,
    stops: ndarray,
    question: ndarray,
    correct: ndarray,
    item_of: ndarray,
    difficulty: ndarray,
    ability: ndarray,
) -> ItemSums:
    """Moves each student's ability by one Newton step, in place, and then sums over the items.

    Args:
        starts, stops: [students], the span of each one's answers.
        question, correct: [answers].
        item_of: [questions], or -1 for one that names no item.
        difficulty: [items].
        ability: [students].
    """
    # One set of argument types, and so one compilation, whether or not the log is mapped from disk.
    question = np.asarray(question).view()
    correct = np.asarray(correct).view()
    question.flags.writeable = False
    correct.flags.writeable = False
    spans = np.stack([starts, stops], axis=1)
    return ItemSums._make(_sweep(spans, question, correct, item_of, np.exp(difficulty), ability))


@kernel
def _sweep(
    spans: ndarray,
    question: ndarray,
    correct: ndarray,
    item_of: ndarray,
    hardness: ndarray,
    ability: ndarray,
) -> ndarray:
    """`hardness` is exp(difficulty), so that no answer needs an exponential of its own."""
    sums = np.zeros((3, len(hardness)))
    for student, (start, stop) in enumerate(spans):
        strength = np.exp(ability[student])
        slope = -ability[student]
        curvature = 1.0
        for t in range(start, stop):
            item = item_of[question[t]]
            if item >= 0:
                p = strength / (strength + hardness[item])
                slope += correct[t] - p
                curvature += p * (1 - p)
        ability[student] += min(max(slope / curvature, -LONGEST_STEP), LONGEST_STEP)

        strength = np.exp(ability[student])
        for t in range(start, stop):
            item = item_of[question[t]]
            if item >= 0:
                p = strength / (strength + hardness[item])
                sums[0, item] += correct[t]
                sums[1, item] += p - correct[t]
                sums[2, item] += p * (1 - p)
    return sums
