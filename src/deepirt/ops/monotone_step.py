"""The first and last pass of `memory_step`, for the monotone model.

A question's row is [N attention weights | difficulty | F features | gates if wrong | if right].
"""

import numpy as np
from numpy import ndarray

from deepirt.ops.launch import parallel
from deepirt.ops.matmul import pack
from deepirt.ops.memory_step import blocks, gather_row, project, project_back, softmax, softmax_back
from deepirt.ops.simd import LANES, kernel, load, sigmoid, splat, store, tanh, total

DIFFICULTY_SCALE = 3.0  # so that, at one learning rate, difficulties travel further than embeddings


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
) -> None:
    panels, features, wide = pack(layer[:-1]), readout.shape[1], gates.shape[1] // 2
    for start, stop in blocks(len(asked), part, parts):
        project(
            keys, (tag, share, offsets[start:]), layer, panels, x[start:stop], asked[start:stop]
        )
        for q in range(start, stop):
            softmax(asked, q, slots)
            fresh = splat(0)  # what a new student's features read out
            for j in range(0, features, LANES):
                fresh += tanh(load(asked, q, slots + 1 + j)) * load(readout, 0, j)
            asked[q, slots] = DIFFICULTY_SCALE * x[q, 0] + total(fresh)
            for right in range(2):
                for j in range(0, wide, LANES):
                    gate = sigmoid(load(asked, q, slots + 1 + features + right * wide + j))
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
    all_d_layer: ndarray,
    d_x: ndarray,
    gates: ndarray,
    all_d_gates: ndarray,
    readout: ndarray,
    all_d_head: ndarray,
    slots: int,
) -> None:
    transposed, features, wide = (
        pack(np.ascontiguousarray(layer[:-1].T)),
        readout.shape[1],
        gates.shape[1] // 2,
    )
    d_asked, d_gates, d_readout = all_d_asked[0], all_d_gates[0], all_d_head[part, -2:-1]
    for start, stop in blocks(len(asked), part, parts):
        d_difficulty = np.empty(stop - start, np.float32)
        for q in range(start, stop):
            gather_row(all_d_asked, q)
            softmax_back(asked, d_asked, q, slots)
            pull = d_difficulty[q - start] = d_asked[q, slots]
            d_asked[q, slots] = 0
            for j in range(0, features, LANES):
                at, fresh = slots + 1 + j, tanh(load(asked, q, slots + 1 + j))
                store(d_readout, 0, j, load(d_readout, 0, j) + pull * fresh)
                store(
                    d_asked,
                    q,
                    at,
                    load(d_asked, q, at) + pull * load(readout, 0, j) * (1 - fresh * fresh),
                )
            for right in range(2):
                row = 2 * q + right
                gather_row(all_d_gates, row)
                for j in range(0, wide, LANES):
                    gate = load(gates, row, j)
                    d_gate = load(d_gates, row, j) + load(d_gates, row, wide + j) * (2 * right - 1)
                    store(
                        d_asked,
                        q,
                        slots + 1 + features + right * wide + j,
                        d_gate * gate * (1 - gate),
                    )
        own = slice(start, stop)
        project_back(x[own], d_asked[own], transposed, all_d_layer[part], d_x[own])
        for q in range(start, stop):
            d_x[q, 0] += DIFFICULTY_SCALE * d_difficulty[q - start]


@kernel
def shrink(
    keys: ndarray,
    prior: tuple[ndarray, ndarray, ndarray],
    question: ndarray,
    bags: tuple[ndarray, ndarray],
    rows: ndarray,
    d_rows: ndarray,
) -> float:
    """Adds the gradient of `Shrinkage` to that of the table's `rows`, and returns the penalty."""
    (per_answer, kind, precisions), (tag, offsets), penalty = prior, bags, splat(0)
    met, asked = np.zeros(len(keys), np.float32), np.bincount(question)
    for q, count in enumerate(asked):
        for at in range(offsets[q], offsets[q + 1]):
            met[tag[at]] += count
    for n, row in enumerate(rows):
        weight = met[row] * per_answer[row] / len(question)
        for j in range(0, keys.shape[1], LANES):
            pull = weight * load(precisions, kind[row], j) * load(keys, row, j)
            store(d_rows, n, j, load(d_rows, n, j) + pull)
            penalty += pull * load(keys, row, j)
    return total(penalty) / 2
