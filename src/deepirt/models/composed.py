"""A model made of tag embeddings, a backbone and a head."""

from typing import Any

import torch

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.models.backbones import Memory
from deepirt.models.contract import Model, Prediction, State, reshaped
from deepirt.models.fused import FusedMemory
from deepirt.models.heads import IrtHead, PlainHead
from deepirt.models.layers import Dropout, TagEmbedding
from deepirt.models.penalties import Penalties
from deepirt.models.stepper import MemoryStepper


class Composed(Model):
    def __init__(
        self,
        vocabulary: Vocabulary,
        d_k: int,
        backbone: Any,
        head: Any,
        dropout: float,
        **penalties: float,
    ) -> None:
        super().__init__(vocabulary)
        self.keys, self.penalties = TagEmbedding(vocabulary.size, d_k), Penalties(**penalties)
        self.backbone, self.dropout, self.head = backbone, Dropout(dropout), head

    def loss(self, batch: Batch) -> torch.Tensor:
        return self.penalties.loss(self, batch) if self.penalties else super().loss(batch)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        key = self.keys(batch.questions)  # [questions, d_k]
        knowledge, state = self.backbone(key, batch, state)  # [steps, width]
        return self.head(self.dropout(knowledge), key, batch.question)._replace(state=state)

    def fused(self) -> FusedMemory | None:
        # A subclass that changes the arithmetic is left to autograd.
        same = type(self).forward is Composed.forward and type(self).loss is Composed.loss
        parts = type(self.backbone) is Memory and type(self.head) in (PlainHead, IrtHead)
        whole = all(weight.requires_grad for weight in self.parameters())
        return (
            FusedMemory(self)
            if same and parts and whole and not (self.dropout.dropped or self.penalties)
            else None
        )

    def stepper(self) -> MemoryStepper | None:
        parts = type(self.backbone) is Memory and type(self.head) in (PlainHead, IrtHead)
        return MemoryStepper(self) if parts and type(self).forward is Composed.forward else None

    def ask(self, questions: Bags, state: State | None = None) -> Prediction:
        key = self.keys(questions)
        knowledge = self.backbone.read(key, state)  # [students, questions, width]
        question = torch.arange(len(key)).repeat(len(knowledge))
        return reshaped(self.head(knowledge.flatten(0, 1), key, question), *knowledge.shape[:2])
