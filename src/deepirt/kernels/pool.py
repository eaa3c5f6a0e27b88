"""Runs a kernel on the threads of Numba's pool, without `prange`.

A `prange` takes seconds to compile, compiles its body three times over, and drops the exceptions
of its threads. Like `private`, this rests on Numba's private interfaces.
"""

from typing import Any, NamedTuple

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.callconv import excinfo_ptr_t
from numba.extending import intrinsic

NO_POOL = 0

_WORD = cgutils.intp_t
_BYTES = cgutils.voidptr_t
# As in NumPy's ufuncs: a loop gets its operands' addresses, their sizes and strides, and its data.
_LOOP = [_BYTES.as_pointer(), _WORD.as_pointer(), _WORD.as_pointer(), _BYTES]
_PARALLEL_FOR = ir.FunctionType(ir.VoidType(), [_BYTES, *_LOOP, _WORD, _WORD, cgutils.int32_t])
_SHARE = ir.LiteralStructType([_WORD, cgutils.int32_t, excinfo_ptr_t])
THREAD, STATUS, EXCEPTION = range(3)  # its fields


class Pool(NamedTuple):
    address: int  # of its parallel loop
    size: int  # its threads
    is_openmp: bool

    def team(self, allowed: int, shares: int) -> int:
        """How many of the `allowed` threads to ask for.

        OpenMP ends those that a team leaves out, and torch would start them again. Numba's own
        pool gives one thread all the shares unless it has one for each.
        """
        return min(allowed, self.size if self.is_openmp else min(self.size, shares))


def start_pool() -> Pool:
    """OpenMP's if possible, which is torch's too. Two pools would spin on each other's cores."""
    preferred = numba.config.THREADING_LAYER_PRIORITY
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    try:
        numba.get_num_threads()
    finally:
        numba.config.THREADING_LAYER_PRIORITY = preferred
    address = binding.address_of_symbol("numba_parallel_for")
    return Pool(address, numba.config.NUMBA_NUM_THREADS, numba.threading_layer() == "omp")


@intrinsic
def share_out(_: Any, pool: Any, team: Any, function: Any, threads: Any, args: Any) -> Any:
    """share_out(pool, team, function, threads, args): function(thread, threads, *args) for each.

    The calls go to `team` threads of the pool at that address, or with NO_POOL run in turn. The
    first of their exceptions is raised once all have ended.
    """
    kinds = (types.intp, types.intp, *args)
    function.dispatcher.compile(kinds)
    callee = function.dispatcher.overloads[kinds]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pool, team, _, threads, arguments = values
        arguments = _borrowed(context, builder, args, arguments)
        given = cgutils.make_anonymous_struct(builder, [threads, arguments])
        loop = _define_loop(context, builder.module, callee, given.type)
        shares = builder.alloca(_SHARE, threads)
        with cgutils.for_range(builder, threads) as each:
            builder.store(each.index, _field(builder, shares, each.index, THREAD))

        operands = builder.bitcast(shares, _BYTES)
        stride = _WORD(context.get_abi_sizeof(_SHARE))
        places = [cgutils.alloca_once_value(builder, x) for x in (operands, threads, stride, given)]
        places[-1] = builder.bitcast(places[-1], _BYTES)
        is_alone = builder.icmp_signed("==", pool, pool.type(NO_POOL))
        with builder.if_else(is_alone) as (alone, together):
            with alone:
                builder.call(loop, places)
            with together:
                parallel_for = builder.inttoptr(pool, _PARALLEL_FOR.as_pointer())
                counts = _WORD(0), _WORD(1), builder.trunc(team, cgutils.int32_t)  # one operand
                builder.call(parallel_for, [builder.bitcast(loop, _BYTES), *places, *counts])

        with cgutils.for_range(builder, threads) as each:
            code = builder.load(_field(builder, shares, each.index, STATUS))
            exception = builder.load(_field(builder, shares, each.index, EXCEPTION))
            status = context.call_conv._get_return_status(builder, code, exception)
            with builder.if_then(status.is_error, likely=False):
                context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, function, types.intp, args), generate


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The value, with no reference count on its arrays. Threads would fight over those."""
    if isinstance(kind, types.Array):
        view = context.make_array(kind)(context, builder, value)
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()
    if isinstance(kind, types.BaseTuple):
        for n, member in enumerate(kind):
            own = _borrowed(context, builder, member, builder.extract_value(value, n))
            value = builder.insert_value(value, own, n)
    return value


def _define_loop(context: Any, module: Any, callee: Any, given_type: Any) -> Any:
    """A loop over some shares, each of which keeps the outcome of its call of `callee`."""
    loop = ir.Function(module, ir.FunctionType(ir.VoidType(), _LOOP), "loop_over_shares")
    loop.linkage = "internal"
    loop.attributes.add("noinline")
    builder = ir.IRBuilder(loop.append_basic_block())
    operands, count, _, data = loop.args
    shares = builder.bitcast(builder.load(operands), _SHARE.as_pointer())
    given = builder.load(builder.bitcast(data, given_type.as_pointer()))
    threads, arguments = cgutils.unpack_tuple(builder, given)
    context.add_linking_libs([callee.library])
    function = context.declare_function(module, callee.fndesc)
    with cgutils.for_range(builder, builder.load(count)) as each:
        thread = builder.load(_field(builder, shares, each.index, THREAD))
        values = [thread, threads, *cgutils.unpack_tuple(builder, arguments)]
        kinds = callee.signature.args
        status, _ = context.call_conv.call_function(builder, function, types.void, kinds, values)
        builder.store(status.code, _field(builder, shares, each.index, STATUS))
        builder.store(status.excinfoptr, _field(builder, shares, each.index, EXCEPTION))
    builder.ret_void()
    return loop


def _field(builder: Any, shares: Any, index: Any, field: int) -> Any:
    return builder.gep(shares, [index, cgutils.int32_t(field)])
