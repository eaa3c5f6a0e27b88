"""`lookup_dot` in plain torch, for any device and dtype."""

from torch import Tensor


def reference_lookup_dot(x: Tensor, table: Tensor, row: Tensor) -> Tensor:
    weights, bias = table.index_select(0, row).split([x.shape[1], 1], 1)
    return (x * weights).sum(1) + bias.squeeze(1)
