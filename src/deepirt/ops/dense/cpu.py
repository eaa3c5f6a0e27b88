"""`dense` in Numba: each block of rows passes through all its stages while it is in cache."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.ops.runtime.launch import array, count_parts, empty, gather_parts, parallel
from deepirt.ops.runtime.matmul import ADD, DEPTH, SET, pack, product
from deepirt.ops.runtime.simd import LANES, load, matrix, sigmoid, store, tanh, total

LINEAR, SIGMOID, TANH = range(3)
_CODES = {"linear": LINEAR, "sigmoid": SIGMOID, "tanh": TANH}
_SAME_BIAS = np.empty(0, np.int64)
_NO_READOUT = empty(0, 1)


@parallel
def _forward(
    part: int,
    parts: int,
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    activation: int,
    bias_row: ndarray,
    readout: ndarray,
    y: ndarray,
    out: ndarray,
) -> None:
    packed, n = pack(weight), y.shape[1]
    end = len(x) * (part + 1) // parts
    for start in range(len(x) * part // parts, end, DEPTH):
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


@parallel
def _backward(
    part: int,
    parts: int,
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    activation: int,
    bias_row: ndarray,
    readout: ndarray,
    y: ndarray,
    d_out: ndarray,
    d_x: ndarray,
    d_weights: ndarray,
    d_biases: ndarray,
    d_readouts: ndarray,
) -> None:
    packed, n = pack(np.ascontiguousarray(weight.T)), y.shape[1]
    d_weight, d_bias, d_readout = d_weights[part], d_biases[part], d_readouts[part]
    d_weight[:], d_bias[:], d_readout[:] = 0, 0, 0
    d_block = matrix(DEPTH, n)
    end = len(x) * (part + 1) // parts
    for start in range(len(x) * part // parts, end, DEPTH):
        stop = min(start + DEPTH, end)
        for t in range(start, stop):
            row = bias_row[t] if len(bias_row) else 0
            for j in range(0, n, LANES):
                value = load(y, t, j)
                if len(readout):
                    g = d_out[t, 0] * load(readout, 0, j)
                    store(d_readout, 0, j, load(d_readout, 0, j) + d_out[t, 0] * value)
                else:
                    g = load(d_out, t, j)
                if activation == TANH:
                    g = g * (1 - value * value)
                elif activation == SIGMOID:
                    g = g * value * (1 - value)
                store(d_block, t - start, j, g)
                store(d_bias, row, j, load(d_bias, row, j) + g)
        d_z = d_block[: stop - start]
        product(d_x[start:stop], d_z[:, :n], packed, SET)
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
        rows, (k, n) = x.shape[0], weight.shape
        y, out = empty(rows, n), empty(rows)
        ctx.parts = count_parts(rows * k * n)
        ctx.arrays = (
            array(x),
            array(weight),
            array(bias).reshape(-1, n),
            _CODES[activation],
            _SAME_BIAS if bias_row is None else array(bias_row),
            _NO_READOUT if readout is None else array(readout)[None],
            y,
        )
        _forward(ctx.parts, *ctx.arrays, out)
        return torch.from_numpy(y if readout is None else out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> Any:
        x, weight, bias, _, bias_row, readout, y = ctx.arrays
        d_x = np.empty_like(x)
        d_weight, d_bias, d_readout = (empty(ctx.parts, *a.shape) for a in (weight, bias, readout))
        given = array(d_out).reshape(len(x), 1 if len(readout) else y.shape[1])
        _backward(ctx.parts, *ctx.arrays, given, d_x, d_weight, d_bias, d_readout)
        return (
            torch.from_numpy(d_x),
            gather_parts(d_weight),
            gather_parts(d_bias[:, 0] if bias_row is _SAME_BIAS else d_bias),
            None,
            None,
            gather_parts(d_readout[:, 0]) if len(readout) else None,
        )
