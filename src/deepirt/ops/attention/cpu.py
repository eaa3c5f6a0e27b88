"""Monotonic attention in Numba.

Lanes are queries, PANEL at a time, so the softmaxes and the running sum over keys need no work
across lanes, and a matrix of scores is already packed for the next product. The backward pass
recomputes each block's weights.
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
    splat,
    sqrt,
    total,
    vectors,
)

PANEL = 2 * LANES
_KEYS_A_QUERY = 100  # a guess, to weigh the work


class Inputs(NamedTuple):
    """The arguments of `attention`."""

    key: ndarray  # [heads, rows, d / heads]
    value: ndarray  # [heads, rows, d / heads]
    rate: ndarray  # [heads]
    offsets: ndarray  # [students + 1]
    past: ndarray  # [students]
    window: int
    lag: int


class Gradients(NamedTuple):
    key: ndarray
    value: ndarray
    rate: ndarray  # [threads, heads]


class Panels(NamedTuple):
    """Each is [keys, PANEL], so key t's two vectors of queries are numbers 2t and 2t + 1."""

    scores: ndarray
    distances: ndarray
    decays: ndarray
    weights: ndarray


@kernel
def _make_panels(keys: int) -> Panels:
    room = vectors(4 * keys * 2).reshape(4, keys, PANEL)
    return Panels(room[0], room[1], room[2], room[3])


@kernel
def _blocks(offsets: ndarray, past: ndarray, window: int, thread: int, threads: int) -> Any:
    """For each of this thread's blocks of queries: its first key, its first query, and its end."""
    return [
        (max(offsets[s], at - window + 1), at, min(at + PANEL, offsets[s + 1]))
        for s in own_students(offsets, thread, threads)
        for at in range(offsets[s] + past[s], offsets[s + 1], PANEL)
    ]


@kernel
def _transpose(rows: ndarray, scale: float, columns: ndarray) -> ndarray:
    """Fills `columns` [size, PANEL] with the scaled rows, and zeros after them."""
    for j in range(len(columns)):
        for q in range(PANEL):
            columns[j, q] = rows[q, j] * scale if q < len(rows) else 0
    return columns


@kernel
def _score(keys: ndarray, queries: ndarray, columns: ndarray, scores: ndarray) -> None:
    """Fills `scores` with the scaled dot products. `columns` is scratch."""
    product(scores[: len(keys)], keys, _transpose(queries, len(columns) ** -0.5, columns), SET)


@kernel
def _weigh(
    keys: int, queries: int, spacing: int, rate: float, window: int, lag: int, panels: Panels
) -> None:
    """From the scores, fills in the other panels.

    The last query is at the last key, and the others are `spacing` steps apart.
    """
    scores, distances, decays, weights = panels
    for half in range(2):
        if half * LANES >= queries:
            for n in range(half, 2 * keys, 2):
                put(distances, n, splat(0))
                put(decays, n, splat(0))
                put(weights, n, splat(0))
            continue
        time = (lane_numbers() + (half * LANES - queries + 1)) * spacing + (keys - 1)

        # The plain softmax. Meanwhile `decays` marks the keys that each query sees, and
        # `distances` holds the attention paid since each key.
        top = splat(-1e30)
        for t in range(keys):
            n = 2 * t + half
            gap = time - t
            seen = above(gap, splat(lag - 0.5)) * above(splat(window - 0.5), gap)
            put(decays, n, seen)
            top = larger(top, get(scores, n) + (seen - 1) * 1e30)
        summed = splat(1e-30)
        for t in range(keys - 1, -1, -1):
            n = 2 * t + half
            put(distances, n, summed)
            summed += get(decays, n) * exp(get(scores, n) - top)
        scale = 1 / summed

        # The softmax of the decayed scores.
        top = splat(-1e30)
        for t in range(keys):
            n = 2 * t + half
            seen = get(decays, n)
            distance = sqrt(seen * (time - t) * get(distances, n) * scale)
            decay = seen * exp(distance * -rate)
            logit = get(scores, n) * decay + (seen - 1) * 1e30
            put(distances, n, distance)
            put(decays, n, decay)
            put(weights, n, logit)
            top = larger(top, logit)
        summed = splat(1e-30)
        for n in range(half, 2 * keys, 2):
            weight = above(get(decays, n), splat(0)) * exp(get(weights, n) - top)
            put(weights, n, weight)
            summed += weight
        scale = 1 / summed
        for n in range(half, 2 * keys, 2):
            put(weights, n, get(weights, n) * scale)


@parallel
def _forward(thread: int, threads: int, inputs: Inputs, read: ndarray) -> None:
    key, value, rate, offsets, past, window, lag = inputs
    panels = _make_panels(min(longest(offsets), window + PANEL))
    columns = matrix(key.shape[2], PANEL)
    for first, start, stop in _blocks(offsets, past, window, thread, threads):
        for head in range(len(rate)):
            _score(key[head, first:stop], key[head, start:stop], columns, panels.scores)
            _weigh(stop - first, stop - start, 1, rate[head], window, lag, panels)
            product(columns, value[head, first:stop].T, panels.weights, SET)
            read[head, start:stop] = columns[:, : stop - start].T


