"""Says which implementation of an operation suits a tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

_references_only = ContextVar("references_only", default=False)


@contextmanager
def references() -> Iterator[None]:
    """Within this, every operation on tensors takes its plain torch reference, on any device."""
    token = _references_only.set(True)
    try:
        yield
    finally:
        _references_only.reset(token)


def is_fusable(tensor: Tensor) -> bool:
    """Whether the Numba kernels take this tensor."""
    if _references_only.get() or torch.is_autocast_enabled("cpu"):
        return False
    return tensor.is_cpu and tensor.dtype == torch.float32


def has_triton(tensor: Tensor) -> bool:
    """Whether the Triton kernels take this tensor. They work in float32, whatever is outside."""
    if _references_only.get():
        return False
    return tensor.is_cuda and tensor.dtype != torch.float64 and _is_triton_installed()


@cache
def triton_problem() -> str | None:
    """None if a Triton kernel really launches on a CUDA GPU, and otherwise a clause saying why."""
    if not torch.cuda.is_available():
        return "torch finds no CUDA GPU"
    if not _is_triton_installed():
        return "Triton is not installed"
    try:
        from deepirt.ops.runtime.triton_probe import launch_probe

        launch_probe(torch.device("cuda"))
    except Exception as error:  # no C compiler, no Python.h, an old driver or card, and more
        return f"Triton cannot launch: {short_cause(error)}"
    return None


def short_cause(error: Exception) -> str:
    """An error in one line. Triton's compiler quotes the source first, and ends on the cause."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    quotes_source = type(error).__name__ == "CompilationError"
    return lines[-1 if quotes_source else 0].strip().rstrip(".")[:200]


@cache
def _is_triton_installed() -> bool:
    return find_spec("triton") is not None
