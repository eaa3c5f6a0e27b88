"""AKT's monotonic attention (Ghosh et al. 2020) over ragged batches, with a sliding window."""

import torch
from torch import Tensor

from deepirt.ops.attention_cpu import FusedAttention
from deepirt.ops.launch import has_triton, is_fusable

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
        from deepirt.ops.attention_triton import TritonAttention

        given = key.float(), value.float(), rate.float()
        return TritonAttention.apply(*given, offsets, past, window, lag)
    attend = FusedAttention.apply if is_fusable(key) else reference_attention
    return attend(key, value, rate, offsets, past, window, lag)


def reference_attention(
    key: Tensor, value: Tensor, rate: Tensor, offsets: Tensor, past: Tensor, window: int, lag: int
) -> Tensor:
    # Queries go in blocks of `window`, so that memory grows with the length and not its square.
    lengths, heads = offsets.diff(), len(rate)
    counts = -(-lengths // window)
    student = torch.repeat_interleave(counts)
    block = torch.arange(len(student), device=key.device) - (counts.cumsum(0) - counts)[student]
    size, behind = min(int(lengths.max()), window), window * bool(counts.max() > 1)
    time = block[:, None] * window + torch.arange(-behind, size, device=key.device)
    real = (time >= 0) & (time < lengths[student, None])  # [blocks, keys]
    rows = (offsets[student, None] + time) * real
    k, v = (x[rows].unflatten(2, (heads, -1)).transpose(1, 2) for x in (key, value))
    gap = (time[0, behind:, None] - time[0]).to(key.dtype)  # [queries, keys]
    asks = real[:, behind:] & (time[:, behind:] >= past[student, None])
    seen = ((gap >= lag) & (gap < window) & real[:, None] & asks[..., None])[:, None]

    def weights(scores: Tensor) -> Tensor:
        return scores.masked_fill(~seen, torch.finfo(scores.dtype).min).softmax(-1) * seen

    scores = k[:, :, behind:] @ k.mT / k.shape[-1] ** 0.5
    with torch.no_grad():  # the context-aware distance: the gap, times the attention paid since
        first = weights(scores)
        since = first.flip(-1).cumsum(-1).flip(-1).roll(-1, -1) * (gap > 0)
        distance = (gap.abs() * since).sqrt()
    read = weights(scores * (-rate[:, None, None] * distance).exp()) @ v
    return read.transpose(1, 2).flatten(2)[real[:, behind:]]
