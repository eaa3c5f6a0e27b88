"""The log posterior of the hierarchical BKT models (slides 8 to 13), and its gradient.

For init and learn, with u a student's part and k a skill's,

    logit = W0 + Wskill k + Wstudent u + Wboth u k.

The sampler moves in other coordinates, in which the posterior is close to round:

    skill's logit s = W0 + Wskill k      k is standard logistic: its sigmoid is uniform
    student's x,  Wstudent u = σ x       x is N(0, 1), or a mixture of two such with mean 0
    log σ for init, log σ for learn      half-normal(2); Wstudent is their geometric mean
    W0, log Wskill, Wboth / Wstudent     N(0, 2²), half-normal(2), N(0, 0.5²)
    logit share, log rise, tilt          Beta(4, 4), half-normal(2), N(0, 1): the upper group lies
                                         (rise + tilt, rise − tilt) above the lower one

Without weights, W0 = Wboth = 0 and Wskill = 1. Guess and slip always have the uniform prior.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.bkt.cpu import Chains, likelihood

HYPER = 8  # the order above; a model uses the first 0, 2, 5 or 8


@kernel
def unpack(x: ndarray, sizes: tuple[int, int, int, int]) -> Any:
    """`sizes` counts skills, parameters a skill, students and hyperparameters in use."""
    skills, free, students, used = sizes
    offset, parts, hyper = (
        np.zeros((skills + 1, 5)),
        np.zeros((max(students, 1), 5)),
        np.zeros(HYPER),
    )
    offset[1:, :free] = x[: skills * free].reshape(skills, free)
    parts[:students, :2] = x[skills * free : len(x) - used].reshape(students, 2)
    hyper[:used] = x[len(x) - used :]
    slope = np.ones((skills + 1, 5))
    for p in range(2):
        k = (offset[:, p] - hyper[2]) / np.exp(hyper[3])
        slope[:, p] = np.exp(hyper[p]) * (1 + hyper[4] * k)
    return offset, slope, parts, hyper


@kernel
def mixture(hyper: ndarray) -> tuple[float, ndarray]:
    """The upper group's share, and how far it lies above the lower one."""
    rise = np.exp(hyper[6])
    return 1 / (1 + np.exp(-hyper[5])), np.array([rise + hyper[7], rise - hyper[7]])


@kernel
def upper_odds(init: Any, learn: Any, hyper: ndarray) -> Any:
    """The log odds that a student with these parts is in the upper group."""
    share, gap = mixture(hyper)
    return hyper[5] + init * gap[0] + learn * gap[1] + (share - 0.5) * np.square(gap).sum()


@kernel
def _mixed_students(parts: ndarray, hyper: ndarray, d_parts: ndarray, d_hyper: ndarray) -> float:
    share, gap = mixture(hyper)
    odds, value = upper_odds(parts[:, 0], parts[:, 1], hyper), 0.0
    d_share, d_gap = 0.0, np.zeros(2)
    for s in range(len(parts)):
        small = np.exp(-abs(odds[s]))
        upper = (1 if odds[s] > 0 else small) / (1 + small)
        value += max(odds[s], 0) + np.log1p(small)
        d_hyper[5] += upper - share
        for p in range(2):
            from_lower = parts[s, p] + share * gap[p]
            residual = from_lower - upper * gap[p]
            value -= 0.5 * np.square(from_lower)
            d_parts[s, p] -= residual
            d_share -= residual * gap[p]
            d_gap[p] += upper * (from_lower - gap[p]) - share * residual
    rise = np.exp(hyper[6])
    d_hyper[5] += d_share * share * (1 - share) + 4 * (1 - 2 * share)
    d_hyper[6] += (d_gap[0] + d_gap[1]) * rise + 1 - np.square(rise) / 4
    d_hyper[7] += d_gap[0] - d_gap[1] - hyper[7]
    value += len(parts) * np.log1p(-share) + 4 * np.log(share * (1 - share))
    return value + hyper[6] - np.square(rise) / 8 - np.square(hyper[7]) / 2


@kernel
def log_posterior(
    x: ndarray, sizes: tuple[int, int, int, int], bounds: ndarray, chains: Chains
) -> tuple[float, ndarray]:
    skills, free, students, used = sizes
    offset, slope, parts, hyper = unpack(x, sizes)
    value, d_offset, d_slope, d_parts = likelihood(offset, slope, parts, bounds, chains)
    d_hyper = np.zeros(HYPER)
    for p in range(free):
        centre, width = (hyper[2], np.exp(hyper[3])) if p < 2 else (0.0, 1.0)
        for row in range(1, skills + 1):
            k = (offset[row, p] - centre) / width
            value -= abs(k) + 2 * np.log1p(np.exp(-abs(k)))
            d_k = -np.tanh(k / 2)
            if p < 2:
                d_k += d_slope[row, p] * np.exp(hyper[p]) * hyper[4]
                d_hyper[p] += d_slope[row, p] * slope[row, p]
                d_hyper[2] -= d_k / width
                d_hyper[3] -= d_k * k + 1
                d_hyper[4] += d_slope[row, p] * np.exp(hyper[p]) * k
                value -= hyper[3]
            d_offset[row, p] += d_k / width
    for at in 0, 1, 3:  # half-normal priors, on logs
        value += hyper[at] - np.exp(2 * hyper[at]) / 8
        d_hyper[at] += 1 - np.exp(2 * hyper[at]) / 4
    for at, variance in (2, 4.0), (4, 0.25):
        value -= np.square(hyper[at]) / (2 * variance)
        d_hyper[at] -= hyper[at] / variance
    if used == HYPER:
        value += _mixed_students(parts, hyper, d_parts, d_hyper)
    else:
        value -= 0.5 * (parts * parts).sum()
        d_parts -= parts
    pieces = d_offset[1:, :free].ravel(), d_parts[:students, :2].ravel(), d_hyper[:used]
    return value, np.concatenate(pieces)
