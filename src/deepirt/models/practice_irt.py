"""Practice IRT: p_correct = σ(ability − difficulty), with an ability that knows practice and time.

A step's history gives evidence e, which never falls when an earlier answer is made right, and
context c, which no result changes: attempts, gaps, and the questions themselves. Then

    ability = offset(c) + gain(c) · [e, tanh(|W| e + bias(c))],  with gain(c) > 0.

Context may do anything, so a failed attempt can teach and time can make a student forget. Evidence
passes only through increasing functions, so making an earlier answer right in place of wrong never
lowers a later prediction. docs/practice.md has the proof.
"""

from collections.abc import Mapping

import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch, Sequences
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_choice, check_number
from deepirt.models.contract import Known, Prediction, State, reshaped
from deepirt.models.history import HistoryModel
from deepirt.models.layers import Dropout, TagEmbedding, by_bag, check_sizes, gaussian
from deepirt.models.slots import WIDTH, KeyValueMemory
from deepirt.ops.history.layout import CONTEXT, EVIDENCE
from deepirt.ops.lstm import lstm_scan

E = len(EVIDENCE)
C = len(CONTEXT)
RATING = EVIDENCE.index("overall_rating")
MOST_GAIN = 2.0  # logits for each standard deviation of a signal
FEW_ANSWERS = 20  # items with fewer share one embedding, though each has its own difficulty
MEMORY = 16
RECALL_DROPOUT = 0.2  # with slots, which give the network more to overfit
LAST_KEY, RECALL, SLOTS = 3, 4, 5  # the parts of a state that follow the traces


