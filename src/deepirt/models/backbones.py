"""Backbones turn a student's earlier answers into a vector of knowledge for each step."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch
from deepirt.errors import check_count
from deepirt.models.contract import State
from deepirt.models.layers import Dense, Dropout, TagEmbedding, gaussian, glorot
from deepirt.ops.lstm import lstm_scan
from deepirt.ops.memory import memory_scan

MAX_SIZE = 4096  # far above the paper's 200, and below a slip that would exhaust memory


class Memory(nn.Module):
    """The key-value memory of section 3.1."""

    def __init__(self, tags: int, N: int, d_k: int, d_v: int) -> None:
        super().__init__()
        self.keys = gaussian(d_k, N)
        self.first = gaussian(1, N, d_v)
        self.values = TagEmbedding(2 * tags, d_v)
        self.erase = Dense(d_v, d_v, "sigmoid")
        self.add = Dense(d_v, d_v, "tanh")

    def attend(self, key: Tensor) -> Tensor:
        return (key @ self.keys).softmax(1)  # equation 4: [questions, N]

    def gates(self, answers: Bags) -> tuple[Tensor, Tensor]:
        """They depend on the tag and the answer alone, so each distinct one is computed once."""
        value = self.values(answers)
        return self.erase(value), self.add(value)  # equations 8 and 9: [answers, d_v]

    def forward(self, key: Tensor, batch: Batch, state: State | None) -> tuple[Tensor, State]:
        (erase, add), memory = self.gates(batch.answers), state[0] if state else self.first
        reads, memory = memory_scan(
            self.attend(key), erase, add, memory, batch.question, batch.answer, batch.offsets
        )
        return reads, (memory,)

    def probe(self, key: Tensor, batch: Batch, watched: Tensor, dropout: Dropout) -> list[Tensor]:
        """Knowledge of each step's question before and after it, and of `watched` after it."""
        # Two more reads follow each step, with gates of zero, which write nothing.
        erase, add = (F.pad(gate, (0, 0, 1, 0)) for gate in self.gates(batch.answers))
        question = torch.stack([batch.question, batch.question, watched], 1).flatten()
        answer = F.pad(batch.answer[:, None] + 1, (0, 2)).flatten()
        reads, _ = memory_scan(
            self.attend(key), erase, add, self.first, question, answer, 3 * batch.offsets
        )
        before, *after = reads.unflatten(0, (-1, 3)).unbind(1)
        return [dropout(before), *after]

    def read(self, key: Tensor, state: State | None) -> Tensor:
        """Equation 5 for every student and question: [students, questions, d_v]."""
        return self.attend(key) @ (state[0] if state else self.first)


class Lstm(nn.Module):
    """DKT's LSTM. Its input is one-hot, so the input weights are a table of gates by answer."""

    def __init__(self, tags: int, d: int) -> None:
        super().__init__()
        self.inputs = TagEmbedding(2 * tags, 4 * d)
        self.weight = nn.Parameter(glorot(d, 4 * d))
        # The forget gate starts open, so that early gradients reach far back.
        self.bias = nn.Parameter(torch.tensor([0.0, 1.0, 0.0, 0.0]).repeat_interleave(d))

    def _state(self, state: State | None, students: int) -> Tensor:
        return state[0] if state else self.weight.new_zeros(students, 2, len(self.weight))

    def forward(self, key: Tensor, batch: Batch, state: State | None) -> tuple[Tensor, State]:
        inputs, first = self.inputs(batch.answers) + self.bias, self._state(state, batch.students)
        hidden, last = lstm_scan(inputs, self.weight, first, batch.answer, batch.offsets)
        return hidden, (last,)

    def probe(self, key: Tensor, batch: Batch, watched: Tensor, dropout: Dropout) -> list[Tensor]:
        hidden, (last,) = self(key, batch, None)
        steps = len(hidden)
        following = torch.arange(1, steps + 1, device=key.device)
        following[batch.offsets[1:] - 1] = torch.arange(steps, steps + len(last), device=key.device)
        after = torch.cat([hidden, last[:, 0]]).index_select(0, following)
        return [dropout(hidden), after, after]  # dropout's noise would count as wavering

    def read(self, key: Tensor, state: State | None) -> Tensor:
        return self._state(state, 1)[:, :1].expand(-1, len(key), -1)


def check_sizes(**sizes: int | None) -> None:
    for name, size in sizes.items():
        if size is not None or name not in ("d_k", "d_v"):
            check_count(f"model.{name}", size, most=MAX_SIZE)
