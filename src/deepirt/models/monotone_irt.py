"""A memory model in which no ability falls after a right answer or rises after a wrong one.

Every cell starts at 0, and a write moves it a share w e of the way to +1 or to −1, so it stays
between them and moves with the answer. Ability reads the cells through weights that are not
negative and functions that increase, so it moves with them. Difficulty does not move.
"""

import torch
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_number
from deepirt.fast.fused import FusedMonotone
from deepirt.models.backbones import check_sizes
from deepirt.models.contract import Model, Prediction, State, reshaped
from deepirt.models.layers import Dense, Shrinkage, TagEmbedding, glorot
from deepirt.models.stepper import MemoryStepper, Tables
from deepirt.ops.dense import dense
from deepirt.ops.memory import memory_scan


class MonotoneIRT(Model):
    """The shrinkages are prior precisions: of an item's embedding and its difficulty about its
    skills', and of a skill's embedding about zero."""

    prefers = "both"
    difficulty_scale = 3.0  # at one learning rate, difficulties travel further than embeddings
    mask: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        N: int = 64,
        d: int = 16,
        d_k: int = 32,
        features: int = 16,
        init_sd: float = 0.1,
        item_shrinkage: float = 30.0,
        difficulty_shrinkage: float = 1.5,
        skill_shrinkage: float = 3.0,
    ) -> None:
        super().__init__(vocabulary)
        check_sizes(N=N, d=d, features=features, d_k=d_k or 0)
        for name in "init_sd", "item_shrinkage", "difficulty_shrinkage", "skill_shrinkage":
            check_number(f"model.{name}", self.arguments[name])
        self.sizes = [N, features, d, d]
        self.keys = TagEmbedding(vocabulary.size, d_k, init_sd)  # column 0 is the difficulty
        self.layer = Dense(d_k, sum(self.sizes))  # attention, features' bias, gates if wrong, right
        # Difficulty may steer the gates only. Elsewhere, it would be amplified past its shrinkage.
        self.register_buffer("mask", torch.ones_like(self.layer.weight), False)
        self.mask[0, : N + features] = 0
        self.from_read = nn.Parameter(glorot(d, features))
        self.readout = nn.Parameter(glorot(features, 1).flatten())
        self.easiness = nn.Parameter(torch.zeros(1))
        items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
        precisions = torch.tensor(
            [[item_shrinkage if items else skill_shrinkage], [skill_shrinkage]]
        ).repeat(1, d_k)
        precisions[:, 0] = torch.tensor([difficulty_shrinkage * self.difficulty_scale**2, 0])
        self.shrink = Shrinkage(vocabulary, precisions)
        with torch.no_grad():
            self.keys.weight[: items + 1], self.keys.weight[:, 0] = (
                0,
                0,
            )  # an item starts as its skills
            self.layer.bias[-2 * d :] = torch.linspace(-2, 2, d).repeat(2)  # cells slow to fast

    def tables(self, questions: Bags) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For each question: attention, the features' bias, difficulty, and gates [2, d]."""
        key = self.keys(questions)
        attention, bias, *gates = dense(key, self.layer.weight * self.mask, self.layer.bias).split(
            self.sizes, 1
        )
        difficulty = self.difficulty_scale * key[:, 0] - self.easiness
        return attention.softmax(1), bias, difficulty, torch.stack(gates, 1).sigmoid()

    def head(self, reads: Tensor, bias: Tensor, difficulty: Tensor, question: Tensor) -> Prediction:
        # A new student's ability is 0 on every item, which pins the scale of difficulty.
        readout = self.readout.abs()
        ability = dense(reads, self.from_read.abs(), bias, "tanh", question, readout)
        ability = ability - (bias.tanh() @ readout).index_select(0, question)
        difficulty = difficulty.index_select(0, question)
        return Prediction(ability - difficulty, (), ability, difficulty)

    def memory(self, state: State | None) -> Tensor:
        return state[0] if state else self.readout.new_zeros(1, self.sizes[0], self.sizes[2])

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        weight, bias, difficulty, gates = self.tables(batch.questions)
        erase, add = gates.flatten(0, 1), _toward(gates).flatten(0, 1)
        answer = 2 * batch.question + batch.correct.long()
        reads, memory = memory_scan(
            weight, erase, add, self.memory(state), batch.question, answer, batch.offsets
        )
        return self.head(reads, bias, difficulty, batch.question)._replace(state=(memory,))

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch) + self.shrink(self.keys, batch.questions, batch)

    def ask(self, questions: Bags, state: State | None = None) -> Prediction:
        weight, bias, difficulty, _ = self.tables(questions)
        reads = weight @ self.memory(state)  # [students, questions, d]
        question = torch.arange(len(weight)).repeat(len(reads))
        return reshaped(
            self.head(reads.flatten(0, 1), bias, difficulty, question), *reads.shape[:2]
        )

    def fused(self) -> FusedMonotone | None:
        return FusedMonotone(self) if type(self) is MonotoneIRT else None

    def replayable(self) -> bool:
        return type(self) is MonotoneIRT

    def stepper(self) -> MemoryStepper | None:
        def tables(wrong: Batch, right: Batch) -> Tables:
            weight, bias, difficulty, gates = self.tables(wrong.questions)
            offset = difficulty + bias.tanh() @ self.readout.abs()
            return weight, bias, offset, list(torch.stack([gates[0], _toward(gates)[0]], 1))

        head = self.from_read.abs(), self.readout.abs()
        return (
            MemoryStepper(tables, self.memory(None), *head) if type(self) is MonotoneIRT else None
        )


def _toward(gates: Tensor) -> Tensor:
    """The add vectors: −e after a wrong answer, and +e after a right one."""
    return torch.stack([-gates[:, 0], gates[:, 1]], 1)
