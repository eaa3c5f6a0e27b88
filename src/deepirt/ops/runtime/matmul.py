"""A matrix product for use inside kernels, where BLAS would start threads of its own."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime import simd
from deepirt.ops.runtime.simd import LANES, ceil_div, load, matrix, splat, store

SET = 0
ADD = 1
DEPTH = 64  # rows of A to take at a time, so that they are still in cache for what follows
_DEEPEST = 128  # a strip of B this deep stays in the first-level cache
WIDEST = 4 if simd.AVX512 else 3  # vectors in a strip: four rows of them must fit in registers
_HEIGHTS = {1: 8, 2: 5, 3: 4, 4: 4}  # by width: eight sums or more hide a multiply-add's latency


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
def pack_transposed(b: ndarray) -> ndarray:
    """As `pack`, for the transpose of `b`."""
    rows, columns = b.shape
    packed = matrix(columns, (ceil_div(rows, LANES) | 1) * LANES)
    for column in range(columns):
        for j in range(rows // LANES * LANES, packed.shape[1], LANES):
            store(packed, column, j, splat(0))
        for row in range(rows):
            packed[column, row] = b[row, column]
    return packed


@kernel
def product(c: ndarray, a: ndarray, b: ndarray, mode: int) -> None:
    """C [m, n] = A [m, k] @ B for SET, and += for ADD.

    A may have any strides. B's rows are whole vectors, as from `pack` or `matrix`.
    """
    _product(c, _with_any_strides(a), b, mode)


@intrinsic
def _with_any_strides(_: Any, kind: Any) -> Any:
    """The same array, as a type that says nothing of its order: one kernel then serves all."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, kind, args[0])
        return args[0]

    return kind.copy(layout="A")(kind), generate


@kernel
def _product(c: ndarray, a: ndarray, b: ndarray, mode: int) -> None:
    k = a.shape[1]
    depth = ceil_div(k, ceil_div(k, _DEEPEST)) if k else 1
    remaining = ceil_div(c.shape[1], LANES)  # vectors in a row of C
    column = 0
    for strips in range(ceil_div(remaining, WIDEST), 0, -1):
        across = remaining // strips  # even strips, since a single vector is the slowest
        for start in range(0, max(k, 1), depth):
            adds = np.int64(mode or start > 0)
            _multiply_strip(c, a, b, column, across, start, min(start + depth, k), adds)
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
        height = _HEIGHTS[width]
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
            if vector < len(columns) - 1:  # only a strip's last vector may be cut short
                place = place._replace(remaining=column.type(LANES))
            register = cgutils.alloca_once_value(builder, place.address.type.pointee(None))
            sums.append(_Sum(row, vector, place, register))
    with builder.if_then(cgutils.is_true(builder, strip.adds)):
        for own in sums:
            builder.store(simd.read(builder, *own.place), own.register)
    with cgutils.for_range(builder, strip.stop, strip.start) as loop:
        of_b = [simd.locate(context, builder, kinds[2:], strip.b, loop.index, j) for j in columns]
        right = [builder.load(place.address, align=4) for place in of_b]
        for own in sums:
            if own.vector == 0:
                cell = cgutils.get_item_pointer(context, builder, a_type, a, [own.row, loop.index])
                left = simd.repeat(builder, builder.load(cell))
            term = builder.fmul(left, right[own.vector], flags=("contract",))
            summed = builder.fadd(builder.load(own.register), term, flags=("contract",))
            builder.store(summed, own.register)
    for own in sums:
        simd.write(builder, own.place.address, own.place.remaining, builder.load(own.register))
