"""The logistic models' features and abilities in Numba."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.simd import LANES, load, sigmoid, splat, store, total

# What an entry's value may be made from. Counts are of earlier answers only.
FEATURES = ("intercept", "wins", "fails", "attempts", "recent")
INTERCEPT, WINS, FAILS, ATTEMPTS, RECENT = range(5)
FLOOR = np.float32(1e-30)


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
    (offsets, question, correct), (tag, share, own, bounds) = steps, bags
    most, widest = 0, (columns >= 0).sum(1).max()
    for q in question:
        most += (bounds[q + 1] - bounds[q] + 1) * widest
    values, found = np.empty(most, np.float32), np.empty(most, np.int32)
    rows, size = np.zeros(len(question) + 1, np.int64), 0
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            first, y = bounds[question[t]], correct[t]
            for at in range(first - 1, bounds[question[t] + 1]):
                k, real = (0, True) if at < first else (tag[at], own[at])
                weight = 1.0 if real else share[at]  # skills add up; stand-ins are averaged
                wins, fails, recent = counts[s, k, 0], counts[s, k, 1], counts[s, k, 2]
                for f, x in enumerate((np.float32(1), wins, fails, wins + fails, recent)):
                    if columns[k, f] >= 0 and x > 0:
                        counted = logs and f != INTERCEPT and f != RECENT
                        values[size] = weight * (np.log1p(x) if counted else x)
                        found[size] = columns[k, f]
                        size += 1
                if learns and real:
                    counts[s, k, 0], counts[s, k, 1] = wins + y, fails + 1 - y
                    counts[s, k, 2] = decay * recent + (1 - decay) * y
            rows[t + 1] = size
    return values[:size], found[:size], rows


@kernel
def dot(matrix: tuple[ndarray, ndarray, ndarray], weights: ndarray, fixed: int) -> ndarray:
    """Each row times the weights, apart for the first `fixed` columns and the rest: [2, rows]."""
    values, columns, rows = matrix
    found = np.zeros((2, len(rows) - 1), np.float32)
    for t in range(len(rows) - 1):
        for at in range(rows[t], rows[t + 1]):
            found[int(columns[at] >= fixed), t] += values[at] * weights[columns[at]]
    return found


@kernel
def abilities(
    offsets: ndarray, rest: ndarray, correct: ndarray, grid: ndarray, beliefs: ndarray, learns: bool
) -> ndarray:
    """Before each step, the posterior mean of θ, where P(right) = σ(θ + rest).

    beliefs [students, P] weighs the values of θ in grid [1, P].
    """
    found = np.empty(len(rest), np.float32)
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            mean, summed, sign = splat(0), splat(0), 2 * correct[t] - 1
            for j in range(0, grid.size, LANES):
                belief, theta = load(beliefs, s, j), load(grid, 0, j)
                mean += belief * theta
                if learns:
                    belief = belief * sigmoid(sign * (theta + rest[t])) + FLOOR
                    summed += belief
                    store(beliefs, s, j, belief)
            found[t] = total(mean)
            for j in range(0, grid.size if learns else 0, LANES):
                store(beliefs, s, j, load(beliefs, s, j) / total(summed))
    return found
