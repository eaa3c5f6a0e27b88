"""AKT's monotonic attention (Ghosh et al. 2020) over ragged batches, with a sliding window."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepirt.ops.attention.cpu import FusedAttention, fused_attend_next
from deepirt.ops.attention.reference import reference_attend_next, reference_attention
from deepirt.ops.runtime.dispatch import has_triton, is_fusable
from deepirt.ops.runtime.proof import ProvenKernel

WIDEST = 64  # in Triton, the tiles of a wider head outgrow the shared memory of some cards


def attention(
    key: Tensor, value: Tensor, rate: Tensor, offsets: Tensor, past: Tensor, window: int, lag: int
) -> Tensor:
    """What each row reads from the rows up to `lag` before it, within `window`: [rows, d].

    key (also the query), value: [rows, d], in `len(rate)` heads. rate: how fast each head forgets.
    A student's first past[s] rows are history: they are read, and themselves read zeros.
    """
    args = key, value, rate, offsets, past, window, lag
    head_width = key.shape[1] // len(rate)
    may_add_atomically = not torch.are_deterministic_algorithms_enabled()
    if has_triton(key) and head_width <= WIDEST and may_add_atomically:
        return on_gpu((head_width, lag), *args)
    if is_fusable(key):
        return FusedAttention.apply(*args)
    return reference_attention(*args)


def attend_next(
    key: Tensor, value: Tensor, rate: Tensor, cache: Tensor, past: Tensor, lag: int
) -> Tensor:
    """What each row of key and value [students, any, d] would read as its student's next step.

    The first past[s] rows of cache [students, window, 2d] are a student's keys beside their values.
    """
    if is_fusable(key):
        return fused_attend_next(key, value, rate, cache, past, lag)
    return reference_attend_next(key, value, rate, cache, past, lag)


def _triton_attention(*args: Any) -> Any:
    from deepirt.ops.attention.triton import TritonAttention

    return TritonAttention.apply(*args)


def _example(rng: np.random.Generator, head_width: int, lag: int) -> list[Any]:
    """Two heads. The second student has a history, and outlasts both a block and the window."""
    key, value = rng.normal(size=(2, 41, 2 * head_width))
    rate = np.array([0.2, 0.9])
    offsets = np.array([0, 3, 40, 41])
    past = np.array([0, 2, 0])
    window = 20
    return [key, value, rate, offsets, past, window, lag]


on_gpu = ProvenKernel("attention", _triton_attention, reference_attention, _example)
