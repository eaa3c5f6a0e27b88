"""SciPy's L-BFGS, on variables scaled to a like curvature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import optimize
from threadpoolctl import ThreadpoolController

MAX_ITERATIONS = 3000
_POOLS = ThreadpoolController()


class Minimum(NamedTuple):
    x: ndarray
    value: float
    iterations: int

    @property
    def converged(self) -> bool:
        return self.iterations < MAX_ITERATIONS

    @property
    def details(self) -> dict[str, Any]:
        """For metrics.json."""
        return {"iterations": self.iterations, "converged": self.converged}

    @property
    def caveat(self) -> str:
        if self.converged:
            return ""
        return f"NOT CONVERGED: the solver stopped after {self.iterations} iterations."


def minimize(
    objective: Callable[[ndarray], tuple[float, ndarray]],
    start: ndarray,
    curvature: ndarray,
    tolerance: float,
) -> Minimum:
    """The nearest minimum.

    Args:
        objective: gives a point's value and gradient.
        start: the first point.
        curvature: a rough second derivative by each variable.
        tolerance: it stops when a step gains less than this share of the value.
    """
    scale = 1 / np.sqrt(curvature)

    def scaled(x: ndarray) -> tuple[float, ndarray]:
        value, gradient = objective(x * scale)
        return value, gradient * scale

    options = {"ftol": tolerance, "maxiter": MAX_ITERATIONS, "maxcor": 6}
    with _POOLS.limit(limits=1, user_api="blas"):  # on vectors this short, threads only wait
        found = optimize.minimize(
            scaled, start / scale, jac=True, method="L-BFGS-B", options=options
        )
    return Minimum(found.x * scale, found.fun, found.nit)
