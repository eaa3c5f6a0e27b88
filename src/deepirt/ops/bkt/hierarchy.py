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

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.bkt.chains import Chains
from deepirt.ops.bkt.cpu import likelihood

HYPER = 8  # hyperparameters, in the order above; a model uses the first 0, 2, 5 or 8
LOG_SD_INIT, LOG_SD_LEARN, W0, LOG_W_SKILL, W_BOTH, LOGIT_SHARE, LOG_RISE, TILT = range(HYPER)
INDIVIDUAL = 2  # init and learn, the first two parameters, have a student's part


class Point(NamedTuple):
    """The sampler's coordinates, as `likelihood` takes them."""

    offset: ndarray  # [skills + 1, 5]
    slope: ndarray  # [skills + 1, 5]
    parts: ndarray  # [students, INDIVIDUAL]
    hyper: ndarray  # [HYPER]


class Mixture(NamedTuple):
    share: float  # of students in the upper group
    gap: ndarray  # how far that group lies above the lower one, in init and learn


@kernel
def unpack(x: ndarray, sizes: tuple[int, int, int, int]) -> Point:
    """`sizes` counts skills, parameters a skill, students and hyperparameters in use."""
    skills, free, students, used = sizes
    offset = np.zeros((skills + 1, 5))
    slope = np.ones((skills + 1, 5))
    parts = np.zeros((max(students, 1), INDIVIDUAL))
    hyper = np.zeros(HYPER)
    for at in range(used):
        hyper[at] = x[len(x) - used + at]
    for s in range(students):
        for p in range(INDIVIDUAL):
            parts[s, p] = x[skills * free + s * INDIVIDUAL + p]
    sd = np.exp(hyper[:INDIVIDUAL])
    width = np.exp(hyper[LOG_W_SKILL])
    for row in range(skills + 1):
        for p in range(free if row else 0):
            offset[row, p] = x[(row - 1) * free + p]
        for p in range(INDIVIDUAL):
            k = (offset[row, p] - hyper[W0]) / width
            slope[row, p] = sd[p] * (1 + hyper[W_BOTH] * k)
    return Point(offset, slope, parts, hyper)


@kernel
def mixture(hyper: ndarray) -> Mixture:
    share = 1 / (1 + np.exp(-hyper[LOGIT_SHARE]))
    rise = np.exp(hyper[LOG_RISE])
    return Mixture(share, np.array([rise + hyper[TILT], rise - hyper[TILT]]))


@kernel
def upper_odds(init: Any, learn: Any, hyper: ndarray) -> Any:
    """The log odds that a student with these parts is in the upper group."""
    share, gap = mixture(hyper)
    linear = hyper[LOGIT_SHARE] + init * gap[0] + learn * gap[1]
    return linear + (share - 0.5) * np.square(gap).sum()


@kernel
def _sum_of_log1p(small: ndarray) -> float:
    """For numbers from 0 to 1. A product of 1,000 such factors fits, and saves as many logs."""
    summed = 0.0
    for first in range(0, len(small), 1000):
        product = 1.0
        for number in small[first : first + 1000]:
            product *= 1 + number
        summed += np.log(product)
    return summed


@kernel
def _mixed_students(parts: ndarray, hyper: ndarray, d_parts: ndarray, d_hyper: ndarray) -> float:
    """The log prior of the students' parts and of their mixture. Adds to the gradients."""
    share, gap = mixture(hyper)
    odds = upper_odds(parts[:, 0], parts[:, 1], hyper)
    value = 0.0
    d_share = 0.0
    d_gap = np.zeros(INDIVIDUAL)
    small = np.exp(-np.abs(odds))
    for s in range(len(parts)):
        # A student's density is the lower group's, times 1 + the odds of the upper one.
        upper = (1 if odds[s] > 0 else small[s]) / (1 + small[s])
        value += max(odds[s], 0)
        d_hyper[LOGIT_SHARE] += upper - share
        for p in range(INDIVIDUAL):
            from_lower = parts[s, p] + share * gap[p]
            residual = from_lower - upper * gap[p]
            value -= 0.5 * np.square(from_lower)
            d_parts[s, p] -= residual
            d_share -= residual * gap[p]
            d_gap[p] += upper * (from_lower - gap[p]) - share * residual
    value += _sum_of_log1p(small)
    rise = np.exp(hyper[LOG_RISE])
    d_hyper[LOGIT_SHARE] += d_share * share * (1 - share) + 4 * (1 - 2 * share)
    d_hyper[LOG_RISE] += (d_gap[0] + d_gap[1]) * rise + 1 - np.square(rise) / 4
    d_hyper[TILT] += d_gap[0] - d_gap[1] - hyper[TILT]
    value += len(parts) * np.log1p(-share) + 4 * np.log(share * (1 - share))
    return value + hyper[LOG_RISE] - np.square(rise) / 8 - np.square(hyper[TILT]) / 2


@kernel
def log_posterior(
    x: ndarray, sizes: tuple[int, int, int, int], bounds: ndarray, chains: Chains
) -> tuple[float, ndarray]:
    """The log density at x, up to a constant, and its gradient. See `unpack` for `sizes`."""
    skills, free, students, used = sizes
    offset, slope, parts, hyper = unpack(x, sizes)
    value, d_offset, d_slope, d_parts = likelihood(offset, slope, parts, bounds, chains)
    d_hyper = np.zeros(HYPER)

    for p in range(free):  # the skills' logistic priors, and the chain rule through the slopes
        is_individual = p < INDIVIDUAL
        centre = hyper[W0] if is_individual else 0.0
        width = np.exp(hyper[LOG_W_SKILL]) if is_individual else 1.0
        sd = np.exp(hyper[p])
        ks = (offset[1:, p] - centre) / width
        small = np.exp(-np.abs(ks))
        value -= np.abs(ks).sum() + 2 * _sum_of_log1p(small)
        for row in range(1, skills + 1):
            k = ks[row - 1]
            d_k = np.copysign((1 - small[row - 1]) / (1 + small[row - 1]), -k)  # −tanh(k / 2)
            if is_individual:
                d_k += d_slope[row, p] * sd * hyper[W_BOTH]
                d_hyper[p] += d_slope[row, p] * slope[row, p]
                d_hyper[W0] -= d_k / width
                d_hyper[LOG_W_SKILL] -= d_k * k + 1
                d_hyper[W_BOTH] += d_slope[row, p] * sd * k
                value -= hyper[LOG_W_SKILL]
            d_offset[row, p] += d_k / width

    for at in LOG_SD_INIT, LOG_SD_LEARN, LOG_W_SKILL:  # half-normal priors, on logs
        value += hyper[at] - np.exp(2 * hyper[at]) / 8
        d_hyper[at] += 1 - np.exp(2 * hyper[at]) / 4
    for at, variance in (W0, 4.0), (W_BOTH, 0.25):
        value -= np.square(hyper[at]) / (2 * variance)
        d_hyper[at] -= hyper[at] / variance

    if used == HYPER:
        value += _mixed_students(parts, hyper, d_parts, d_hyper)
    else:
        for s in range(students):
            for p in range(INDIVIDUAL):
                value -= 0.5 * np.square(parts[s, p])
                d_parts[s, p] -= parts[s, p]
    d_skills = d_offset[1:, :free].ravel()
    d_students = d_parts[:students].ravel()
    return value, np.concatenate((d_skills, d_students, d_hyper[:used]))
