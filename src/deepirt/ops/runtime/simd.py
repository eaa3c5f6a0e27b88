"""A float32 vector type for Numba kernels.

Numba's own vectorizer leaves a scalar tail on rows as short as ours (d = 50), and keeps no
accumulator in a register. These few LLVM operations do both, on any CPU that LLVM targets.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from deepirt.kernels import kernel

_FEATURES = config.CPU_FEATURES
AVX512 = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
)
AHEAD = 8  # rows between asking for one and using it
LANES = 16 if AVX512 else 8

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


Vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def operation(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(context, builder, argument types, *values)` a function that kernels can call."""

    def define(emit: Callable[..., Any]) -> Any:
        def typed(_: Any, *kinds: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
                return emit(context, builder, kinds, *cgutils.unpack_tuple(builder, args[0]))

            return returns(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(typed)

    return define


def repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, LANES), None))


def _call(builder: Any, name: str, returns: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, args, **options)


def locate(context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any) -> Any:
    """The address of array[row, column], and how many floats are left in that row."""
    if kinds[0] != types.Array(types.float32, 2, "C"):
        raise TypeError(f"vectors live in C-ordered float32 matrices, not in {kinds[0]}")
    view = context.make_array(kinds[0])(context, builder, array)
    width = builder.extract_value(view.shape, 1)
    cell = builder.gep(view.data, [builder.add(builder.mul(row, width), column)])
    return builder.bitcast(cell, _VECTOR.as_pointer()), builder.sub(width, column)


def _mask(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, repeat(builder, builder.trunc(count, _INT)))


def _is_whole(builder: Any, count: Any) -> Any:
    # Masks are free with AVX-512 and slow elsewhere, where only a row's last vector pays for one.
    if AVX512:
        return cgutils.false_bit
    return builder.icmp_signed(">=", count, count.type(LANES))


def read(builder: Any, address: Any, count: Any) -> Any:
    result = cgutils.alloca_once(builder, _VECTOR)
    with builder.if_else(_is_whole(builder, count)) as (whole, partial):
        with whole:
            builder.store(builder.load(address, align=4), result)
        with partial:
            args = address, _INT(4), _mask(builder, count), _VECTOR(None)
            builder.store(_call(builder, f"masked.load.v{LANES}f32.p0", _VECTOR, *args), result)
    return builder.load(result)


def write(builder: Any, address: Any, count: Any, vector: Any) -> None:
    with builder.if_else(_is_whole(builder, count)) as (whole, partial):
        with whole:
            builder.store(vector, address, align=4)
        with partial:
            masked = vector, address, _INT(4), _mask(builder, count)
            _call(builder, f"masked.store.v{LANES}f32.p0", ir.VoidType(), *masked)


@operation(Vector)
def load(context: Any, builder: Any, kinds: Any, *place: Any) -> Any:
    """load(matrix, row, column): the next LANES floats, with zeros past the row's end."""
    return read(builder, *locate(context, builder, kinds, *place))


@operation(types.void)
def store(context: Any, builder: Any, kinds: Any, *args: Any) -> Any:
    """store(matrix, row, column, vector), stopping at the row's end."""
    address, count = locate(context, builder, kinds, *args[:3])
    write(builder, address, count, args[3])
    return context.get_dummy_value()


@operation(types.void)
def _prefetch(context: Any, builder: Any, kinds: Any, *place: Any) -> Any:
    address = builder.bitcast(locate(context, builder, kinds, *place)[0], cgutils.voidptr_t)
    _call(builder, "prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
    return context.get_dummy_value()


@operation(types.void)
def claim(context: Any, builder: Any, kinds: Any, *place: Any) -> Any:
    """claim(matrix, row, column): takes a line from other cores' caches, ahead of writing it."""
    address = builder.bitcast(locate(context, builder, kinds, *place)[0], cgutils.voidptr_t)
    _call(builder, "prefetch.p0", ir.VoidType(), address, _INT(1), _INT(3), _INT(1))
    return context.get_dummy_value()


def _slot(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index])


