"""Adam's update in Numba."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.simd import (
    AHEAD,
    LANES,
    claim,
    load,
    prefetch,
    splat,
    sqrt,
    store,
    total,
)

# Added to every gradient's moments. Those of unused rows would otherwise decay to denormal
# numbers, which some CPUs crawl on.
TINY = np.float32(1e-30)


@kernel
def sum_of_squares(values: ndarray) -> float:
    row = values.reshape(1, -1)
    summed = splat(0)
    for j in range(0, row.size, LANES):
        summed += load(row, 0, j) * load(row, 0, j)
    return float(total(summed))


@kernel
def sum_by_tag(
    d_bags: ndarray, share: ndarray, offsets: ndarray, place: ndarray, count: int
) -> ndarray:
    """From the gradients of bags [bags, k] to those of the `count` distinct rows in them.

    Bag b holds the entries from offsets[b] up to offsets[b + 1]. Entry e is a `share` of row
    place[e].
    """
    if count == len(d_bags) == len(place):  # each bag is one row of its own
        return d_bags
    d_rows = np.zeros((count, d_bags.shape[1]), np.float32)
    for b in range(len(d_bags)):
        for at in range(offsets[b], offsets[b + 1]):
            row = place[at]
            for j in range(0, d_bags.shape[1], LANES):
                store(d_rows, row, j, load(d_rows, row, j) + share[at] * load(d_bags, b, j))
    return d_rows


@parallel
def update(
    thread: int,
    threads: int,
    weight: ndarray,
    mean: ndarray,
    square: ndarray,
    gradient: ndarray,
    rows: ndarray,
    lazy: bool,
    numbers: ndarray,
) -> None:
    """One step of a weight [rows, k], and of its gradient's running `mean` and mean `square`.

    Row rows[n] has the gradient in row n. Other rows have none, and if `lazy` stay put.
    `numbers` holds, as float32: the gradient's factor from clipping, β₁, β₂, the step size and ε
    (both corrected for the moments' bias), and the weight's factor from decay.
    """
    clip, beta1, beta2, step_size, eps, decay = numbers
    count = len(rows) if lazy else len(weight)
    source = np.zeros(0 if lazy else count, np.int64)  # each row's place in the gradient, from 1
    if not lazy:
        for n in range(len(rows)):
            source[rows[n]] = n + 1
    for k in range(count * thread // threads, count * (thread + 1) // threads):
        if lazy:
            row = rows[k]
            n = k
            ahead = rows[min(k + AHEAD, count - 1)]
            prefetch(weight, ahead)
            prefetch(mean, ahead)
            prefetch(square, ahead)
        else:
            row = k
            n = source[k] - 1
            ahead = k + AHEAD
        for j in range(0, weight.shape[1], LANES):
            claim(weight, ahead, j)
            g = load(gradient, n, j) * clip if n >= 0 else splat(0)
            m = beta1 * load(mean, row, j) + ((1 - beta1) * g + TINY)
            v = beta2 * load(square, row, j) + ((1 - beta2) * g * g + TINY)
            store(weight, row, j, load(weight, row, j) * decay - step_size * m / (sqrt(v) + eps))
            store(mean, row, j, m)
            store(square, row, j, v)
