"""The memory scan fused into one Numba kernel each way.

Cells never mix, so a vector of them goes through a span of four steps in registers. One student's
memory is kept at each span's start, and the backward pass recomputes the rest: no array of
batch × time × N × d exists.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.kernels import kernel
from deepirt.ops.runtime.launch import (
    array,
    count_parts,
    empty,
    gather_parts,
    own_students,
    parallel,
)
from deepirt.ops.runtime.simd import (
    LANES,
    among,
    get,
    load,
    matrix,
    put,
    splat,
    store,
    totals,
    vectors,
)

SPAN = 4


@kernel
def room_for(steps: int, first: ndarray, keep: bool) -> tuple[ndarray, ndarray]:
    """Scratch for a student's attention, and for their memories as [span, strip, slot] vectors."""
    (slots, width), spans = first.shape, -(-steps // SPAN)
    return matrix(spans * SPAN, slots), vectors((spans * keep + 1) * -(-width // LANES) * slots)


@kernel
def _place_memory(memories: ndarray, at: int, memory: ndarray) -> None:
    for j in range(0, memory.shape[1], LANES):
        for i in range(len(memory)):
            put(memories, at + j // LANES * len(memory) + i, load(memory, i, j))


@kernel
def take_memory(memories: ndarray, at: int, memory: ndarray) -> None:
    for j in range(0, memory.shape[1], LANES):
        for i in range(len(memory)):
            store(memory, i, j, get(memories, at + j // LANES * len(memory) + i))


@kernel
def _span(rows: ndarray, t: int) -> tuple[int, int, int, int]:
    """A short last span repeats its last row, with an attention of 0."""
    last = len(rows) - 1
    return rows[t], rows[min(t + 1, last)], rows[min(t + 2, last)], rows[min(t + 3, last)]


@kernel
def _load(table: ndarray, rows: tuple[int, int, int, int], j: int) -> Any:
    a, b, c, d = rows
    return load(table, a, j), load(table, b, j), load(table, c, j), load(table, d, j)


@kernel
def _attention(w: ndarray, t: int, i: int) -> Any:
    at, slot, one = np.uint64(t), np.uint64(i), np.uint64(1)  # unsigned: no test for negatives
    return w[at, slot], w[at + one, slot], w[at + one + one, slot], w[at + one + one + one, slot]


@kernel
def scan_student(
    tables: tuple[ndarray, ndarray, ndarray],
    first: ndarray,
    question: ndarray,
    answer: ndarray,
    reads: ndarray,
    room: tuple[ndarray, ndarray],
    keep: bool,
) -> None:
    """Fills `reads` and `room`. Unless told to `keep` them, each memory replaces the one before."""
    (weight, erase, add), (slots, width), (w, memories) = tables, first.shape, room
    steps, cells = len(question), -(-width // LANES) * slots
    for t in range(-(-steps // SPAN) * SPAN):
        for i in range(0, slots, LANES):
            store(w, t, i, load(weight, question[t], i) if t < steps else splat(0))
    _place_memory(memories, 0, first)
    for t in range(0, steps, SPAN):
        rows, at = _span(answer, t), t // SPAN * cells * keep
        for j in range(0, width, LANES):
            (e0, e1, e2, e3), (a0, a1, a2, a3) = _load(erase, rows, j), _load(add, rows, j)
            r0 = r1 = r2 = r3 = splat(0)
            for i in range(slots):
                (w0, w1, w2, w3), m = _attention(w, t, i), get(memories, at + i)
                r0, m = r0 + w0 * m, m + w0 * (a0 - e0 * m)  # equation 5; equations 10 and 11
                r1, m = r1 + w1 * m, m + w1 * (a1 - e1 * m)
                r2, m = r2 + w2 * m, m + w2 * (a2 - e2 * m)
                r3, m = r3 + w3 * m, m + w3 * (a3 - e3 * m)
                put(memories, at + cells * keep + i, m)
            store(reads, min(t + 3, steps - 1), j, r3), store(reads, min(t + 2, steps - 1), j, r2)
            store(reads, min(t + 1, steps - 1), j, r1), store(reads, t, j, r0)
            at += slots


@kernel
def _step_back(m: Any, g: Any, w: float, given: Any, sums: Any, d_w: ndarray, at: int) -> Any:
    """From the memory before a step and the gradient of the one after, to this one's gradient."""
    (e, a, d_read, j), (d_e, d_a) = given, sums
    through, written = d_read - g * e, g * w
    earlier = get(d_w, at) if j else splat(0)  # from the strips of columns before j
    put(d_w, at, earlier + g * a + m * through)  # its lanes sum to the gradient of w
    return g + w * through, (d_e - written * m, d_a + written)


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
    room: tuple[ndarray, ndarray],
) -> None:
    """Adds to `d_tables`, and fills `d_first`. `room` is as `scan_student` kept it."""
    (_, erase, add), (d_weight, d_erase, d_add), (w, memories) = tables, d_tables, room
    (slots, width), steps, zero = first.shape, len(question), splat(0)
    cells, groups = -(-width // LANES) * slots, -(-SPAN * slots // LANES)
    end = -(-steps // SPAN) * cells  # the last memory is not needed; its place holds the gradient
    d_w, summed = vectors(groups * LANES), matrix(-(-steps // SPAN), groups * LANES)
    d_w[:] = 0
    _place_memory(memories, end, d_last)
    for t in range((steps - 1) // SPAN * SPAN, -1, -SPAN):
        rows, at, last = _span(answer, t), t // SPAN * cells, steps - 1
        times, cell = (t, min(t + 1, last), min(t + 2, last), min(t + 3, last)), 0
        for j in range(0, width, LANES):
            e, a, d_read = _load(erase, rows, j), _load(add, rows, j), _load(d_reads, times, j)
            s0 = s1 = s2 = s3 = zero, zero
            for i in range(slots):
                w0, w1, w2, w3 = _attention(w, t, i)
                m0, g = get(memories, at + cell + i), get(memories, end + cell + i)
                m1 = m0 + w0 * (a[0] - e[0] * m0)
                m2 = m1 + w1 * (a[1] - e[1] * m1)
                m3 = m2 + w2 * (a[2] - e[2] * m2)
                g, s3 = _step_back(m3, g, w3, (e[3], a[3], d_read[3], j), s3, d_w, 3 * slots + i)
                g, s2 = _step_back(m2, g, w2, (e[2], a[2], d_read[2], j), s2, d_w, 2 * slots + i)
                g, s1 = _step_back(m1, g, w1, (e[1], a[1], d_read[1], j), s1, d_w, slots + i)
                g, s0 = _step_back(m0, g, w0, (e[0], a[0], d_read[0], j), s0, d_w, i)
                put(memories, end + cell + i, g)
            for x, (d_e, d_a) in (rows[0], s0), (rows[1], s1), (rows[2], s2), (rows[3], s3):
                store(d_erase, x, j, load(d_erase, x, j) + d_e)
                store(d_add, x, j, load(d_add, x, j) + d_a)
            cell += slots
        for n in range(0, groups * LANES, LANES):
            store(summed, t // SPAN, n, totals(d_w, n))
    for t, q in enumerate(question):
        for i in range(0, slots, LANES):
            own = among(i, slots) * load(summed, t // SPAN, t % SPAN * slots + i)
            store(d_weight, q, i, load(d_weight, q, i) + own)
    take_memory(memories, end, d_first)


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
    longest = (offsets[1:] - offsets[:-1]).max()
    tables, room = (weight, erase, add), room_for(longest, first[0], False)
    for s in own_students(offsets, part, parts):
        own, start = slice(offsets[s], offsets[s + 1]), first[s % len(first)]
        scan_student(tables, start, question[own], answer[own], reads[own], room, False)
        take_memory(room[1], 0, last[s])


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
    longest = (offsets[1:] - offsets[:-1]).max()
    room, reads = room_for(longest, first[0], True), matrix(longest, first.shape[2])
    for s in own_students(offsets, part, parts):
        own, start = slice(offsets[s], offsets[s + 1]), first[s % len(first)]
        given = question[own], answer[own], d_reads[own], d_last[s % len(d_last)]
        scan_student(tables, start, question[own], answer[own], reads, room, True)
        scan_student_back(tables, start, *given, d_tables, d_first[s], room)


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
