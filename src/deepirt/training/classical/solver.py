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
    details: dict[str, Any]
    caveat: str


def minimize(
    objective: Callable[[ndarray], tuple[float, ndarray]],
    start: ndarray,
    curvature: ndarray,
    tolerance: float,
) -> Minimum:
    """Stops when a step gains less than `tolerance` times the objective."""
    scale = 1 / np.sqrt(curvature)

    def scaled(x: ndarray) -> tuple[float, ndarray]:
        value, gradient = objective(x * scale)
        return value, gradient * scale

    options = {"ftol": tolerance, "maxiter": MAX_ITERATIONS, "maxcor": 6}
    with _POOLS.limit(limits=1, user_api="blas"):  # on vectors this short, threads only wait
        found = optimize.minimize(
            scaled, start / scale, jac=True, method="L-BFGS-B", options=options
        )
    done = found.nit < MAX_ITERATIONS
    caveat = "" if done else f"NOT CONVERGED: the solver stopped after {found.nit} iterations."
    return Minimum(found.x * scale, found.fun, {"iterations": found.nit, "converged": done}, caveat)
