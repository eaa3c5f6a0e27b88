"""A model made of tag embeddings, a backbone and a head."""

import math
from typing import Any

import torch

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.fast.fused import FusedMemory
from deepirt.models.backbones import Lstm, Memory
from deepirt.models.contract import Model, Prediction, State, reshaped
from deepirt.models.heads import IrtHead, PlainHead, TagHead
from deepirt.models.layers import Dropout, TagEmbedding
from deepirt.models.penalties import Penalties
from deepirt.models.stepper import MemoryStepper, Tables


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

    def _is_made_of(self, *kinds: type) -> bool:
        """A subclass that changes the arithmetic is left to the general paths."""
        parts = type(self.backbone) in kinds and type(self.head) in kinds
        return parts and type(self).forward is Composed.forward and type(self).loss is Composed.loss

    def _is_plain_memory(self) -> bool:
        return self._is_made_of(Memory, PlainHead, IrtHead)

    def replayable(self) -> bool:
        return self._is_made_of(Memory, Lstm, PlainHead, IrtHead, TagHead)

    def fused(self) -> FusedMemory | None:
        extras = (
            self.dropout.dropped
            or self.penalties
            or not all(w.requires_grad for w in self.parameters())
        )
        return FusedMemory(self) if self._is_plain_memory() and not extras else None

    def stepper(self) -> MemoryStepper | None:
        if not self._is_plain_memory():
            return None
        memory, head, bias = self.backbone, self.head, self.head.readout_bias.item()
        squash = math.tanh if head.ability_tanh else float

        def tables(wrong: Batch, right: Batch) -> Tables:
            key, gates = (
                self.keys(wrong.questions),
                [torch.cat(memory.gates(b.answers)) for b in (wrong, right)],
            )
            return memory.attend(key), head.of_key(key), head.difficulty(key), gates

        return MemoryStepper(
            tables,
            memory.first,
            head.from_read,
            head.readout,
            lambda u: head.scale * squash(u + bias),
        )

    def ask(self, questions: Bags, state: State | None = None) -> Prediction:
        key = self.keys(questions)
        knowledge = self.backbone.read(key, state)  # [students, questions, width]
        question = torch.arange(len(key)).repeat(len(knowledge))
        return reshaped(self.head(knowledge.flatten(0, 1), key, question), *knowledge.shape[:2])
