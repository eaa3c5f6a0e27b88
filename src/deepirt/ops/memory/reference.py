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
    """`memory_scan` as the paper writes it, for any device and dtype."""
    step, real = padded_steps(offsets)  # [students, T]
    memory = memory.expand(len(step), -1, -1)
    w = (weight[question[step]] * real[..., None])[..., None]  # padding writes with weight 0
    e, a = erase[answer[step]][:, :, None], add[answer[step]][:, :, None]
    reads = []
    for w_t, e_t, a_t in zip(w.unbind(1), e.unbind(1), a.unbind(1), strict=True):
        reads.append((w_t * memory).sum(1))  # equation 5
        memory = memory * (1 - w_t * e_t)  # equation 10
        memory = memory + w_t * a_t  # equation 11
    return torch.stack(reads, 1)[real], memory


def padded_steps(offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Each student's steps as a rectangle [students, T], and which of its cells are real."""
    step = offsets[:-1, None] + torch.arange(int(offsets.diff().max()), device=offsets.device)
    real = step < offsets[1:, None]
    return step * real, real
