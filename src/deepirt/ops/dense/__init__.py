"""A fully connected layer with its activation, and optionally the single unit that follows it."""

from torch import Tensor

from deepirt.ops.dense.cpu import FusedDense
from deepirt.ops.dense.reference import Activation, reference_dense
from deepirt.ops.runtime.dispatch import is_fusable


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
    if is_fusable(x):
        return FusedDense.apply(x, weight, bias, activation, bias_row, readout)
    return reference_dense(x, weight, bias, activation, bias_row, readout)
