"""`dense` in Numba: each block of rows passes through all its stages while it is in cache."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.ops.runtime.launch import array, count_parts, empty, parallel, sum_threads
from deepirt.ops.runtime.matmul import ADD, DEPTH, SET, pack, pack_transposed, product
from deepirt.ops.runtime.simd import LANES, add_to, load, matrix, sigmoid, store, tanh, total

LINEAR, SIGMOID, TANH = range(3)
_CODES = {"linear": LINEAR, "sigmoid": SIGMOID, "tanh": TANH}
_SAME_BIAS = np.empty(0, np.int64)
_NO_READOUT = empty(0, 1)


class Inputs(NamedTuple):
    x: ndarray  # [rows, k]
    weight: ndarray  # [k, n]
    bias: ndarray  # [any, n]
    activation: int
    bias_row: ndarray  # [rows], or empty if all take the first
    readout: ndarray  # [1, n], or empty


@parallel
def _forward(thread: int, threads: int, inputs: Inputs, y: ndarray, out: ndarray) -> None:
    """Fills the activations y [rows, n] and, if there is a readout, out [rows]."""
    x, weight, bias, activation, bias_row, readout = inputs
    packed = pack(weight)
    n = y.shape[1]
    end = len(x) * (thread + 1) // threads
    for start in range(len(x) * thread // threads, end, DEPTH):
        stop = min(start + DEPTH, end)
        for t in range(start, stop):
            row = bias_row[t] if len(bias_row) else 0
            for j in range(0, n, LANES):
                store(y, t, j, load(bias, row, j))
        product(y[start:stop], x[start:stop], packed, ADD)
        if activation != LINEAR:
            block = y[start:stop].reshape(1, -1)  # as one long row, it fills every lane
            for j in range(0, block.size, LANES):
                z = load(block, 0, j)
                store(block, 0, j, tanh(z) if activation == TANH else sigmoid(z))
        if len(readout):
            for t in range(start, stop):
                dot = load(y, t, 0) * load(readout, 0, 0)
                for j in range(LANES, n, LANES):
                    dot += load(y, t, j) * load(readout, 0, j)
                out[t] = total(dot)


class Gradients(NamedTuple):
    x: ndarray  # [rows, k]
    weight: ndarray  # [threads, k, n]
    bias: ndarray  # [threads, any, n]
    readout: ndarray  # [threads, 1, n]


@parallel
def _backward(
    thread: int, threads: int, inputs: Inputs, y: ndarray, d_out: ndarray, gradients: Gradients
) -> None:
    """d_out is [rows, 1] if there is a readout, and otherwise [rows, n]."""
    x, weight, _, activation, bias_row, readout = inputs
    transposed = pack_transposed(weight)
    n = y.shape[1]
    d_x = gradients.x
    d_weight = gradients.weight[thread]
    d_bias = gradients.bias[thread]
    d_readout = gradients.readout[thread]
    d_weight[:] = 0
    d_bias[:] = 0
    d_readout[:] = 0
    d_block = matrix(DEPTH, n)  # the gradient before the activation
    end = len(x) * (thread + 1) // threads
    for start in range(len(x) * thread // threads, end, DEPTH):
        stop = min(start + DEPTH, end)
        for t in range(start, stop):
            row = bias_row[t] if len(bias_row) else 0
            for j in range(0, n, LANES):
                value = load(y, t, j)
                if len(readout):
                    gradient = d_out[t, 0] * load(readout, 0, j)
                    store(d_readout, 0, j, load(d_readout, 0, j) + d_out[t, 0] * value)
                else:
                    gradient = load(d_out, t, j)
                if activation == TANH:
                    gradient = gradient * (1 - value * value)
                elif activation == SIGMOID:
                    gradient = gradient * value * (1 - value)
                store(d_block, t - start, j, gradient)
                add_to(d_bias, row, j, gradient)
        d_z = d_block[: stop - start]
        product(d_x[start:stop], d_z[:, :n], transposed, SET)
        product(d_weight, x[start:stop].T, d_z, ADD)


class FusedDense(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        activation: str,
        bias_row: Tensor | None,
        readout: Tensor | None,
    ) -> Tensor:
        rows = x.shape[0]
        k, n = weight.shape
        ctx.threads = count_parts(rows * k * n)
        ctx.inputs = Inputs(
            array(x),
            array(weight),
            array(bias).reshape(-1, n),
            _CODES[activation],
            _SAME_BIAS if bias_row is None else array(bias_row),
            _NO_READOUT if readout is None else array(readout)[None],
        )
        ctx.y = empty(rows, n)
        out = empty(rows)
        _forward(ctx.threads, ctx.inputs, ctx.y, out)
        return torch.from_numpy(ctx.y if readout is None else out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> Any:
        inputs: Inputs = ctx.inputs
        has_readout = inputs.readout is not _NO_READOUT
        rows, n = ctx.y.shape
        gradients = Gradients(
            np.empty_like(inputs.x),
            empty(ctx.threads, *inputs.weight.shape),
            empty(ctx.threads, *inputs.bias.shape),
            empty(ctx.threads, *inputs.readout.shape),
        )
        d_rows = array(d_out).reshape(rows, 1 if has_readout else n)
        _backward(ctx.threads, inputs, ctx.y, d_rows, gradients)
        d_x = torch.from_numpy(gradients.x)
        d_weight = sum_threads(gradients.weight)
        is_one_bias = inputs.bias_row is _SAME_BIAS
        d_bias = sum_threads(gradients.bias[:, 0] if is_one_bias else gradients.bias)
        d_readout = sum_threads(gradients.readout[:, 0]) if has_readout else None
        return d_x, d_weight, d_bias, None, None, d_readout
