"""ReKT (Shen et al. 2024): what a student knows of the domain, of each concept and of each
question, each kept by a forget-response-update unit."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_number
from deepirt.models.contract import Known, Model, Prediction, State, every_question, reshaped
from deepirt.models.layers import (
    Dense,
    Dropout,
    Shrinkage,
    TagEmbedding,
    by_bag,
    check_sizes,
    concepts_of,
    items_of,
)
from deepirt.models.rekt_history import Chains, Slots, Visits, visits
from deepirt.ops.fru import fru_scan

# An item's difficulty is stored at a tenth of its size. Adam's steps are then long enough for an
# item that few batches hold.
DIFFICULTY_SCALE = 10.0
INFORMATION = 0.18  # what an answer tells of a difficulty: a typical p (1 − p)


class Unit(nn.Module):
    """A state Z for each of these `tags`. At a step that has the tag, α steps after the last:

    f = σ([Z, I_α] W_1 + b_1)       forget
    R = Z f                         respond
    Z = R + tanh([R, X] W_2 + b_2)  update, with the question and its answer X

    Z starts at zero. A question with several skills has the mean of their responses.
    """

    def __init__(self, tags: range, d: int) -> None:
        super().__init__()
        self.tags = tags
        # Their rows for Z and R start at zero: Z has no bound, and random feedback blows it up.
        self.from_state = nn.Parameter(torch.zeros(2, d, d))  # of W_1 and W_2
        self.from_interval = Dense(d, d)  # the rest of W_1, and b_1
        self.from_answer = Dense(d, d)  # the rest of W_2, and b_2
        with torch.no_grad():
            self.from_interval.bias.copy_(torch.linspace(0, 3, d))  # short memories, and long ones
            self.from_answer.weight.mul_(0.3)  # a long one sums many updates

    def forward(
        self, batch: Batch, x: Tensor, intervals: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Each step's response [steps, d], from X [steps, d]."""
        offsets = batch.offsets.numpy(force=True)
        student = np.arange(batch.students).repeat(np.diff(offsets))
        slots = Slots.of(state, torch.zeros_like(x[:1]))
        found = visits(batch.questions, batch.question.numpy(force=True), student, self.tags)
        chains = Chains(found, slots, offsets)
        forget = _rows(self.from_interval(intervals), chains.gap.clip(max=len(intervals) - 1))
        update = _rows(self.from_answer(x), chains.step)
        chain_offsets = torch.from_numpy(chains.offsets).to(x.device)
        first = _rows(slots.z, chains.slot)
        response, last = fru_scan(forget, update, self.from_state, first, chain_offsets)
        after = () if self.training else chains.slots_after(last).as_state(batch.students)
        return _by_step(response, chains, len(x)), after

    def respond(self, questions: Bags, chosen: Tensor, intervals: Tensor, state: State) -> Tensor:
        """The response to each student's `chosen` questions as their next: [pairs, d]."""
        student = np.arange(len(chosen)).repeat(chosen.shape[1])
        slots = Slots.of(state, torch.zeros_like(intervals[:1]))
        found = visits(questions, chosen.flatten().numpy(), student, self.tags)
        forget = _rows(self.from_interval(intervals), slots.age.clip(max=len(intervals) - 1))
        response = slots.z * (slots.z @ self.from_state[0] + forget).sigmoid()
        return _by_step(_rows(response, slots.find(found.key)), found, chosen.numel())


