"""The memory scan in Triton. A program owns one student's memory, for a strip of its columns.

The forward pass keeps the memory at every CHUNK-th step. The backward pass recomputes one chunk's
memories at a time, so no array of batch × time × N × d exists. Every size follows from a tensor's
shape, so the host never waits for the device.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

CHUNK = 16


@triton.jit
def _step(
    weight: tl.tensor,
    erase: tl.tensor,
    add: tl.tensor,
    question: tl.tensor,
    answer: tl.tensor,
    t: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
    N: tl.tensor,
    D: tl.tensor,
) -> Any:
    """Step t's attention [SLOTS, 1], and its erase and add vectors [1, STRIP]."""
    row = tl.load(answer + t) * D + j
    w = tl.load(weight + tl.load(question + t) * N + i, i < N, 0.0)
    return (
        w[:, None],
        tl.load(erase + row, j < D, 0.0)[None, :],
        tl.load(add + row, j < D, 0.0)[None, :],
    )


@triton.jit
def forward_kernel(
    weight: tl.tensor,
    erase: tl.tensor,
    add: tl.tensor,
    question: tl.tensor,
    answer: tl.tensor,
    offsets: tl.tensor,
    memory: tl.tensor,
    reads: tl.tensor,
    kept: tl.tensor,
    N: tl.constexpr,
    D: tl.constexpr,
    SLOTS: tl.constexpr,
    STRIP: tl.constexpr,
    CHUNK: tl.constexpr,
    KEEP: tl.constexpr,
) -> None:
    """`memory` holds each student's first memory, and receives their last."""
    s = tl.program_id(0).to(tl.int64)
    i, j = tl.arange(0, SLOTS), tl.program_id(1) * STRIP + tl.arange(0, STRIP)
    cell, real = i[:, None] * D + j[None, :], (i < N)[:, None] & (j < D)[None, :]
    start, stop = tl.load(offsets + s), tl.load(offsets + s + 1)
    m = tl.load(memory + s * N * D + cell, real, 0.0)
    for t in range(start, stop):
        if KEEP:  # noqa: SIM102 (decided when compiling)
            if (t - start) % CHUNK == 0:
                tl.store(kept + (start // CHUNK + s + (t - start) // CHUNK) * N * D + cell, m, real)
        w, e, a = _step(weight, erase, add, question, answer, t, i, j, N, D)
        tl.store(reads + t * D + j, tl.sum(w * m, 0), j < D)  # equation 5
        m += w * (a - e * m)  # equations 10 and 11
    tl.store(memory + s * N * D + cell, m, real)


@triton.jit
def backward_kernel(
    weight: tl.tensor,
    erase: tl.tensor,
    add: tl.tensor,
    question: tl.tensor,
    answer: tl.tensor,
    offsets: tl.tensor,
    kept: tl.tensor,
    history: tl.tensor,
    d_reads: tl.tensor,
    d_memory: tl.tensor,
    d_weight: tl.tensor,
    d_erase: tl.tensor,
    d_add: tl.tensor,
    N: tl.constexpr,
    D: tl.constexpr,
    SLOTS: tl.constexpr,
    STRIP: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Writes each step's gradients. `d_memory` goes from the last memory's to the first's."""
    s, strip = tl.program_id(0).to(tl.int64), tl.program_id(1)
    i, j = tl.arange(0, SLOTS), strip * STRIP + tl.arange(0, STRIP)
    cell, real = i[:, None] * D + j[None, :], (i < N)[:, None] & (j < D)[None, :]
    start, stop = tl.load(offsets + s), tl.load(offsets + s + 1)
    g = tl.load(d_memory + s * N * D + cell, real, 0.0)
    chunks = (stop - start + CHUNK - 1) // CHUNK
    for done in range(chunks):
        chunk = chunks - 1 - done
        first = start + chunk * CHUNK
        size = tl.minimum(stop - first, CHUNK)
        m = tl.load(kept + (start // CHUNK + s + chunk) * N * D + cell, real, 0.0)
        for n in range(size):
            tl.store(history + (s * CHUNK + n) * N * D + cell, m, real)
            w, e, a = _step(weight, erase, add, question, answer, first + n, i, j, N, D)
            m += w * (a - e * m)
        tl.debug_barrier()  # a cell may be read by another thread than wrote it
        for back in range(size):
            t = first + size - 1 - back
            before = tl.load(history + (s * CHUNK + t - first) * N * D + cell, real, 0.0)
            w, e, a = _step(weight, erase, add, question, answer, t, i, j, N, D)
            through = tl.load(d_reads + t * D + j, j < D, 0.0)[None, :] - g * e
            place = (t * tl.num_programs(1) + strip) * N + i
            tl.store(d_weight + place, tl.sum(g * a + before * through, 1), i < N)
            tl.store(d_add + t * D + j, tl.sum(g * w, 0), j < D)
            tl.store(d_erase + t * D + j, -tl.sum(g * w * before, 0), j < D)
            g += w * through
        tl.debug_barrier()
    tl.store(d_memory + s * N * D + cell, g, real)


def sizes(slots: int, width: int) -> dict[str, int]:
    """Narrow strips make many programs, and keep a large memory in registers."""
    padded = triton.next_power_of_2(slots)
    strip = min(triton.next_power_of_2(width), max(1, min(32, 2048 // padded)))
    return {"N": slots, "D": width, "SLOTS": padded, "STRIP": strip, "CHUNK": CHUNK}


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class TritonScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        weight, erase, add, first, question, answer, offsets = (x.contiguous() for x in inputs)
        students, (ctx.starts, slots, width), keep = (
            len(offsets) - 1,
            first.shape,
            any(ctx.needs_input_grad),
        )
        ctx.sizes = sizes(slots, width)
        ctx.grid = students, triton.cdiv(width, ctx.sizes["STRIP"])
        memory, reads = _copy(first.expand(students, -1, -1)), first.new_empty(len(question), width)
        kept = first.new_empty(len(question) // CHUNK + students if keep else 1, slots, width)
        given = weight, erase, add, question, answer, offsets
        with torch.cuda.device_of(first):
            forward_kernel[ctx.grid](*given, memory, reads, kept, **ctx.sizes, KEEP=keep)
        ctx.save_for_backward(*given, kept)
        return reads, memory

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_reads: Tensor, d_last: Tensor) -> Any:
        weight, erase, add, question, answer, _, kept = saved = ctx.saved_tensors
        (students, strips), (steps, width), slots = ctx.grid, d_reads.shape, kept.shape[1]
        history, d_memory = kept.new_empty(students * CHUNK, slots, width), _copy(d_last)
        d_weight, (d_erase, d_add) = (
            kept.new_empty(steps, strips, slots),
            kept.new_empty(2, steps, width),
        )
        with torch.cuda.device_of(kept):
            found = d_memory, d_weight, d_erase, d_add
            backward_kernel[ctx.grid](*saved, history, d_reads.contiguous(), *found, **ctx.sizes)
        tables = (weight, question, d_weight.sum(1)), (erase, answer, d_erase), (add, answer, d_add)
        d_tables = (torch.zeros_like(table).index_add_(0, row, each) for table, row, each in tables)
        return (
            *d_tables,
            d_memory.sum(0, keepdim=True) if ctx.starts == 1 else d_memory,
            None,
            None,
            None,
        )
