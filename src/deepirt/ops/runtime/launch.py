"""Runs Numba's kernels on the threads that torch was given, and shares students among them."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.kernels import compile_as, kernel
from deepirt.kernels.pool import NO_POOL, Pool, share_out, start_pool
from deepirt.ops.runtime import crowding

MAX_PARTS = 16  # each thread has gradients of its own to sum, so more would cost more than gain
WORK_PER_PART = 200_000  # multiply-adds that repay waking a thread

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
def _longest_first(lengths: ndarray) -> ndarray:
    """A stable order, by counting. Numba's `argsort` would take a second to compile."""
    most = 0
    for length in lengths:
        most = max(most, length)
    place = np.zeros(most + 2, np.int64)  # of the next student who is so many steps short of most
    for length in lengths:
        place[most - length + 1] += 1
    for short in range(most):
        place[short + 1] += place[short]
    order = np.zeros(len(lengths), np.int64)
    for student in range(len(lengths)):
        order[place[most - lengths[student]]] = student
        place[most - lengths[student]] += 1
    return order


@kernel
def assign_students(lengths: ndarray, threads: int) -> Assignment:
    """Longest first, each student goes to the thread with the least work so far."""
    order = _longest_first(lengths)
    owner = np.zeros(len(lengths), np.int64)
    work = np.zeros(threads, np.int64)
    for student in order:
        for thread in range(threads):
            if work[thread] < work[owner[student]]:
                owner[student] = thread
        work[owner[student]] += lengths[student] + 1
    students = np.zeros(len(lengths), np.int64)
    bounds = np.zeros(threads + 1, np.int64)
    count = 0
    for thread in range(threads):
        for student in order:
            if owner[student] == thread:
                students[count] = student
                count += 1
        bounds[thread + 1] = count
    return Assignment(students, bounds)


@kernel
def own_students(offsets: ndarray, thread: int, threads: int) -> ndarray:
    """The students that `assign_students` gives to one thread."""
    lengths = np.zeros(len(offsets) - 1, np.int64)
    for student in range(len(lengths)):
        lengths[student] = offsets[student + 1] - offsets[student]
    students, bounds = assign_students(lengths, threads)
    return students[bounds[thread] : bounds[thread + 1]]


@kernel
def longest(offsets: ndarray) -> int:
    """The most steps that a student has."""
    most = 0
    for student in range(len(offsets) - 1):
        most = max(most, offsets[student + 1] - offsets[student])
    return most


@cache
def _start_pool() -> Pool:
    threads = torch.get_num_threads()
    pool = start_pool()  # which resets OpenMP's thread count
    torch.set_num_threads(threads)
    return pool


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles `function(thread, threads, ...)`. The result, given `(threads, ...)`, runs them all.

    The result follows from `threads` alone, and not from how many really run side by side. One
    thread never starts a pool, which keeps forked workers and live students safe.
    """
    one_share = kernel(function)

    def every_share(pool: int, team: int, threads: int, args: tuple[Any, ...]) -> None:
        share_out(pool, team, one_share, threads, args)

    compiled = compile_as(function, every_share)

    def run(threads: int, *args: Any) -> None:
        # Not every pool takes two callers.
        if threads > 1 and not crowding.has_one_core() and _pool.acquire(blocking=False):
            try:
                pool = _start_pool()
                compiled(pool.address, pool.team(torch.get_num_threads(), threads), threads, args)
            finally:
                _pool.release()
        else:
            compiled(NO_POOL, 1, threads, args)

    return run
