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

from deepirt.ops.launch import array, count_parts, gather_parts, own_students, parallel
from deepirt.ops.matmul import PANEL, add_product, pack
from deepirt.ops.simd import (
    LANES,
    above,
    exp,
    get,
    kernel,
    lane_numbers,
    larger,
    put,
    root,
    splat,
    total,
    vectors,
)


@kernel
def _blocks(offsets: ndarray, past: ndarray, window: int, part: int, parts: int) -> Any:
    """Each block's first key, first query, and end."""
    return [
        (max(offsets[s], at - window + 1), at, min(at + PANEL, offsets[s + 1]))
        for s in own_students(offsets, part, parts)
        for at in range(offsets[s] + past[s], offsets[s + 1], PANEL)
    ]


@kernel
def _gap(lane: Any, t: int, history: int, apart: bool) -> Any:
    """How far each query is after key t. Queries that are `apart` all come right after the history,
    and are out of each other's reach."""
    if not apart:
        return lane + (history - t)
    return splat(history - t) if t < history else (lane + (history - t)) * 1e6


@kernel
def _weigh(
    key: ndarray, queries: int, rate: float, window: int, lag: int, apart: bool, work: ndarray
) -> None:
    """Fills work's four [keys, PANEL] matrices: scores, distances, decays and weights."""
    (scores, distances, decays, weights), keys = (work[0], work[1], work[2], work[3]), len(key)
    scores[:keys] = 0
    add_product(
        scores[:keys],
        key,
        pack(np.ascontiguousarray(key[keys - queries :].T) * np.float32(key.shape[1] ** -0.5)),
    )
    for half in range(2):
        if half * LANES >= queries:
            for n in range(half, 2 * keys, 2):
                put(distances, n, splat(0)), put(decays, n, splat(0)), put(weights, n, splat(0))
            continue
        lane, top, summed = lane_numbers() + half * LANES, splat(-1e30), splat(1e-30)
        for t in range(keys):
            n, gap = 2 * t + half, _gap(lane, t, keys - queries, apart)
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
            distance = root(seen * _gap(lane, t, keys - queries, apart) * get(distances, n) * scale)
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
def _room(offsets: ndarray, window: int, matrices: int) -> ndarray:
    keys = min((offsets[1:] - offsets[:-1]).max(), window + PANEL)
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
    apart: bool,
    read: ndarray,
) -> None:
    """key, value and read are [heads, rows, d / heads]."""
    work, across = _room(offsets, window, 4), np.empty((key.shape[2], PANEL), np.float32)
    for first, start, stop in _blocks(offsets, past, window, part, parts):
        for h in range(len(rate)):
            _weigh(key[h, first:stop], stop - start, rate[h], window, lag, apart, work)
            across[:] = 0
            add_product(across, value[h, first:stop].T, work[3])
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
    work, across = _room(offsets, window, 5), np.empty((key.shape[2], PANEL), np.float32)
    scores, distances, decays, weights, d_scores = work[0], work[1], work[2], work[3], work[4]
    scale = np.float32(key.shape[2] ** -0.5)
    for first, start, stop in _blocks(offsets, past, window, part, parts):
        keys, queries = stop - first, stop - start
        for h in range(len(rate)):
            own, d_out = key[h, first:stop], d_read[h, start:stop]
            _weigh(own, queries, rate[h], window, lag, False, work)
            add_product(d_value[h, first:stop], weights[:keys, :queries], pack(d_out))
            d_scores[:keys] = 0
            add_product(d_scores[:keys], value[h, first:stop], pack(np.ascontiguousarray(d_out.T)))
            for half in range(2):
                expected, d_rate = splat(0), splat(0)
                for n in range(half, 2 * keys, 2):
                    expected += get(weights, n) * get(d_scores, n)
                for n in range(half, 2 * keys, 2):
                    d_score = get(weights, n) * (get(d_scores, n) - expected) * get(decays, n)
                    d_rate -= d_score * get(scores, n) * get(distances, n)
                    put(d_scores, n, d_score * scale)
                d_rates[part, h] += total(d_rate)
            add_product(d_key[h, first:stop], d_scores[:keys, :queries], pack(key[h, start:stop]))
            across[:] = 0
            add_product(across, own.T, d_scores)
            d_key[h, start:stop] += across[:, :queries].T


def _by_head(x: Tensor, heads: int) -> ndarray:
    return array(x.unflatten(1, (heads, -1)).transpose(0, 1))


def _by_row(x: ndarray) -> Tensor:
    return torch.from_numpy(x).transpose(0, 1).flatten(1)


def attend_apart(
    key: Tensor, value: Tensor, rate: Tensor, offsets: Tensor, past: Tensor, window: int, lag: int
) -> Tensor:
    """As `attention`, but each student's new rows, PANEL at most, are alternatives for one step."""
    keys, values = _by_head(key, len(rate)), _by_head(value, len(rate))
    given, read = (array(rate), array(offsets), array(past), window, lag), np.zeros_like(keys)
    _forward(count_parts(keys.size * 100), keys, values, *given, True, read)
    return _by_row(read)


class FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, key: Tensor, value: Tensor, rate: Tensor, *rest: Any) -> Tensor:
        offsets, past, window, lag = rest
        keys, values = _by_head(key, len(rate)), _by_head(value, len(rate))
        ctx.given = keys, values, array(rate), array(offsets), array(past), window, lag
        ctx.parts, read = count_parts(keys.size * 100), np.zeros_like(keys)
        _forward(ctx.parts, *ctx.given, False, read)
        return _by_row(read)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_read: Tensor) -> Any:
        keys = ctx.given[0]
        d_key, d_value = np.zeros((2, *keys.shape), np.float32)
        d_rates = np.zeros((ctx.parts, len(keys)), np.float32)
        _backward(ctx.parts, *ctx.given, _by_head(d_read, len(keys)), d_key, d_value, d_rates)
        return _by_row(d_key), _by_row(d_value), gather_parts(d_rates), None, None, None, None
