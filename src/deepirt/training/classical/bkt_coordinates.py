"""The coordinates that the sampler moves in, which follow how much the answers say of each value.

A value that its own answers pin down should stay put when the spread of its population changes.
One that they leave free should stretch with that spread, or thousands of them hold the spread
still. Most lie between, so each stretches by a power of the spread: its freedom, the share of its
prior variance that the answers leave (Papaspiliopoulos, Roberts and Sköld 2007).

    a skill's logit s = freedom × W0 + Wskill ^ freedom × z
    a student's σ x   = σ ^ freedom × z

This changes how quickly the sampler mixes, and never the posterior.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.ops.bkt import Chains
from deepirt.ops.bkt.hierarchy import INDIVIDUAL, LOG_W_SKILL, W0
from deepirt.ops.bkt.scaling import rescale, rescale_gradient
from deepirt.training.classical.bkt_posterior import WITH_WEIGHTS, Sizes

Density = Callable[[ndarray], tuple[float, ndarray]]  # its log, and the gradient of that
LOGISTIC_VARIANCE = np.pi**2 / 3


class Coordinates:
    """Maps the sampler's position to a point of `ops.bkt.hierarchy`, and back.

    Args:
        sizes: what a point holds. Its hyperparameters come last, and are the same in both.
        freedom: from 0 to 1, for each value before them.
    """

    def __init__(self, sizes: Sizes, freedom: ndarray) -> None:
        self.values = len(freedom)
        # Each value's shift and log scale are linear in the hyperparameters, by these weights.
        shifts = np.zeros((sizes.hyperparameters, self.values))
        powers = np.zeros((sizes.hyperparameters, self.values))
        for p in range(INDIVIDUAL if sizes.students else 0):
            students = _of_students(sizes, p)
            powers[p, students] = freedom[students] - 1
            if sizes.hyperparameters >= WITH_WEIGHTS:
                skills = _of_skills(sizes, p)
                shifts[W0, skills] = freedom[skills]
                powers[LOG_W_SKILL, skills] = freedom[skills]
        self.total_power = powers.sum(1)
        # Values share a few freedoms, so the weights are kept once for each kind of value.
        weights, kind = np.unique(np.vstack([shifts, powers]), axis=1, return_inverse=True)
        self.shifts, self.powers = np.split(weights, 2)  # each [hyperparameters, kinds]
        self.kind = kind.astype(np.uint32)

    def point(self, position: ndarray) -> ndarray:
        hyper = position[self.values :]
        return rescale(position, self.kind, hyper @ self.shifts, np.exp(hyper @ self.powers))

    def position(self, point: ndarray) -> ndarray:
        hyper = point[self.values :]
        scale = np.exp(hyper @ self.powers)
        return rescale(point, self.kind, -hyper @ self.shifts / scale, 1 / scale)

    def density(self, of_points: Density) -> Density:
        """The same distribution over positions: the chain rule, with the log of the Jacobian."""
        if not self.powers.any():
            return of_points

        def of_positions(position: ndarray) -> tuple[float, ndarray]:
            hyper = position[self.values :]
            with np.errstate(all="ignore"):  # a step that overflows counts as a divergence
                scale = np.exp(hyper @ self.powers)
                point = rescale(position, self.kind, hyper @ self.shifts, scale)
                value, gradient = of_points(point)
                by_kind = rescale_gradient(gradient, position, self.kind, scale)
                d_hyper = self.shifts @ by_kind.d_shift + self.powers @ by_kind.d_log_scale
                gradient[self.values :] += d_hyper + self.total_power
            return value + self.total_power @ hyper, gradient

        return of_positions


def measure_freedom(points: ndarray, sizes: Sizes, layout: Chains) -> ndarray:
    """From earlier draws [chains, draws, variables]. Values that follow no spread get 0."""
    values = points.shape[-1] - sizes.hyperparameters
    freedom = np.zeros(values)
    if not sizes.students:
        return freedom
    variance = points.var((0, 1), dtype=np.float64)
    for p in range(INDIVIDUAL):
        students = _of_students(sizes, p)
        chains = np.bincount(layout.student, minlength=sizes.students)
        freedom[students] = _pooled(variance[students], chains)
        if sizes.hyperparameters >= WITH_WEIGHTS:
            skills = _of_skills(sizes, p)
            prior = LOGISTIC_VARIANCE * np.exp(2 * points[..., values + LOG_W_SKILL]).mean()
            freedom[skills] = _pooled(variance[skills] / prior, layout.counts[1:])
    return freedom.clip(0, 1)


def _pooled(shares: ndarray, chains: ndarray) -> ndarray:
    """A few draws measure one share poorly, so those with about as many chains take their mean."""
    size_class = np.round(2 * np.log2(chains + 1))
    return pd.Series(shares).groupby(size_class).transform("mean").to_numpy()


def _of_skills(sizes: Sizes, parameter: int) -> slice:
    return slice(parameter, sizes.skills * sizes.parameters, sizes.parameters)


def _of_students(sizes: Sizes, parameter: int) -> slice:
    start = sizes.skills * sizes.parameters
    return slice(start + parameter, start + sizes.students * INDIVIDUAL, INDIVIDUAL)
