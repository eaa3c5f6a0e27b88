"""`lookup_dot` in Numba."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.kernels import kernel
from deepirt.ops.runtime.launch import array
from deepirt.ops.runtime.simd import LANES, load, splat, store, total


@kernel
def _forward(x: ndarray, table: ndarray, row: ndarray) -> ndarray:
    out = np.empty(len(x), np.float32)
    for t in range(len(x)):
        dot = splat(0)
        for j in range(0, x.shape[1], LANES):
            dot += load(x, t, j) * load(table, row[t], j)
        out[t] = total(dot) + table[row[t], -1]
    return out


@kernel
def _backward(x: ndarray, table: ndarray, row: ndarray, d_out: ndarray) -> tuple[ndarray, ndarray]:
    d_x = np.empty_like(x)
    d_table = np.zeros_like(table)
    for t in range(len(x)):
        for j in range(0, x.shape[1], LANES):
            store(d_x, t, j, d_out[t] * load(table, row[t], j))
            store(d_table, row[t], j, load(d_table, row[t], j) + d_out[t] * load(x, t, j))
        d_table[row[t], -1] += d_out[t]
    return d_x, d_table


class FusedLookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, row: Tensor) -> Tensor:
        ctx.inputs = array(x), array(table), array(row)
        return torch.from_numpy(_forward(*ctx.inputs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> Any:
        d_x, d_table = _backward(*ctx.inputs, array(d_out))
        return torch.from_numpy(d_x), torch.from_numpy(d_table), None
