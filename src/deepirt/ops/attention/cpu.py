"""Monotonic attention in Numba.

Lanes are queries, PANEL at a time, so the softmaxes and the running sum over keys need no work
across lanes, and a matrix of scores is already packed for the next product. The backward pass
recomputes each block's weights.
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
from deepirt.ops.runtime.matmul import ADD, SET, pack, product
from deepirt.ops.runtime.simd import (
    LANES,
    above,
    exp,
    get,
    lane_numbers,
    larger,
    matrix,
    put,
    root,
    splat,
    total,
    vectors,
)

PANEL = 2 * LANES


@kernel
def _blocks(offsets: ndarray, past: ndarray, window: int, part: int, parts: int) -> Any:
    """Each block's first key, first query, and end."""
    return [
        (max(offsets[s], at - window + 1), at, min(at + PANEL, offsets[s + 1]))
        for s in own_students(offsets, part, parts)
        for at in range(offsets[s] + past[s], offsets[s + 1], PANEL)
    ]


@kernel
def _columns(rows: ndarray, scale: float, across: ndarray) -> ndarray:
    """Fills `across` [size, PANEL] with the rows as its first columns, and zeros after them."""
    for j in range(len(across)):
        for q in range(PANEL):
            across[j, q] = rows[q, j] * scale if q < len(rows) else 0
    return across


@kernel
def _score(keys: ndarray, queries: ndarray, across: ndarray, scores: ndarray) -> None:
    product(scores[: len(keys)], keys, _columns(queries, len(across) ** -0.5, across), SET)


@kernel
def _weigh(
    keys: int, queries: int, spacing: int, rate: float, window: int, lag: int, work: ndarray
) -> None:
    """From the first of work's [keys, PANEL] matrices, the scores, fills in the distances, decays
    and weights. The last query is at the last key, and the others `spacing` steps apart."""
    scores, distances, decays, weights = work[0], work[1], work[2], work[3]
    for half in range(2):
        if half * LANES >= queries:
            for n in range(half, 2 * keys, 2):
                put(distances, n, splat(0)), put(decays, n, splat(0)), put(weights, n, splat(0))
            continue
        place = (lane_numbers() + (half * LANES - queries + 1)) * spacing + (keys - 1)
        top, summed = splat(-1e30), splat(1e-30)
        for t in range(keys):
            n, gap = 2 * t + half, place - t
            seen = above(gap, splat(lag - 0.5)) * above(splat(window - 0.5), gap)
            put(decays, n, seen)
            top = larger(top, get(scores, n) + (seen - 1) * 1e30)
        for t in range(keys - 1, -1, -1):
            n = 2 * t + half
            put(distances, n, summed)
            summed += get(decays, n) * exp(get(scores, n) - top)
        scale, top, summed = 1 / summed, splat(-1e30), splat(1e-30)
        for t in range(keys):
            n, seen = 2 * t + half, get(decays, 2 * t + half)
            distance = root(seen * (place - t) * get(distances, n) * scale)
            decay = seen * exp(distance * -rate)
            logit = get(scores, n) * decay + (seen - 1) * 1e30
            put(distances, n, distance), put(decays, n, decay), put(weights, n, logit)
            top = larger(top, logit)
        for n in range(half, 2 * keys, 2):
            weight = above(get(decays, n), splat(0)) * exp(get(weights, n) - top)
            put(weights, n, weight)
            summed += weight
        scale = 1 / summed
        for n in range(half, 2 * keys, 2):
            put(weights, n, get(weights, n) * scale)


@kernel
def _most_keys(offsets: ndarray, window: int) -> int:
    return min((offsets[1:] - offsets[:-1]).max(), window + PANEL)


@kernel
def _room(keys: int, matrices: int) -> ndarray:
    return vectors(matrices * keys * 2).reshape(matrices, keys, PANEL)


@parallel
def _forward(
    part: int,
    parts: int,
    key: ndarray,
    value: ndarray,
    rate: ndarray,
    offsets: ndarray,
    past: ndarray,
    window: int,
    lag: int,
    read: ndarray,
) -> None:
    """key, value and read are [heads, rows, d / heads]."""
    work = _room(_most_keys(offsets, window), 4)
    across = matrix(key.shape[2], PANEL)
    for first, start, stop in _blocks(offsets, past, window, part, parts):
        for h in range(len(rate)):
            _score(key[h, first:stop], key[h, start:stop], across, work[0])
            _weigh(stop - first, stop - start, 1, rate[h], window, lag, work)
            product(across, value[h, first:stop].T, work[3], SET)
            read[h, start:stop] = across[:, : stop - start].T