class ReKT(Model):
    """
    Args:
        d: The width of embeddings and states.
        intervals: How many gaps between visits have an embedding. Longer ones share the last.
        dropout: The share of X, and of the output network's activations, that training drops.
        item_shrinkage: The prior precision of each item's embedding.
        difficulty_shrinkage: That of its difficulty.
        difficulty_noise: Training adds noise to a difficulty, of this share of its standard error.
            Otherwise the network learns to trust those of rare items, which are fitted to the
            very answers that it predicts.
    """

    prefers = "both"
    state_grows = True
    ask_cost = 8
    noise_sd: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 64,
        intervals: int = 200,
        dropout: float = 0.3,
        item_shrinkage: float = 30_000.0,
        difficulty_shrinkage: float = 1.5,
        difficulty_noise: float = 0.8,
    ) -> None:
        super().__init__(vocabulary)
        check_sizes(d=d, intervals=intervals)
        check_number("model.item_shrinkage", item_shrinkage)
        check_number("model.difficulty_shrinkage", difficulty_shrinkage)
        check_number("model.difficulty_noise", difficulty_noise)
        self.d = d
        # With one kind of tag, that is the concept, and there is nothing for questions.
        self.items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
        self.question = TagEmbedding(self.items, d + 1, sd=0)  # Q, and the difficulty
        concepts = vocabulary.size - self.items
        self.concept = TagEmbedding(concepts, 2 * d)  # C, and its variation V
        self.result = nn.Parameter(0.3 * torch.randn(2, d))
        self.intervals = nn.Parameter(torch.zeros(intervals, d))  # I
        of_item = [item_shrinkage] * d + [difficulty_shrinkage * DIFFICULTY_SCALE**2]
        self.shrink = Shrinkage(vocabulary, torch.tensor([of_item, [0] * (d + 1)]))
        answers = 1 / self.shrink.per_answer  # [Q + 1]
        noise_sd = difficulty_noise * (difficulty_shrinkage + INFORMATION * answers).rsqrt()
        noise_sd[0] = 0  # stands for every unseen item
        self.register_buffer("noise_sd", noise_sd, persistent=False)
        levels = [range(1), range(self.items + 1, vocabulary.size + 1), range(1, self.items + 1)]
        self.units: Any = nn.ModuleList(Unit(tags, d) for tags in levels if tags)
        self.dropout = Dropout(dropout)
        width = (len(self.units) + 1) * d
        self.predict = nn.Sequential(
            self.dropout, Dense(width, d), nn.ReLU(), self.dropout, Dense(d, 1)
        )

    def embed(self, questions: Bags) -> Tensor:
        """E = Q + C + difficulty × V: [questions, d]."""
        concept, variation = self.concept(concepts_of(questions, self.items)).chunk(2, 1)
        if not self.items:
            return concept
        items = items_of(questions, self.items)
        question, stored = self.question(items).split(self.d, 1)
        difficulty = DIFFICULTY_SCALE * stored  # [questions, 1]
        if self.training:
            sd = by_bag((self.noise_sd[items.tag] * items.share)[:, None], items)
            difficulty = difficulty + sd * torch.randn_like(sd)
        return question + concept + difficulty * variation

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        """The state is three tensors for each unit. See `Slots.as_state`."""
        e = self.embed(batch.questions).index_select(0, batch.question)  # [steps, d]
        x = self.dropout(e + self.result.index_select(0, batch.correct.long()))
        responses = []
        after: State = ()
        for n, unit in enumerate(self.units):
            response, own = unit(batch, x, self.intervals, _of_unit(state, n))
            responses.append(response)
            after += own
        logit = self.predict(torch.cat([*responses, e], 1))[:, 0]  # [steps]
        return Prediction(logit, after)

    def loss(self, batch: Batch) -> Tensor:
        items = items_of(batch.questions, self.items)
        return super().loss(batch) + self.shrink(self.question, items, batch)

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        return self.ask_each(questions, state, every_question(questions, state))

    def ask_each(self, questions: Bags, state: State | None, chosen: Tensor) -> Prediction:
        e = self.embed(questions).index_select(0, chosen.flatten())
        responses = [
            unit.respond(questions, chosen, self.intervals, _of_unit(state, n))
            for n, unit in enumerate(self.units)
        ]
        logit = self.predict(torch.cat([*responses, e], 1))[:, 0]
        return reshaped(Prediction(logit, ()), *chosen.shape)

    def state_size(self) -> int:
        return min(self.vocabulary.size, 500) * self.d  # few students meet more tags than that


def _of_unit(state: State | None, n: int) -> State:
    return state[3 * n : 3 * n + 3] if state else ()


def _rows(table: Tensor, index: ndarray) -> Tensor:
    return table.index_select(0, torch.from_numpy(index).to(table.device))


def _by_step(response: Tensor, rows: Visits | Chains, steps: int) -> Tensor:
    """The mean response of each step's tags."""
    step = torch.from_numpy(rows.step).to(response.device)
    share = torch.from_numpy(rows.share).to(response)
    total = response.new_zeros(steps, response.shape[1])
    return total.index_add_(0, step, response * share[:, None])
