"""A Kalman filter on the logit, which keeps each shift's variance and no covariances."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel

SHIFT, VARIANCE, DRIFT, ANSWERS = range(4)  # the columns of the table


@kernel
def follow(
    table: ndarray, terms: tuple[ndarray, ...], question: ndarray, logit: ndarray, correct: ndarray
) -> ndarray:
    """Each answer's logit as shifted by the answers before it. `table` learns in place.

    Args:
        table: A row for each item and skill.
        terms: Each question's rows and their weights, as `learned.Terms`.
        question, logit, correct: Each [answers], in the order they were given.
    """
    rows, weights, offsets = terms
    shifted = np.empty(len(logit), np.float32)
    for t in range(len(logit)):
        entries = range(offsets[question[t]], offsets[question[t] + 1])
        shift = 0.0
        variance = 0.0
        for at in entries:
            shift += weights[at] * table[rows[at], SHIFT]
            variance += weights[at] * weights[at] * table[rows[at], VARIANCE]
        shifted[t] = logit[t] - shift

        # One Newton step, which each row shares in by how uncertain it is.
        chance = 1 / (1 + np.exp(shift - logit[t]))
        information = chance * (1 - chance)
        for at in entries:
            row = table[rows[at]]
            gain = weights[at] * row[VARIANCE] / (1 + information * variance)
            row[SHIFT] += gain * (chance - correct[t])
            row[VARIANCE] *= 1 - gain * weights[at] * information
            row[VARIANCE] += row[DRIFT]
            row[ANSWERS] += 1
    return shifted
