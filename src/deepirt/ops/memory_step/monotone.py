"""The first and last pass for the monotone model, and its shrinkage.

Its one layer gives a question's usual row, followed by the logits [d gates if wrong | d if right].
Question q's answers are rows 2q and 2q + 1 of their table.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory_step.arrays import Projection, Table, Weight
from deepirt.ops.memory_step.layers import (
    blocks,
    project,
    project_back,
    softmax,
    softmax_back,
    sum_gradients,
    transpose_layer,
)
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.matmul import DEPTH, pack
from deepirt.ops.runtime.simd import (
    AHEAD,
    LANES,
    add_to,
    load,
    matrix,
    prefetch,
    sigmoid,
    splat,
    store,
    tanh,
    total,
)


class Columns(NamedTuple):
    feature: int  # where the features start in a question's row
    gate: int  # where its gates' logits start
    d: int  # how many gates an answer has
    add: int  # where what is added starts in an answer's row: d, widened to whole vectors


@kernel
def _columns(keys: Projection, gates: ndarray, slots: int, features: int) -> Columns:
    feature = slots + 1
    gate = feature + features
    d = (keys.layer.shape[1] - gate) // 2
    return Columns(feature, gate, d, gates.shape[1] // 2)


@parallel
def make_tables(
    thread: int,
    threads: int,
    keys: Projection,
    questions: Table,
    answers: Table,
    head: Weight,
    slots: int,
    difficulty_scale: float,
) -> None:
    """Fills both tables from the keys. `head` is as in `follow_students`."""
    x = keys.x
    asked = questions.values
    gates = answers.values
    readout = head.values[-2:-1]
    features = readout.shape[1]
    feature_column, gate_column, d, add_column = _columns(keys, gates, slots, features)
    packed = pack(keys.layer)
    for start, stop in blocks(len(asked), thread, threads):
        project(keys, packed, start, asked[start:stop])
        for q in range(start, stop):
            softmax(asked, q, slots)
            fresh = splat(0)  # what a new student's features read out, which is no ability
            for j in range(0, features, LANES):
                fresh += tanh(load(asked, q, feature_column + j)) * load(readout, 0, j)
            asked[q, slots] = difficulty_scale * x[q, 0] + total(fresh)
            for correct in range(2):
                sign = 2 * correct - 1
                for j in range(0, add_column, LANES):
                    gate = sigmoid(load(asked, q, gate_column + correct * d + j))
                    store(gates, 2 * q + correct, j, gate)
                    store(gates, 2 * q + correct, add_column + j, gate * sign)


@parallel
def tables_back(
    thread: int,
    threads: int,
    keys: Projection,
    questions: Table,
    answers: Table,
    head: Weight,
    slots: int,
    difficulty_scale: float,
) -> None:
    """From the gradients of the tables to those of the layer, its input and the readout."""
    x = keys.x
    asked = questions.values
    gates = answers.values
    readout = head.values[-2:-1]
    features = readout.shape[1]
    feature_column, gate_column, d, add_column = _columns(keys, gates, slots, features)
    transposed = transpose_layer(keys.layer)
    d_readout = head.gradients[thread, -2:-1]
    d_layer = keys.d_layers[thread]
    d_layer[:] = 0
    d_asked = matrix(DEPTH, asked.shape[1])
    d_gates = matrix(2 * DEPTH, 2 * add_column)
    for start, stop in blocks(len(asked), thread, threads):
        size = stop - start
        sum_gradients(questions, start, d_asked[:size])
        sum_gradients(answers, 2 * start, d_gates[: 2 * size])
        softmax_back(asked[start:stop], d_asked, slots)
        d_difficulties = d_asked[:size, slots].copy()
        d_asked[:size, slots] = 0  # the layer's output there is not used
        for n, d_difficulty in enumerate(d_difficulties):
            for j in range(0, features, LANES):
                fresh = tanh(load(asked, start + n, feature_column + j))
                store(d_readout, 0, j, load(d_readout, 0, j) + d_difficulty * fresh)
                d_bias = d_difficulty * load(readout, 0, j) * (1 - fresh * fresh)
                add_to(d_asked, n, feature_column + j, d_bias)
            for correct in range(2):
                sign = 2 * correct - 1
                row = 2 * n + correct
                for j in range(0, add_column, LANES):
                    gate = load(gates, 2 * start + row, j)
                    d_gate = load(d_gates, row, j) + load(d_gates, row, add_column + j) * sign
                    store(d_asked, n, gate_column + correct * d + j, d_gate * gate * (1 - gate))
        project_back(x[start:stop], d_asked[:size], transposed, d_layer)
        for n, d_difficulty in enumerate(d_difficulties):
            x[start + n, 0] += difficulty_scale * d_difficulty


class Prior(NamedTuple):
    """A Gaussian about zero on each embedding."""

    precisions: ndarray  # [2, k]: an item's, then a skill's
    items: int  # the last tag that is an item


@kernel
def shares_of_prior(
    question: ndarray, offsets: ndarray, place: ndarray, rows: ndarray, per_answer: ndarray
) -> ndarray:
    """How much of its prior each of a batch's distinct `rows` carries, for an average step.

    Question q's tags are rows[place[offsets[q] : offsets[q + 1]]].
    """
    met = np.zeros(len(rows), np.float32)
    for q, count in enumerate(np.bincount(question)):
        for at in range(offsets[q], offsets[q + 1]):
            met[place[at]] += count
    return met * per_answer[rows] / np.float32(len(question))


@parallel
def shrink(
    thread: int,
    threads: int,
    embeddings: ndarray,
    prior: Prior,
    shares: ndarray,
    rows: ndarray,
    d_rows: ndarray,
    losses: ndarray,
) -> None:
    """Adds the prior's penalty on these `rows` to the losses, and its gradient to `d_rows`."""
    precisions, items = prior
    penalty = splat(0)
    for n in range(len(rows) * thread // threads, len(rows) * (thread + 1) // threads):
        prefetch(embeddings, rows[min(n + AHEAD, len(rows) - 1)])
        is_skill = np.int64(rows[n] > items)
        for j in range(0, embeddings.shape[1], LANES):
            key = load(embeddings, rows[n], j)
            d_key = shares[n] * load(precisions, is_skill, j) * key
            add_to(d_rows, n, j, d_key)
            penalty += d_key * key
    losses[thread] += total(penalty) / 2
