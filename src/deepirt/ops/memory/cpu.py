"""The memory scan fused into one Numba kernel each way.

Cells never mix, so a vector of them goes through a span of two steps in registers: the backward
pass of a longer span would not fit in AVX2's. One student's memory is kept at each span's start,
and the backward pass recomputes the rest: no array of batch × time × N × d exists. As in the paper,
w is attention, e erase, a add and m memory.
"""

from typing import Any, NamedTuple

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
    longest,
    own_students,
    parallel,
    sum_threads,
)
from deepirt.ops.runtime.simd import (
    LANES,
    add_to,
    among,
    ceil_div,
    get,
    load,
    matrix,
    put,
    splat,
    store,
    totals,
    vectors,
)

SPAN = 2


class Tables(NamedTuple):
    """What each step looks up, or the gradients of that."""

    weight: ndarray  # [questions, N]
    erase: ndarray  # [answers, d]
    add: ndarray  # [answers, d]


class Steps(NamedTuple):
    """One student's rows of the tables."""

    question: ndarray  # [steps]
    answer: ndarray  # [steps]


class Scratch(NamedTuple):
    attention: ndarray  # [steps, N], rounded up to whole spans
    memories: ndarray  # vectors, as [span, strip of columns, slot]


@kernel
def make_scratch(steps: int, first: ndarray, keep: bool) -> Scratch:
    """Room for a student with a memory like `first`: for each span's memory, if told to `keep`."""
    slots, width = first.shape
    spans = ceil_div(steps, SPAN)
    memories = spans + 1 if keep else 1
    return Scratch(matrix(spans * SPAN, slots), vectors(memories * ceil_div(width, LANES) * slots))


