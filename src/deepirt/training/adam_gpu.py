"""`training.adam.Adam` on torch's fused kernel, with fixed shapes and no value read on the host."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class GpuAdam(torch.optim.Optimizer):
    """Its state is that of torch.optim.AdamW. A sparse gradient updates only its own rows."""

    def __init__(self, parameters: Iterable[nn.Parameter], **options: Any) -> None:
        super().__init__(parameters, options | {"fused": True})  # step counts load onto the device
        self.max_norm = math.inf

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self._descend()
        return loss

    @torch.no_grad()
    def _descend(self) -> None:
        (group,), found, distinct, taken = self.param_groups, [], [], []
        for weight in group["params"]:
            if (gradient := weight.grad) is None:
                continue
            if not (state := self.state[weight]):
                state["exp_avg"], state["exp_avg_sq"] = weight.new_zeros(2, *weight.shape)
                state["step"] = weight.new_zeros(())
            moving = whole = weight, state["exp_avg"], state["exp_avg_sq"]
            if gradient.is_sparse:
                rows = gradient._indices()[0]
                summed, gradient = _sum_repeats(rows, gradient._values(), len(weight))
                moving = tuple(x.index_select(0, rows) for x in whole)
                taken += [(x, rows, part) for x, part in zip(whole, moving, strict=True)]
            distinct.append(summed if weight.grad.is_sparse else gradient)
            found.append((moving[0], gradient, *moving[1:], state["step"]))
        norm = nn.utils.get_total_norm(distinct, foreach=True)
        weights, gradients, means, squares, steps = map(list, zip(*found, strict=True))
        adamw(
            *(weights, gradients, means, squares, [], steps),
            **{name: group[name] for name in ("lr", "eps", "weight_decay")},
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            grad_scale=(norm / self.max_norm).clamp_(min=1),  # which divides the gradients
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        for x, rows, part in taken:
            x.index_copy_(0, rows, part)  # a row's repeats all hold the same values


def _sum_repeats(rows: Tensor, values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Each row's sum: in one of its places, and in all. The shape of `coalesce` would vary."""
    places = rows.new_empty(size).index_copy_(0, rows, torch.arange(len(rows), device=rows.device))
    chosen = places.index_select(0, rows)
    summed = torch.zeros_like(values).index_add_(0, chosen, values)
    return summed, summed.index_select(0, chosen)
