"""The ragged LSTM in Numba.

Each thread advances its own students together, longest first, so those still active at a time are
a prefix, and one matrix product serves them all. Saved activations lie in that time-major order.
As usual, h is the hidden state, c the cell, and i, f, g and o the gates.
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
    assign_students,
    count_parts,
    empty,
    parallel,
    sum_threads,
)
from deepirt.ops.runtime.matmul import ADD, DEPTH, pack, product
from deepirt.ops.runtime.simd import LANES, add_to, load, sigmoid, store, tanh


class Inputs(NamedTuple):
    """The arguments of `lstm_scan`."""

    table: ndarray  # [answers, 4H]
    weight: ndarray  # [H, 4H]
    state: ndarray  # [students, 2, H]
    answer: ndarray  # [steps]
    offsets: ndarray  # [students + 1]
    # Whether the state is constant zeros. A first step then needs no product, in either direction,
    # which is most of the work where students have few answers.
    is_fresh: bool


class Activations(NamedTuple):
    """Gates and cells are time-major, and have no rows where no gradient is wanted."""

    gates: ndarray  # [steps, 4H]
    cells: ndarray  # [steps, H], before each step
    hidden: ndarray  # [steps, H], before each step, in the batch's order


class Gradients(NamedTuple):
    table: ndarray  # [threads, answers, 4H]
    weight: ndarray  # [threads, H, 4H]
    state: ndarray  # [students, 2, H]


@kernel
def _schedule(offsets: ndarray, thread: int, threads: int) -> tuple[ndarray, ndarray]:
    """The thread's students, and where each time's rows start among the saved activations."""
    lengths = offsets[1:] - offsets[:-1]
    everyone, bounds = assign_students(lengths, threads)
    students = everyone[bounds[thread] : bounds[thread + 1]]
    times = lengths[students[0]] if len(students) else 0
    counts = np.zeros(times + 1, np.int64)
    counts[0] = lengths[everyone[: bounds[thread]]].sum()  # the rows of earlier threads
    for s in students:
        counts[1 : lengths[s] + 1] += 1
    return students, counts.cumsum()


@kernel
def _copy_row(target: ndarray, target_row: int, source: ndarray, source_row: int) -> None:
    for j in range(0, source.shape[1], LANES):
        store(target, target_row, j, load(source, source_row, j))


@parallel
def _forward(thread: int, threads: int, inputs: Inputs, saved: Activations, last: ndarray) -> None:
    table, weight, state, answer, offsets, is_fresh = inputs
    saved_gates, cells, hidden = saved
    students, starts = _schedule(offsets, thread, threads)
    size = len(weight)
    packed = pack(weight)
    keep = len(saved_gates) > 0
    h = state[students, 0]
    c = state[students, 1]
    gates = saved_gates if keep else np.empty((len(students), 4 * size), np.float32)
    by_gate = gates.reshape(-1, size)  # four rows for each step
    for time in range(len(starts) - 1):
        active = starts[time + 1] - starts[time]
        at = starts[time] * keep
        for b in range(active):
            t = offsets[students[b]] + time
            _copy_row(hidden, t, h, b)
            _copy_row(gates, at + b, table, answer[t])
            if keep:
                _copy_row(cells, at + b, c, b)
        if time or not is_fresh:
            product(gates[at : at + active], h[:active], packed, ADD)
        for b in range(active):
            row = 4 * (at + b)
            for j in range(0, size, LANES):
                i = sigmoid(load(by_gate, row, j))
                f = sigmoid(load(by_gate, row + 1, j))
                g = tanh(load(by_gate, row + 2, j))
                o = sigmoid(load(by_gate, row + 3, j))
                cell = f * load(c, b, j) + i * g
                store(c, b, j, cell)
                store(h, b, j, o * tanh(cell))
                store(by_gate, row, j, i)
                store(by_gate, row + 1, j, f)
                store(by_gate, row + 2, j, g)
                store(by_gate, row + 3, j, o)
    for b, s in enumerate(students):
        _copy_row(last[s], 0, h, b)
        _copy_row(last[s], 1, c, b)


@parallel
def _backward(
    thread: int,
    threads: int,
    inputs: Inputs,
    transposed: ndarray,
    saved: Activations,
    d_hidden: ndarray,
    d_last: ndarray,
    gradients: Gradients,
) -> None:
    answer = inputs.answer
    offsets = inputs.offsets
    gates, cells, hidden = saved
    students, starts = _schedule(offsets, thread, threads)
    size = cells.shape[1]
    packed = pack(transposed)
    d_table = gradients.table[thread]
    d_weight = gradients.weight[thread]
    d_table[:] = 0
    d_weight[:] = 0
    d_h = d_last[students, 0]
    d_c = d_last[students, 1]
    # The weight's gradient waits until DEPTH rows have gathered, to be one efficient product.
    waiting = 0
    waiting_h = np.empty((DEPTH + len(students), size), np.float32)
    d_gates = np.empty((DEPTH + len(students), 4 * size), np.float32)
    by_gate = gates.reshape(-1, size)
    d_by_gate = d_gates.reshape(-1, size)
    for time in range(len(starts) - 2, -1, -1):
        active = starts[time + 1] - starts[time]
        at = starts[time]
        for b in range(active):
            t = offsets[students[b]] + time
            row = 4 * (at + b)
            d_row = 4 * (waiting + b)
            for j in range(0, size, LANES):
                i = load(by_gate, row, j)
                f = load(by_gate, row + 1, j)
                g = load(by_gate, row + 2, j)
                o = load(by_gate, row + 3, j)
                old_cell = load(cells, at + b, j)
                d_out = load(d_h, b, j)
                squashed = tanh(f * old_cell + i * g)
                d_cell = load(d_c, b, j) + d_out * o * (1 - squashed * squashed)
                store(d_by_gate, d_row, j, d_cell * g * i * (1 - i))
                store(d_by_gate, d_row + 1, j, d_cell * old_cell * f * (1 - f))
                store(d_by_gate, d_row + 2, j, d_cell * i * (1 - g * g))
                store(d_by_gate, d_row + 3, j, d_out * squashed * o * (1 - o))
                store(d_c, b, j, d_cell * f)
            table_row = answer[t]
            for j in range(0, 4 * size, LANES):
                add_to(d_table, table_row, j, load(d_gates, waiting + b, j))
            _copy_row(d_h, b, d_hidden, t)
            _copy_row(waiting_h, waiting + b, hidden, t)
        if time or not inputs.is_fresh:
            product(d_h[:active], d_gates[waiting : waiting + active], packed, ADD)
            waiting += active
        if waiting >= DEPTH or (waiting and time == 0):
            product(d_weight, waiting_h[:waiting].T, pack(d_gates[:waiting]), ADD)
            waiting = 0
    for b, s in enumerate(students):
        _copy_row(gradients.state[s], 0, d_h, b)
        _copy_row(gradients.state[s], 1, d_c, b)


class FusedLstm(torch.autograd.Function):
    """Takes the arguments of `lstm_scan`."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        state = tensors[2]
        is_fresh = not state.requires_grad and not array(state).any()
        inputs = Inputs._make([*map(array, tensors), is_fresh])
        steps = len(inputs.answer)
        size = len(inputs.weight)
        kept = steps if any(ctx.needs_input_grad) else 0
        last = np.empty_like(inputs.state)
        ctx.inputs = inputs
        ctx.saved = Activations(empty(kept, 4 * size), empty(kept, size), empty(steps, size))
        ctx.threads = count_parts(steps * inputs.weight.size)
        _forward(ctx.threads, inputs, ctx.saved, last)
        return torch.from_numpy(ctx.saved.hidden), torch.from_numpy(last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hidden: Tensor, d_last: Tensor) -> Any:
        inputs: Inputs = ctx.inputs
        transposed = inputs.weight.T.copy()
        found = Gradients(
            empty(ctx.threads, *inputs.table.shape),
            empty(ctx.threads, *inputs.weight.shape),
            empty(*inputs.state.shape),
        )
        _backward(ctx.threads, inputs, transposed, ctx.saved, array(d_hidden), array(d_last), found)
        d_state = None if inputs.is_fresh else torch.from_numpy(found.state)
        return sum_threads(found.table), sum_threads(found.weight), d_state, None, None