@kernel
def _put_memory(memories: ndarray, at: int, memory: ndarray) -> None:
    """Copies memory [N, d] into the scratch."""
    for j in range(0, memory.shape[1], LANES):
        for i in range(len(memory)):
            put(memories, at + j // LANES * len(memory) + i, load(memory, i, j))


@kernel
def take_memory(memories: ndarray, at: int, memory: ndarray) -> None:
    """Fills memory [N, d] from the scratch."""
    for j in range(0, memory.shape[1], LANES):
        for i in range(len(memory)):
            store(memory, i, j, get(memories, at + j // LANES * len(memory) + i))


@kernel
def _slot_attention(w: ndarray, t: int, i: int) -> tuple[float, float]:
    """Slot i's attention at both steps of the span from t."""
    slot = np.uint64(i)  # unsigned, so that Numba adds no test for a negative index
    return w[np.uint64(t), slot], w[np.uint64(t + 1), slot]


@kernel
def scan_student(
    tables: Tables, first: ndarray, own: Steps, reads: ndarray, scratch: Scratch, keep: bool
) -> None:
    """Fills `reads` [steps, d] and the scratch, from the memory `first` [N, d].

    Unless told to `keep` them, each memory replaces the one before.
    """
    weight, erase, add = tables
    question, answer = own
    attention, memories = scratch
    slots, width = first.shape
    steps = len(question)
    cells = ceil_div(width, LANES) * slots  # the vectors in one memory
    for t in range(ceil_div(steps, SPAN) * SPAN):
        for i in range(0, slots, LANES):
            store(attention, t, i, load(weight, question[t], i) if t < steps else splat(0))
    _put_memory(memories, 0, first)
    for t0 in range(0, steps, SPAN):
        t1 = min(t0 + 1, steps - 1)  # a lone last step is repeated, with an attention of 0
        row0 = answer[t0]
        row1 = answer[t1]
        at = t0 // SPAN * cells * keep
        for j in range(0, width, LANES):
            e0 = load(erase, row0, j)
            e1 = load(erase, row1, j)
            a0 = load(add, row0, j)
            a1 = load(add, row1, j)
            read0 = read1 = splat(0)
            for i in range(slots):
                w0, w1 = _slot_attention(attention, t0, i)
                m = get(memories, at + i)
                read0 += w0 * m  # equation 5
                m += w0 * (a0 - e0 * m)  # equations 10 and 11
                read1 += w1 * m
                m += w1 * (a1 - e1 * m)
                put(memories, at + cells * keep + i, m)
            store(reads, t1, j, read1)  # first, so that a lone step's own read is written last
            store(reads, t0, j, read0)
            at += slots


class Step(NamedTuple):
    """A vector of one step's erase, add and gradient of the read."""

    e: Any
    a: Any
    d_read: Any


@kernel
def _step_back(m: Any, d_m: Any, w: float, step: Step, sums: Any, d_w: ndarray, at: int) -> Any:
    """One step of one slot, from the memory `m` before it and the gradient `d_m` of the one after.

    Returns the gradient of `m`, and the `sums` so far of the gradients of e and a. The lanes of
    d_w[at] add up to the gradient of w.
    """
    d_e, d_a = sums
    through = step.d_read - d_m * step.e
    written = d_m * w
    put(d_w, at, get(d_w, at) + d_m * step.a + m * through)
    return d_m + w * through, (d_e - written * m, d_a + written)


@kernel
def scan_student_back(
    tables: Tables,
    own: Steps,
    d_reads: ndarray,
    d_last: ndarray,
    d_tables: Tables,
    d_first: ndarray,
    scratch: Scratch,
) -> None:
    """Adds to `d_tables`, and fills `d_first` [N, d]. The scratch is as `scan_student` kept it."""
    _, erase, add = tables
    d_weight, d_erase, d_add = d_tables
    question, answer = own
    attention, memories = scratch
    slots, width = d_first.shape
    steps = len(question)
    spans = ceil_div(steps, SPAN)
    cells = ceil_div(width, LANES) * slots
    end = spans * cells  # the last memory is not needed; its place holds the gradient
    span_cells = ceil_div(SPAN * slots, LANES) * LANES
    d_w_lanes = vectors(span_cells)  # [step of the span, slot]: lanes that add up to d_w
    d_w = matrix(spans, span_cells)  # [span, step of the span × slot]
    _put_memory(memories, end, d_last)
    for span in range(spans - 1, -1, -1):
        t0 = span * SPAN
        t1 = min(t0 + 1, steps - 1)
        row0 = answer[t0]
        row1 = answer[t1]
        at = span * cells
        strip = 0
        for n in range(span_cells):
            put(d_w_lanes, n, splat(0))
        for j in range(0, width, LANES):
            step0 = Step(load(erase, row0, j), load(add, row0, j), load(d_reads, t0, j))
            step1 = Step(load(erase, row1, j), load(add, row1, j), load(d_reads, t1, j))
            sums0 = sums1 = (splat(0), splat(0))
            for i in range(slots):
                w0, w1 = _slot_attention(attention, t0, i)
                m0 = get(memories, at + strip + i)
                m1 = m0 + w0 * (step0.a - step0.e * m0)
                d_m = get(memories, end + strip + i)
                d_m, sums1 = _step_back(m1, d_m, w1, step1, sums1, d_w_lanes, slots + i)
                d_m, sums0 = _step_back(m0, d_m, w0, step0, sums0, d_w_lanes, i)
                put(memories, end + strip + i, d_m)
            add_to(d_erase, row0, j, sums0[0])
            add_to(d_add, row0, j, sums0[1])
            add_to(d_erase, row1, j, sums1[0])
            add_to(d_add, row1, j, sums1[1])
            strip += slots
        for n in range(0, span_cells, LANES):
            store(d_w, span, n, totals(d_w_lanes, n))
    for t in range(steps):
        for i in range(0, slots, LANES):
            d_slots = among(i, slots) * load(d_w, t // SPAN, t % SPAN * slots + i)
            add_to(d_weight, question[t], i, d_slots)
    take_memory(memories, end, d_first)


class Inputs(NamedTuple):
    """The arguments of `memory_scan`."""

    tables: Tables
    first: ndarray  # [students or 1, N, d]
    question: ndarray  # [steps]
    answer: ndarray  # [steps]
    offsets: ndarray  # [students + 1]


@parallel
def _forward(thread: int, threads: int, inputs: Inputs, reads: ndarray, last: ndarray) -> None:
    tables, first, question, answer, offsets = inputs
    scratch = make_scratch(longest(offsets), first[0], False)
    for s in own_students(offsets, thread, threads):
        rows = slice(offsets[s], offsets[s + 1])
        own = Steps(question[rows], answer[rows])
        scan_student(tables, first[s % len(first)], own, reads[rows], scratch, False)
        take_memory(scratch.memories, 0, last[s])


@parallel
def _backward(
    thread: int,
    threads: int,
    inputs: Inputs,
    d_reads: ndarray,
    d_last: ndarray,
    by_thread: Tables,
    d_first: ndarray,
) -> None:
    """Fills `d_first` [students, N, d], and this thread's copy of the tables' gradients."""
    tables, first, question, answer, offsets = inputs
    d_tables = Tables(by_thread.weight[thread], by_thread.erase[thread], by_thread.add[thread])
    for d_table in d_tables:
        d_table[:] = 0
    scratch = make_scratch(longest(offsets), first[0], True)
    reads = matrix(longest(offsets), first.shape[2])
    for s in own_students(offsets, thread, threads):
        rows = slice(offsets[s], offsets[s + 1])
        own = Steps(question[rows], answer[rows])
        own_d_last = d_last[s % len(d_last)]
        scan_student(tables, first[s % len(first)], own, reads, scratch, True)
        scan_student_back(tables, own, d_reads[rows], own_d_last, d_tables, d_first[s], scratch)


class FusedScan(torch.autograd.Function):
    """Takes the arguments of `memory_scan`."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        weight, erase, add, first, question, answer, offsets = map(array, tensors)
        _, slots, width = first.shape
        reads = empty(len(question), width)
        last = empty(len(offsets) - 1, slots, width)
        ctx.set_materialize_grads(False)
        ctx.inputs = Inputs(Tables(weight, erase, add), first, question, answer, offsets)
        ctx.threads = count_parts(4 * reads.size * slots)
        _forward(ctx.threads, ctx.inputs, reads, last)
        return torch.from_numpy(reads), torch.from_numpy(last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_reads: Tensor | None, d_last: Tensor | None) -> Any:
        inputs: Inputs = ctx.inputs
        starts, slots, width = inputs.first.shape
        d_reads_array = _array_or_zeros(d_reads, len(inputs.question), width)
        d_last_array = _array_or_zeros(d_last, 1, slots, width)
        by_thread = Tables._make(empty(ctx.threads, *table.shape) for table in inputs.tables)
        d_first = empty(len(inputs.offsets) - 1, slots, width)
        _backward(ctx.threads, inputs, d_reads_array, d_last_array, by_thread, d_first)
        if starts == 1:
            d_first = d_first.sum(0, keepdims=True)
        d_weight, d_erase, d_add = map(sum_threads, by_thread)
        return d_weight, d_erase, d_add, torch.from_numpy(d_first), None, None, None


def _array_or_zeros(gradient: Tensor | None, *shape: int) -> ndarray:
    """An output that the loss does not use has no gradient."""
    return np.zeros(shape, np.float32) if gradient is None else array(gradient)
