"""AKT's monotonic attention (Ghosh et al. 2020) over ragged batches, with a sliding window."""

import torch
from torch import Tensor

from deepirt.ops.attention.cpu import FusedAttention, fused_attend_next
from deepirt.ops.attention.reference import reference_attend_next, reference_attention
from deepirt.ops.runtime.dispatch import has_triton, is_fusable

WIDEST = 64  # in Triton, the tiles of a wider head outgrow the shared memory of some cards


def attention(
    key: Tensor, value: Tensor, rate: Tensor, offsets: Tensor, past: Tensor, window: int, lag: int
) -> Tensor:
    """What each row reads from the rows up to `lag` before it, within `window`: [rows, d].

    key (also the query), value: [rows, d], in `len(rate)` heads. rate: how fast each head forgets.
    A student's first past[s] rows are history: they are read, and themselves read zeros.
    """
    fits = has_triton(key) and key.shape[1] <= WIDEST * len(rate)
    if fits and not torch.are_deterministic_algorithms_enabled():  # its sums are atomic
        from deepirt.ops.attention.triton import TritonAttention

        given = key.float(), value.float(), rate.float()
        return TritonAttention.apply(*given, offsets, past, window, lag)
    attend = FusedAttention.apply if is_fusable(key) else reference_attention
    return attend(key, value, rate, offsets, past, window, lag)


def attend_next(
    key: Tensor, value: Tensor, rate: Tensor, cache: Tensor, past: Tensor, lag: int
) -> Tensor:
    """What each row of key and value [students, any, d] would read as its student's next step.

    The first past[s] rows of cache [students, window, 2d] are a student's keys beside their values.
    """
    attend = fused_attend_next if is_fusable(key) else reference_attend_next
    return attend(key, value, rate, cache, past, lag)
