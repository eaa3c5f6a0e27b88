"""The loss of a memory model and all its gradients, in three kernels and without autograd.

A paper-sized batch is well under a millisecond of arithmetic, which autograd and Python would
triple. The reference is the model's own `loss`. The passes are:

1. `make_tables`, for each distinct question and answer: embed, project, activate.
2. `follow_students`, for each student while their rows are in cache: scan, head, loss, and back.
3. `tables_back`, the reverse of 1.

Moving a row between cores costs as much as its arithmetic. A batch lists its students part by part,
and its rows as they are first met, so in a large vocabulary a part mostly uses rows that it made.
It has gradients of its own for only the rows that it uses, which `used` marks.

A question's row is [N attention weights | difficulty | F features]. An answer's row is
[erase | add], each widened to whole vectors. A layer's last row is its bias.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory.cpu import room_for, scan_student, scan_student_back
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.matmul import ADD, DEPTH, SET, pack, product
from deepirt.ops.runtime.simd import (
    AHEAD,
    LANES,
    among,
    exp,
    larger,
    largest,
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


@kernel
def blocks(count: int, part: int, parts: int) -> list[tuple[int, int]]:
    start, end = count * part // parts, count * (part + 1) // parts
    return [(at, min(at + DEPTH, end)) for at in range(start, end, DEPTH)]


@kernel
def project(table: ndarray, bags: Any, layer: ndarray, x: ndarray, y: ndarray) -> None:
    (tag, share, offsets), width = bags, table.shape[1]
    for b in range(len(x)):
        for at in range(offsets[b], offsets[b + 1]):
            prefetch(table, tag[min(at + AHEAD, len(tag) - 1)])
            for j in range(0, width, LANES):
                summed = load(x, b, j) if at > offsets[b] else splat(0)
                store(x, b, j, summed + share[at] * load(table, tag[at], j))
        for j in range(0, y.shape[1], LANES):
            store(y, b, j, load(layer, width, j))
    product(y, x[:, :width], layer, ADD)


@kernel
def project_back(x: ndarray, d_y: ndarray, transposed: ndarray, d_layer: ndarray) -> None:
    """Replaces x by its gradient, whose rows are then already in cache."""
    bias = len(d_layer) - 1
    for j in range(0, d_layer.shape[1], LANES):
        summed = load(d_layer, bias, j)
        for b in range(len(d_y)):
            summed += load(d_y, b, j)
        store(d_layer, bias, j, summed)
    product(d_layer[:bias], x[:, :bias].T, d_y, ADD)
    product(x, d_y[:, : len(transposed)], transposed, SET)


@kernel
def softmax(asked: ndarray, q: int, slots: int) -> None:
    """Equation 4, in place, over the first `slots` columns of a row."""
    top, summed = splat(-1e30), splat(0)
    for j in range(0, slots, LANES):
        top = larger(top, load(asked, q, j) + (among(j, slots) - 1) * 1e30)
    most = largest(top)
    for j in range(0, slots, LANES):
        mask, row = among(j, slots), load(asked, q, j)
        term = mask * exp(row - most)
        store(asked, q, j, term + (1 - mask) * row)
        summed += term
    scale = 1 / total(summed)
    for j in range(0, slots, LANES):
        mask = among(j, slots)
        store(asked, q, j, load(asked, q, j) * (mask * scale + (1 - mask)))


@kernel
def softmax_back(asked: ndarray, d_asked: ndarray, slots: int) -> None:
    for q in range(len(asked)):
        summed = splat(0)
        for j in range(0, slots, LANES):
            summed += among(j, slots) * load(asked, q, j) * load(d_asked, q, j)
        expected = total(summed)
        for j in range(0, slots, LANES):
            mask, w, d_w = among(j, slots), load(asked, q, j), load(d_asked, q, j)
            store(d_asked, q, j, mask * w * (d_w - expected) + (1 - mask) * d_w)


@kernel
def _open_rows(table: ndarray, d_table: ndarray, used: ndarray, rows: ndarray) -> None:
    """Asks for the rows that are not in this core's cache, and clears their gradients if new."""
    for row in rows:
        if not used[row] or len(table) > CACHED_ROWS:
            prefetch(table, row)
        for j in range(0, d_table.shape[1] * (not used[row]), LANES):
            store(d_table, row, j, splat(0))
        used[row] = True


