"""Shifts and scales many values by a few amounts, and takes a gradient back through that."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel


class ByKind(NamedTuple):
    """Gradients, each [kinds]."""

    d_shift: ndarray
    d_log_scale: ndarray


@kernel
def rescale(z: ndarray, kind: ndarray, shift: ndarray, scale: ndarray) -> ndarray:
    """shift + scale × z, by each value's kind. Values past the last kind stay as they are."""
    values = z.copy()
    for at in range(len(kind)):
        values[at] = shift[kind[at]] + scale[kind[at]] * z[at]
    return values


@kernel
def rescale_gradient(gradient: ndarray, z: ndarray, kind: ndarray, scale: ndarray) -> ByKind:
    """Turns the `gradient` by `rescale`'s values into the one by z, in place."""
    d_shift = np.zeros(len(scale))
    d_log_scale = np.zeros(len(scale))
    for at in range(len(kind)):
        d_shift[kind[at]] += gradient[at]
        gradient[at] *= scale[kind[at]]
        d_log_scale[kind[at]] += gradient[at] * z[at]
    return ByKind(d_shift, d_log_scale)
