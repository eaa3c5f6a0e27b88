"""Prediction-consistent regularisation (Yeung and Yeung 2018), for a memory or an LSTM."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from deepirt.data.batches import Batch, owners
from deepirt.errors import check_number
from deepirt.models.contract import cross_entropy
from deepirt.ops.memory import memory_scan


@dataclass(frozen=True)
class Penalties:
    """Added to the cross-entropy of the model's own `forward`. They read its keys, its backbone's
    knowledge after each answer, and its head.

    Waviness is a mean over tags. It is sampled: each student watches one of the batch's questions.
    """

    reconstruction: float = 0.0  # the question just answered should be predicted as it went
    waviness_l1: float = 0.0  # predictions should change little from step to step
    waviness_l2: float = 0.0

    def __post_init__(self) -> None:
        for name, weight in vars(self).items():
            check_number(f"model.{name}", weight)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def loss_of_memory(self, model: Any, batch: Batch) -> Tensor:
        memory = model.backbone
        key = model.keys(batch.questions)
        watched = _watched(batch, model.dropout.training)
        # Two more reads follow each step. Their gates are a row of zeros, which writes nothing.
        erase, add = (F.pad(gate, (0, 0, 1, 0)) for gate in memory.gates(batch.answers))
        question = torch.stack([batch.question, batch.question, watched], 1).flatten()
        answer = F.pad(batch.answer[:, None] + 1, (0, 2)).flatten()
        reads, _ = memory_scan(
            memory.attend(key), erase, add, memory.first, question, answer, 3 * batch.offsets
        )
        _, same_read, watched_read = reads.unflatten(0, (-1, 3)).unbind(1)  # each [steps, d_v]
        again = model.head(same_read, key, batch.question).logit
        other = model.head(watched_read, key, watched).logit
        return self._total(model(batch).logit, again, other, batch)

    def loss_of_lstm(self, model: Any, batch: Batch) -> Tensor:
        # The hidden states are taken as `forward` computes them, which saves a second scan.
        outputs = []
        with model.backbone.register_forward_hook(lambda _, __, output: outputs.append(output)):
            logit = model(batch).logit
        before, (last,) = outputs[-1]
        # What follows a step is the next one's hidden state, or the student's last.
        steps = len(before)
        following = torch.arange(1, steps + 1, device=logit.device)
        ends = torch.arange(steps, steps + batch.students, device=logit.device)
        following[batch.offsets[1:] - 1] = ends
        after = torch.cat([before, last[:, 0]]).index_select(0, following)  # [steps, d]
        key = model.keys(batch.questions)
        again = model.head(after, key, batch.question).logit
        other = model.head(after, key, _watched(batch, model.dropout.training)).logit
        return self._total(logit, again, other, batch)

    def _total(self, logit: Tensor, again: Tensor, other: Tensor, batch: Batch) -> Tensor:
        """`again` is for the question just answered, and `other` for the watched one: [steps]."""
        student = owners(batch.offsets, len(logit))
        follows = F.pad(student.diff() == 0, (1, 0)).float()  # 0 at each student's first step
        change = F.pad(other.sigmoid().diff(), (1, 0)) * follows
        waviness = self.waviness_l1 * change.abs() + self.waviness_l2 * change.square()
        return (
            cross_entropy(logit, batch)
            + self.reconstruction * cross_entropy(again, batch)
            + batch.mean(waviness) / batch.mean(follows).clamp(min=1e-9)
        )


def _watched(batch: Batch, at_random: bool) -> Tensor:
    """The question that each step's student watches: [steps]. It is random while dropout is."""
    if at_random:
        drawn = torch.randint(2**31, (batch.students,), device=batch.question.device)
    else:
        drawn = torch.arange(batch.students, device=batch.question.device)
    questions = batch.question.max() + 1  # padding may follow the last one
    return (drawn % questions)[owners(batch.offsets, len(batch.correct))]