@kernel
def gather_rows(all_parts: ndarray, used: ndarray, start: int, summed: ndarray) -> None:
    """Fills `summed` with the rows from `start` on, summed over the parts that used them."""
    rows, flat = all_parts.shape[1], all_parts.reshape(-1, all_parts.shape[2])
    summed[:] = 0
    for part in range(len(used)):
        for n in range(len(summed)):
            for j in range(0, flat.shape[1] * used[part, start + n], LANES):
                store(summed, n, j, load(summed, n, j) + load(flat, part * rows + start + n, j))


@parallel
def make_tables(
    part: int,
    parts: int,
    keys: ndarray,
    key_tag: ndarray,
    key_share: ndarray,
    key_offsets: ndarray,
    key_layer: ndarray,
    key_x: ndarray,
    asked: ndarray,
    values: ndarray,
    value_tag: ndarray,
    value_share: ndarray,
    value_offsets: ndarray,
    value_layer: ndarray,
    value_x: ndarray,
    gates: ndarray,
    slots: int,
) -> None:
    layer = pack(key_layer)
    for start, stop in blocks(len(asked), part, parts):
        bags = key_tag, key_share, key_offsets[start:]
        project(keys, bags, layer, key_x[start:stop], asked[start:stop])
        for q in range(start, stop):
            softmax(asked, q, slots)
    layer, width, wide = pack(value_layer), values.shape[1], gates.shape[1] // 2
    block = matrix(DEPTH, 2 * width)
    for start, stop in blocks(len(gates), part, parts):
        bags = value_tag, value_share, value_offsets[start:]
        project(values, bags, layer, value_x[start:stop], block[: stop - start])
        for n in range(stop - start):
            for j in range(0, wide, LANES):
                store(gates, start + n, j, sigmoid(load(block, n, j)))  # equation 8
                store(gates, start + n, wide + j, tanh(load(block, n, width + j)))  # equation 9


@parallel
def follow_students(
    part: int,
    parts: int,
    asked: ndarray,
    gates: ndarray,
    first: ndarray,
    head: ndarray,
    question: ndarray,
    answer: ndarray,
    correct: ndarray,
    offsets: ndarray,
    students: ndarray,
    form: ndarray,
    all_d_asked: ndarray,
    used_asked: ndarray,
    all_d_gates: ndarray,
    used_gates: ndarray,
    all_d_first: ndarray,
    all_d_head: ndarray,
    losses: ndarray,
) -> None:
    """`head` is W_f's rows for the read vector, then the readout, then a row led by its bias.

    The logit is scale × u − hardness × b, where u is the readout and b the difficulty, each through
    a tanh if its flag is 1. `form` holds scale, u's flag, hardness and b's flag.
    """
    (slots, width), wide, features = first.shape, gates.shape[1] // 2, head.shape[1]
    scale, squash, hardness, bound = form
    d_asked, d_gates = all_d_asked[part], all_d_gates[part]
    d_first, d_head = all_d_first[part], all_d_head[part]
    d_first[:], d_head[:], used_asked[part], used_gates[part] = 0, 0, False, False
    halves, d_halves = gates.reshape(-1, wide), d_gates.reshape(-1, wide)
    tables, d_tables = (asked, halves, halves[1:]), (d_asked, d_halves, d_halves[1:])
    packed, transposed = pack(head[:width]), pack(np.ascontiguousarray(head[:width].T))

    longest = (offsets[1:] - offsets[:-1]).max()
    room, reads, f = (
        room_for(longest, first, True),
        matrix(longest, wide),
        matrix(longest, features),
    )
    d_last, d_own = np.zeros_like(first), np.empty_like(first)
    step = np.zeros((3, longest), np.float32)
    loss, mean = 0.0, np.float32(1 / len(question))
    for s in range(students[part], students[part + 1]):
        own = slice(offsets[s], offsets[s + 1])
        q, x, steps = question[own], 2 * answer[own], offsets[s + 1] - offsets[s]
        _open_rows(asked, d_asked, used_asked[part], q)
        _open_rows(gates, d_gates, used_gates[part], answer[own])
        scan_student(tables, first, q, x, reads, room, True)
        for t in range(steps):
            for j in range(0, features, LANES):
                store(f, t, j, load(asked, q[t], slots + 1 + j))
        product(f[:steps], reads[:steps, :width], packed, ADD)
        for t in range(steps):
            unit = splat(0)
            for j in range(0, features, LANES):
                feature = tanh(load(f, t, j))  # equation 6
                store(f, t, j, feature)
                unit += feature * load(head, width, j)
            step[0, t], step[1, t] = total(unit) + head[-1, 0], asked[q[t], slots]
            step[2, t] = 2 * correct[offsets[s] + t] - 1
        losses_here = d_bias = splat(0)
        for t in range(0, steps, LANES):  # from here, step holds d_unit and d_difficulty
            unit, beta, sign = load(step, 0, t), load(step, 1, t), load(step, 2, t)
            theta = tanh(unit) if squash else unit  # equation 12
            beta = tanh(beta) if bound else beta  # equation 13
            likelihood = sigmoid(sign * (scale * theta - hardness * beta))  # equation 14
            real = among(t, steps)
            d_logit = real * sign * (likelihood - 1) * mean
            d_unit = d_logit * scale * (1 - squash * theta * theta)
            losses_here -= real * log(likelihood)  # equation 15
            d_bias += d_unit
            store(step, 0, t, d_unit)
            store(step, 1, t, d_logit * hardness * (bound * beta * beta - 1))
        loss += total(losses_here)
        d_head[-1, 0] += total(d_bias)
        for t in range(steps):
            d_asked[q[t], slots] += step[1, t]
        for j in range(0, features, LANES):
            readout, d_readout, at = load(head, width, j), load(d_head, width, j), slots + 1 + j
            for t in range(steps):
                feature = load(f, t, j)
                d_readout += step[0, t] * feature
                d_feature = step[0, t] * readout * (1 - feature * feature)
                store(f, t, j, d_feature)
                store(d_asked, q[t], at, load(d_asked, q[t], at) + d_feature)
            store(d_head, width, j, d_readout)
        product(d_head[:width], reads[:steps, :width].T, f, ADD)
        product(reads[:steps], f[:steps, :features], transposed, SET)  # from here, their gradient
        scan_student_back(tables, first, q, x, reads, d_last, d_tables, d_own, room)
        for i in range(slots):
            for j in range(0, wide, LANES):
                store(d_first, i, j, load(d_first, i, j) + load(d_own, i, j))
    losses[part] = loss * mean


