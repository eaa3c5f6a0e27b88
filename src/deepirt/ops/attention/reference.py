"""Monotonic attention in plain torch, for any device and dtype."""

import torch
from torch import Tensor


def reference_attention(
    key: Tensor, value: Tensor, rate: Tensor, offsets: Tensor, past: Tensor, window: int, lag: int
) -> Tensor:
    # Queries go in blocks of `window`, so that memory grows with the length and not its square.
    lengths = offsets.diff()
    counts = -(-lengths // window)  # each student's blocks
    student = torch.repeat_interleave(counts)  # [blocks]
    block = torch.arange(len(student), device=key.device) - (counts.cumsum(0) - counts)[student]
    queries = min(int(lengths.max()), window)
    behind = window if counts.max() > 1 else 0  # keys before a block's first query
    time = block[:, None] * window + torch.arange(-behind, queries, device=key.device)
    real = (time >= 0) & (time < lengths[student, None])  # [blocks, keys]
    rows = (offsets[student, None] + time) * real
    k = key[rows].unflatten(2, (len(rate), -1)).transpose(1, 2)  # [blocks, heads, keys, size]
    v = value[rows].unflatten(2, (len(rate), -1)).transpose(1, 2)
    gap = (time[0, behind:, None] - time[0]).to(key.dtype)  # [queries, keys]
    asks = real[:, behind:] & (time[:, behind:] >= past[student, None])  # [blocks, queries]
    seen = ((gap >= lag) & (gap < window) & real[:, None] & asks[..., None])[:, None]

    def softmax(scores: Tensor) -> Tensor:
        return scores.masked_fill(~seen, torch.finfo(scores.dtype).min).softmax(-1) * seen

    scores = k[:, :, behind:] @ k.mT / k.shape[-1] ** 0.5  # [blocks, heads, queries, keys]
    with torch.no_grad():  # the context-aware distance: the gap, times the attention paid since
        since = softmax(scores).flip(-1).cumsum(-1).flip(-1).roll(-1, -1) * (gap > 0)
        distance = (gap.abs() * since).sqrt()
    decay = (-rate[:, None, None] * distance).exp()
    read = softmax(scores * decay) @ v  # [blocks, heads, queries, size]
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
