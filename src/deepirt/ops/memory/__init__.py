"""The memory scan of DKVMN and Deep-IRT: read, then write, at each of a student's steps."""

from typing import Any

import numpy as np
from torch import Tensor

from deepirt.ops.memory.cpu import FusedScan
from deepirt.ops.memory.reference import reference_scan
from deepirt.ops.runtime.dispatch import has_triton, is_fusable
from deepirt.ops.runtime.proof import ProvenKernel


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
    args = weight, erase, add, memory, question, answer, offsets
    if has_triton(weight):
        starts, slots, width = memory.shape
        return on_gpu((slots, width, starts == 1), *args)
    if is_fusable(weight):
        return FusedScan.apply(*args)
    return reference_scan(*args)


def _triton_scan(*args: Tensor) -> Any:
    from deepirt.ops.memory.triton import TritonScan

    return TritonScan.apply(*args)


def _example(rng: np.random.Generator, slots: int, width: int, shared: bool) -> list[Any]:
    """Three students: with more than a chunk of steps, with one step, and with just a chunk."""
    weight = rng.dirichlet(np.ones(slots), size=4)
    erase = rng.random((5, width))
    add = rng.uniform(-1, 1, (5, width))
    memory = rng.normal(size=(1 if shared else 3, slots, width))
    question = rng.integers(4, size=20)
    answer = rng.integers(5, size=20)
    return [weight, erase, add, memory, question, answer, np.array([0, 11, 12, 20])]


on_gpu = ProvenKernel("the memory scan", _triton_scan, reference_scan, _example)
