"""The middle pass: each student forward and back, while their rows are in cache."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory import cpu as scan
from deepirt.ops.memory_step.arrays import Link, Steps, Table, Weight
from deepirt.ops.runtime.launch import longest, parallel
from deepirt.ops.runtime.matmul import ADD, SET, pack, pack_transposed, product
from deepirt.ops.runtime.simd import (
    LANES,
    add_to,
    among,
    clear,
    load,
    log,
    matrix,
    prefetch,
    sigmoid,
    splat,
    store,
    tanh,
    total,
)

CACHED_ROWS = 500  # a longer table is not in the cache of the core that reads it
# The rows of `by_step`. The first two hold values on the way forward, and then their gradients.
UNIT, DIFFICULTY, SIGN = range(3)


@parallel
def follow_students(
    thread: int,
    threads: int,
    batch: Steps,
    questions: Table,
    answers: Table,
    first: Weight,
    head: Weight,
    link: Link,
    losses: ndarray,
) -> None:
    """Fills this thread's share of the batch's mean loss, and its copy of every gradient.

    first [N, d] is a new student's memory. head [d + 2, F] is W_f's rows for the read vector, then
    the readout, then a row that starts with the readout's bias.
    """
    question, answer, correct, offsets, bounds = batch
    memory = first.values
    weights = head.values
    slots, d = memory.shape
    features = weights.shape[1]
    asked = questions.values
    gates = answers.values

    d_asked = questions.gradients[thread]
    d_gates = answers.gradients[thread]
    d_memory = first.gradients[thread]
    d_weights = head.gradients[thread]
    used_asked = questions.used[thread]
    used_gates = answers.used[thread]
    clear(d_memory)
    clear(d_weights)
    used_asked[:] = False
    used_gates[:] = False

    # Seen as half rows, answer x has its erase vector in row 2x, and its add vector in the next.
    wide = gates.shape[1] // 2  # d, widened to whole vectors
    halves = gates.reshape(-1, wide)
    d_halves = d_gates.reshape(-1, wide)
    tables = scan.Tables(asked, halves, halves[1:])
    d_tables = scan.Tables(d_asked, d_halves, d_halves[1:])
    from_read = pack(weights[:d])
    to_read = pack_transposed(weights[:d])

    most = longest(offsets)
    scratch = scan.make_scratch(most, memory, True)
    reads = matrix(most, wide)  # [steps, d], and then their gradient
    f = matrix(most, features)  # [steps, F], and then their gradient
    by_step = np.zeros((3, most), np.float32)
    d_last = np.zeros((slots, d), np.float32)
    d_own_memory = np.zeros((slots, d), np.float32)
    halves_of = np.zeros(most, np.int64)  # each step's row of `halves`
    step_weight = np.float32(1 / len(question))
    loss = 0.0
    for s in range(bounds[thread], bounds[thread + 1]):
        rows = slice(offsets[s], offsets[s + 1])
        steps = offsets[s + 1] - offsets[s]
        q = question[rows]
        for t in range(steps):
            halves_of[t] = 2 * answer[offsets[s] + t]
        own = scan.Steps(q, halves_of[:steps])
        _open_rows(asked, d_asked, used_asked, q)
        _open_rows(gates, d_gates, used_gates, answer[rows])

        scan.scan_student(tables, memory, own, reads, scratch, True)
        for t in range(steps):
            for j in range(0, features, LANES):
                store(f, t, j, load(asked, q[t], slots + 1 + j))
        product(f[:steps], reads[:steps, :d], from_read, ADD)
        for t in range(steps):
            unit = splat(0)
            for j in range(0, features, LANES):
                feature = tanh(load(f, t, j))  # equation 6
                store(f, t, j, feature)
                unit += feature * load(weights, d, j)
            by_step[UNIT, t] = total(unit) + weights[-1, 0]
            by_step[DIFFICULTY, t] = asked[q[t], slots]
            by_step[SIGN, t] = 2 * correct[offsets[s] + t] - 1

        own_loss, d_bias = _loss_and_back(by_step, steps, link, step_weight)
        loss += own_loss
        d_weights[-1, 0] += d_bias

        for t in range(steps):
            d_asked[q[t], slots] += by_step[DIFFICULTY, t]
        for j in range(0, features, LANES):
            readout = load(weights, d, j)
            d_readout = load(d_weights, d, j)
            for t in range(steps):
                feature = load(f, t, j)
                d_readout += by_step[UNIT, t] * feature
                d_feature = by_step[UNIT, t] * readout * (1 - feature * feature)
                store(f, t, j, d_feature)
                add_to(d_asked, q[t], slots + 1 + j, d_feature)
            store(d_weights, d, j, d_readout)
        product(d_weights[:d], reads[:steps, :d].T, f, ADD)
        product(reads[:steps], f[:steps, :features], to_read, SET)
        scan.scan_student_back(tables, own, reads, d_last, d_tables, d_own_memory, scratch)
        for i in range(slots):
            for j in range(0, wide, LANES):
                add_to(d_memory, i, j, load(d_own_memory, i, j))
    losses[thread] = loss * step_weight


@kernel
def _loss_and_back(
    by_step: ndarray, steps: int, link: Link, step_weight: float
) -> tuple[float, float]:
    """Replaces units and difficulties by their gradients. Returns the summed loss and d_unit."""
    summed_loss = splat(0)
    summed_d_unit = splat(0)
    for t in range(0, steps, LANES):
        theta = load(by_step, UNIT, t)
        beta = load(by_step, DIFFICULTY, t)
        sign = load(by_step, SIGN, t)
        if link.ability_tanh:
            theta = tanh(theta)  # equation 12
        if link.difficulty_tanh:
            beta = tanh(beta)  # equation 13
        logit = link.ability_scale * theta - link.difficulty_scale * beta  # equation 14
        likelihood = sigmoid(sign * logit)
        real = among(t, steps)
        summed_loss -= real * log(likelihood)  # equation 15
        d_logit = real * sign * (likelihood - 1) * step_weight
        d_unit = d_logit * link.ability_scale * (1 - link.ability_tanh * theta * theta)
        d_difficulty = d_logit * link.difficulty_scale * (link.difficulty_tanh * beta * beta - 1)
        summed_d_unit += d_unit
        store(by_step, UNIT, t, d_unit)
        store(by_step, DIFFICULTY, t, d_difficulty)
    return total(summed_loss), total(summed_d_unit)


@kernel
def _open_rows(table: ndarray, d_table: ndarray, used: ndarray, rows: ndarray) -> None:
    """Asks for the rows that are not in this core's cache, and clears their gradients if new."""
    for row in rows:
        is_new = not used[row]
        if is_new or len(table) > CACHED_ROWS:
            prefetch(table, row)
        for j in range(0, d_table.shape[1] * is_new, LANES):
            store(d_table, row, j, splat(0))
        used[row] = True
