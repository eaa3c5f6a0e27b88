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
from deepirt.ops.simd import LANES, get, load, put, splat, store, total, vectors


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
    slots, width = first.shape[1:]
    strip = vectors(slots)
    for s in own_students(offsets, part, parts):
        start, end = first[s % len(first)], last[s]
        for j in range(0, width, LANES):
            for i in range(slots):
                put(strip, i, load(start, i, j))
            for t in range(offsets[s], offsets[s + 1]):
                q, e, a = np.uint64(question[t]), load(erase, answer[t], j), load(add, answer[t], j)
                read = splat(0)
                for i in range(slots):
                    w, m = weight[q, i], get(strip, i)
                    read += w * m  # equation 5
                    put(strip, i, m + w * (a - e * m))  # equations 10 and 11
                store(reads, t, j, read)
            for i in range(slots):
                store(end, i, j, get(strip, i))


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
    slots, width = first.shape[1:]
    d_weight, d_erase, d_add = d_weights[part], d_erases[part], d_adds[part]
    d_weight[:], d_erase[:], d_add[:] = 0, 0, 0
    history = vectors(((offsets[1:] - offsets[:-1]).max() + 1) * slots)
    d_strip = vectors(slots)
    for s in own_students(offsets, part, parts):
        start, d_start, d_end = first[s % len(first)], d_first[s], d_last[s % len(d_last)]
        for j in range(0, width, LANES):
            for i in range(slots):
                put(history, i, load(start, i, j))
                put(d_strip, i, load(d_end, i, j))
            at = 0
            for t in range(offsets[s], offsets[s + 1]):
                q, e, a = np.uint64(question[t]), load(erase, answer[t], j), load(add, answer[t], j)
                for i in range(slots):
                    m = get(history, at + i)
                    put(history, at + slots + i, m + weight[q, i] * (a - e * m))
                at += slots
            for t in range(offsets[s + 1] - 1, offsets[s] - 1, -1):
                at -= slots
                q, x, d_read = np.uint64(question[t]), answer[t], load(d_reads, t, j)
                e, a = load(erase, x, j), load(add, x, j)
                d_e, d_a = splat(0), splat(0)
                for i in range(slots):
                    # m is the memory before this step, g the gradient of the memory after it.
                    w, m, g = weight[q, i], get(history, at + i), get(d_strip, i)
                    d_weight[q, i] += total(g * (a - e * m) + d_read * m)
                    written = g * w
                    d_a += written
                    d_e -= written * m
                    put(d_strip, i, g - written * e + w * d_read)
                store(d_erase, x, j, load(d_erase, x, j) + d_e)
                store(d_add, x, j, load(d_add, x, j) + d_a)
            for i in range(slots):
                store(d_start, i, j, get(d_strip, i))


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
