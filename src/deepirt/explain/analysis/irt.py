"""Item response theory: P(right) = sigmoid(slope × ability + intercept), ability ~ N(0, 1).

Items are fitted by marginal likelihood (Bock and Aitkin, 1981), with weak priors that keep the
figures of a small class finite and fade in a large one.
The one-parameter model gives every item the same slope.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.special import expit, logit, softmax

from deepirt.explain.analysis.answers import Responses

GRID = np.linspace(-4.5, 4.5, 37, dtype=np.float32)  # the abilities that are summed over
SLOPE_PRECISION = 1 / 0.5**2  # of the prior, about a slope of 1 or the shared one
INTERCEPT_PRECISION = 1 / 2.5**2  # about the log's own log-odds
FADING = 30  # students on an item, at which its two-parameter priors have half their weight
LEAST_SLOPE = 0.25  # a flatter item's difficulty is taken at this slope, or it would be infinite
MOST_ROUNDS = 40
SETTLED = 2e-3  # the mean change of a parameter in one round


class Curves(NamedTuple):
    """Each [items], with the variances of the estimates."""

    slope: ndarray
    intercept: ndarray
    slope_variance: ndarray
    intercept_variance: ndarray
    covariance: ndarray

    def logit(self, item: ndarray, ability: ndarray) -> ndarray:
        return self.slope[item] * ability + self.intercept[item]


class Estimate(NamedTuple):
    value: ndarray
    error: ndarray  # the standard error


class Fit(NamedTuple):
    curves: Curves
    ability: Estimate  # [students]
    chance: ndarray  # [responses], at the student's ability


class _Expected(NamedTuple):
    """The E step's counts."""

    ability: ndarray  # [grid], standardized
    tries: ndarray  # [items, grid]
    right: ndarray  # [items]
    right_ability: ndarray  # [items], the sum of the abilities behind the right answers


def fit(responses: Responses, students: int, items: int, start: Curves | None = None) -> Fit:
    """The one-parameter model, or going on from its curves as `start`, the two-parameter one."""
    cells = (responses.student, responses.item)
    shape = (students, items)
    tried = sparse.csr_array((np.ones(len(responses.item), np.float32), cells), shape)
    right = sparse.csr_array((responses.correct, cells), shape)
    overall = (responses.correct.sum() + 1) / (len(responses.correct) + 2)

    if start is None:
        share = (right.sum(0) + overall) / (tried.sum(0) + 1)
        curves = Curves(np.ones(items), logit(share), *np.zeros((3, items)))
    else:
        curves = start
    usual_slope = None if start is None else start.slope[0]
    for _ in range(MOST_ROUNDS):
        before = curves
        curves = _maximize(curves, _expect(curves, tried, right), logit(overall), usual_slope)
        change = abs(curves.slope - before.slope) + abs(curves.intercept - before.intercept)
        if change.mean() < SETTLED:
            break

    ability = _abilities(responses, students, curves)
    chance = expit(curves.logit(responses.item, ability.value[responses.student]))
    return Fit(curves, ability, chance)


def difficulty(curves: Curves) -> Estimate:
    """The ability at which the chance is a half, with its error by the delta method."""
    slope = np.maximum(curves.slope, LEAST_SLOPE)
    value = -curves.intercept / slope
    variance = curves.intercept_variance + 2 * value * curves.covariance
    variance += value**2 * curves.slope_variance
    return Estimate(value, np.sqrt(variance) / slope)


def rest_ability(responses: Responses, fitted: Fit) -> ndarray:
    """For each response, the student's ability without it: one Newton step back."""
    slope = fitted.curves.slope[responses.item]
    own_precision = slope**2 * fitted.chance * (1 - fitted.chance)
    precision = fitted.ability.error[responses.student] ** -2 - own_precision
    pull = slope * (responses.correct - fitted.chance)
    return fitted.ability.value[responses.student] - pull / precision


