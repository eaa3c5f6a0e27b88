"""The first and last pass of `memory_step`, for the monotone model.

A question's row is [N attention weights | difficulty | F features | gates if wrong | if right].
"""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory_step.dkvmn import (
    blocks,
    gather_rows,
    project,
    project_back,
    softmax,
    softmax_back,
)
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.matmul import DEPTH, pack
from deepirt.ops.runtime.simd import (
    AHEAD,
    LANES,
    load,
    matrix,
    prefetch,
    sigmoid,
    splat,
    store,
    tanh,
    total,
)


@parallel
def make_tables(
    part: int,
    parts: int,
    keys: ndarray,
    tag: ndarray,
    share: ndarray,
    offsets: ndarray,
    layer: ndarray,
    x: ndarray,
    asked: ndarray,
    gates: ndarray,
    readout: ndarray,
    slots: int,
    difficulty_scale: float,
) -> None:
    packed, features, wide = pack(layer), readout.shape[1], gates.shape[1] // 2
    width = (layer.shape[1] - slots - 1 - features) // 2
    for start, stop in blocks(len(asked), part, parts):
        project(keys, (tag, share, offsets[start:]), packed, x[start:stop], asked[start:stop])
        for q in range(start, stop):
            softmax(asked, q, slots)
            fresh = splat(0)  # what a new student's features read out
            for j in range(0, features, LANES):
                fresh += tanh(load(asked, q, slots + 1 + j)) * load(readout, 0, j)
            asked[q, slots] = difficulty_scale * x[q, 0] + total(fresh)
            for right in range(2):
                for j in range(0, wide, LANES):
                    gate = sigmoid(load(asked, q, slots + 1 + features + right * width + j))
                    store(gates, 2 * q + right, j, gate)
                    store(gates, 2 * q + right, wide + j, gate * (2 * right - 1))


@parallel
def tables_back(
    part: int,
    parts: int,
    layer: ndarray,
    x: ndarray,
    asked: ndarray,
    all_d_asked: ndarray,
    used_asked: ndarray,
    all_d_layer: ndarray,
    gates: ndarray,
    all_d_gates: ndarray,
    used_gates: ndarray,
    readout: ndarray,
    all_d_head: ndarray,
    slots: int,
    difficulty_scale: float,
) -> None:
    transposed = pack(np.ascontiguousarray(layer[:-1].T))
    features, wide, d_readout = readout.shape[1], gates.shape[1] // 2, all_d_head[part, -2:-1]
    d_asked, d_gates = matrix(DEPTH, asked.shape[1]), matrix(2 * DEPTH, 2 * wide)
    all_d_layer[part], width = 0, (layer.shape[1] - slots - 1 - features) // 2
    for start, stop in blocks(len(asked), part, parts):
        own, size = slice(start, stop), stop - start
        gather_rows(all_d_asked, used_asked, start, d_asked[:size])
        gather_rows(all_d_gates, used_gates, 2 * start, d_gates[: 2 * size])
        softmax_back(asked[own], d_asked, slots)
        d_difficulty = d_asked[:size, slots].copy()
        d_asked[:size, slots] = 0
        for n, pull in enumerate(d_difficulty):
            for j in range(0, features, LANES):
                at, fresh = slots + 1 + j, tanh(load(asked, start + n, slots + 1 + j))
                store(d_readout, 0, j, load(d_readout, 0, j) + pull * fresh)
                d_bias = pull * load(readout, 0, j) * (1 - fresh * fresh)
                store(d_asked, n, at, load(d_asked, n, at) + d_bias)
            for right in range(2):
                row, at = 2 * n + right, slots + 1 + features + right * width
                for j in range(0, wide, LANES):
                    gate = load(gates, 2 * start + row, j)
                    d_gate = load(d_gates, row, j) + load(d_gates, row, wide + j) * (2 * right - 1)
                    store(d_asked, n, at + j, d_gate * gate * (1 - gate))
        project_back(x[own], d_asked[:size], transposed, all_d_layer[part])
        for n, pull in enumerate(d_difficulty):
            x[start + n, 0] += difficulty_scale * pull


@kernel
def shares_of_prior(
    question: ndarray, offsets: ndarray, place: ndarray, rows: ndarray, per_answer: ndarray
) -> ndarray:
    """How much of its prior each of a batch's distinct `rows` carries, for an average step."""
    met = np.zeros(len(rows), np.float32)
    for q, count in enumerate(np.bincount(question)):
        for at in range(offsets[q], offsets[q + 1]):
            met[place[at]] += count
    return met * per_answer[rows] / np.float32(len(question))


@parallel
def shrink(
    part: int,
    parts: int,
    keys: ndarray,
    precisions: ndarray,
    items: int,
    shares: ndarray,
    rows: ndarray,
    d_rows: ndarray,
    losses: ndarray,
) -> None:
    """Adds `Shrinkage` to the losses, and its gradient to that of the table's `rows`."""
    penalty = splat(0)
    for n in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
        prefetch(keys, rows[min(n + AHEAD, len(rows) - 1)])
        for j in range(0, keys.shape[1], LANES):
            key = load(keys, rows[n], j)
            pull = shares[n] * load(precisions, np.int64(rows[n] > items), j) * key
            store(d_rows, n, j, load(d_rows, n, j) + pull)
            penalty += pull * key
    losses[part] += total(penalty) / 2
