"""Monotonic attention in plain torch, for any device and dtype."""

import torch
from torch import Tensor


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


def reference_attend_next(
    key: Tensor, value: Tensor, rate: Tensor, cache: Tensor, past: Tensor, lag: int
) -> Tensor:
    """Each alternative becomes a student of its own: the history, and then that one row."""
    alternatives = key.shape[1]
    window = cache.shape[1]
    reads = []
    for student, steps in enumerate(past.tolist()):
        history = cache[student, :steps].expand(alternatives, -1, -1)  # [alternatives, steps, 2d]
        latest = torch.cat([key[student], value[student]], 1)  # [alternatives, 2d]
        rows = torch.cat([history, latest[:, None]], 1).flatten(0, 1)
        keys, values = rows.chunk(2, 1)
        offsets = torch.arange(alternatives + 1, device=key.device) * (steps + 1)
        own_past = past[student].repeat(alternatives)
        read = reference_attention(keys, values, rate, offsets, own_past, window, lag)
        reads.append(read[steps :: steps + 1])
    return torch.stack(reads)
