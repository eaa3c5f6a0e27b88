"""An exponential moving average of the weights, which is what gets validated and kept."""

import math
from typing import Any

import torch


class Average:
    """Its state lives in the module's record, and so in the checkpoint."""

    def __init__(self, model: torch.nn.Module, epochs: float) -> None:
        self.model, self.epochs = model, epochs

    def update(self, record: dict[str, Any], elapsed: float) -> None:
        """`elapsed` is the share of an epoch since the last update."""
        if not self.epochs:
            return
        new = -math.expm1(-elapsed / self.epochs)
        mass = record["mass"] = record.get("mass", 0) * (1 - new) + new  # corrects the early bias
        average = record.setdefault("average", {})
        for name, weight in self.model.named_parameters():
            if name not in average:
                average[name] = weight.detach().clone()
            average[name] = average[name].to(weight.device).lerp_(weight.detach(), new / mass)

    def swap(self, record: dict[str, Any]) -> None:
        """In place, because the optimizer holds views of the weights."""
        for name, weight in self.model.named_parameters() if "average" in record else ():
            other = record["average"][name]
            own = weight.detach().clone()
            weight.detach().copy_(other)
            other.copy_(own)
