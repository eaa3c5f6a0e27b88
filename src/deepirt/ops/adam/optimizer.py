"""Adam with decoupled weight decay, and gradient clipping folded into its step.

Its state is that of torch.optim.AdamW, as `GpuAdam`'s is, so a checkpoint resumes on any device.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.collate import distinct
from deepirt.ops import adam
from deepirt.ops.adam import Gradient
from deepirt.ops.runtime.launch import array, count_parts

LAZY_ROWS = 10_000  # a longer table is updated only in the rows that a batch uses
_COST = 8  # multiply-adds that one weight's update is worth


def is_lazy(table: Any) -> bool:
    return len(table) > LAZY_ROWS


class _Arrays(NamedTuple):
    """A weight and its moments as the kernel takes them, each [rows, columns]."""

    weight: ndarray
    mean: ndarray
    square: ndarray
    every_row: ndarray
    address: int

    @staticmethod
    def of(weight: Tensor, mean: Tensor, square: Tensor) -> "_Arrays":
        rows = len(weight) if weight.dim() > 1 else 1
        views = [x.view(rows, -1).numpy() for x in (weight.detach(), mean, square)]
        return _Arrays(views[0], views[1], views[2], np.arange(rows), weight.data_ptr())


class Adam(torch.optim.Optimizer):
    """For contiguous float32 weights on a CPU. `max_norm` bounds the norm of all gradients."""

    def __init__(self, parameters: Iterable[nn.Parameter], **options: Any) -> None:
        # With "fused", torch puts the step counts on the device when a GPU loads this state.
        super().__init__(parameters, options | {"fused": True, "steps": 0})
        self.max_norm = math.inf
        self._arrays: dict[Tensor, _Arrays] = {}
        self._places = np.empty(0, np.int32)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self.descend([self._from_autograd(group["params"]) for group in self.param_groups])
        return loss

    def descend(self, gradients: Sequence[Sequence[Gradient]]) -> None:
        """One step, from the gradients of each parameter group."""
        squares = sum(adam.sum_of_squares(x.values) for own in gradients for x in own)
        clip = min(self.max_norm / (math.sqrt(squares) + 1e-6), 1)
        for group, own in zip(self.param_groups, gradients, strict=True):
            group["steps"] += 1
            numbers = _numbers(group, clip)
            for gradient in own:
                self._update(gradient, numbers)

    def moments(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The moving mean of a weight's gradient, and of its square."""
        state = self.state[weight]
        if not state:
            state["exp_avg"] = torch.zeros(weight.shape)
            state["exp_avg_sq"] = torch.zeros(weight.shape)
        return state["exp_avg"], state["exp_avg_sq"]

    def lend(self, weight: Tensor, mean: Tensor, square: Tensor) -> None:
        """Lets `descend` update a tensor that is no parameter, whose moments the caller keeps."""
        self._arrays[weight] = _Arrays.of(weight, mean, square)

    def state_dict(self) -> dict[str, Any]:
        # A count for each group is quicker to keep than torch's count for each weight.
        for group in self.param_groups:
            for weight in group["params"]:
                if self.state.get(weight):
                    self.state[weight]["step"] = torch.tensor(float(group["steps"]))
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._arrays.clear()
        for group in self.param_groups:
            counts = [self.state.get(weight, {}).get("step", 0) for weight in group["params"]]
            group["steps"] = int(max(counts))

    def _update(self, gradient: Gradient, numbers: ndarray) -> None:
        arrays = self._arrays.get(gradient.weight)
        if arrays is None or arrays.address != gradient.weight.data_ptr():
            arrays = _Arrays.of(gradient.weight, *self.moments(gradient.weight))
            self._arrays[gradient.weight] = arrays
        if gradient.rows is None:
            values = gradient.values.reshape(arrays.weight.shape)
            rows = arrays.every_row
            only_these_rows = True
        else:
            values = gradient.values
            rows = gradient.rows
            only_these_rows = is_lazy(arrays.weight)
        size = values.size if only_these_rows else arrays.weight.size
        adam.update(
            count_parts(_COST * size),
            arrays.weight,
            arrays.mean,
            arrays.square,
            values,
            rows,
            only_these_rows,
            numbers,
        )

    def _from_autograd(self, weights: Sequence[Tensor]) -> list[Gradient]:
        found = []
        for weight in weights:
            if weight.grad is not None and weight.grad.is_sparse:
                found.append(self._by_row(weight, weight.grad))
            elif weight.grad is not None:
                found.append(Gradient(weight, array(weight.grad), None))
        return found

    def _by_row(self, weight: Tensor, gradient: Tensor) -> Gradient:
        """As `coalesce`, without sorting, and without a copy where no row is repeated."""
        if len(self._places) < len(gradient):
            self._places = np.full(len(gradient), -1, np.int32)
        place = array(gradient._indices())[0].copy()
        rows = distinct(place, self._places)
        shares = np.ones(len(place), np.float32)
        offsets = np.arange(len(place) + 1)
        summed = adam.sum_by_tag(array(gradient._values()), shares, offsets, place, len(rows))
        return Gradient(weight, summed, rows)


def _numbers(group: dict[str, Any], clip: float) -> ndarray:
    """The kernel's constants, with Adam's bias corrections folded into the step size and eps."""
    beta1, beta2 = group["betas"]
    mean_correction = 1 - beta1 ** group["steps"]
    root_correction = math.sqrt(1 - beta2 ** group["steps"])
    step_size = group["lr"] * root_correction / mean_correction
    eps = group["eps"] * root_correction
    decay = 1 - group["lr"] * group["weight_decay"]
    return np.array([clip, beta1, beta2, step_size, eps, decay], np.float32)
