"""The memory scan of DKVMN and Deep-IRT: read, then write, at each of a student's steps."""

from torch import Tensor

from deepirt.ops.memory.cpu import FusedScan
from deepirt.ops.memory.reference import reference_scan
from deepirt.ops.runtime.dispatch import has_triton, is_fusable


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
        from deepirt.ops.memory.triton import TritonScan

        tables = (x.float() for x in (weight, erase, add, memory))
        return TritonScan.apply(*tables, question, answer, offsets)
    return reference_scan(weight, erase, add, memory, question, answer, offsets)
