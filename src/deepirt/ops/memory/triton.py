"""The memory scan in Triton. A program owns one student's memory, for a strip of its columns.

A step is far shorter than a load from memory. So steps go in unrolled chunks, whose rows are all
asked for at once. The forward pass keeps one memory for each chunk, from which the backward pass
recomputes the rest in registers: no array of batch × time × N × d exists. Every size follows from a
tensor's shape, so the host never reads from the device.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable


@triton.jit
def _load_chunk(
    inputs: tl.tuple,
    at: tl.tensor,
    stop: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
    N: tl.constexpr,
    D: tl.constexpr,
    CHUNK: tl.constexpr,
) -> Any:
    """For each step from `at`: where its question's and its answer's rows start, and w, e and a.

    Past `stop` attention is 0, which writes nothing.
    """
    weight, erase, add, question, answer = inputs
    rows = ()
    for n in tl.static_range(CHUNK):
        t = tl.minimum(at + n, stop - 1)
        rows += ((tl.load(question + t) * N, tl.load(answer + t) * D),)
    steps = ()
    for n in tl.static_range(CHUNK):
        question_row, answer_row = rows[n]
        w = tl.load(weight + question_row + i, i < tl.where(at + n < stop, N, 0), 0.0)
        e = tl.load(erase + answer_row + j, j < D, 0.0)
        a = tl.load(add + answer_row + j, j < D, 0.0)
        steps += ((question_row, answer_row, w[:, None], e, a),)
    return steps


@triton.jit
def forward_kernel(
    inputs: tl.tuple,  # weight, erase, add, question and answer
    offsets: tl.tensor,
    first: tl.tensor,  # [students or, if SHARED, 1, N, D]
    last: tl.tensor,  # [students, N, D]
    reads: tl.tensor,  # [steps, D]
    kept: tl.tensor,  # [chunks, N, D]: if KEEP, the memory before each
    N: tl.constexpr,
    D: tl.constexpr,
    SLOTS: tl.constexpr,
    STRIP: tl.constexpr,
    CHUNK: tl.constexpr,
    SHARED: tl.constexpr,
    KEEP: tl.constexpr,
) -> None:
    s = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, SLOTS)
    j = tl.program_id(1) * STRIP + tl.arange(0, STRIP)
    cell = i[:, None] * D + j  # [SLOTS, STRIP]
    real = (i[:, None] < N) & (j < D)
    start = tl.load(offsets + s)
    stop = tl.load(offsets + s + 1)
    m = tl.load(first + (0 if SHARED else s * N * D) + cell, real, 0.0)
    for at in range(start, stop, CHUNK):
        if KEEP:
            tl.store(kept + (at // CHUNK + s) * N * D + cell, m, real)
        steps = _load_chunk(inputs, at, stop, i, j, N, D, CHUNK)
        for n in tl.static_range(CHUNK):
            _question_row, _answer_row, w, e, a = steps[n]
            read = tl.sum(w * m, 0)  # equation 5
            tl.store(reads + (at + n) * D + j, read, j < tl.where(at + n < stop, D, 0))
            m += w * (a - e * m)  # equations 10 and 11
    tl.store(last + s * N * D + cell, m, real)


@triton.jit(do_not_specialize=["has_d_last"])
def backward_kernel(
    inputs: tl.tuple,
    offsets: tl.tensor,
    kept: tl.tensor,
    d_reads: tl.tensor,
    d_last: tl.tensor,
    has_d_last: tl.tensor,  # a number, so that one compiled kernel, and one proof, serves both
    d_first: tl.tensor,  # [students, N, D]
    d_tables: tl.tuple,  # of weight, erase and add
    N: tl.constexpr,
    D: tl.constexpr,
    SLOTS: tl.constexpr,
    STRIP: tl.constexpr,
    CHUNK: tl.constexpr,
    APART: tl.constexpr,
) -> None:
    """Adds to the tables' gradients, or if APART, to rows that no other step or strip shares."""
    d_weight, d_erase, d_add = d_tables
    s = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, SLOTS)
    j = tl.program_id(1) * STRIP + tl.arange(0, STRIP)
    cell = i[:, None] * D + j
    real = (i[:, None] < N) & (j < D)
    start = tl.load(offsets + s)
    stop = tl.load(offsets + s + 1)
    d_m = tl.load(d_last + s * N * D + cell, real & (has_d_last != 0), 0.0)  # after each step
    for chunk in range(tl.cdiv(stop - start, CHUNK) - 1, -1, -1):
        at = start + chunk * CHUNK
        m = tl.load(kept + (at // CHUNK + s) * N * D + cell, real, 0.0)
        steps = _load_chunk(inputs, at, stop, i, j, N, D, CHUNK)
        history = ()
        for n in tl.static_range(CHUNK):
            question_row, answer_row, w, e, a = steps[n]
            d_read = tl.load(d_reads + (at + n) * D + j, j < tl.where(at + n < stop, D, 0), 0.0)
            history += ((m, d_read),)
            m += w * (a - e * m)
        for n in tl.static_range(CHUNK - 1, -1, -1):
            question_row, answer_row, w, e, a = steps[n]
            m, d_read = history[n]
            if APART:
                question_row = ((at + n) * tl.num_programs(1) + tl.program_id(1)) * N
                answer_row = (at + n) * D
            through = d_read - d_m * e
            written = d_m * w
            d_w = tl.sum(d_m * a + m * through, 1)
            d_e = -tl.sum(written * m, 0)
            d_a = tl.sum(written, 0)
            live = at + n < stop
            tl.atomic_add(d_weight + question_row + i, d_w, i < tl.where(live, N, 0), "relaxed")
            tl.atomic_add(d_erase + answer_row + j, d_e, j < tl.where(live, D, 0), "relaxed")
            tl.atomic_add(d_add + answer_row + j, d_a, j < tl.where(live, D, 0), "relaxed")
            d_m += w * through
    tl.store(d_first + s * N * D + cell, d_m, real)


def sizes(slots: int, width: int) -> dict[str, int]:
    """One warp where it can hold the strip, since sums across warps need barriers."""
    padded = triton.next_power_of_2(slots)
    return {
        "N": slots,
        "D": width,
        "SLOTS": padded,
        "STRIP": min(triton.next_power_of_2(width), max(1, min(32, 128 // padded))),
        "CHUNK": 8,
        "num_warps": min(max(padded // 128, 1), 16),
    }


class TritonScan(torch.autograd.Function):
    """Takes the arguments of `memory_scan`."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        weight, erase, add, first, question, answer, offsets = (x.contiguous() for x in tensors)
        starts, slots, width = first.shape
        students = len(offsets) - 1
        steps = len(question)
        keep = any(ctx.needs_input_grad)
        ctx.set_materialize_grads(False)
        ctx.sizes = sizes(slots, width)
        ctx.shared = starts == 1
        ctx.grid = students, triton.cdiv(width, ctx.sizes["STRIP"])
        chunks = steps // ctx.sizes["CHUNK"] + students
        last = first.new_empty(students, slots, width)
        reads = first.new_empty(steps, width)
        kept = first.new_empty(chunks if keep else 1, slots, width)
        inputs = weight, erase, add, question, answer
        with torch.cuda.device_of(first):
            forward_kernel[ctx.grid](
                inputs, offsets, first, last, reads, kept, SHARED=ctx.shared, KEEP=keep, **ctx.sizes
            )
        ctx.save_for_backward(*inputs, offsets, kept)
        return reads, last

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_reads: Tensor | None, d_last: Tensor | None) -> Any:
        weight, erase, add, question, answer, offsets, kept = ctx.saved_tensors
        students, strips = ctx.grid
        _, slots, width = kept.shape
        steps = len(question)
        d_first = kept.new_empty(students, slots, width)
        d_weight = torch.zeros_like(weight)
        d_erase = torch.zeros_like(erase)
        d_add = torch.zeros_like(add)
        targets = d_weight, d_erase, d_add
        apart = torch.are_deterministic_algorithms_enabled()  # atomic sums have no fixed order
        if apart:
            step_d_weight = kept.new_zeros(steps, strips, slots)
            step_d_erase = kept.new_zeros(steps, width)
            step_d_add = kept.new_zeros(steps, width)
            targets = step_d_weight, step_d_erase, step_d_add
        with torch.cuda.device_of(kept):
            backward_kernel[ctx.grid](
                inputs=(weight, erase, add, question, answer),
                offsets=offsets,
                kept=kept,
                d_reads=kept.new_zeros(steps, width) if d_reads is None else d_reads.contiguous(),
                d_last=d_first if d_last is None else d_last.contiguous(),
                has_d_last=int(d_last is not None),
                d_first=d_first,
                d_tables=targets,
                APART=apart,
                **ctx.sizes,
            )
        if apart:
            d_weight.index_add_(0, question, step_d_weight.sum(1))
            d_erase.index_add_(0, answer, step_d_erase)
            d_add.index_add_(0, answer, step_d_add)
        if ctx.shared:
            d_first = d_first.sum(0, keepdim=True)
        return d_weight, d_erase, d_add, d_first, None, None, None
