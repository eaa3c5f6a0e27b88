"""The LSTM in Triton. A program takes one student through all their steps, in a single launch."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable


@triton.jit
def _tanh(x: tl.tensor) -> Any:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _product(
    x: tl.tensor,
    matrix: tl.tensor,
    K: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
    ROWS: tl.constexpr,
) -> Any:
    """x [K] @ matrix [K, H]. The matrix is too large for registers, and comes from the cache."""
    j = tl.arange(0, UNITS)[None, :]
    summed = tl.zeros((ROWS, UNITS), tl.float32)
    for at in tl.range(0, K, ROWS, loop_unroll_factor=4):
        k = at + tl.arange(0, ROWS)[:, None]
        summed += tl.load(x + k, k < K, 0.0) * tl.load(matrix + k * H + j, (k < K) & (j < H), 0.0)
    return tl.sum(summed, 0)


@triton.jit
def forward_kernel(
    inputs: tl.tensor,
    weight: tl.tensor,
    answer: tl.tensor,
    offsets: tl.tensor,
    state: tl.tensor,
    hidden: tl.tensor,
    kept: tl.tensor,
    H: tl.constexpr,
    UNITS: tl.constexpr,
    ROWS: tl.constexpr,
    KEEP: tl.constexpr,
) -> None:
    """`weight` is [4, H, H]. `kept` [steps, 5, H] gets the gates, and the cell before them."""
    s = tl.program_id(0).to(tl.int64)
    j = tl.arange(0, UNITS)
    real = j < H
    own_state = state + s * 2 * H + j
    h = tl.load(own_state, real, 0.0)
    c = tl.load(own_state + H, real, 0.0)
    for t in range(tl.load(offsets + s), tl.load(offsets + s + 1)):
        x = inputs + tl.load(answer + t) * 4 * H + j
        before = hidden + t * H
        tl.store(before + j, h, real)
        i = tl.load(x, real, 0.0)
        f = tl.load(x + H, real, 0.0)
        g = tl.load(x + 2 * H, real, 0.0)
        o = tl.load(x + 3 * H, real, 0.0)
        tl.debug_barrier()  # each thread goes on to read what all have stored
        i = tl.sigmoid(i + _product(before, weight, H, H, UNITS, ROWS))
        f = tl.sigmoid(f + _product(before, weight + H * H, H, H, UNITS, ROWS))
        g = _tanh(g + _product(before, weight + 2 * H * H, H, H, UNITS, ROWS))
        o = tl.sigmoid(o + _product(before, weight + 3 * H * H, H, H, UNITS, ROWS))
        if KEEP:
            for n in tl.static_range(5):
                tl.store(kept + (t * 5 + n) * H + j, (i, f, g, o, c)[n], real)
        c = f * c + i * g
        h = o * _tanh(c)
    tl.store(own_state, h, real)
    tl.store(own_state + H, c, real)


@triton.jit
def backward_kernel(
    transposed: tl.tensor,
    offsets: tl.tensor,
    kept: tl.tensor,
    d_hidden: tl.tensor,
    d_state: tl.tensor,
    d_gates: tl.tensor,
    H: tl.constexpr,
    UNITS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """`d_state` goes from the last state's gradient to the first's."""
    s = tl.program_id(0).to(tl.int64)
    j = tl.arange(0, UNITS)
    real = j < H
    own_state = d_state + s * 2 * H + j
    d_h = tl.load(own_state, real, 0.0)
    d_c = tl.load(own_state + H, real, 0.0)
    start = tl.load(offsets + s)
    stop = tl.load(offsets + s + 1)
    for t in range(stop - 1, start - 1, -1):
        saved = kept + t * 5 * H + j
        d_z = d_gates + t * 4 * H
        i = tl.load(saved, real, 0.0)
        f = tl.load(saved + H, real, 0.0)
        g = tl.load(saved + 2 * H, real, 0.0)
        o = tl.load(saved + 3 * H, real, 0.0)
        c = tl.load(saved + 4 * H, real, 0.0)
        d_out = tl.load(d_hidden + t * H + j, real, 0.0)
        squashed = _tanh(f * c + i * g)
        d_c += d_h * o * (1 - squashed * squashed)
        tl.store(d_z + j, d_c * g * i * (1 - i), real)
        tl.store(d_z + H + j, d_c * c * f * (1 - f), real)
        tl.store(d_z + 2 * H + j, d_c * i * (1 - g * g), real)
        tl.store(d_z + 3 * H + j, d_h * squashed * o * (1 - o), real)
        tl.debug_barrier()
        d_h = d_out + _product(d_z, transposed, 4 * H, H, UNITS, ROWS)
        d_c = d_c * f
    tl.store(own_state, d_h, real)
    tl.store(own_state + H, d_c, real)


def sizes(units: int) -> dict[str, int]:
    padded = triton.next_power_of_2(units)
    return {
        "H": units,
        "UNITS": padded,
        "ROWS": min(padded, max(1, 4096 // padded)),
        "num_warps": 8,
    }


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class TritonLstm(torch.autograd.Function):
    """Takes the arguments of `lstm_scan`."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight, first, answer, offsets = (x.contiguous() for x in tensors)
        steps = len(answer)
        units = len(weight)
        keep = any(ctx.needs_input_grad)
        hidden = weight.new_empty(steps, units)
        kept = weight.new_empty(steps * keep + 1, 5, units)
        by_gate = weight.unflatten(1, (4, -1)).transpose(0, 1).contiguous()  # [4, H, H]
        state = _copy(first)  # the kernel leaves the last state here
        with torch.cuda.device_of(weight):
            forward_kernel[len(state),](
                inputs, by_gate, answer, offsets, state, hidden, kept, KEEP=keep, **sizes(units)
            )
        ctx.save_for_backward(inputs, weight, answer, offsets, hidden, kept)
        return hidden, state

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hidden: Tensor, d_last: Tensor) -> Any:
        inputs, weight, answer, offsets, hidden, kept = ctx.saved_tensors
        transposed = weight.T.contiguous()
        d_hidden = d_hidden.contiguous()
        d_gates = weight.new_empty(len(answer), weight.shape[1])  # [steps, 4H]
        d_state = _copy(d_last)
        with torch.cuda.device_of(weight):
            backward_kernel[len(d_state),](
                transposed, offsets, kept, d_hidden, d_state, d_gates, **sizes(len(weight))
            )
        d_inputs = torch.zeros_like(inputs).index_add_(0, answer, d_gates)
        return d_inputs, hidden.T @ d_gates, d_state, None, None
