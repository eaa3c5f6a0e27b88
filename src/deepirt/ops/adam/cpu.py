"""Adam's update in Numba."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.simd import AHEAD, LANES, claim, load, prefetch, root, splat, store, total

# Added to every gradient's moments. Those of unused rows would otherwise decay to denormal
# numbers, which some CPUs crawl on.
TINY = np.float32(1e-30)


@kernel
def sum_of_squares(values: ndarray) -> float:
    row, summed = values.reshape(1, -1), splat(0)
    for j in range(0, row.size, LANES):
        summed += load(row, 0, j) * load(row, 0, j)
    return float(total(summed))


@kernel
def sum_by_tag(
    d_bags: ndarray, share: ndarray, offsets: ndarray, place: ndarray, count: int
) -> ndarray:
    """From the gradients of bags to those of the `count` distinct rows in them."""
    if count == len(d_bags) == len(place):
        return d_bags
    d_rows = np.zeros((count, d_bags.shape[1]), np.float32)
    for b in range(len(d_bags)):
        for at in range(offsets[b], offsets[b + 1]):
            n = place[at]
            for j in range(0, d_bags.shape[1], LANES):
                store(d_rows, n, j, load(d_rows, n, j) + share[at] * load(d_bags, b, j))
    return d_rows


@parallel
def update(
    part: int,
    parts: int,
    weight: ndarray,
    mean: ndarray,
    square: ndarray,
    gradient: ndarray,
    rows: ndarray,
    lazy: bool,
    numbers: ndarray,
) -> None:
    """Row rows[n] has the gradient in row n. Other rows have none, and if `lazy` stay put."""
    clip, beta1, beta2, step_size, eps, decay = numbers
    count = len(rows) if lazy else len(weight)
    source = np.full(0 if lazy else count, -1)
    if not lazy:
        for n, row in enumerate(rows):
            source[row] = n
    for k in range(count * part // parts, count * (part + 1) // parts):
        row, n = (rows[k], k) if lazy else (k, source[k])
        ahead = rows[min(k + AHEAD, count - 1)] if lazy else k + AHEAD
        if lazy:
            prefetch(weight, ahead), prefetch(mean, ahead), prefetch(square, ahead)
        for j in range(0, weight.shape[1], LANES):
            claim(weight, ahead, j)
            g = load(gradient, n, j) * clip if n >= 0 else splat(0)
            m = beta1 * load(mean, row, j) + ((1 - beta1) * g + TINY)
            v = beta2 * load(square, row, j) + ((1 - beta2) * g * g + TINY)
            store(weight, row, j, load(weight, row, j) * decay - step_size * m / (root(v) + eps))
            store(mean, row, j, m), store(square, row, j, v)
