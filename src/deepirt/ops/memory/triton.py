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
def _steps(
    given: tl.tuple,
    at: tl.tensor,
    stop: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
    N: tl.constexpr,
    D: tl.constexpr,
    CHUNK: tl.constexpr,
) -> Any:
    """Each step's rows and their contents. Past `stop` attention is 0, which writes nothing."""
    weight, erase, add, question, answer = given
    rows, steps = (), ()
    for n in tl.static_range(CHUNK):
        t = tl.minimum(at + n, stop - 1)
        rows += ((tl.load(question + t) * N, tl.load(answer + t) * D),)
    for n in tl.static_range(CHUNK):
        q, x = rows[n]
        w = tl.load(weight + q + i, i < tl.where(at + n < stop, N, 0), 0.0)
        e, a = tl.load(erase + x + j, j < D, 0.0), tl.load(add + x + j, j < D, 0.0)
        steps += ((q, x, w[:, None], e, a),)
    return steps


@triton.jit
def forward_kernel(
    weight: tl.tensor,
    erase: tl.tensor,
    add: tl.tensor,
    question: tl.tensor,
    answer: tl.tensor,
    offsets: tl.tensor,
    first: tl.tensor,
    last: tl.tensor,
    reads: tl.tensor,
    kept: tl.tensor,
    N: tl.constexpr,
    D: tl.constexpr,
    SLOTS: tl.constexpr,
    STRIP: tl.constexpr,
    CHUNK: tl.constexpr,
    SHARED: tl.constexpr,
    KEEP: tl.constexpr,
) -> None:
    s, i = tl.program_id(0).to(tl.int64), tl.arange(0, SLOTS)
    j = tl.program_id(1) * STRIP + tl.arange(0, STRIP)
    cell, real = i[:, None] * D + j, (i[:, None] < N) & (j < D)
    given = weight, erase, add, question, answer
    start, stop = tl.load(offsets + s), tl.load(offsets + s + 1)
    m = tl.load(first + (0 if SHARED else s * N * D) + cell, real, 0.0)
    for at in range(start, stop, CHUNK):
        if KEEP:
            tl.store(kept + (at // CHUNK + s) * N * D + cell, m, real)
        steps = _steps(given, at, stop, i, j, N, D, CHUNK)
        for n in tl.static_range(CHUNK):
            _q, _x, w, e, a = steps[n]
            read = tl.sum(w * m, 0)  # equation 5
            tl.store(reads + (at + n) * D + j, read, j < tl.where(at + n < stop, D, 0))
            m += w * (a - e * m)  # equations 10 and 11
    tl.store(last + s * N * D + cell, m, real)


@triton.jit
def backward_kernel(
    weight: tl.tensor,
    erase: tl.tensor,
    add: tl.tensor,
    question: tl.tensor,
    answer: tl.tensor,
    offsets: tl.tensor,
    kept: tl.tensor,
    d_reads: tl.tensor,
    d_last: tl.tensor,
    d_first: tl.tensor,
    d_weight: tl.tensor,
    d_erase: tl.tensor,
    d_add: tl.tensor,
    N: tl.constexpr,
    D: tl.constexpr,
    SLOTS: tl.constexpr,
    STRIP: tl.constexpr,
    CHUNK: tl.constexpr,
    APART: tl.constexpr,
) -> None:
    """Adds to the tables' gradients, or if APART, to rows that no other step or strip shares."""
    s, i = tl.program_id(0).to(tl.int64), tl.arange(0, SLOTS)
    j = tl.program_id(1) * STRIP + tl.arange(0, STRIP)
    cell, real = i[:, None] * D + j, (i[:, None] < N) & (j < D)
    given = weight, erase, add, question, answer
    start, stop = tl.load(offsets + s), tl.load(offsets + s + 1)
    g = tl.zeros((SLOTS, STRIP), tl.float32)  # the gradient of the memory after a step
    if d_last is not None:
        g = tl.load(d_last + s * N * D + cell, real, 0.0)
    for chunk in range(tl.cdiv(stop - start, CHUNK) - 1, -1, -1):
        at = start + chunk * CHUNK
        m = tl.load(kept + (at // CHUNK + s) * N * D + cell, real, 0.0)
        steps, history = _steps(given, at, stop, i, j, N, D, CHUNK), ()
        for n in tl.static_range(CHUNK):
            q, x, w, e, a = steps[n]
            d_read = tl.load(d_reads + (at + n) * D + j, j < tl.where(at + n < stop, D, 0), 0.0)
            history += ((m, d_read),)
            m += w * (a - e * m)
        for n in tl.static_range(CHUNK - 1, -1, -1):
            q, x, w, e, a = steps[n]
            m, d_read = history[n]
            if APART:
                q, x = ((at + n) * tl.num_programs(1) + tl.program_id(1)) * N, (at + n) * D
            through, written, live = d_read - g * e, g * w, at + n < stop
            d_w = tl.sum(g * a + m * through, 1)
            d_e, d_a = -tl.sum(written * m, 0), tl.sum(written, 0)
            tl.atomic_add(d_weight + q + i, d_w, i < tl.where(live, N, 0), "relaxed")
            tl.atomic_add(d_erase + x + j, d_e, j < tl.where(live, D, 0), "relaxed")
            tl.atomic_add(d_add + x + j, d_a, j < tl.where(live, D, 0), "relaxed")
            g += w * through
    tl.store(d_first + s * N * D + cell, g, real)


def sizes(slots: int, width: int) -> dict[str, int]:
    """One warp where it can hold the strip, since sums across warps need barriers."""
    padded = triton.next_power_of_2(slots)
    strip = min(triton.next_power_of_2(width), max(1, min(32, 128 // padded)))
    tile = {"SLOTS": padded, "STRIP": strip, "CHUNK": 8}
    return {"N": slots, "D": width, **tile, "num_warps": min(max(padded // 128, 1), 16)}


class TritonScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        weight, erase, add, first, question, answer, offsets = (x.contiguous() for x in inputs)
        (starts, slots, width), students, steps = first.shape, len(offsets) - 1, len(question)
        ctx.set_materialize_grads(False)
        ctx.sizes, ctx.shared, keep = sizes(slots, width), starts == 1, any(ctx.needs_input_grad)
        ctx.grid = students, triton.cdiv(width, ctx.sizes["STRIP"])
        last, reads = first.new_empty(students, slots, width), first.new_empty(steps, width)
        kept = first.new_empty(steps // ctx.sizes["CHUNK"] + students if keep else 1, slots, width)
        given = weight, erase, add, question, answer, offsets
        with torch.cuda.device_of(first):
            forward_kernel[ctx.grid](
                *given, first, last, reads, kept, **ctx.sizes, SHARED=ctx.shared, KEEP=keep
            )
        ctx.save_for_backward(*given, kept)
        return reads, last

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_reads: Tensor | None, d_last: Tensor | None) -> Any:
        *tables, question, answer, _, kept = saved = ctx.saved_tensors
        (students, strips), steps, (_, slots, width) = ctx.grid, len(question), kept.shape
        given = (
            kept.new_zeros(steps, width) if d_reads is None else d_reads.contiguous(),
            None if d_last is None else d_last.contiguous(),
        )
        d_first = kept.new_empty(students, slots, width)
        found = d_tables = [torch.zeros_like(table) for table in tables]
        if apart := torch.are_deterministic_algorithms_enabled():  # atomic sums have no fixed order
            found = [kept.new_zeros(steps, strips, slots), *kept.new_zeros(2, steps, width)]
        with torch.cuda.device_of(kept):
            backward_kernel[ctx.grid](*saved, *given, d_first, *found, **ctx.sizes, APART=apart)
        if apart:
            found[0] = found[0].sum(1)
            for d_table, row, each in zip(d_tables, (question, answer, answer), found, strict=True):
                d_table.index_add_(0, row, each)
        return *d_tables, d_first.sum(0, keepdim=True) if ctx.shared else d_first, None, None, None
