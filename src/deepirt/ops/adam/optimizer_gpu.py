"""`optimizer.Adam` on torch's fused kernel, with fixed shapes and no value read on the host."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class _Moving(NamedTuple):
    """What one step changes of one weight: all of it, or copies of the `rows` that it uses."""

    weight: Tensor
    mean: Tensor
    square: Tensor
    gradient: Tensor
    counted_once: Tensor  # the gradient with each row's repeats at zero, for the norm
    rows: Tensor | None


class GpuAdam(torch.optim.Optimizer):
    """Its state is that of torch.optim.AdamW. A sparse gradient updates only its own rows."""

    def __init__(self, parameters: Iterable[nn.Parameter], **options: Any) -> None:
        defaults = {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0}
        # With "fused", torch puts the step counts on the device when it loads a state.
        super().__init__(parameters, defaults | options | {"fused": True})
        self.max_norm = math.inf

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self._descend()
        return loss

    @torch.no_grad()
    def _descend(self) -> None:
        moving = {}
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    moving[weight] = self._moving(weight, weight.grad)
        norm = nn.utils.get_total_norm([x.counted_once for x in moving.values()], foreach=True)
        divisor = (norm / self.max_norm).clamp_(min=1)
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight in moving]
            adamw(
                params=[moving[weight].weight for weight in weights],
                grads=[moving[weight].gradient for weight in weights],
                exp_avgs=[moving[weight].mean for weight in weights],
                exp_avg_sqs=[moving[weight].square for weight in weights],
                max_exp_avg_sqs=[],
                state_steps=[self.state[weight]["step"] for weight in weights],
                lr=group["lr"],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                eps=group["eps"],
                weight_decay=group["weight_decay"],
                grad_scale=divisor,
                fused=True,
                amsgrad=False,
                maximize=False,
            )
        for weight, moved in moving.items():
            if moved.rows is not None:  # a row's repeats all hold the same values
                weight.index_copy_(0, moved.rows, moved.weight)
                self.state[weight]["exp_avg"].index_copy_(0, moved.rows, moved.mean)
                self.state[weight]["exp_avg_sq"].index_copy_(0, moved.rows, moved.square)

    def _moving(self, weight: Tensor, gradient: Tensor) -> _Moving:
        state = self.state[weight]
        if not state:
            state["exp_avg"] = torch.zeros_like(weight)
            state["exp_avg_sq"] = torch.zeros_like(weight)
            state["step"] = weight.new_zeros(())
        if not gradient.is_sparse:
            return _Moving(weight, state["exp_avg"], state["exp_avg_sq"], gradient, gradient, None)
        # Each row's repeats are summed in one of their places. The shape of `coalesce` would vary.
        rows = gradient._indices()[0]
        every_place = torch.arange(len(rows), device=rows.device)
        chosen = rows.new_empty(len(weight)).index_copy_(0, rows, every_place).index_select(0, rows)
        summed = torch.zeros_like(gradient._values()).index_add_(0, chosen, gradient._values())
        return _Moving(
            weight=weight.index_select(0, rows),
            mean=state["exp_avg"].index_select(0, rows),
            square=state["exp_avg_sq"].index_select(0, rows),
            gradient=summed.index_select(0, chosen),
            counted_once=summed,
            rows=rows,
        )
