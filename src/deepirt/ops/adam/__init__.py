"""Adam's update in one pass over memory. The reference is torch.optim.AdamW."""

from typing import NamedTuple

from numpy import ndarray
from torch import Tensor

from deepirt.ops.adam.cpu import sum_by_tag, sum_of_squares, update

__all__ = ["Gradient", "sum_by_tag", "sum_of_squares", "update"]


class Gradient(NamedTuple):
    """A weight's gradient: whole if `rows` is None, and otherwise values[n] is that of rows[n]."""

    weight: Tensor
    values: ndarray  # its rows may be padded with zeros, past the weight's width
    rows: ndarray | None
