"""Each row's dot product with a row that it looks up, without gathering those rows."""

from torch import Tensor

from deepirt.ops.lookup.cpu import FusedLookup
from deepirt.ops.lookup.reference import reference_lookup_dot
from deepirt.ops.runtime.dispatch import is_fusable


def lookup_dot(x: Tensor, table: Tensor, row: Tensor) -> Tensor:
    """x [steps, d] times the weights in table [any, d + 1], plus the bias in its last column.

    Step t uses the table's row[t]. The result is [steps].
    """
    if is_fusable(x):
        return FusedLookup.apply(x, table, row)
    return reference_lookup_dot(x, table, row)
