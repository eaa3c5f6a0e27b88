"""The memory scan in plain torch, for any device and dtype."""

import torch
from torch import Tensor


def reference_scan(
    weight: Tensor,
    erase: Tensor,
    add: Tensor,
    memory: Tensor,
    question: Tensor,
    answer: Tensor,
    offsets: Tensor,
) -> tuple[Tensor, Tensor]:
    """`memory_scan` as the paper writes it."""
    step, real = padded_steps(offsets)  # [students, T]
    memory = memory.expand(len(step), -1, -1)  # [students, N, d]
    attention = weight[question[step]] * real[..., None]  # padding writes with a weight of 0
    weights = attention[..., None].unbind(1)  # T of [students, N, 1]
    erases = erase[answer[step]][:, :, None].unbind(1)  # T of [students, 1, d]
    adds = add[answer[step]][:, :, None].unbind(1)
    reads = []
    for w, e, a in zip(weights, erases, adds, strict=True):
        reads.append((w * memory).sum(1))  # equation 5
        memory = memory * (1 - w * e)  # equation 10
        memory = memory + w * a  # equation 11
    return torch.stack(reads, 1)[real], memory


def padded_steps(offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Each student's steps as a rectangle [students, T], and which of its cells are real."""
    longest = int(offsets.diff().max())
    step = offsets[:-1, None] + torch.arange(longest, device=offsets.device)
    real = step < offsets[1:, None]
    return step * real, real
