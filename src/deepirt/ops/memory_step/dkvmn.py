"""The first and last pass for DKVMN and Deep-IRT."""

from deepirt.ops.memory_step.arrays import Projection, Table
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
from deepirt.ops.runtime.simd import LANES, clear, load, matrix, sigmoid, store, tanh


@parallel
def make_tables(
    thread: int,
    threads: int,
    keys: Projection,
    questions: Table,
    values: Projection,
    answers: Table,
    slots: int,
) -> None:
    """Fills the questions' table from the keys, and the answers' table from the values."""
    asked = questions.values
    packed = pack(keys.layer)
    for start, stop in blocks(len(asked), thread, threads):
        project(keys, packed, start, asked[start:stop])
        for q in range(start, stop):
            softmax(asked, q, slots)

    gates = answers.values
    packed = pack(values.layer)
    d = values.embeddings.shape[1]
    add_column = gates.shape[1] // 2  # d, widened to whole vectors
    logits = matrix(DEPTH, 2 * d)
    for start, stop in blocks(len(gates), thread, threads):
        project(values, packed, start, logits[: stop - start])
        for n in range(stop - start):
            for j in range(0, add_column, LANES):
                store(gates, start + n, j, sigmoid(load(logits, n, j)))  # equation 8
                store(gates, start + n, add_column + j, tanh(load(logits, n, d + j)))  # equation 9


@parallel
def tables_back(
    thread: int,
    threads: int,
    keys: Projection,
    questions: Table,
    values: Projection,
    answers: Table,
    slots: int,
) -> None:
    """From the gradients of the tables to those of each projection's layer and input."""
    asked = questions.values
    d_layer = keys.d_layers[thread]
    clear(d_layer)
    transposed = transpose_layer(keys.layer)
    block = matrix(DEPTH, asked.shape[1])
    for start, stop in blocks(len(asked), thread, threads):
        d_asked = block[: stop - start]
        sum_gradients(questions, start, d_asked)
        softmax_back(asked[start:stop], d_asked, slots)
        project_back(keys.x[start:stop], d_asked, transposed, d_layer)
    d_layer[-1, :slots] = 0  # attention has no bias

    gates = answers.values
    d_layer = values.d_layers[thread]
    clear(d_layer)
    transposed = transpose_layer(values.layer)
    d = values.embeddings.shape[1]
    add_column = gates.shape[1] // 2
    d_gates = matrix(DEPTH, 2 * add_column)
    d_logits = matrix(DEPTH, 2 * d)
    clear(d_logits)
    for start, stop in blocks(len(gates), thread, threads):
        sum_gradients(answers, start, d_gates[: stop - start])
        for n in range(stop - start):
            for j in range(0, add_column, LANES):
                erase = load(gates, start + n, j)
                store(d_logits, n, j, load(d_gates, n, j) * erase * (1 - erase))
            for j in range(0, add_column, LANES):  # second, since it writes over erase's padding
                add = load(gates, start + n, add_column + j)
                store(d_logits, n, d + j, load(d_gates, n, add_column + j) * (1 - add * add))
        project_back(values.x[start:stop], d_logits[: stop - start], transposed, d_layer)