@parallel
def _backward(
    part: int,
    parts: int,
    key: ndarray,
    value: ndarray,
    rate: ndarray,
    offsets: ndarray,
    past: ndarray,
    window: int,
    lag: int,
    d_read: ndarray,
    d_key: ndarray,
    d_value: ndarray,
    d_rates: ndarray,
) -> None:
    work = _room(_most_keys(offsets, window), 5)
    across = matrix(key.shape[2], PANEL)
    scores, distances, decays, weights, d_scores = work[0], work[1], work[2], work[3], work[4]
    scale = np.float32(key.shape[2] ** -0.5)
    for first, start, stop in _blocks(offsets, past, window, part, parts):
        keys, queries = stop - first, stop - start
        for h in range(len(rate)):
            own, d_out = key[h, first:stop], d_read[h, start:stop]
            _score(own, key[h, start:stop], across, scores)
            _weigh(keys, queries, 1, rate[h], window, lag, work)
            product(d_value[h, first:stop], weights[:keys, :queries], pack(d_out), ADD)
            product(d_scores[:keys], value[h, first:stop], _columns(d_out, 1.0, across), SET)
            for half in range(2):
                expected, d_rate = splat(0), splat(0)
                for n in range(half, 2 * keys, 2):
                    expected += get(weights, n) * get(d_scores, n)
                for n in range(half, 2 * keys, 2):
                    d_score = get(weights, n) * (get(d_scores, n) - expected) * get(decays, n)
                    d_rate -= d_score * get(scores, n) * get(distances, n)
                    put(d_scores, n, d_score * scale)
                d_rates[part, h] += total(d_rate)
            product(d_key[h, first:stop], d_scores[:keys, :queries], pack(key[h, start:stop]), ADD)
            product(across, own.T, d_scores, SET)
            d_key[h, start:stop] += across[:, :queries].T


@parallel
def _next(
    part: int,
    parts: int,
    key: ndarray,
    value: ndarray,
    rate: ndarray,
    cache: ndarray,
    past: ndarray,
    lag: int,
    read: ndarray,
) -> None:
    """A query's keys are the history and itself, which is one more row of scores."""
    (students, questions, d), window = key.shape, cache.shape[1]
    size, work = d // len(rate), _room(past.max() + 1, 4)
    across = matrix(size, PANEL)
    for n in range(part, students * len(rate), parts):
        s, h = divmod(n, len(rate))
        own, head = past[s], slice(h * size, (h + 1) * size)
        keys, values = cache[s, :own, :d][:, head], cache[s, :own, d:][:, head]
        for at in range(0, questions, PANEL):
            rows = slice(at, min(at + PANEL, questions))
            asked, given, out = key[s, rows, head], value[s, rows, head], read[s, rows, head]
            work[0, own] = 0
            for q in range(len(asked)):
                square = np.float32(0)
                for j in range(size):
                    square += asked[q, j] * asked[q, j]
                work[0, own, q] = square / np.sqrt(np.float32(size))
            _score(keys, asked, across, work[0])
            _weigh(own + 1, len(asked), 0, rate[h], window, lag, work)
            product(across, values.T, work[3], SET)
            for q in range(len(asked)):
                for j in range(size):
                    out[q, j] = across[j, q] + work[3, own, q] * given[q, j]


def _by_head(x: Tensor, heads: int) -> ndarray:
    return array(x.unflatten(1, (heads, -1)).transpose(0, 1))


def _by_row(x: ndarray) -> Tensor:
    return torch.from_numpy(x).transpose(0, 1).flatten(1)


def fused_attend_next(
    key: Tensor, value: Tensor, rate: Tensor, cache: Tensor, past: Tensor, lag: int
) -> Tensor:
    given, read = map(array, (key, value, rate, cache, past)), empty(*key.shape)
    _next(count_parts(read.size * 100), *given, lag, read)
    return torch.from_numpy(read)


class FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, key: Tensor, value: Tensor, rate: Tensor, *rest: Any) -> Tensor:
        offsets, past, window, lag = rest
        keys, values = _by_head(key, len(rate)), _by_head(value, len(rate))
        ctx.given = keys, values, array(rate), array(offsets), array(past), window, lag
        ctx.parts, read = count_parts(keys.size * 100), np.zeros_like(keys)
        _forward(ctx.parts, *ctx.given, read)
        return _by_row(read)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_read: Tensor) -> Any:
        keys = ctx.given[0]
        d_key, d_value = np.zeros((2, *keys.shape), np.float32)
        d_rates = np.zeros((ctx.parts, len(keys)), np.float32)
        _backward(ctx.parts, *ctx.given, _by_head(d_read, len(keys)), d_key, d_value, d_rates)
        return _by_row(d_key), _by_row(d_value), gather_parts(d_rates), None, None, None, None
