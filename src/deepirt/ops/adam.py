"""Adam's update in one pass over memory. The reference is torch.optim.AdamW."""

import numpy as np
from numba import njit
from numpy import ndarray

from deepirt.ops.launch import parallel

TINY = np.float32(1e-30)  # moments of unused rows decay to denormals, which some CPUs crawl on


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def sum_of_squares(values: ndarray) -> float:
    total = np.float32(0)
    for value in values.ravel():
        total += value * value
    return float(total)


@parallel
def update(
    part: int,
    parts: int,
    weight: ndarray,
    mean: ndarray,
    square: ndarray,
    gradient: ndarray,
    rows: ndarray,
    numbers: ndarray,
) -> None:
    """Row rows[n] of weight, mean and square takes row n of gradient. All are matrices."""
    clip, beta1, beta2, step_size, eps, decay = numbers
    one, zero = np.float32(1), np.float32(0)
    for n in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
        row = np.uint64(rows[n])
        for j in range(weight.shape[1]):
            g = gradient[np.uint64(n), j] * clip
            m = beta1 * mean[row, j] + (one - beta1) * g
            v = beta2 * square[row, j] + (one - beta2) * g * g
            mean[row, j] = zero if abs(m) < TINY else m
            square[row, j] = v
            weight[row, j] = weight[row, j] * decay - step_size * m / (np.sqrt(v) + eps)