@parallel
def tables_back(
    part: int,
    parts: int,
    key_layer: ndarray,
    key_x: ndarray,
    asked: ndarray,
    all_d_asked: ndarray,
    used_asked: ndarray,
    all_d_key_layer: ndarray,
    value_layer: ndarray,
    value_x: ndarray,
    gates: ndarray,
    all_d_gates: ndarray,
    used_gates: ndarray,
    all_d_value_layer: ndarray,
    slots: int,
) -> None:
    all_d_key_layer[part], all_d_value_layer[part] = 0, 0
    transposed, block = pack(np.ascontiguousarray(key_layer[:-1].T)), matrix(DEPTH, asked.shape[1])
    for start, stop in blocks(len(asked), part, parts):
        own, d_asked = slice(start, stop), block[: stop - start]
        gather_rows(all_d_asked, used_asked, start, d_asked)
        softmax_back(asked[own], d_asked, slots)
        project_back(key_x[own], d_asked, transposed, all_d_key_layer[part])
    all_d_key_layer[part, -1, :slots] = 0  # attention has no bias

    transposed, wide = pack(np.ascontiguousarray(value_layer[:-1].T)), gates.shape[1] // 2
    width, d_gates = len(value_layer) - 1, matrix(DEPTH, 2 * wide)
    block = matrix(DEPTH, 2 * width)
    block[:] = 0
    for start, stop in blocks(len(gates), part, parts):
        own = slice(start, stop)
        gather_rows(all_d_gates, used_gates, start, d_gates[: stop - start])
        for n in range(stop - start):
            for j in range(0, wide, LANES):
                erase = load(gates, start + n, j)
                store(block, n, j, load(d_gates, n, j) * erase * (1 - erase))
            for j in range(0, wide, LANES):  # over the padding of the erase vector's
                add = load(gates, start + n, wide + j)
                store(block, n, width + j, load(d_gates, n, wide + j) * (1 - add * add))
        d_y = block[: stop - start]
        project_back(value_x[own], d_y, transposed, all_d_value_layer[part])