@parallel
def _backward(
    thread: int, threads: int, inputs: Inputs, d_read: ndarray, gradients: Gradients
) -> None:
    """Adds to the gradients. The distances count as constants, as in the reference."""
    key, value, rate, offsets, past, window, lag = inputs
    d_key, d_value, d_rates = gradients
    most_keys = min(longest(offsets), window + PANEL)
    panels = _make_panels(most_keys)
    scores, distances, decays, weights = panels
    d_scores = matrix(most_keys, PANEL)  # first the gradient of the weights, then of the scores
    columns = matrix(key.shape[2], PANEL)
    scale = np.float32(key.shape[2] ** -0.5)
    for first, start, stop in _blocks(offsets, past, window, thread, threads):
        keys = stop - first
        queries = stop - start
        for head in range(len(rate)):
            own_keys = key[head, first:stop]
            own_queries = key[head, start:stop]
            d_out = d_read[head, start:stop]
            _score(own_keys, own_queries, columns, scores)
            _weigh(keys, queries, 1, rate[head], window, lag, panels)
            product(d_value[head, first:stop], weights[:keys, :queries], pack(d_out), ADD)
            product(d_scores[:keys], value[head, first:stop], _transpose(d_out, 1.0, columns), SET)
            for half in range(2):
                expected = splat(0)
                for n in range(half, 2 * keys, 2):
                    expected += get(weights, n) * get(d_scores, n)
                d_rate = splat(0)
                for n in range(half, 2 * keys, 2):
                    d_score = get(weights, n) * (get(d_scores, n) - expected) * get(decays, n)
                    d_rate -= d_score * get(scores, n) * get(distances, n)
                    put(d_scores, n, d_score * scale)
                d_rates[thread, head] += total(d_rate)
            product(d_key[head, first:stop], d_scores[:keys, :queries], pack(own_queries), ADD)
            product(columns, own_keys.T, d_scores, SET)
            d_key[head, start:stop] += columns[:, :queries].T


class NextInputs(NamedTuple):
    """The arguments of `attend_next`."""

    key: ndarray  # [students, alternatives, d]
    value: ndarray  # [students, alternatives, d]
    rate: ndarray  # [heads]
    cache: ndarray  # [students, window, 2d]
    past: ndarray  # [students]
    lag: int


@parallel
def _next(thread: int, threads: int, inputs: NextInputs, read: ndarray) -> None:
    """A query's keys are the history and itself, which is one more row of scores."""
    key, value, rate, cache, past, lag = inputs
    students, alternatives, d = key.shape
    window = cache.shape[1]
    size = d // len(rate)
    panels = _make_panels(past.max() + 1)
    scores = panels.scores
    weights = panels.weights
    columns = matrix(size, PANEL)
    for n in range(thread, students * len(rate), threads):
        s, head = divmod(n, len(rate))
        steps = past[s]
        own = slice(head * size, (head + 1) * size)
        past_keys = cache[s, :steps, :d][:, own]
        past_values = cache[s, :steps, d:][:, own]
        for at in range(0, alternatives, PANEL):
            rows = slice(at, min(at + PANEL, alternatives))
            queries = key[s, rows, own]
            own_values = value[s, rows, own]
            out = read[s, rows, own]
            scores[steps] = 0
            for q in range(len(queries)):
                square = np.float32(0)
                for j in range(size):
                    square += queries[q, j] * queries[q, j]
                scores[steps, q] = square / np.sqrt(np.float32(size))
            _score(past_keys, queries, columns, scores)
            _weigh(steps + 1, len(queries), 0, rate[head], window, lag, panels)
            product(columns, past_values.T, weights, SET)
            for q in range(len(queries)):
                for j in range(size):
                    out[q, j] = columns[j, q] + weights[steps, q] * own_values[q, j]


def _by_head(x: Tensor, heads: int) -> ndarray:
    """From [rows, d] to [heads, rows, d / heads]."""
    return array(x.unflatten(1, (heads, -1)).transpose(0, 1))


def _by_row(x: ndarray) -> Tensor:
    return torch.from_numpy(x).transpose(0, 1).flatten(1)


def fused_attend_next(
    key: Tensor, value: Tensor, rate: Tensor, cache: Tensor, past: Tensor, lag: int
) -> Tensor:
    inputs = NextInputs(array(key), array(value), array(rate), array(cache), array(past), lag)
    read = empty(*key.shape)
    _next(count_parts(read.size * _KEYS_A_QUERY), inputs, read)
    return torch.from_numpy(read)


class FusedAttention(torch.autograd.Function):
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
        keys = _by_head(key, len(rate))
        values = _by_head(value, len(rate))
        read = np.zeros_like(keys)
        ctx.inputs = Inputs(keys, values, array(rate), array(offsets), array(past), window, lag)
        ctx.threads = count_parts(keys.size * _KEYS_A_QUERY)
        _forward(ctx.threads, ctx.inputs, read)
        return _by_row(read)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_read: Tensor) -> Any:
        inputs: Inputs = ctx.inputs
        heads = len(inputs.rate)
        d_key, d_value = np.zeros((2, *inputs.key.shape), np.float32)
        d_rates = np.zeros((ctx.threads, heads), np.float32)
        _backward(ctx.threads, inputs, _by_head(d_read, heads), Gradients(d_key, d_value, d_rates))
        return _by_row(d_key), _by_row(d_value), sum_threads(d_rates), None, None, None, None
