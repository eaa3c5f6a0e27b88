"""A float32 vector type for Numba kernels.

Numba's own vectorizer leaves a scalar tail on rows as short as ours (d = 50), and keeps no
accumulator in a register. These few LLVM operations do both, on any CPU that LLVM targets.

A function under `@operation` writes LLVM through Numba's low-level extension API. Kernels call it
as its docstring shows, without the first three arguments.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from deepirt.kernels import kernel

_FEATURES = config.CPU_FEATURES  # None unless the user has set NUMBA_CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
AVX512 = "+avx512f" in _FEATURES
LANES = 16 if AVX512 else 8
AHEAD = 8  # rows between asking for one and using it
_CACHE_LINE = 16  # floats
_ROUNDER = 12583039.0  # 1.5 × 2²³ + 127: adding it rounds to n, and leaves n + 127 in the low bits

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
    """A vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, LANES), None))


def _call(builder: Any, name: str, returns: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, args, **options)


class Place(NamedTuple):
    address: Any
    remaining: Any  # floats from there to the row's end


def locate(context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any) -> Place:
    """The place of array[row, column]."""
    if kinds[0] != types.Array(types.float32, 2, "C"):
        raise TypeError(f"vectors live in C-ordered float32 matrices, not in {kinds[0]}")
    fields = context.data_model_manager[kinds[0]]
    width = builder.extract_value(fields.get(builder, array, "shape"), 1)
    data = fields.get(builder, array, "data")
    cell = builder.gep(data, [builder.add(builder.mul(row, width), column)])
    return Place(builder.bitcast(cell, _VECTOR.as_pointer()), builder.sub(width, column))


def _mask(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, repeat(builder, builder.trunc(count, _INT)))


def _is_whole(builder: Any, count: Any) -> Any:
    # Masks are free with AVX-512 and slow elsewhere, where only a row's last vector pays for one.
    if AVX512:
        return cgutils.false_bit
    return builder.icmp_signed(">=", count, count.type(LANES))


