"""A matrix product for use inside kernels, where BLAS would start threads of its own."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from deepirt.kernels import kernel
from deepirt.ops.runtime import simd
from deepirt.ops.runtime.simd import LANES, load, matrix, store

SET, ADD = 0, 1
DEPTH = 64  # a strip of B this deep stays in the first-level cache
WIDEST = 4 if simd.AVX512 else 3  # vectors in a strip: four rows of them must fit in registers


@kernel
def pack(b: np.ndarray) -> np.ndarray:
    """B as `product` reads it fastest. An odd number of vectors a row uses every set of a cache."""
    packed = matrix(len(b), (-(-b.shape[1] // LANES) | 1) * LANES)
    for p in range(len(b)):
        for j in range(0, packed.shape[1], LANES):
            store(packed, p, j, load(b, p, j))
    return packed


def _emit_tile(
    context: Any, builder: Any, kinds: Any, args: Any, rows: list[Any], columns: list[Any]
) -> None:
    """Keeps C's vectors at these rows and columns in registers, for B's rows from start to stop."""
    c, a, b, _, _, start, stop, add = args
    left, sums = context.make_array(kinds[1])(context, builder, a), []
    for row in rows:
        for n, column in enumerate(columns):
            address, count = simd.locate(context, builder, kinds, c, row, column)
            first = simd.read(builder, address, builder.mul(count, add))  # for SET, zeros
            sums.append((row, n, address, count, cgutils.alloca_once_value(builder, first)))
    with cgutils.for_range(builder, stop, start) as loop:
        right = [simd.locate(context, builder, kinds[2:], b, loop.index, j)[0] for j in columns]
        for row, n, _, _, summed in sums:
            cell = cgutils.get_item_pointer(context, builder, kinds[1], left, [row, loop.index])
            factors = simd.repeat(builder, builder.load(cell)), builder.load(right[n], align=4)
            term = builder.fmul(*factors, flags=("contract",))
            builder.store(builder.fadd(builder.load(summed), term, flags=("contract",)), summed)
    for _, _, address, count, summed in sums:
        simd.write(builder, address, count, builder.load(summed))


@simd.operation(types.void)
def _strip(context: Any, builder: Any, kinds: Any, *args: Any) -> Any:
    """_strip(c, a, b, j, across, start, stop, add): `across` vectors of each row, from column j."""
    _, a, _, j, across, *_ = args
    m, whole = (
        builder.extract_value(context.make_array(kinds[1])(context, builder, a).shape, 0),
        j.type,
    )
    for width in range(1, WIDEST + 1):
        height = 8 if width == 1 else 4  # eight sums or more hide the latency of a multiply-add
        with (
            builder.if_then(builder.icmp_signed("==", across, whole(width))),
            cgutils.for_range_slice(builder, whole(0), m, whole(height)) as (i, _),
        ):
            # A short last tile repeats its first row, which stores the same sums more than once.
            rows = [builder.add(i, whole(n)) for n in range(height)]
            rows = [builder.select(builder.icmp_signed("<", row, m), row, i) for row in rows]
            columns = [builder.add(j, whole(n * LANES)) for n in range(width)]
            _emit_tile(context, builder, kinds, args, rows, columns)
    return context.get_dummy_value()


@kernel
def product(c: np.ndarray, a: np.ndarray, b: np.ndarray, mode: int) -> None:
    """C [m, n] = A [m, k] @ B for SET, and += for ADD.

    A may have any strides. B's rows are whole vectors, as from `pack` or `matrix`.
    """
    k, left, j = a.shape[1], -(-c.shape[1] // LANES), 0
    for strips in range(-(-left // WIDEST), 0, -1):
        across = left // strips  # even strips, since a single vector is the slowest
        for start in range(0, max(k, 1), DEPTH):
            _strip(c, a, b, j, across, start, min(start + DEPTH, k), np.int64(mode or start > 0))
        j, left = j + across * LANES, left - across
