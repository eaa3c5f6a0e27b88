"""Deep-IRT (Yeung 2019, section 3): a key-value memory read out as ability and difficulty.

Equation numbers are the paper's. A batch lists each distinct question and answer once, so what
depends on those alone is computed once, and each step looks it up by `batch.question` or
`batch.answer`.
"""

import torch
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_choice
from deepirt.models.contract import Known, Model, Prediction, State, for_every_pair
from deepirt.models.layers import Dense, Dropout, TagEmbedding, check_sizes, gaussian, glorot
from deepirt.models.penalties import Penalties
from deepirt.ops.dense import dense
from deepirt.ops.memory import memory_scan


class Memory(nn.Module):
    """Section 3.1: N latent concepts, and what a student knows of each. DKVMN shares it."""

    def __init__(self, tags: int, N: int, d_k: int, d_v: int) -> None:
        super().__init__()
        self.keys = gaussian(d_k, N)  # the key memory M^k
        self.first = gaussian(1, N, d_v)  # the value memory M^v of a new student
        self.values = TagEmbedding(2 * tags, d_v)  # B
        self.erase = Dense(d_v, d_v, "sigmoid")
        self.add = Dense(d_v, d_v, "tanh")

    def attend(self, key: Tensor) -> Tensor:
        return (key @ self.keys).softmax(1)  # equation 4, w: [questions, N]

    def gates(self, answers: Bags) -> tuple[Tensor, Tensor]:
        value = self.values(answers)  # v: [answers, d_v]
        erase = self.erase(value)  # equation 8, e: [answers, d_v]
        add = self.add(value)  # equation 9, a: [answers, d_v]
        return erase, add

    def forward(self, key: Tensor, batch: Batch, state: State | None) -> tuple[Tensor, State]:
        weight = self.attend(key)
        erase, add = self.gates(batch.answers)
        memory = state[0] if state else self.first  # [students, N, d_v]
        # At each of a student's steps, in this order:
        #   r   = Σ_i w_i M_i           equation 5
        #   M_i = M_i (1 − w_i e)       equation 10
        #   M_i = M_i + w_i a           equation 11
        # To change these three, copy the loop in ops/memory/reference.py and call that.
        read, memory = memory_scan(
            weight, erase, add, memory, batch.question, batch.answer, batch.offsets
        )
        return read, (memory,)  # r: [steps, d_v]

    def read(self, key: Tensor, state: State | None) -> Tensor:
        """Equation 5 for every student and question: [students, questions, d_v]."""
        memory = state[0] if state else self.first
        return self.attend(key) @ memory


class IrtHead(nn.Module):
    """Section 3.2: the ability network and the difficulty network. DKT-IRT shares it."""

    def __init__(self, width: int, d_k: int, features: int, ability_tanh: bool) -> None:
        super().__init__()
        check_choice("model.ability_tanh", ability_tanh, [True, False])
        self.ability_tanh = ability_tanh
        self.scale = 3.0
        feature_weight = glorot(width + d_k, features)  # W_f, kept as its halves for r and for k
        self.from_read = nn.Parameter(feature_weight[:width].clone())
        self.from_key = nn.Parameter(feature_weight[width:].clone())
        self.bias = nn.Parameter(torch.zeros(features))  # b_f
        self.readout = nn.Parameter(glorot(features, 1).flatten())  # W_θ
        self.readout_bias = nn.Parameter(torch.zeros(1))  # b_θ
        self.difficulty_weight = nn.Parameter(glorot(d_k, 1).flatten())  # W_β
        self.difficulty_bias = nn.Parameter(torch.zeros(1))  # b_β

    def of_key(self, key: Tensor) -> Tensor:
        return dense(key, self.from_key, self.bias)  # k's half of equation 6: [questions, features]

    def difficulty(self, key: Tensor) -> Tensor:
        beta = key @ self.difficulty_weight + self.difficulty_bias
        return beta.tanh()  # equation 13, β: [questions]

    def forward(self, read: Tensor, key: Tensor, question: Tensor) -> Prediction:
        # Equation 6, f = tanh(W_f [r, k] + b_f), and at once W_θ f, so that f is never stored.
        theta = dense(read, self.from_read, self.of_key(key), "tanh", question, self.readout)
        theta = theta + self.readout_bias  # [steps]
        if self.ability_tanh:
            theta = theta.tanh()  # equation 12
        ability = self.scale * theta
        difficulty = self.difficulty(key).index_select(0, question)  # [steps]
        logit = ability - difficulty  # equation 14: p = σ(3θ − β)
        return Prediction(logit, (), ability, difficulty)


class DeepIRT(Model):
    """
    Args:
        N: Memory slots.
        d: The default of both `d_k` and `d_v`.
        d_k: The size of a key.
        d_v: The size of a slot's value.
        features: The size of f in equation 6.
        ability_tanh: Whether equation 12 has its tanh, which the authors' code leaves out.
        dropout: The share of the read r that training drops.
        penalties: The weights of `Penalties`, none by default.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        N: int = 20,
        d: int = 50,
        d_k: int | None = None,
        d_v: int | None = None,
        features: int = 50,
        ability_tanh: bool = True,
        dropout: float = 0.0,
        **penalties: float,
    ) -> None:
        super().__init__(vocabulary)
        d_k = d if d_k is None else d_k
        d_v = d if d_v is None else d_v
        check_sizes(N=N, d=d, d_k=d_k, d_v=d_v, features=features)
        self.backbone = Memory(vocabulary.size, N, d_k, d_v)
        self.head = IrtHead(d_v, d_k, features, ability_tanh)
        self.keys = TagEmbedding(vocabulary.size, d_k)  # A
        self.dropout = Dropout(dropout)
        self.penalties = Penalties(**penalties)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        key = self.keys(batch.questions)  # k: [questions, d_k]
        read, state = self.backbone(key, batch, state)  # equations 4, 5 and 8 to 11
        read = self.dropout(read)  # [steps, d_v]
        prediction = self.head(read, key, batch.question)  # equations 6 and 12 to 14
        return prediction._replace(state=state)

    def loss(self, batch: Batch) -> Tensor:
        if self.penalties:
            return self.penalties.loss_of_memory(self, batch)
        return super().loss(batch)  # equation 15

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        key = self.keys(questions)
        reads = self.backbone.read(key, state)
        return for_every_pair(lambda read, question: self.head(read, key, question), reads)

    def replayable(self) -> bool:
        return True
