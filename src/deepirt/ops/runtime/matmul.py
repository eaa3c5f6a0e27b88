"""A matrix product for use inside kernels, where BLAS would start threads of its own."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime import simd
from deepirt.ops.runtime.simd import LANES, ceil_div, load, matrix, store

SET = 0
ADD = 1
DEPTH = 64  # a strip of B this deep stays in the first-level cache
WIDEST = 4 if simd.AVX512 else 3  # vectors in a strip: four rows of them must fit in registers


@kernel
def pack(b: ndarray) -> ndarray:
    """B as `product` reads it fastest. An odd number of vectors a row uses every set of a cache."""
    odd_count = ceil_div(b.shape[1], LANES) | 1
    packed = matrix(len(b), odd_count * LANES)
    for row in range(len(b)):
        for j in range(0, packed.shape[1], LANES):
            store(packed, row, j, load(b, row, j))
    return packed


@kernel
def product(c: ndarray, a: ndarray, b: ndarray, mode: int) -> None:
    """C [m, n] = A [m, k] @ B for SET, and += for ADD.

    A may have any strides. B's rows are whole vectors, as from `pack` or `matrix`.
    """
    k = a.shape[1]
    remaining = ceil_div(c.shape[1], LANES)  # vectors in a row of C
    column = 0
    for strips in range(ceil_div(remaining, WIDEST), 0, -1):
        across = remaining // strips  # even strips, since a single vector is the slowest
        for start in range(0, max(k, 1), DEPTH):
            adds = np.int64(mode or start > 0)
            _multiply_strip(c, a, b, column, across, start, min(start + DEPTH, k), adds)
        column += across * LANES
        remaining -= across


class _Strip(NamedTuple):
    """The LLVM values of `_multiply_strip`'s arguments."""

    c: Any
    a: Any
    b: Any
    column: Any  # the strip's first column of B and C
    across: Any  # its width in vectors
    start: Any  # its first row of B
    stop: Any
    adds: Any  # 1 to add to C, and 0 to replace it


class _Sum(NamedTuple):
    """One vector of C, while it is in a register."""

    row: Any
    vector: int  # among the strip's
    place: simd.Place
    register: Any


@simd.operation(types.void)
def _multiply_strip(context: Any, builder: Any, kinds: Any, *args: Any) -> Any:
    """One strip of C, tile by tile. Each width gets code of its own."""
    strip = _Strip(*args)
    integer = strip.column.type
    m = builder.extract_value(context.make_array(kinds[1])(context, builder, strip.a).shape, 0)
    for width in range(1, WIDEST + 1):
        height = 8 if width == 1 else 4  # eight sums or more hide the latency of a multiply-add
        with (
            builder.if_then(builder.icmp_signed("==", strip.across, integer(width))),
            cgutils.for_range_slice(builder, integer(0), m, integer(height)) as (top, _),
        ):
            # A short last tile repeats its first row, which stores the same sums more than once.
            rows = [builder.add(top, integer(n)) for n in range(height)]
            rows = [builder.select(builder.icmp_signed("<", row, m), row, top) for row in rows]
            columns = [builder.add(strip.column, integer(n * LANES)) for n in range(width)]
            _emit_tile(context, builder, kinds, strip, rows, columns)
    return context.get_dummy_value()


def _emit_tile(
    context: Any, builder: Any, kinds: Any, strip: _Strip, rows: list[Any], columns: list[Any]
) -> None:
    """Keeps C's vectors at these rows and columns in registers, through the strip's rows of B."""
    a_type = kinds[1]
    a = context.make_array(a_type)(context, builder, strip.a)
    sums = []
    for row in rows:
        for vector, column in enumerate(columns):
            place = simd.locate(context, builder, kinds, strip.c, row, column)
            count = builder.mul(place.remaining, strip.adds)  # for SET, every lane reads as zero
            register = cgutils.alloca_once_value(builder, simd.read(builder, place.address, count))
            sums.append(_Sum(row, vector, place, register))
    with cgutils.for_range(builder, strip.stop, strip.start) as loop:
        of_b = [simd.locate(context, builder, kinds[2:], strip.b, loop.index, j) for j in columns]
        for own in sums:
            cell = cgutils.get_item_pointer(context, builder, a_type, a, [own.row, loop.index])
            left = simd.repeat(builder, builder.load(cell))
            right = builder.load(of_b[own.vector].address, align=4)
            term = builder.fmul(left, right, flags=("contract",))
            summed = builder.fadd(builder.load(own.register), term, flags=("contract",))
            builder.store(summed, own.register)
    for own in sums:
        simd.write(builder, own.place.address, own.place.remaining, builder.load(own.register))