@operation(Vector)
def get(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    """get(scratch, index): one vector of an array made by `vectors`."""
    return builder.load(_slot(context, builder, kinds, array, index), align=4)


@operation(types.void)
def put(context: Any, builder: Any, kinds: Any, array: Any, index: Any, value: Any) -> Any:
    """put(scratch, index, vector)."""
    builder.store(value, _slot(context, builder, kinds, array, index), align=4)
    return context.get_dummy_value()


@operation(Vector)
def splat(context: Any, builder: Any, kinds: Any, number: Any) -> Any:
    """One number in every lane."""
    return repeat(builder, context.cast(builder, number, kinds[0], types.float32))


@operation(types.float32)
def total(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""
    name, zero = f"vector.reduce.fadd.v{LANES}f32", ir.FloatType()(-0.0)
    return _call(builder, name, zero.type, zero, vector, fastmath=("reassoc",))


@operation(types.float32)
def largest(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
    name = f"vector.reduce.fmax.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), vector, fastmath=("nnan",))


@operation(Vector)
def lane_numbers(context: Any, builder: Any, kinds: Any) -> Any:
    return _VECTOR(list(map(float, range(LANES))))


@operation(Vector)
def fold(context: Any, builder: Any, kinds: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring lanes: those of `left`, then those of `right`."""
    places = (ir.VectorType(_INT, LANES)(list(range(odd, 2 * LANES, 2))) for odd in range(2))
    return builder.fadd(*(builder.shuffle_vector(left, right, place) for place in places))


@operation(Vector)
def root(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
    return _call(builder, f"sqrt.v{LANES}f32", _VECTOR, vector)


@operation(Vector)
def _clip(context: Any, builder: Any, kinds: Any, x: Any, low: Any, high: Any) -> Any:
    x = builder.select(builder.fcmp_ordered("<", x, low), low, x)  # NaN passes through both
    return builder.select(builder.fcmp_ordered(">", x, high), high, x)


@operation(Vector)
def _two_to(context: Any, builder: Any, kinds: Any, shifted: Any) -> Any:
    """2 ** n, where n + 127 stands in the low bits of each lane."""
    whole = ir.VectorType(_INT, LANES)
    return builder.bitcast(builder.shl(builder.bitcast(shifted, whole), whole(23)), _VECTOR)


@operation(Vector)
def _exponent(context: Any, builder: Any, kinds: Any, x: Any) -> Any:
    """floor(log2(x)), for a positive x."""
    whole = ir.VectorType(_INT, LANES)
    biased = builder.lshr(builder.bitcast(x, whole), whole(23))
    return builder.sitofp(builder.sub(biased, whole(127)), _VECTOR)


@operation(Vector)
def above(context: Any, builder: Any, kinds: Any, left: Any, right: Any) -> Any:
    """1 in the lanes where left > right, and 0 in the others."""
    return builder.uitofp(builder.fcmp_ordered(">", left, right), _VECTOR)


def _arithmetic(symbol: Any, instruction: str) -> None:
    @operation(Vector)
    def apply(context: Any, builder: Any, kinds: Any, *operands: Any) -> Any:
        left, right = (
            value
            if kind == Vector
            else repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(operands, kinds, strict=True)
        )
        return getattr(builder, instruction)(left, right, flags=("contract",))

    @overload(symbol)
    def choose(left: Any, right: Any) -> Any:
        def call(left: Any, right: Any) -> Any:
            return apply(left, right)

        return call if Vector in (left, right) else None


for _symbol, _instruction in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _arithmetic(_symbol, _instruction)


@kernel
def vectors(count: int) -> np.ndarray:
    """Uninitialised scratch for `count` vectors, aligned so that none straddles a cache line."""
    raw = np.empty((count + 1) * LANES, np.float32)
    skip = -np.int64(raw.ctypes.data >> 2) % LANES
    return raw[skip : skip + count * LANES].reshape(count, LANES)


@kernel
def matrix(rows: int, width: int) -> np.ndarray:
    """Uninitialised and aligned, with each row widened to whole vectors."""
    count = -(-width // LANES)
    return vectors(rows * count).reshape(rows, count * LANES)


@kernel
def prefetch(table: np.ndarray, row: int) -> None:
    """Asks for a row ahead of its use: in a large table, each is a miss of every cache."""
    for j in range(0, table.shape[1] + 15, 16):
        _prefetch(table, row, j)


@kernel
def among(j: int, count: int) -> Any:
    """1 in the lanes, from column j on, that are among a row's first `count` columns."""
    return above(splat(count - j), lane_numbers())


@kernel
def _fold4(scratch: np.ndarray, at: int) -> Any:
    first, second = get(scratch, at), get(scratch, at + 1)
    return fold(fold(first, second), fold(get(scratch, at + 2), get(scratch, at + 3)))


@kernel
def totals(scratch: np.ndarray, at: int) -> Any:
    """The `total` of each of LANES vectors, at a third of the cost of taking them one by one."""
    half = fold(_fold4(scratch, at), _fold4(scratch, at + 4))
    return (
        half if LANES == 8 else fold(half, fold(_fold4(scratch, at + 8), _fold4(scratch, at + 12)))
    )


@kernel
def exp(x: Any) -> Any:
    """To a relative 1e-6 or so; x is held within ±41."""
    power = _clip(x * 1.4426950408889634, splat(-60), splat(60))  # exp(x) = 2 ** power
    shifted = power + 12583039.0  # 1.5 * 2**23 + 127: the sum rounds power to a whole number
    z = (power - (shifted - 12583039.0)) * 0.6931471805599453  # |z| <= 0.35
    series = 1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720))))))
    return series * _two_to(shifted)


@kernel
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@kernel
def larger(left: Any, right: Any) -> Any:
    return _clip(left, right, splat(np.inf))


@kernel
def log(x: Any) -> Any:
    """For x from 1e-37 to 1e37."""
    n = _exponent(x * 1.4142135623730951)
    m = x * _two_to(12583039.0 - n)  # x = m × 2 ** n, with m from 0.71 to 1.42
    r = (m - 1) / (m + 1)
    s = r * r
    return 0.6931471805599453 * n + 2 * r * (1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s / 9))))


@kernel
def tanh(x: Any) -> Any:
    return 2 * sigmoid(2 * x) - 1
