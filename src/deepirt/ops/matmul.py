"""A matrix product for use inside kernels, where BLAS would start threads of its own."""

import numpy as np

from deepirt.ops.simd import LANES, get, kernel, load, put, store, vectors

PANEL = 2 * LANES
DEPTH = 128  # a panel this deep (16 KB) stays in the first-level cache


@kernel
def pack(b: np.ndarray) -> np.ndarray:
    """B [k, n] as aligned panels of PANEL columns, padded with zeros."""
    k, n = b.shape
    panels = vectors(-(-n // PANEL) * k * 2)
    for j in range(0, n, PANEL):
        first = j // PANEL * k * 2
        for p in range(k):
            put(panels, first + 2 * p, load(b, p, j))
            put(panels, first + 2 * p + 1, load(b, p, j + LANES))
    return panels


@kernel
def add_product(c: np.ndarray, a: np.ndarray, panels: np.ndarray) -> None:
    """C [m, n] += A [m, k] @ B, with B from `pack`. A may have any strides."""
    m, k = a.shape
    for j in range(0, c.shape[1], PANEL):
        first, j2 = j // PANEL * k * 2, j + LANES
        for start in range(0, k, DEPTH):
            for i in range(0, m, 4):
                # Eight accumulators hide the latency of a multiply-add. A short last tile
                # repeats its last row, which stores the same sums more than once.
                i0, i1 = np.uint64(i), np.uint64(min(i + 1, m - 1))
                i2, i3 = np.uint64(min(i + 2, m - 1)), np.uint64(min(i + 3, m - 1))
                l0, r0, l1, r1 = load(c, i0, j), load(c, i0, j2), load(c, i1, j), load(c, i1, j2)
                l2, r2, l3, r3 = load(c, i2, j), load(c, i2, j2), load(c, i3, j), load(c, i3, j2)
                for p in range(start, min(start + DEPTH, k)):
                    left, right = get(panels, first + 2 * p), get(panels, first + 2 * p + 1)
                    q = np.uint64(p)  # unsigned, so Numba emits no test for a negative index
                    l0, r0 = l0 + a[i0, q] * left, r0 + a[i0, q] * right
                    l1, r1 = l1 + a[i1, q] * left, r1 + a[i1, q] * right
                    l2, r2 = l2 + a[i2, q] * left, r2 + a[i2, q] * right
                    l3, r3 = l3 + a[i3, q] * left, r3 + a[i3, q] * right
                store(c, i0, j, l0), store(c, i0, j2, r0), store(c, i1, j, l1)
                store(c, i1, j2, r1), store(c, i2, j, l2), store(c, i2, j2, r2)
                store(c, i3, j, l3), store(c, i3, j2, r3)