class PracticeIRT(HistoryModel):
    """
    Args:
        monotone: False gives up the guarantee for accuracy. Evidence then also steers the offset,
            gains and biases, W may be negative, and an LSTM recalls the earlier answers.
        d_k: The size of a question's embedding.
        hidden: The units that context passes through.
        mixes: The columns of W.
        memory: The size of that LSTM, or None for the usual one.
        slots: Gives the freed model a key-value memory with so many slots as well. A question
            then also reads what is recalled directly, through weights of its own.
        item_shrinkage: The prior precision of an item's embedding about its skills'.
        skill_shrinkage: That of a skill's embedding about zero.
    """

    measures_difficulty = True
    row: Tensor
    precision: Tensor
    most_gain: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        monotone: bool = True,
        d_k: int = 12,
        hidden: int = 48,
        mixes: int = 8,
        memory: int | None = None,
        slots: int | None = None,
        item_shrinkage: float = 30.0,
        skill_shrinkage: float = 10.0,
    ) -> None:
        super().__init__(vocabulary)
        check_choice("model.monotone", monotone, [True, False])
        if monotone and (memory is not None or slots is not None):
            raise DeepIRTError("Only the freed model has a memory. Add model.monotone=false.")
        self.monotone = monotone
        self.memory = MEMORY if memory is None else memory
        check_sizes(d_k=d_k, hidden=hidden, mixes=mixes, memory=self.memory)
        check_number("model.item_shrinkage", item_shrinkage)
        check_number("model.skill_shrinkage", skill_shrinkage)

        # Each tag's row of embeddings, and the share of its prior that each answer carries.
        answers = [vocabulary.items[item] for item in vocabulary.item_tags]
        answers += [vocabulary.skills[skill] for skill in vocabulary.skill_tags]
        counts = torch.tensor([0, *answers])  # [Q + 1]
        is_skill = torch.arange(len(counts)) > self.items
        has_row = is_skill | (counts >= FEW_ANSWERS)
        shrinkage = torch.where(is_skill, float(skill_shrinkage), float(item_shrinkage))
        self.register_buffer("row", has_row * has_row.cumsum(0), persistent=False)
        self.register_buffer("precision", has_row * shrinkage / counts.clip(1), persistent=False)
        self.keys = TagEmbedding(int(has_row.sum()), d_k)

        known = C + 2 * d_k
        if not monotone:
            known += E + self.memory
            self.to_gates = nn.Linear(d_k, 2 * 4 * self.memory)  # if wrong, and if right
            self.recurrent = gaussian(self.memory, 4 * self.memory)
        self.slots = None
        if slots is not None:
            check_sizes(slots=slots)
            known += WIDTH
            self.slots = KeyValueMemory(d_k, slots)
            self.dropout = Dropout(RECALL_DROPOUT)
            self.to_readout = gaussian(d_k, self.memory + WIDTH, sd=0.3)
        self.sizes = [1, E + mixes, mixes]  # offset, gains, biases
        self.to_hidden = gaussian(known, hidden, sd=(3 * known) ** -0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(hidden))
        self.to_terms = gaussian(hidden, sum(self.sizes), sd=0.1 * (3 * hidden) ** -0.5)
        self.terms_bias = nn.Parameter(torch.zeros(sum(self.sizes)))
        self.mixing = gaussian(E, mixes, sd=0.02)  # W
        self.register_buffer("most_gain", torch.full((E + mixes, 1), MOST_GAIN), persistent=False)

        with torch.no_grad():
            self.keys.weight[self.row[~is_skill]] = 0  # an item starts as its skills
            _, gain, _ = self.terms_bias.split(self.sizes)
            gain[:E] = -5.3  # all but shut
            gain[E:] = -3.2

    def prepare(self, data: Sequences, train: Part) -> Mapping[str, ndarray]:
        """Training starts near plain IRT, whose ability is the student's overall rating."""
        prepared = super().prepare(data, train)
        if self.scale[RATING]:
            offset, gain, _ = self.terms_bias.detach().split(self.sizes)
            offset[0] = self.center[RATING]
            gain[RATING] = torch.logit(1 / self.scale[RATING] / MOST_GAIN, eps=0.05)
        return prepared

    def embed(self, questions: Bags) -> Tensor:
        """[questions, d_k]. Row 0 stands for every tag that is rare or unseen."""
        row = self.row[questions.tag] * questions.own
        return self.keys(questions._replace(tag=row))

    def ability(self, features: Tensor, key: Tensor, last_key: Tensor, *recall: Tensor) -> Tensor:
        """[steps], from the features, and the embeddings of this question and the one before."""
        evidence, context = features.split_with_sizes([E, C], 1)  # [steps, E], [steps, C]
        if self.monotone:
            known = torch.cat([context, key, last_key], 1)
            mixing = self.mixing.abs()
        else:
            known = torch.cat([features, key, last_key, *recall], 1)
            mixing = self.mixing
        hidden = torch.addmm(self.hidden_bias, known, self.to_hidden).relu()  # [steps, hidden]
        terms = torch.addmm(self.terms_bias, hidden, self.to_terms)
        offset, gain, bias = terms.split_with_sizes(self.sizes, 1)
        mixed = torch.addmm(bias, evidence, mixing).tanh()  # [steps, mixes]
        signals = torch.cat([evidence, mixed], 1)  # [steps, E + mixes]
        if self.slots:
            offset = offset + (key @ self.to_readout * torch.cat(recall, 1)).sum(1, keepdim=True)
        # offset + Σ MOST_GAIN σ(gain) signal, as one product, which is quickest for a live student.
        return torch.addmm(offset, gain.sigmoid() * signals, self.most_gain).squeeze(1)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        seen = self.follow(batch, state)
        keys = self.embed(batch.questions)  # [questions, d_k]
        key = keys.index_select(0, batch.question)  # [steps, d_k]
        last_key = key.roll(1, 0)
        last_key[batch.offsets[:-1]] = state[LAST_KEY] if state else 0
        after = (*seen.state, key[batch.offsets[1:] - 1])
        if self.monotone:
            ability = self.ability(seen.features, key, last_key)
        else:
            gates = self.to_gates(keys).view(-1, 4 * self.memory)  # [2 × questions, 4 × memory]
            answer = 2 * batch.question + batch.correct.long()  # [steps], into those
            cells = state[RECALL] if state else key.new_zeros(batch.students, 2, self.memory)
            recall, cells = lstm_scan(gates, self.recurrent, cells, answer, batch.offsets)
            after = (*after, cells)
            if self.slots:
                read, memory = self.slots(keys, batch, state[SLOTS] if state else None)
                recall = self.dropout(torch.cat([recall, read], 1))
                after = (*after, memory)
            ability = self.ability(seen.features, key, last_key, recall)
        return Prediction(ability - seen.difficulty, after, ability, seen.difficulty)

    def loss(self, batch: Batch) -> Tensor:
        tag = batch.questions.tag
        squares = self.keys.rows(self.row[tag]).square().sum(1)  # [tags]
        prior = by_bag(self.precision[tag] * squares / 2, batch.questions)  # [questions]
        return super().loss(batch) + batch.mean(prior.index_select(0, batch.question))

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        seen = self.peek(questions, state, inputs or {})  # a row for each student and question
        students = len(state[0]) if state else 1
        keys = self.embed(questions)
        key = keys.repeat(students, 1)
        carried = [state[LAST_KEY] if state else torch.zeros_like(key[:1])]
        if not self.monotone:
            carried.append(state[RECALL][:, 0] if state else key.new_zeros(1, self.memory))
        for_each = [part.repeat_interleave(questions.size, 0) for part in carried]
        if self.slots:
            for_each.append(self.slots.read(keys, state[SLOTS] if state else None))
        ability = self.ability(seen.features, key, *for_each)
        asked = Prediction(ability - seen.difficulty, (), ability, seen.difficulty)
        return reshaped(asked, students, questions.size)
