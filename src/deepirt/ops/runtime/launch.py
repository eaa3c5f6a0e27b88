"""Runs Numba's kernels on the threads that torch was given."""

import os
import threading
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba import prange, types
from numba._dispatcher import compute_fingerprint
from torch import Tensor

from deepirt.kernels import compile_with, kernel
from deepirt.ops.runtime.simd import operation

MAX_PARTS = 16  # each part sums gradients in buffers of its own, so more would cost more than gain
WORK_PER_PART = 200_000  # multiply-adds that repay waking a thread

# The OpenMP layer shares torch's pool. With a second pool, each spins on the other's cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
_pool = threading.Lock()
if hasattr(os, "register_at_fork"):  # GNU OpenMP does not survive a fork, so a child works alone
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


def array(tensor: Tensor) -> np.ndarray:
    """A C-ordered view for a kernel; a copy only where the tensor is strided."""
    return tensor.contiguous().numpy(force=True)


def empty(*shape: int) -> np.ndarray:
    return np.empty(shape, np.float32)


def count_parts(work: int) -> int:
    return max(1, min(torch.get_num_threads(), MAX_PARTS, work // WORK_PER_PART))


def gather_parts(parts: np.ndarray) -> Tensor:
    """Sums [parts, ...] in place and in a fixed order, so that a seed fixes every bit."""
    total = parts[0]
    for part in parts[1:]:
        total += part
    return torch.from_numpy(total)


@kernel
def deal(lengths: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Students in the order of their parts, and each part's bounds in that order.

    Longest first, each goes to the part with the least work so far.
    """
    order, owner = np.argsort(-lengths), np.empty(len(lengths), np.int64)
    work, bounds = np.zeros(parts, np.int64), np.zeros(parts + 1, np.int64)
    for n, student in enumerate(order):
        owner[n] = work.argmin()
        work[owner[n]] += lengths[student] + 1
        bounds[owner[n] + 1 :] += 1
    dealt, free = np.empty_like(order), bounds.copy()
    for student, part in zip(order, owner):  # noqa: B905 (Numba's zip takes no `strict`)
        dealt[free[part]] = student
        free[part] += 1
    return dealt, bounds


@kernel
def own_students(offsets: np.ndarray, part: int, parts: int) -> np.ndarray:
    dealt, bounds = deal(offsets[1:] - offsets[:-1], parts)
    return dealt[bounds[part] : bounds[part + 1]]


@operation(types.boolean)
def _fails(context: Any, builder: Any, kinds: Any, address: Any, *args: Any) -> Any:
    """_fails(address, ...): runs the kernel compiled for these types, and says if it raised."""
    convention = context.call_conv
    kind = convention.get_function_type(types.void, kinds[1:])
    callee = builder.inttoptr(address, kind.as_pointer())
    return convention.call_function(builder, callee, types.void, kinds[1:], args)[0].is_error


def _each_part(address: int, parts: int, *args: Any) -> int:
    """Counts the parts that raised, since Numba drops the exceptions of worker threads."""
    failed = 0
    for part in prange(parts):
        # By address: a kernel called by name is compiled anew in each layer of a parallel loop.
        failed += _fails(address, np.int64(part), parts, *args)
    return failed


@cache
def _most_threads() -> int:
    threads = torch.get_num_threads()
    most: int = numba.get_num_threads()  # starts the layer, which resets OpenMP's thread count
    torch.set_num_threads(threads)
    return most


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles `function(part, parts, ...)`. Calling the result with `(parts, ...)` runs all parts.

    One part never starts a thread pool, which keeps forked workers and live students safe.
    """
    one = kernel(function)
    loop = FunctionType(_each_part.__code__, globals())
    loop.__qualname__ = f"{function.__module__}.{function.__name__}"
    each = compile_with(loop, parallel=True)
    addresses: dict[bytes, int] = {}

    def address(*args: Any) -> int:
        key = compute_fingerprint(args)  # Numba's own key for types, far quicker than `typeof`
        if key not in addresses:
            kinds = tuple(map(numba.typeof, args))
            one.compile(kinds)
            code = one.overloads[kinds]
            addresses[key] = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        return addresses[key]

    def run(parts: int, *args: Any) -> None:
        if parts > 1 and _pool.acquire(blocking=False):  # not every layer takes two callers
            try:
                numba.set_num_threads(min(_most_threads(), torch.get_num_threads()))
                if each(address(0, parts, *args), parts, *args):
                    raise MemoryError("a kernel could not allocate its scratch")
            finally:
                _pool.release()
        else:
            for part in range(parts):
                one(part, parts, *args)

    return run
