"""Runs Numba's kernels on the threads that torch was given, and shares students among them."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.kernels import compile_with, kernel
from deepirt.kernels.private import (
    address_of,
    call_at,
    entry_point,
    once_for_types,
    pointer_to,
    raise_if_failed,
)

MAX_PARTS = 16  # each thread has gradients of its own to sum, so more would cost more than gain
WORK_PER_PART = 200_000  # multiply-adds that repay waking a thread

# The OpenMP layer shares torch's pool. With a second pool, each spins on the other's cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
_pool = threading.Lock()
if hasattr(os, "register_at_fork"):  # GNU OpenMP does not survive a fork, so a child works alone
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


def array(tensor: Tensor) -> ndarray:
    """A C-ordered view for a kernel; a copy only where the tensor is strided."""
    return tensor.contiguous().numpy(force=True)


def empty(*shape: int) -> ndarray:
    return np.empty(shape, np.float32)


def count_parts(work: int) -> int:
    """How many threads are worth waking for `work` multiply-adds."""
    return max(1, min(torch.get_num_threads(), MAX_PARTS, work // WORK_PER_PART))


def sum_threads(by_thread: ndarray) -> Tensor:
    """Sums [threads, ...] in place and in a fixed order, so that a seed fixes every bit."""
    total = by_thread[0]
    for other in by_thread[1:]:
        total += other
    return torch.from_numpy(total)


class Assignment(NamedTuple):
    """Thread n has students[bounds[n] : bounds[n + 1]], longest first."""

    students: ndarray  # [students]
    bounds: ndarray  # [threads + 1]


@kernel
def assign_students(lengths: ndarray, threads: int) -> Assignment:
    """Longest first, each student goes to the thread with the least work so far."""
    order = np.argsort(-lengths)
    owner = np.empty(len(lengths), np.int64)
    work = np.zeros(threads, np.int64)
    bounds = np.zeros(threads + 1, np.int64)
    for n, student in enumerate(order):
        owner[n] = work.argmin()
        work[owner[n]] += lengths[student] + 1
        bounds[owner[n] + 1 :] += 1
    students = np.empty_like(order)
    free = bounds.copy()
    for n, student in enumerate(order):
        students[free[owner[n]]] = student
        free[owner[n]] += 1
    return Assignment(students, bounds)


@kernel
def own_students(offsets: ndarray, thread: int, threads: int) -> ndarray:
    """The students that `assign_students` gives to one thread."""
    students, bounds = assign_students(offsets[1:] - offsets[:-1], threads)
    return students[bounds[thread] : bounds[thread + 1]]


@kernel
def longest(offsets: ndarray) -> int:
    """The most steps that a student has."""
    return (offsets[1:] - offsets[:-1]).max()


def _on_each_thread(address: int, threads: int, args: tuple[Any, ...]) -> None:
    # Numba drops the exceptions of worker threads, so their outcomes are carried out of the loop.
    outcomes = np.empty((threads, 2), np.int64)
    arguments = pointer_to(args)  # a parallel loop takes no nested tuple
    for thread in numba.prange(threads):
        # By address: a kernel called by name is compiled anew in each layer of a parallel loop.
        code, exception = call_at(address, np.int64(thread), threads, arguments)
        outcomes[thread, 0] = code
        outcomes[thread, 1] = exception
    for thread in range(threads):
        raise_if_failed(outcomes[thread, 0], outcomes[thread, 1])


_run_threads = compile_with(_on_each_thread, parallel=True)


@cache
def _most_threads() -> int:
    threads = torch.get_num_threads()
    most: int = numba.get_num_threads()  # starts the layer, which resets OpenMP's thread count
    torch.set_num_threads(threads)
    return most


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles `function(thread, threads, ...)`. The result, given `(threads, ...)`, runs them all.

    One thread never starts a pool, which keeps forked workers and live students safe.
    """
    compiled = kernel(function)

    @once_for_types
    def launcher(kinds: Any) -> Callable[..., None]:
        address = address_of(compiled, numba.int64, numba.int64, *kinds)
        return partial(entry_point(_run_threads, numba.int64, numba.int64, kinds), address)

    def run(threads: int, *args: Any) -> None:
        if threads > 1 and _pool.acquire(blocking=False):  # not every layer takes two callers
            try:
                numba.set_num_threads(min(_most_threads(), torch.get_num_threads()))
                launcher(args)(threads, args)
            finally:
                _pool.release()
        else:
            for thread in range(threads):
                compiled(thread, threads, *args)

    return run