def _once(module: Any, name: str, returns: Any, *kinds: Any) -> Any:
    """A function of the module, for LLVM to inline: writing it at each use is slow to compile."""
    function = cgutils.get_or_insert_function(module, ir.FunctionType(returns, kinds), name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    return function


def read(caller: Any, address: Any, count: Any) -> Any:
    """The vector at `address`, with zeros in the lanes from `count` on."""
    function = _once(caller.module, "read_lanes", _VECTOR, address.type, count.type)
    if function.is_declaration:
        builder = ir.IRBuilder(function.append_basic_block())
        place, lanes = function.args
        with builder.if_then(_is_whole(builder, lanes), likely=True):
            builder.ret(builder.load(place, align=4))
        name = f"masked.load.v{LANES}f32.p0"
        mask = _mask(builder, lanes)
        builder.ret(_call(builder, name, _VECTOR, place, _INT(4), mask, _VECTOR(None)))
    return caller.call(function, [address, count])


def write(caller: Any, address: Any, count: Any, vector: Any) -> None:
    """Stores the first `count` lanes at `address`."""
    function = _once(caller.module, "write_lanes", ir.VoidType(), address.type, count.type, _VECTOR)
    if function.is_declaration:
        builder = ir.IRBuilder(function.append_basic_block())
        place, lanes, values = function.args
        with builder.if_then(_is_whole(builder, lanes), likely=True):
            builder.store(values, place, align=4)
            builder.ret_void()
        name = f"masked.store.v{LANES}f32.p0"
        _call(builder, name, ir.VoidType(), values, place, _INT(4), _mask(builder, lanes))
        builder.ret_void()
    caller.call(function, [address, count, vector])


@operation(Vector)
def load(context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any) -> Any:
    """load(matrix, row, column): the next LANES floats, with zeros past the row's end."""
    place = locate(context, builder, kinds, array, row, column)
    return read(builder, place.address, place.remaining)


@operation(types.void)
def store(
    context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any, vector: Any
) -> Any:
    """store(matrix, row, column, vector), stopping at the row's end."""
    place = locate(context, builder, kinds, array, row, column)
    write(builder, place.address, place.remaining, vector)
    return context.get_dummy_value()


@operation(types.void)
def add_to(
    context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any, vector: Any
) -> Any:
    """add_to(matrix, row, column, vector): as `store`, but adding to what is there.

    To add a product, write out the `load` and the `store`: only then is it one multiply-add.
    """
    place = locate(context, builder, kinds, array, row, column)
    before = read(builder, place.address, place.remaining)
    after = builder.fadd(before, vector, flags=("contract",))
    write(builder, place.address, place.remaining, after)
    return context.get_dummy_value()


def _ask_for(builder: Any, place: Place, to_write: bool) -> None:
    address = builder.bitcast(place.address, cgutils.voidptr_t)
    every_level = _INT(3)
    is_data = _INT(1)
    _call(builder, "prefetch.p0", ir.VoidType(), address, _INT(int(to_write)), every_level, is_data)


@operation(types.void)
def _prefetch(context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any) -> Any:
    _ask_for(builder, locate(context, builder, kinds, array, row, column), to_write=False)
    return context.get_dummy_value()


@operation(types.void)
def claim(context: Any, builder: Any, kinds: Any, array: Any, row: Any, column: Any) -> Any:
    """claim(matrix, row, column): takes a line from other cores' caches, ahead of writing it."""
    _ask_for(builder, locate(context, builder, kinds, array, row, column), to_write=True)
    return context.get_dummy_value()


def _slot(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    data = context.data_model_manager[kinds[0]].get(builder, array, "data")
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
    name = f"vector.reduce.fadd.v{LANES}f32"
    zero = ir.FloatType()(-0.0)
    return _call(builder, name, zero.type, zero, vector, fastmath=("reassoc",))


@operation(types.float32)
def largest(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
    """The largest of a vector's lanes."""
    name = f"vector.reduce.fmax.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), vector, fastmath=("nnan",))


@operation(Vector)
def lane_numbers(context: Any, builder: Any, kinds: Any) -> Any:
    """0, 1, 2, and so on."""
    return _VECTOR(list(map(float, range(LANES))))


@operation(Vector)
def fold(context: Any, builder: Any, kinds: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring lanes: those of `left`, then those of `right`."""
    lanes = ir.VectorType(_INT, LANES)
    even = builder.shuffle_vector(left, right, lanes(list(range(0, 2 * LANES, 2))))
    odd = builder.shuffle_vector(left, right, lanes(list(range(1, 2 * LANES, 2))))
    return builder.fadd(even, odd)


@operation(Vector)
def sqrt(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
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


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == Vector:
        return value
    return repeat(builder, context.cast(builder, value, kind, types.float32))


def _define_operator(symbol: Any, instruction: str) -> None:
    """Lets `symbol` join two vectors, or a vector and a number."""

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        def choose(left: Any, right: Any) -> Any:
            return Vector if Vector in (left, right) else None

        return choose

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    @lower_builtin(symbol, types.Number, Vector)
    def apply(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _as_vector(context, builder, signature.args[0], args[0])
        right = _as_vector(context, builder, signature.args[1], args[1])
        return getattr(builder, instruction)(left, right, flags=("contract",))


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.isub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.imul, "fmul")
_define_operator(operator.truediv, "fdiv")


@kernel
def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` hold `count`."""
    return -(-count // size)


@kernel
def vectors(count: int) -> np.ndarray:
    """Uninitialised scratch for `count` vectors, aligned so that none straddles a cache line."""
    raw = np.empty((count + 1) * LANES, np.float32)
    skip = -np.int64(raw.ctypes.data >> 2) % LANES
    return raw[skip : skip + count * LANES].reshape(count, LANES)


@kernel
def matrix(rows: int, width: int) -> np.ndarray:
    """Uninitialised and aligned, with each row widened to whole vectors."""
    count = ceil_div(width, LANES)
    return vectors(rows * count).reshape(rows, count * LANES)


@kernel
def clear(rows: np.ndarray) -> None:
    """As `rows[:] = 0`, which takes Numba longer to compile and to run."""
    for row in range(len(rows)):
        for j in range(0, rows.shape[1], LANES):
            store(rows, row, j, splat(0))


@kernel
def prefetch(table: np.ndarray, row: int) -> None:
    """Asks for a row ahead of its use: in a large table, each is a miss of every cache."""
    for j in range(0, table.shape[1] + _CACHE_LINE - 1, _CACHE_LINE):
        _prefetch(table, row, j)


@kernel
def among(j: int, count: int) -> Any:
    """1 in the lanes, from column j on, that are among a row's first `count` columns."""
    return above(splat(count - j), lane_numbers())


@kernel
def _fold4(scratch: np.ndarray, at: int) -> Any:
    left = fold(get(scratch, at), get(scratch, at + 1))
    right = fold(get(scratch, at + 2), get(scratch, at + 3))
    return fold(left, right)


@kernel
def totals(scratch: np.ndarray, at: int) -> Any:
    """The `total` of each of LANES vectors, at a third of the cost of taking them one by one."""
    half = fold(_fold4(scratch, at), _fold4(scratch, at + 4))
    if LANES == 8:
        return half
    return fold(half, fold(_fold4(scratch, at + 8), _fold4(scratch, at + 12)))


@kernel
def exp(x: Any) -> Any:
    """To a relative 1e-6 or so; x is held within ±41."""
    power = _clip(x * 1.4426950408889634, splat(-60), splat(60))  # exp(x) = 2 ** power
    shifted = power + _ROUNDER
    z = (power - (shifted - _ROUNDER)) * 0.6931471805599453  # |z| <= 0.35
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
    m = x * _two_to(_ROUNDER - n)  # x = m × 2 ** n, with m from 0.71 to 1.42
    r = (m - 1) / (m + 1)
    s = r * r
    return 0.6931471805599453 * n + 2 * r * (1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s / 9))))


@kernel
def tanh(x: Any) -> Any:
    return 2 * sigmoid(2 * x) - 1
