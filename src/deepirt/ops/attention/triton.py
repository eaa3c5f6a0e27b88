"""Monotonic attention in Triton. A program owns one head of BLOCK rows, whoever's they are.

It takes keys from the latest backwards, so that the attention paid since a key is a running sum.
The forward pass keeps the logs of its two softmaxes' sums; the backward pass recomputes the rest.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.data.batches import owners


@triton.jit
def _queries(
    student: tl.tensor,
    offsets: tl.tensor,
    past: tl.tensor,
    rows: tl.tensor,
    window: tl.tensor,
    BLOCK: tl.constexpr,
) -> Any:
    """This program's rows, the first row that each reads, and the blocks of keys that reach it."""
    end = (tl.program_id(0).to(tl.int64) + 1) * BLOCK
    t = end - BLOCK + tl.arange(0, BLOCK)
    s = tl.load(student + t, t < rows, 0)
    start = tl.load(offsets + s)
    asks = (t < rows) & (t >= start + tl.load(past + s))
    first = tl.where(asks, tl.maximum(start, t - window + 1), end)
    return t, first, tl.cdiv(end - tl.min(first), BLOCK).to(tl.int32)


@triton.jit
def _cells(t: tl.tensor, rows: tl.tensor, D: tl.constexpr, WIDTH: tl.constexpr) -> Any:
    """Where this head of these rows lies, and which of those cells are real."""
    j = tl.arange(0, WIDTH)[None, :]
    place = (t[:, None] * tl.num_programs(1) + tl.program_id(1)) * D + j
    return place, (t < rows)[:, None] & (j < D)


@triton.jit
def _keys(n: tl.tensor, t: tl.tensor, first: tl.tensor, lag: tl.tensor, BLOCK: tl.constexpr) -> Any:
    """The rows of the nth block of keys, their gaps to the queries, and the pairs in reach."""
    u = (tl.program_id(0).to(tl.int64) + 1 - n) * BLOCK - 1 - tl.arange(0, BLOCK)
    gap = (t[:, None] - u[None, :]).to(tl.int32)
    return u, gap, (gap >= lag) & (u[None, :] >= first[:, None])


@triton.jit
def _dot(left: tl.tensor, right: tl.tensor) -> Any:
    return tl.dot(left, right, input_precision="ieee")


@triton.jit
def _softmax(logits: tl.tensor, seen: tl.tensor, top: tl.tensor, summed: tl.tensor) -> Any:
    """One more block of a softmax: its terms, the factor for earlier ones, the top and the sum."""
    new = tl.maximum(top, tl.max(tl.where(seen, logits, -1e30), 1))
    terms, factor = tl.exp(tl.where(seen, logits - new[:, None], -1e30)), tl.exp(top - new)
    return terms, factor, new, summed * factor + tl.sum(terms, 1)


@triton.jit
def _shift(before: tl.tensor, own: tl.tensor, then_before: tl.tensor, then_own: tl.tensor) -> Any:
    return before + own + then_before, then_own


@triton.jit
def _distances(
    scores: tl.tensor, gap: tl.tensor, seen: tl.tensor, log_sum: tl.tensor, paid: tl.tensor
) -> Any:
    """The context-aware distances, and the attention paid up to the next block."""
    share = tl.exp(tl.where(seen, scores - log_sum[:, None], -1e30))
    # A cumulative sum less its last term would leave rounding for the square root to magnify.
    since, _ = tl.associative_scan((tl.zeros_like(share), share), 1, _shift)
    return tl.sqrt(tl.maximum(gap, 0) * (paid[:, None] + since)), paid + tl.sum(share, 1)


