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
def _queries(students: tl.tuple, rows: tl.tensor, window: tl.tensor, BLOCK: tl.constexpr) -> Any:
    """This program's rows, the first row that each reads, and the blocks of keys that reach it."""
    owner, offsets, past = students
    end = (tl.program_id(0).to(tl.int64) + 1) * BLOCK
    t = end - BLOCK + tl.arange(0, BLOCK)
    s = tl.load(owner + t, t < rows, 0)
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
    new_top = tl.maximum(top, tl.max(tl.where(seen, logits, -1e30), 1))
    terms = tl.exp(tl.where(seen, logits - new_top[:, None], -1e30))
    factor = tl.exp(top - new_top)
    return terms, factor, new_top, summed * factor + tl.sum(terms, 1)


@triton.jit
def _shift(before: tl.tensor, own: tl.tensor, then_before: tl.tensor, then_own: tl.tensor) -> Any:
    """Joins two runs, each given as the sum of all but its last term, and that term."""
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
    inputs: tl.tuple,  # key, value and rate
    students: tl.tuple,  # each row's student, offsets and past
    outputs: tl.tuple,  # read [rows, heads, D] and the logs of the two sums [rows, heads, 2]
    rows: tl.tensor,
    window: tl.tensor,
    lag: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    key, value, rate = inputs
    read, log_sums = outputs
    t, first, blocks = _queries(students, rows, window, BLOCK)
    own, real = _cells(t, rows, D, WIDTH)
    query = tl.load(key + own, real, 0.0) * D**-0.5  # [BLOCK, WIDTH]
    forgetting = tl.load(rate + tl.program_id(1))
    zeros = tl.zeros((BLOCK,), tl.float32)

    top = zeros - 1e30  # the plain softmax
    summed = zeros + 1e-30
    for n in range(blocks):
        u, gap, seen = _keys(n, t, first, lag, BLOCK)
        place, there = _cells(u, rows, D, WIDTH)
        scores = _dot(query, tl.trans(tl.load(key + place, there, 0.0)))
        _terms, _factor, top, summed = _softmax(scores, seen, top, summed)
    plain_log_sum = top + tl.log(summed)

    top = zeros - 1e30  # the softmax of the decayed scores
    summed = zeros + 1e-30
    paid = zeros
    out = tl.zeros((BLOCK, WIDTH), tl.float32)
    for n in range(blocks):
        u, gap, seen = _keys(n, t, first, lag, BLOCK)
        place, there = _cells(u, rows, D, WIDTH)
        scores = _dot(query, tl.trans(tl.load(key + place, there, 0.0)))
        distance, paid = _distances(scores, gap, seen, plain_log_sum, paid)
        logits = scores * tl.exp(-forgetting * distance)
        terms, factor, top, summed = _softmax(logits, seen, top, summed)
        out = out * factor[:, None] + _dot(terms, tl.load(value + place, there, 0.0))
    tl.store(read + own, out / summed[:, None], real)
    own_sums = log_sums + 2 * (t * tl.num_programs(1) + tl.program_id(1))
    tl.store(own_sums, plain_log_sum, t < rows)
    tl.store(own_sums + 1, top + tl.log(summed), t < rows)


@triton.jit(do_not_specialize=["rows", "window", "lag"])
def backward_kernel(
    inputs: tl.tuple,
    students: tl.tuple,
    outputs: tl.tuple,
    d_read: tl.tensor,
    d_inputs: tl.tuple,
    rows: tl.tensor,
    window: tl.tensor,
    lag: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    key, value, rate = inputs
    read, log_sums = outputs
    d_key, d_value, d_rate = d_inputs
    t, first, blocks = _queries(students, rows, window, BLOCK)
    own, real = _cells(t, rows, D, WIDTH)
    query = tl.load(key + own, real, 0.0) * D**-0.5
    forgetting = tl.load(rate + tl.program_id(1))
    own_sums = log_sums + 2 * (t * tl.num_programs(1) + tl.program_id(1))
    plain_log_sum = tl.load(own_sums, t < rows, 0.0)
    decayed_log_sum = tl.load(own_sums + 1, t < rows, 0.0)
    d_out = tl.load(d_read + own, real, 0.0)
    expected = tl.sum(d_out * tl.load(read + own, real, 0.0), 1)[:, None]  # the mean d_weight
    paid = tl.zeros_like(plain_log_sum)
    d_forgetting = tl.zeros_like(plain_log_sum)
    d_query = tl.zeros_like(query)
    for n in range(blocks):
        u, gap, seen = _keys(n, t, first, lag, BLOCK)
        place, there = _cells(u, rows, D, WIDTH)
        keys = tl.load(key + place, there, 0.0)
        values = tl.load(value + place, there, 0.0)
        scores = _dot(query, tl.trans(keys))
        distance, paid = _distances(scores, gap, seen, plain_log_sum, paid)
        decay = tl.exp(-forgetting * distance)
        weights = tl.exp(tl.where(seen, scores * decay - decayed_log_sum[:, None], -1e30))
        d_scores = weights * (_dot(d_out, tl.trans(values)) - expected) * decay
        d_forgetting -= tl.sum(d_scores * scores * distance, 1)
        d_query += _dot(d_scores, keys)
        tl.atomic_add(d_key + place, _dot(tl.trans(d_scores), query), there, "relaxed")
        tl.atomic_add(d_value + place, _dot(tl.trans(weights), d_out), there, "relaxed")
    tl.atomic_add(d_key + own, d_query * D**-0.5, real, "relaxed")
    tl.atomic_add(d_rate + tl.program_id(1), tl.sum(d_forgetting), sem="relaxed")


def sizes(width: int) -> dict[str, int]:
    padded = max(16, triton.next_power_of_2(width))  # the least that tl.dot takes
    return {"D": width, "WIDTH": padded, "BLOCK": 32, "num_warps": 4}


class TritonAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        key: Tensor,
        value: Tensor,
        rate: Tensor,
        offsets: Tensor,
        past: Tensor,
        window: int,
        lag: int,
    ) -> Tensor:
        rows, d = key.shape
        heads = len(rate)
        read = value.new_empty(rows, d)
        inputs = key.contiguous(), value.contiguous(), rate.contiguous()
        students = owners(offsets, rows), offsets.contiguous(), past.contiguous()
        outputs = read, key.new_empty(rows, heads, 2)
        ctx.options = {"rows": rows, "window": window, "lag": lag, **sizes(d // heads)}
        ctx.grid = triton.cdiv(rows, ctx.options["BLOCK"]), heads
        with torch.cuda.device_of(key):
            forward_kernel[ctx.grid](inputs, students, outputs, **ctx.options)
        ctx.save_for_backward(*inputs, *students, *outputs)
        return read

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_read: Tensor) -> Any:
        key, value, rate, owner, offsets, past, read, log_sums = ctx.saved_tensors
        d_key = torch.zeros_like(key)
        d_value = torch.zeros_like(value)
        d_rate = torch.zeros_like(rate)
        with torch.cuda.device_of(d_read):
            backward_kernel[ctx.grid](
                inputs=(key, value, rate),
                students=(owner, offsets, past),
                outputs=(read, log_sums),
                d_read=d_read.contiguous(),
                d_inputs=(d_key, d_value, d_rate),
                **ctx.options,
            )
        return d_key, d_value, d_rate, None, None, None, None
