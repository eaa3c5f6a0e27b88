"""A fully connected layer with its activation, and optionally the single unit that follows it."""

from typing import Literal

import torch
from torch import Tensor

from deepirt.ops.dense_cpu import FusedDense
from deepirt.ops.launch import is_fusable

Activation = Literal["linear", "sigmoid", "tanh"]


def dense(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    activation: Activation = "linear",
    bias_row: Tensor | None = None,
    readout: Tensor | None = None,
) -> Tensor:
    """activation(x @ weight + bias): [rows, n] from x [rows, k], weight [k, n] and bias [n].

    With `bias_row` [rows], `bias` is a table [any, n] in which each row looks up its own.
    With `readout` [n], the result is its dot product with each row: [rows].
    """
    layer = FusedDense.apply if is_fusable(x) else reference_dense
    return layer(x, weight, bias, activation, bias_row, readout)


def reference_dense(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    activation: Activation,
    bias_row: Tensor | None,
    readout: Tensor | None,
) -> Tensor:
    y = torch.addmm(bias if bias_row is None else bias.index_select(0, bias_row), x, weight)
    if activation != "linear":
        y = y.tanh() if activation == "tanh" else y.sigmoid()
    return y if readout is None else y @ readout
