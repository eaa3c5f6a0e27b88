"""A memory model in which no ability falls after a right answer or rises after a wrong one.

Every cell starts at 0, and a write moves it a share w e of the way to +1 or to −1, so it stays
between them and moves with the answer. Ability reads the cells through weights that are not
negative and functions that increase, so it moves with them. Difficulty does not move.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_number
from deepirt.models.contract import Known, Model, Prediction, State, for_every_pair
from deepirt.models.layers import Dense, Shrinkage, TagEmbedding, check_sizes, glorot
from deepirt.ops.dense import dense
from deepirt.ops.memory import memory_scan


class Tables(NamedTuple):
    """All that depends on the question alone."""

    weight: Tensor  # attention w: [questions, N]
    bias: Tensor  # the features' bias c: [questions, features]
    difficulty: Tensor  # [questions]
    erase: Tensor  # the gate e after a wrong and after a right answer: [questions, 2, d]
    add: Tensor  # −e and +e: [questions, 2, d]


class MonotoneIRT(Model):
    """
    Args:
        N: Memory slots.
        d: Cells in a slot.
        d_k: The size of a tag's embedding.
        features: Units between the read and the ability.
        init_sd: How widely skills' embeddings start.
        item_shrinkage: The prior precision of an item's embedding about its skills'.
        difficulty_shrinkage: That of its difficulty about theirs.
        skill_shrinkage: That of a skill's embedding about zero.
    """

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
        check_sizes(N=N, d=d, features=features, d_k=d_k)
        check_number("model.init_sd", init_sd)
        check_number("model.item_shrinkage", item_shrinkage)
        check_number("model.difficulty_shrinkage", difficulty_shrinkage)
        check_number("model.skill_shrinkage", skill_shrinkage)
        self.sizes = [N, features, d, d]  # attention, features' bias, gates if wrong and if right
        self.keys = TagEmbedding(vocabulary.size, d_k, init_sd)  # column 0 is the difficulty
        self.layer = Dense(d_k, sum(self.sizes))
        # Difficulty may steer the gates only. Elsewhere, it would be amplified past its shrinkage.
        self.register_buffer("mask", torch.ones_like(self.layer.weight), persistent=False)
        self.mask[0, : N + features] = 0
        self.from_read = nn.Parameter(glorot(d, features))  # W
        self.readout = nn.Parameter(glorot(features, 1).flatten())  # v
        self.easiness = nn.Parameter(torch.zeros(1))

        items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
        precisions = torch.empty(2, d_k)  # of an item's row, and of a skill's
        precisions[0] = item_shrinkage if items else skill_shrinkage
        precisions[1] = skill_shrinkage
        precisions[0, 0] = difficulty_shrinkage * self.difficulty_scale**2
        precisions[1, 0] = 0
        self.shrink = Shrinkage(vocabulary, precisions)
        with torch.no_grad():
            self.keys.weight[: items + 1] = 0  # an item starts as its skills
            self.keys.weight[:, 0] = 0
            self.layer.bias[-2 * d :] = torch.linspace(-2, 2, d).repeat(2)  # cells slow to fast

    def tables(self, questions: Bags) -> Tables:
        key = self.keys(questions)  # [questions, d_k]
        projected = dense(key, self.layer.weight * self.mask, self.layer.bias)
        attention, bias, if_wrong, if_right = projected.split(self.sizes, 1)
        difficulty = self.difficulty_scale * key[:, 0] - self.easiness
        erase = torch.stack([if_wrong, if_right], 1).sigmoid()
        add = torch.stack([-erase[:, 0], erase[:, 1]], 1)
        return Tables(attention.softmax(1), bias, difficulty, erase, add)

    def head(self, read: Tensor, tables: Tables, question: Tensor) -> Prediction:
        # ability = |v| · (tanh(|W| r + c) − tanh c). So a new student's is 0 on every item, which
        # pins the scale of difficulty.
        readout = self.readout.abs()
        with_read = dense(read, self.from_read.abs(), tables.bias, "tanh", question, readout)
        when_new = tables.bias.tanh() @ readout  # [questions]
        ability = with_read - when_new.index_select(0, question)  # [steps]
        difficulty = tables.difficulty.index_select(0, question)  # [steps]
        return Prediction(ability - difficulty, (), ability, difficulty)

    def memory(self, state: State | None) -> Tensor:
        """The cells m: [students, N, d]."""
        slots, _, cells, _ = self.sizes
        return state[0] if state else self.readout.new_zeros(1, slots, cells)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        tables = self.tables(batch.questions)
        erase = tables.erase.flatten(0, 1)  # [2 × questions, d]
        add = tables.add.flatten(0, 1)
        answer = 2 * batch.question + batch.correct.long()  # [steps], into those
        # Each step reads r = Σ_i w_i m_i, and its answer y = ±1 then writes
        # m_i = m_i + w_i e (y − m_i): equations 5, 10 and 11 of Deep-IRT, with a = y e.
        read, memory = memory_scan(
            tables.weight, erase, add, self.memory(state), batch.question, answer, batch.offsets
        )
        prediction = self.head(read, tables, batch.question)
        return prediction._replace(state=(memory,))

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch) + self.shrink(self.keys, batch.questions, batch)

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        tables = self.tables(questions)
        reads = tables.weight @ self.memory(state)  # [students, questions, d]
        return for_every_pair(lambda read, question: self.head(read, tables, question), reads)

    def replayable(self) -> bool:
        return True
