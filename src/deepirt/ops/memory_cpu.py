"""The memory scan fused into one Numba kernel each way.

Columns of the memory never mix, so a student is scanned one vector of columns at a time. The
backward pass recomputes that strip's history while it fits in cache: no array of
batch × time × N × d exists.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.ops.launch import array, count_parts, empty, gather_parts, own_students, parallel
from deepirt.ops.simd import LANES, get, kernel, load, put, splat, store, totals, vectors


@kernel
def scan_student(
    tables: tuple[ndarray, ndarray, ndarray],
    first: ndarray,
    question: ndarray,
    answer: ndarray,
    reads: ndarray,
    last: ndarray,
    strip: ndarray,
) -> None:
    """Fills `reads` and `last`. `strip` is scratch for N vectors."""
    (weight, erase, add), (slots, width) = tables, first.shape
    for j in range(0, width, LANES):
        for i in range(slots):
            put(strip, i, load(first, i, j))
        for t in range(len(question)):
            q, e, a = np.uint64(question[t]), load(erase, answer[t], j), load(add, answer[t], j)
            read, other = splat(0), splat(0)  # two sums take turns, so neither waits on its last
            for i in range(slots):
                w, m = weight[q, i], get(strip, i)
                read, other = other, read + w * m  # equation 5
                put(strip, i, m + w * (a - e * m))  # equations 10 and 11
            store(reads, t, j, read + other)
        for i in range(slots):
            store(last, i, j, get(strip, i))


@kernel
def history_for(steps: int, slots: int) -> ndarray:
    return vectors((steps + 1) * slots + LANES)  # `totals` reads whole groups


@kernel
def scan_student_back(
    tables: tuple[ndarray, ndarray, ndarray],
    first: ndarray,
    question: ndarray,
    answer: ndarray,
    d_reads: ndarray,
    d_last: ndarray,
    d_tables: tuple[ndarray, ndarray, ndarray],
    d_first: ndarray,
    history: ndarray,
) -> None:
    """Adds to `d_tables` and `d_first`. `history` is from `history_for`."""
    (weight, erase, add), (d_weight, d_erase, d_add) = tables, d_tables
    (slots, width), steps = first.shape, len(question)
    end = steps * slots  # the last memory is not needed, so its place holds the gradient
    d_w = np.zeros((1, end), np.float32)
    for j in range(0, width, LANES):
        for i in range(slots):
            put(history, i, load(first, i, j))
            put(history, end + i, load(d_last, i, j))
        for t in range(steps - 1):
            q, e, a = np.uint64(question[t]), load(erase, answer[t], j), load(add, answer[t], j)
            for i in range(slots):
                m = get(history, t * slots + i)
                put(history, (t + 1) * slots + i, m + weight[q, i] * (a - e * m))
        for t in range(steps - 1, -1, -1):
            q, x, d_read = np.uint64(question[t]), answer[t], load(d_reads, t, j)
            e, a = load(erase, x, j), load(add, x, j)
            d_e, other, d_a = splat(0), splat(0), splat(0)
            for i in range(slots):
                # m is the memory before this step, g the gradient of the memory after it.
                w, m, g = weight[q, i], get(history, t * slots + i), get(history, end + i)
                through, written = d_read - g * e, g * w
                put(history, t * slots + i, g * a + m * through)  # sums to the gradient of w
                d_a += written
                d_e, other = other, d_e - written * m
                put(history, end + i, g + w * through)
            store(d_erase, x, j, load(d_erase, x, j) + (d_e + other))
            store(d_add, x, j, load(d_add, x, j) + d_a)
        for i in range(slots):
            store(d_first, i, j, load(d_first, i, j) + get(history, end + i))
        for at in range(0, end, LANES):
            store(d_w, 0, at, load(d_w, 0, at) + totals(history, at))
    for t in range(steps):
        for i in range(slots):
            d_weight[np.uint64(question[t]), i] += d_w[0, np.uint64(t * slots + i)]


@parallel
def _forward(
    part: int,
    parts: int,
    weight: ndarray,
    erase: ndarray,
    add: ndarray,
    first: ndarray,
    question: ndarray,
    answer: ndarray,
    offsets: ndarray,
    reads: ndarray,
    last: ndarray,
) -> None:
    tables, strip = (weight, erase, add), vectors(first.shape[1])
    for s in own_students(offsets, part, parts):
        own, start = slice(offsets[s], offsets[s + 1]), first[s % len(first)]
        scan_student(tables, start, question[own], answer[own], reads[own], last[s], strip)


@parallel
def _backward(
    part: int,
    parts: int,
    weight: ndarray,
    erase: ndarray,
    add: ndarray,
    first: ndarray,
    question: ndarray,
    answer: ndarray,
    offsets: ndarray,
    d_reads: ndarray,
    d_last: ndarray,
    d_weights: ndarray,
    d_erases: ndarray,
    d_adds: ndarray,
    d_first: ndarray,
) -> None:
    tables, d_tables = (weight, erase, add), (d_weights[part], d_erases[part], d_adds[part])
    for d_table in d_tables:
        d_table[:] = 0
    history = history_for((offsets[1:] - offsets[:-1]).max(), first.shape[1])
    for s in own_students(offsets, part, parts):
        own, start = slice(offsets[s], offsets[s + 1]), first[s % len(first)]
        given = question[own], answer[own], d_reads[own], d_last[s % len(d_last)]
        d_first[s] = 0
        scan_student_back(tables, start, *given, d_tables, d_first[s], history)


class FusedScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        *_, first, question, _, offsets = ctx.arrays = [array(tensor) for tensor in inputs]
        _, slots, width = first.shape
        reads, last = empty(len(question), width), empty(len(offsets) - 1, slots, width)
        ctx.parts = count_parts(4 * reads.size * slots)
        _forward(ctx.parts, *ctx.arrays, reads, last)
        return torch.from_numpy(reads), torch.from_numpy(last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_reads: Tensor | None, d_last: Tensor | None) -> Any:
        *tables, first, question, _, offsets = ctx.arrays
        _, slots, width = first.shape
        given = (
            np.zeros((len(question), width), np.float32) if d_reads is None else array(d_reads),
            np.zeros((1, slots, width), np.float32) if d_last is None else array(d_last),
        )
        d_tables = [empty(ctx.parts, *table.shape) for table in tables]
        d_first = empty(len(offsets) - 1, slots, width)
        _backward(ctx.parts, *ctx.arrays, *given, *d_tables, d_first)
        if len(first) == 1:
            d_first = d_first.sum(0, keepdims=True)
        return *map(gather_parts, d_tables), torch.from_numpy(d_first), None, None, None