@triton.jit(do_not_specialize=["rows", "window", "lag"])
def forward_kernel(
    key: tl.tensor,
    value: tl.tensor,
    rate: tl.tensor,
    student: tl.tensor,
    offsets: tl.tensor,
    past: tl.tensor,
    read: tl.tensor,
    log_sums: tl.tensor,
    rows: tl.tensor,
    window: tl.tensor,
    lag: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    t, first, blocks = _queries(student, offsets, past, rows, window, BLOCK)
    own, real = _cells(t, rows, D, WIDTH)
    query, forgetting = tl.load(key + own, real, 0.0) * D**-0.5, tl.load(rate + tl.program_id(1))
    zeros = tl.zeros((BLOCK,), tl.float32)
    top, summed = zeros - 1e30, zeros + 1e-30
    for n in range(blocks):
        u, gap, seen = _keys(n, t, first, lag, BLOCK)
        place, there = _cells(u, rows, D, WIDTH)
        scores = _dot(query, tl.trans(tl.load(key + place, there, 0.0)))
        _terms, _factor, top, summed = _softmax(scores, seen, top, summed)
    plain, paid, out = top + tl.log(summed), zeros, tl.zeros((BLOCK, WIDTH), tl.float32)
    top, summed = zeros - 1e30, zeros + 1e-30
    for n in range(blocks):
        u, gap, seen = _keys(n, t, first, lag, BLOCK)
        place, there = _cells(u, rows, D, WIDTH)
        scores = _dot(query, tl.trans(tl.load(key + place, there, 0.0)))
        distance, paid = _distances(scores, gap, seen, plain, paid)
        logits = scores * tl.exp(-forgetting * distance)
        terms, factor, top, summed = _softmax(logits, seen, top, summed)
        out = out * factor[:, None] + _dot(terms, tl.load(value + place, there, 0.0))
    tl.store(read + own, out / summed[:, None], real)
    at = log_sums + 2 * (t * tl.num_programs(1) + tl.program_id(1))
    tl.store(at, plain, t < rows)
    tl.store(at + 1, top + tl.log(summed), t < rows)


@triton.jit(do_not_specialize=["rows", "window", "lag"])
def backward_kernel(
    key: tl.tensor,
    value: tl.tensor,
    rate: tl.tensor,
    student: tl.tensor,
    offsets: tl.tensor,
    past: tl.tensor,
    read: tl.tensor,
    log_sums: tl.tensor,
    d_read: tl.tensor,
    d_key: tl.tensor,
    d_value: tl.tensor,
    d_rate: tl.tensor,
    rows: tl.tensor,
    window: tl.tensor,
    lag: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    t, first, blocks = _queries(student, offsets, past, rows, window, BLOCK)
    own, real = _cells(t, rows, D, WIDTH)
    query, forgetting = tl.load(key + own, real, 0.0) * D**-0.5, tl.load(rate + tl.program_id(1))
    at = log_sums + 2 * (t * tl.num_programs(1) + tl.program_id(1))
    plain, decayed = tl.load(at, t < rows, 0.0), tl.load(at + 1, t < rows, 0.0)
    d_out = tl.load(d_read + own, real, 0.0)
    expected = tl.sum(d_out * tl.load(read + own, real, 0.0), 1)[:, None]
    paid, pull, d_query = tl.zeros_like(plain), tl.zeros_like(plain), tl.zeros_like(query)
    for n in range(blocks):
        u, gap, seen = _keys(n, t, first, lag, BLOCK)
        place, there = _cells(u, rows, D, WIDTH)
        keys, values = tl.load(key + place, there, 0.0), tl.load(value + place, there, 0.0)
        scores = _dot(query, tl.trans(keys))
        distance, paid = _distances(scores, gap, seen, plain, paid)
        decay = tl.exp(-forgetting * distance)
        weights = tl.exp(tl.where(seen, scores * decay - decayed[:, None], -1e30))
        d_scores = weights * (_dot(d_out, tl.trans(values)) - expected) * decay
        pull -= tl.sum(d_scores * scores * distance, 1)
        d_query += _dot(d_scores, keys)
        tl.atomic_add(d_key + place, _dot(tl.trans(d_scores), query), there, "relaxed")
        tl.atomic_add(d_value + place, _dot(tl.trans(weights), d_out), there, "relaxed")
    tl.atomic_add(d_key + own, d_query * D**-0.5, real, "relaxed")
    tl.atomic_add(d_rate + tl.program_id(1), tl.sum(pull), sem="relaxed")


def sizes(width: int) -> dict[str, int]:
    padded = max(16, triton.next_power_of_2(width))  # the least that tl.dot takes
    return {"D": width, "WIDTH": padded, "BLOCK": 32, "num_warps": 4}


class TritonAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        key, value, rate, offsets, past = (x.contiguous() for x in inputs[:5])
        rows, heads = len(key), len(rate)
        ctx.numbers, ctx.sizes = (rows, *inputs[5:]), sizes(key.shape[1] // heads)
        ctx.grid = triton.cdiv(rows, ctx.sizes["BLOCK"]), heads
        read, log_sums = torch.empty_like(value), key.new_empty(rows, heads, 2)
        given = key, value, rate, owners(offsets, rows), offsets, past, read, log_sums
        with torch.cuda.device_of(key):
            forward_kernel[ctx.grid](*given, *ctx.numbers, **ctx.sizes)
        ctx.save_for_backward(*given)
        return read

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_read: Tensor) -> Any:
        given = ctx.saved_tensors
        found = [torch.zeros_like(x) for x in given[:3]]
        with torch.cuda.device_of(d_read):
            backward_kernel[ctx.grid](
                *given, d_read.contiguous(), *found, *ctx.numbers, **ctx.sizes
            )
        return *found, None, None, None, None
