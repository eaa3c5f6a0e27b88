"""The logistic models' features and abilities in Numba."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.simd import LANES, load, sigmoid, splat, store, total

# What an entry's value may be made from. Counts are of earlier answers only.
FEATURES = ("intercept", "wins", "fails", "attempts", "recent")
INTERCEPT, WINS, FAILS, ATTEMPTS, RECENT = range(5)
FLOOR = np.float32(1e-30)  # no ability is ever ruled out for good


@kernel
def design(
    steps: tuple[ndarray, ndarray, ndarray],
    bags: tuple[ndarray, ndarray, ndarray, ndarray],
    columns: ndarray,
    decay: float,
    logs: bool,
    counts: ndarray,
    learns: bool,
) -> tuple[ndarray, ndarray, ndarray]:
    """The sparse features of each step, as the values, columns and row offsets of a CSR matrix.

    columns [tags + 1, 5] gives the column of each tag's features, or -1. Tag 0 belongs to every
    step. counts [students, tags + 1, 3] holds wins, fails and the recent rate; if `learns`, each
    answer is added after its row is made.
    """
    offsets, question, correct = steps
    tag, share, own, bag_offsets = bags
    most_a_tag = (columns >= 0).sum(1).max()
    most = 0
    for q in question:
        most += (bag_offsets[q + 1] - bag_offsets[q] + 1) * most_a_tag
    values = np.empty(most, np.float32)
    value_columns = np.empty(most, np.int32)
    row_offsets = np.zeros(len(question) + 1, np.int64)
    size = 0
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            first = bag_offsets[question[t]]
            y = correct[t]
            for at in range(first - 1, bag_offsets[question[t] + 1]):  # one more turn, for tag 0
                k = 0 if at < first else tag[at]
                is_own = at < first or own[at]
                weight = 1.0 if is_own else share[at]  # skills add up; stand-ins are averaged
                wins = counts[s, k, 0]
                fails = counts[s, k, 1]
                recent = counts[s, k, 2]
                for feature, x in enumerate((np.float32(1), wins, fails, wins + fails, recent)):
                    if columns[k, feature] >= 0 and x > 0:
                        is_logged = logs and feature != INTERCEPT and feature != RECENT
                        values[size] = weight * (np.log1p(x) if is_logged else x)
                        value_columns[size] = columns[k, feature]
                        size += 1
                if learns and is_own:
                    counts[s, k, 0] = wins + y
                    counts[s, k, 1] = fails + 1 - y
                    counts[s, k, 2] = decay * recent + (1 - decay) * y
            row_offsets[t + 1] = size
    return values[:size], value_columns[:size], row_offsets


@kernel
def dot(matrix: tuple[ndarray, ndarray, ndarray], weights: ndarray, fixed: int) -> ndarray:
    """Each row times the weights, apart for the first `fixed` columns and the rest: [2, rows]."""
    values, columns, row_offsets = matrix
    sums = np.zeros((2, len(row_offsets) - 1), np.float32)
    for t in range(len(row_offsets) - 1):
        for at in range(row_offsets[t], row_offsets[t + 1]):
            sums[int(columns[at] >= fixed), t] += values[at] * weights[columns[at]]
    return sums


@kernel
def abilities(
    offsets: ndarray, rest: ndarray, correct: ndarray, grid: ndarray, beliefs: ndarray, learns: bool
) -> ndarray:
    """Before each step, the posterior mean of θ, where P(right) = σ(θ + rest).

    beliefs [students, P] weighs the values of θ in grid [1, P]. If `learns`, it is updated.
    """
    means = np.empty(len(rest), np.float32)
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            sign = 2 * correct[t] - 1
            mean = splat(0)
            evidence = splat(0)
            for j in range(0, grid.size, LANES):
                belief = load(beliefs, s, j)
                theta = load(grid, 0, j)
                mean += belief * theta
                if learns:
                    belief = belief * sigmoid(sign * (theta + rest[t])) + FLOOR
                    evidence += belief
                    store(beliefs, s, j, belief)
            means[t] = total(mean)
            for j in range(0, grid.size if learns else 0, LANES):
                store(beliefs, s, j, load(beliefs, s, j) / total(evidence))
    return means
