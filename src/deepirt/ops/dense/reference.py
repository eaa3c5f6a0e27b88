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
    y = torch.addmm(bias if bias_row is None else bias.index_select(0, bias_row), x, weight)
    if activation != "linear":
        y = y.tanh() if activation == "tanh" else y.sigmoid()
    return y if readout is None else y @ readout
