"""The smallest Triton kernel. Its first launch needs the driver, a C compiler and Python.h."""

import torch
import triton
import triton.language as tl


@triton.jit
def _add_one(cell: tl.tensor) -> None:
    tl.store(cell, tl.load(cell) + 1)


def launch_probe(device: torch.device) -> None:
    cell = torch.zeros(1, device=device)
    _add_one[1,](cell)
    if cell.item() != 1:
        raise RuntimeError("a kernel ran and wrote nothing")
