"""Adam with decoupled weight decay, and gradient clipping folded into its step."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.batches import distinct
from deepirt.errors import DeepIRTError, check_number
from deepirt.ops import adam
from deepirt.ops.runtime.dispatch import is_fusable
from deepirt.ops.runtime.launch import array, count_parts
from deepirt.training.adam_gpu import GpuAdam

LAZY_ROWS = 10_000  # a longer table is updated only in the rows that a batch uses
_COST = 8  # multiply-adds that one weight's update is worth


def is_lazy(table: Any) -> bool:
    return len(table) > LAZY_ROWS


class Adam(torch.optim.Optimizer):
    """For float32 on a CPU."""

    def __init__(self, parameters: Iterable[nn.Parameter], **options: Any) -> None:
        super().__init__(parameters, options | {"step": 0})
        self.max_norm = math.inf
        self._views: dict[Tensor, list[ndarray]] = {}
        self._places = np.empty(0, np.int32)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self.param_groups[0]["params"]:
            weight.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self.descend(self.gradients())
        return loss

    def gradients(self) -> list[tuple[Tensor, ndarray, ndarray | None]]:
        """What autograd left, as `descend` takes it."""
        found: list[tuple[Tensor, ndarray, ndarray | None]] = []
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None and weight.grad.is_sparse:
                found.append((weight, *self._by_row(weight.grad)))
            elif weight.grad is not None:
                found.append((weight, array(weight.grad), None))
        return found

    def _by_row(self, gradient: Tensor) -> tuple[ndarray, ndarray]:
        """As `coalesce`, without sorting, and without a copy where no row is repeated."""
        if len(self._places) < len(gradient):
            self._places = np.full(len(gradient), -1, np.int32)
        place = array(gradient._indices())[0].copy()
        rows, values = distinct(place, self._places), array(gradient._values())
        singles = np.ones(len(place), np.float32), np.arange(len(place) + 1)
        return adam.sum_by_tag(values, *singles, place, len(rows)), rows

    def descend(self, gradients: Sequence[tuple[Tensor, ndarray, ndarray | None]]) -> None:
        """Takes each weight with its gradient, and the rows that this is for unless it is whole."""
        (group,) = self.param_groups
        group["step"] += 1
        norm = math.sqrt(sum(adam.sum_of_squares(gradient) for _, gradient, _ in gradients))
        (beta1, beta2), lr = group["betas"], group["lr"]
        warm1, warm2 = 1 - beta1 ** group["step"], math.sqrt(1 - beta2 ** group["step"])
        clip, decay = min(self.max_norm / (norm + 1e-6), 1), 1 - lr * group["weight_decay"]
        numbers = np.array(
            [clip, beta1, beta2, lr * warm2 / warm1, group["eps"] * warm2, decay], np.float32
        )
        for weight, gradient, rows in gradients:
            *views, every = self._views.get(weight) or self._view(weight)
            lazy = rows is None or is_lazy(every)
            if rows is None:
                gradient, rows = gradient.reshape(len(every), -1), every
            parts = count_parts(_COST * (gradient if lazy else views[0]).size)
            adam.update(parts, *views, gradient, rows, lazy, numbers)

    def _view(self, weight: Tensor) -> list[ndarray]:
        moments = self.state[weight].setdefault("moments", torch.zeros(2, *weight.shape))
        if moments.shape[1:] != weight.shape:  # the kernel would write out of bounds
            raise DeepIRTError(
                "The run's checkpoint is from another version of deepirt. Finish the run with that "
                "version, or delete its .ckpt files to train from the start."
            )
        rows = len(weight) if weight.dim() > 1 else 1
        views = [x.numpy().reshape(rows, -1) for x in (weight.detach(), *moments)]
        return self._views.setdefault(weight, [*views, np.arange(rows)])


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
    cls: Any = torch.optim.AdamW
    if all(map(is_fusable, weights)):
        cls = Adam
    elif all(weight.is_cuda and weight.dtype == torch.float32 for weight in weights):
        cls = GpuAdam
    return cls(weights, lr=lr, betas=(first, second), eps=eps, weight_decay=weight_decay)
