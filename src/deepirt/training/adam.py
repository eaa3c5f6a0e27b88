"""Adam with decoupled weight decay, and gradient clipping folded into its step."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from deepirt.errors import check_number
from deepirt.ops import adam
from deepirt.ops.launch import count_parts, is_fusable

_COST = 8  # multiply-adds that one weight's update is worth


class Adam(torch.optim.Optimizer):
    """For float32 on a CPU. A sparse gradient updates only its own rows."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        betas: Sequence[float],
        eps: float,
        weight_decay: float,
    ) -> None:
        options = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(parameters, options | {"step": 0})
        self.max_norm = math.inf
        self._views: dict[Tensor, list[np.ndarray]] = {}

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self.param_groups[0]["params"]:
            weight.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        (group,) = self.param_groups
        jobs = [self._job(weight) for weight in group["params"] if weight.grad is not None]
        norm = math.sqrt(sum(adam.sum_of_squares(job[3]) for job in jobs))
        group["step"] += 1
        (beta1, beta2), lr = group["betas"], group["lr"]
        warm1, warm2 = 1 - beta1 ** group["step"], math.sqrt(1 - beta2 ** group["step"])
        clip, decay = min(self.max_norm / (norm + 1e-6), 1), 1 - lr * group["weight_decay"]
        numbers = np.array(
            [clip, beta1, beta2, lr * warm2 / warm1, group["eps"] * warm2, decay], np.float32
        )
        for job in jobs:
            adam.update(count_parts(_COST * job[3].size) if len(job[4]) > 1 else 1, *job, numbers)
        return loss

    def _job(self, weight: Any) -> tuple[np.ndarray, ...]:
        gradient = weight.grad
        if weight not in self._views:
            moments = self.state[weight].setdefault("moments", torch.zeros(2, *weight.shape))
            # Dense weights are seen as a few long rows, which fill vectors and split over threads.
            rows = len(weight) if gradient.is_sparse else _pieces(weight.numel())
            views = [x.numpy().reshape(rows, -1) for x in (weight.detach(), *moments)]
            self._views[weight] = [*views, np.arange(rows)]
        *views, rows = self._views[weight]
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            return *views, gradient.values().numpy(), gradient.indices().numpy()[0]
        return *views, gradient.numpy().reshape(len(rows), -1), rows


def _pieces(size: int) -> int:
    return math.gcd(size, 120) if size > 20_000 else 1


def make_adam(
    parameters: Iterable[nn.Parameter],
    lr: float = 0.003,
    betas: Sequence[float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> torch.optim.Optimizer:
    for name, value in {"lr": lr, "eps": eps, "weight_decay": weight_decay}.items():
        check_number(f"optimizer.{name}", value)
    first, second = betas
    for beta in betas:
        check_number("optimizer.betas", beta, below=1)
    weights = list(parameters)
    if all(map(is_fusable, weights)):
        return Adam(weights, lr, betas, eps, weight_decay)
    return torch.optim.AdamW(weights, lr, (first, second), eps, weight_decay)
