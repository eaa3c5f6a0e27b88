"""DKT (Piech et al. 2015): an LSTM over one-hot answers, with an output for each tag."""

import torch
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.models.contract import Known, Model, Prediction, State, cross_entropy, for_every_pair
from deepirt.models.layers import Dropout, TagEmbedding, check_sizes, glorot
from deepirt.models.penalties import Penalties
from deepirt.ops.lookup import lookup_dot
from deepirt.ops.lstm import lstm_scan


class Lstm(nn.Module):
    """Its input x is one-hot, so W_x x is a row of a table. DKT-IRT shares it."""

    def __init__(self, tags: int, d: int) -> None:
        super().__init__()
        self.inputs = TagEmbedding(2 * tags, 4 * d)  # W_x, for the gates i, f, g and o
        self.weight = nn.Parameter(glorot(d, 4 * d))  # W_h
        # The forget gate starts open, so that early gradients reach far back.
        self.bias = nn.Parameter(torch.tensor([0.0, 1.0, 0.0, 0.0]).repeat_interleave(d))

    def start(self, state: State | None, students: int) -> Tensor:
        """The hidden state h and the cell c: [students, 2, d]."""
        return state[0] if state else self.weight.new_zeros(students, 2, len(self.weight))

    def forward(self, batch: Batch, state: State | None) -> tuple[Tensor, State]:
        from_answer = self.inputs(batch.answers) + self.bias  # [answers, 4d]
        start = self.start(state, batch.students)
        # Each of a student's steps is predicted from h, and then:
        #   i, f, g, o = W_x x + W_h h + b
        #   c = σ(f) c + σ(i) tanh(g)
        #   h = σ(o) tanh(c)
        # To change these, copy the loop in ops/lstm/reference.py and call that.
        hidden, last = lstm_scan(from_answer, self.weight, start, batch.answer, batch.offsets)
        return hidden, (last,)  # h before each step: [steps, d]

    def read(self, questions: int, state: State | None) -> Tensor:
        """h for every student and question: [students, questions, d]."""
        return self.start(state, 1)[:, :1].expand(-1, questions, -1)


class TagHead(nn.Module):
    """The output layer y = σ(W_y h + b_y), of which only the row asked for is computed."""

    def forward(self, hidden: Tensor, key: Tensor, question: Tensor) -> Prediction:
        logit = lookup_dot(hidden, key, question)  # [steps]
        return Prediction(logit, ())


class DKT(Model):
    """
    Args:
        d: Hidden units.
        dropout: The share of h that training drops before the output layer.
        penalties: The weights of `Penalties`, which make it DKT+.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 100,
        dropout: float = 0.75,
        **penalties: float,
    ) -> None:
        super().__init__(vocabulary)
        check_sizes(d=d)
        self.backbone = Lstm(vocabulary.size, d)
        self.head = TagHead()
        self.keys = TagEmbedding(vocabulary.size, d + 1)  # each tag's row of W_y, and its b_y
        self.dropout = Dropout(dropout)
        self.penalties = Penalties(**penalties)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        key = self.keys(batch.questions)  # [questions, d + 1]
        hidden, state = self.backbone(batch, state)
        hidden = self.dropout(hidden)  # [steps, d]
        prediction = self.head(hidden, key, batch.question)
        return prediction._replace(state=state)

    def loss(self, batch: Batch) -> Tensor:
        if self.penalties:
            return self.penalties.loss_of_lstm(self, batch)
        return cross_entropy(self(batch).logit, batch)

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        key = self.keys(questions)
        hiddens = self.backbone.read(len(key), state)
        return for_every_pair(lambda hidden, question: self.head(hidden, key, question), hiddens)

    def replayable(self) -> bool:
        return True