def _expect(curves: Curves, tried: sparse.csr_array, right: sparse.csr_array) -> _Expected:
    logits = _on_grid(curves, GRID)
    # log P(answer) = correct × logit − log(1 + exp(logit)), less what no ability changes.
    log_posterior = -(tried @ np.log1p(np.exp(logits.clip(max=80)))) - GRID**2 / 2
    log_posterior += np.outer((right @ curves.slope).astype(np.float32), GRID)
    posterior = softmax(log_posterior, axis=1)  # [students, grid]
    posterior[posterior < 1e-12] = 0  # subnormal numbers are slow

    # Standardizing here moves the whole scale in one round, which plain EM does in hundreds.
    population = posterior.mean(0, dtype=float)
    ability = GRID - population @ GRID
    ability /= max(np.sqrt(population @ ability**2), 0.5)
    return _Expected(ability, tried.T @ posterior, right.sum(0), right.T @ (posterior @ ability))


def _maximize(
    curves: Curves, expected: _Expected, usual_intercept: float, usual_slope: float | None
) -> Curves:
    """One Newton step for each item. Without a `usual_slope` to vary about, all share one."""
    ability = expected.ability
    half = np.tanh(_on_grid(curves, ability) / 2) / 2  # the chance less a half; expit is slower
    predicted = expected.tries * (0.5 + half)
    weight = predicted * (0.5 - half)

    def summed(values: ndarray, power: int) -> ndarray:
        """Over the grid, times that power of the ability."""
        return (values @ (ability**power).astype(np.float32)).astype(float)

    prior = 1.0 if usual_slope is None else FADING / (FADING + summed(expected.tries, 0))

    intercept_gradient = expected.right - summed(predicted, 0)
    intercept_gradient -= prior * INTERCEPT_PRECISION * (curves.intercept - usual_intercept)
    intercept_precision = summed(weight, 0) + prior * INTERCEPT_PRECISION
    # How far the best intercept falls as the slope rises; the slope's step allows for that.
    coupling = summed(weight, 1) / intercept_precision
    slope_gradient = expected.right_ability - summed(predicted, 1) - coupling * intercept_gradient
    slope_precision = summed(weight, 2) - coupling**2 * intercept_precision
    if usual_slope is None:
        usual_slope = 1.0
        slope_gradient = np.full_like(slope_gradient, slope_gradient.sum())
        slope_precision = np.full_like(slope_precision, slope_precision.sum())
    slope_gradient -= prior * SLOPE_PRECISION * (curves.slope - usual_slope)
    slope_precision += prior * SLOPE_PRECISION

    slope_step = (slope_gradient / slope_precision).clip(-0.5, 0.5)
    intercept_step = (intercept_gradient / intercept_precision - coupling * slope_step).clip(-1, 1)
    return Curves(
        slope=curves.slope + slope_step,
        intercept=curves.intercept + intercept_step,
        slope_variance=1 / slope_precision,
        intercept_variance=1 / intercept_precision + coupling**2 / slope_precision,
        covariance=-coupling / slope_precision,
    )


def _on_grid(curves: Curves, ability: ndarray) -> ndarray:
    """Logits: [items, grid]."""
    lines = np.stack([curves.slope, curves.intercept], 1, dtype=np.float32)
    return lines @ np.stack([ability, np.ones_like(ability)], dtype=np.float32)


def _abilities(responses: Responses, students: int, curves: Curves) -> Estimate:
    """The posterior's mode and spread, which are finer than the grid after many answers."""
    slope = curves.slope[responses.item]
    intercept = curves.intercept[responses.item]
    ability = np.zeros(students)
    for taken in range(MOST_ROUNDS):
        chance = expit(slope * ability[responses.student] + intercept)
        pull = np.bincount(responses.student, slope * (responses.correct - chance), students)
        precision = 1 + np.bincount(responses.student, slope**2 * chance * (1 - chance), students)
        longest = 0.85**taken  # so that Newton's steps cannot swing for ever
        step = ((pull - ability) / precision).clip(-longest, longest)
        ability += step
        if abs(step).max() < 1e-3:
            break
    return Estimate(ability, precision**-0.5)
