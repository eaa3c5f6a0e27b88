"""The memory scan of DKVMN and Deep-IRT: read, then write, at each of a student's steps."""

import torch
from torch import Tensor

from deepirt.ops.launch import has_triton, is_fusable
from deepirt.ops.memory_cpu import FusedScan


def memory_scan(
    weight: Tensor,
    erase: Tensor,
    add: Tensor,
    memory: Tensor,
    question: Tensor,
    answer: Tensor,
    offsets: Tensor,
) -> tuple[Tensor, Tensor]:
    """Returns what each step reads [steps, d] and each student's last memory [students, N, d].

    weight: [questions, N], looked up by `question` [steps].
    erase, add: [answers, d], looked up by `answer` [steps].
    memory: [students, N, d], or [1, N, d] where all start alike.
    offsets: [students + 1]; student s owns the steps from offsets[s] up to offsets[s + 1].
    """
    if is_fusable(weight):
        return FusedScan.apply(weight, erase, add, memory, question, answer, offsets)
    if has_triton(weight):
        from deepirt.ops.memory_triton import TritonScan

        tables = (x.float() for x in (weight, erase, add, memory))
        return TritonScan.apply(*tables, question, answer, offsets)
    return reference_scan(weight, erase, add, memory, question, answer, offsets)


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
