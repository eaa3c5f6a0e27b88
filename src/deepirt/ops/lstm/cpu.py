"""The ragged LSTM in Numba.

Each part advances its own students together, longest first, so those still active at a time are a
prefix, and one matrix product serves them all. Saved activations lie in that time-major order.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.kernels import kernel
from deepirt.ops.runtime.launch import array, count_parts, deal, empty, gather_parts, parallel
from deepirt.ops.runtime.matmul import ADD, DEPTH, pack, product
from deepirt.ops.runtime.simd import LANES, load, sigmoid, store, tanh


@kernel
def _schedule(offsets: ndarray, part: int, parts: int) -> tuple[ndarray, ndarray]:
    """The part's students, and where each time's rows start among the saved activations."""
    lengths = offsets[1:] - offsets[:-1]
    dealt, bounds = deal(lengths, parts)
    students = dealt[bounds[part] : bounds[part + 1]]
    rows = np.zeros(lengths[students[0]] + 1 if len(students) else 1, np.int64)
    rows[0] = lengths[dealt[: bounds[part]]].sum()
    for s in students:
        rows[1 : lengths[s] + 1] += 1
    return students, rows.cumsum()


@kernel
def _copy_row(target: ndarray, to: int, source: ndarray, row: int) -> None:
    for j in range(0, source.shape[1], LANES):
        store(target, to, j, load(source, row, j))


@parallel
def _forward(
    part: int,
    parts: int,
    inputs: ndarray,
    weight: ndarray,
    state: ndarray,
    answer: ndarray,
    offsets: ndarray,
    gates: ndarray,
    cells: ndarray,
    before: ndarray,
    last: ndarray,
) -> None:
    students, rows = _schedule(offsets, part, parts)
    size, packed, keep = len(weight), pack(weight), len(gates) > 0
    h, c = state[students, 0], state[students, 1]
    z_all = gates if keep else np.empty((len(students), 4 * size), np.float32)
    z = z_all.reshape(-1, size)  # a row for each gate
    for time in range(len(rows) - 1):
        active, at = rows[time + 1] - rows[time], rows[time] * keep
        for b in range(active):
            t = offsets[students[b]] + time
            _copy_row(before, t, h, b)
            _copy_row(z_all, at + b, inputs, answer[t])
            if keep:
                _copy_row(cells, at + b, c, b)
        product(z_all[at : at + active], h[:active], packed, ADD)
        for b in range(active):
            r = 4 * (at + b)
            for j in range(0, size, LANES):
                i, f = sigmoid(load(z, r, j)), sigmoid(load(z, r + 1, j))
                g, o = tanh(load(z, r + 2, j)), sigmoid(load(z, r + 3, j))
                cell = f * load(c, b, j) + i * g
                store(c, b, j, cell), store(h, b, j, o * tanh(cell))
                store(z, r, j, i), store(z, r + 1, j, f)
                store(z, r + 2, j, g), store(z, r + 3, j, o)
    for b, s in enumerate(students):
        _copy_row(last[s], 0, h, b), _copy_row(last[s], 1, c, b)


@parallel
def _backward(
    part: int,
    parts: int,
    transposed: ndarray,
    answer: ndarray,
    offsets: ndarray,
    gates: ndarray,
    cells: ndarray,
    before: ndarray,
    d_before: ndarray,
    d_last: ndarray,
    d_inputs: ndarray,
    d_weights: ndarray,
    d_state: ndarray,
) -> None:
    students, rows = _schedule(offsets, part, parts)
    size, packed = cells.shape[1], pack(transposed)
    d_input, d_weight = d_inputs[part], d_weights[part]
    d_input[:], d_weight[:] = 0, 0
    d_h, d_c = d_last[students, 0], d_last[students, 1]
    # The weight's gradient waits until DEPTH rows have gathered, to be one efficient product.
    waiting, room = 0, DEPTH + len(students)
    d_gates, hidden = np.empty((room, 4 * size), np.float32), np.empty((room, size), np.float32)
    z, d_z = gates.reshape(-1, size), d_gates.reshape(-1, size)
    for time in range(len(rows) - 2, -1, -1):
        active, at = rows[time + 1] - rows[time], rows[time]
        for b in range(active):
            r, w, t = 4 * (at + b), 4 * (waiting + b), offsets[students[b]] + time
            for j in range(0, size, LANES):
                i, f, g, o = load(z, r, j), load(z, r + 1, j), load(z, r + 2, j), load(z, r + 3, j)
                old, d_out = load(cells, at + b, j), load(d_h, b, j)
                squashed = tanh(f * old + i * g)
                d_cell = load(d_c, b, j) + d_out * o * (1 - squashed * squashed)
                store(d_z, w, j, d_cell * g * i * (1 - i))
                store(d_z, w + 1, j, d_cell * old * f * (1 - f))
                store(d_z, w + 2, j, d_cell * i * (1 - g * g))
                store(d_z, w + 3, j, d_out * squashed * o * (1 - o))
                store(d_c, b, j, d_cell * f)
            x = answer[t]
            for j in range(0, 4 * size, LANES):
                store(d_input, x, j, load(d_input, x, j) + load(d_gates, waiting + b, j))
            _copy_row(d_h, b, d_before, t), _copy_row(hidden, waiting + b, before, t)
        product(d_h[:active], d_gates[waiting : waiting + active], packed, ADD)
        waiting += active
        if waiting >= DEPTH or time == 0:
            product(d_weight, hidden[:waiting].T, pack(d_gates[:waiting]), ADD)
            waiting = 0
    for b, s in enumerate(students):
        _copy_row(d_state[s], 0, d_h, b), _copy_row(d_state[s], 1, d_c, b)


class FusedLstm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight, state, answer, offsets = arrays = [array(tensor) for tensor in tensors]
        size, saved = len(weight), len(answer) * any(ctx.needs_input_grad)
        gates, cells, before = empty(saved, 4 * size), empty(saved, size), empty(len(answer), size)
        last = np.empty_like(state)
        ctx.parts = count_parts(len(answer) * weight.size)
        _forward(ctx.parts, *arrays, gates, cells, before, last)
        ctx.arrays = inputs, weight, answer, offsets, gates, cells, before
        return torch.from_numpy(before), torch.from_numpy(last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_before: Tensor, d_last: Tensor) -> Any:
        inputs, weight, *saved = ctx.arrays
        d_inputs, d_weight = empty(ctx.parts, *inputs.shape), empty(ctx.parts, *weight.shape)
        d_state = empty(*d_last.shape)
        given = array(d_before), array(d_last)
        _backward(ctx.parts, weight.T.copy(), *saved, *given, d_inputs, d_weight, d_state)
        return gather_parts(d_inputs), gather_parts(d_weight), torch.from_numpy(d_state), None, None
