"""`dense` in plain torch, for any device and dtype."""

from typing import Literal

import torch
from torch import Tensor

Activation = Literal["linear", "sigmoid", "tanh"]


def reference_dense(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    activation: Activation,
    bias_row: Tensor | None,
    readout: Tensor | None,
) -> Tensor:
    if bias_row is not None:
        bias = bias.index_select(0, bias_row)  # [rows, n]
    y = torch.addmm(bias, x, weight)
    if activation == "tanh":
        y = y.tanh()
    elif activation == "sigmoid":
        y = y.sigmoid()
    return y if readout is None else y @ readout
