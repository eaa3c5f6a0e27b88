"""Prediction-consistent regularisation (Yeung and Yeung 2018), for any backbone and head."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from deepirt.data.batches import Batch
from deepirt.errors import check_number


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
        key, steps = model.keys(batch.questions), len(batch.correct)
        student = torch.repeat_interleave(batch.offsets.diff(), output_size=steps)
        watched = torch.randint(len(key), (batch.students,), device=key.device)[student]
        asked = batch.question, batch.question, watched
        before, again, other = (
            model.head(knowledge, key, question).logit
            for knowledge, question in zip(
                model.backbone.probe(key, batch, watched, model.dropout), asked, strict=True
            )
        )
        change = other.sigmoid().diff() * (student.diff() == 0)
        waviness = self.waviness_l1 * change.abs().sum() + self.waviness_l2 * change.square().sum()
        reconstruction = self.reconstruction * cross_entropy(again, batch.correct)
        return (
            cross_entropy(before, batch.correct)
            + reconstruction
            + waviness / max(steps - batch.students, 1)
        )
