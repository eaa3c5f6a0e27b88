"""The default optimizer: Adam in the form that suits the weights' device."""

from collections.abc import Iterable, Sequence

import torch
from torch import nn

from deepirt.errors import check_number
from deepirt.ops.adam.optimizer import Adam
from deepirt.ops.adam.optimizer_gpu import GpuAdam
from deepirt.ops.runtime.dispatch import is_fusable


def make_adam(
    parameters: Iterable[nn.Parameter],
    lr: float = 0.003,
    betas: Sequence[float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> torch.optim.Optimizer:
    """Takes the arguments of torch.optim.AdamW, and takes the same steps."""
    check_number("optimizer.lr", lr)
    check_number("optimizer.eps", eps)
    check_number("optimizer.weight_decay", weight_decay)
    first, second = betas
    for beta in betas:
        check_number("optimizer.betas", beta, below=1)
    weights = list(parameters)
    options = {"lr": lr, "betas": (first, second), "eps": eps, "weight_decay": weight_decay}
    if all(is_fusable(weight) and weight.is_contiguous() for weight in weights):
        return Adam(weights, **options)
    if all(weight.is_cuda and weight.dtype == torch.float32 for weight in weights):
        return GpuAdam(weights, **options)
    return torch.optim.AdamW(weights, lr, (first, second), eps, weight_decay)
