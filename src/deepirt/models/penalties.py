"""Prediction-consistent regularisation (Yeung and Yeung 2018), for any backbone and head."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from deepirt.data.batches import Batch, owners
from deepirt.errors import check_number
from deepirt.models.contract import cross_entropy


@dataclass(frozen=True)
class Penalties:
    reconstruction: float = 0.0  # the question just answered should be predicted as it went
    waviness_l1: float = 0.0  # predictions should change little from step to step
    waviness_l2: float = 0.0

    def __post_init__(self) -> None:
        for name, weight in vars(self).items():
            check_number(f"model.{name}", weight)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def loss(self, model: Any, batch: Batch) -> Tensor:
        """Waviness is a mean over tags. Each student watches one, drawn from the batch's."""
        key, student = model.keys(batch.questions), owners(batch.offsets, len(batch.correct))
        drawn = torch.randint(2**31, (batch.students,), device=key.device)
        watched = (drawn % (batch.question.max() + 1))[student]  # padding may follow the last one
        asked = batch.question, batch.question, watched
        before, again, other = (
            model.head(knowledge, key, question).logit
            for knowledge, question in zip(
                model.backbone.probe(key, batch, watched, model.dropout), asked, strict=True
            )
        )
        follows = F.pad(student.diff() == 0, (1, 0)).float()
        change = F.pad(other.sigmoid().diff(), (1, 0)) * follows
        waviness = self.waviness_l1 * change.abs() + self.waviness_l2 * change.square()
        return (
            cross_entropy(before, batch)
            + self.reconstruction * cross_entropy(again, batch)
            + batch.mean(waviness) / batch.mean(follows).clamp(min=1e-9)
        )
