"""DKVMN (Zhang et al. 2017), as section 3.1 of the Deep-IRT paper states it, with its numbers."""

import torch
from torch import Tensor, nn

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.models.contract import Known, Model, Prediction, State, for_every_pair
from deepirt.models.deep_irt import Memory
from deepirt.models.layers import Dropout, TagEmbedding, check_sizes, glorot
from deepirt.models.penalties import Penalties
from deepirt.ops.dense import dense


class PlainHead(nn.Module):
    """From the read r and the key k straight to a logit."""

    def __init__(self, width: int, d_k: int, features: int) -> None:
        super().__init__()
        feature_weight = glorot(width + d_k, features)  # W_f, kept as its halves for r and for k
        self.from_read = nn.Parameter(feature_weight[:width].clone())
        self.from_key = nn.Parameter(feature_weight[width:].clone())
        self.bias = nn.Parameter(torch.zeros(features))  # b_f
        self.readout = nn.Parameter(glorot(features, 1).flatten())  # W_p
        self.readout_bias = nn.Parameter(torch.zeros(1))  # b_p

    def of_key(self, key: Tensor) -> Tensor:
        return dense(key, self.from_key, self.bias)  # k's half of equation 6: [questions, features]

    def forward(self, read: Tensor, key: Tensor, question: Tensor) -> Prediction:
        # Equation 6, f = tanh(W_f [r, k] + b_f), and at once W_p f, so that f is never stored.
        logit = dense(read, self.from_read, self.of_key(key), "tanh", question, self.readout)
        logit = logit + self.readout_bias  # equation 7: [steps]
        return Prediction(logit, ())


class DKVMN(Model):
    """Takes the settings of `DeepIRT`, but for `ability_tanh`."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        N: int = 20,
        d: int = 50,
        d_k: int | None = None,
        d_v: int | None = None,
        features: int = 50,
        dropout: float = 0.0,
        **penalties: float,
    ) -> None:
        super().__init__(vocabulary)
        d_k = d if d_k is None else d_k
        d_v = d if d_v is None else d_v
        check_sizes(N=N, d=d, d_k=d_k, d_v=d_v, features=features)
        self.backbone = Memory(vocabulary.size, N, d_k, d_v)
        self.head = PlainHead(d_v, d_k, features)
        self.keys = TagEmbedding(vocabulary.size, d_k)  # A
        self.dropout = Dropout(dropout)
        self.penalties = Penalties(**penalties)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        key = self.keys(batch.questions)  # k: [questions, d_k]
        read, state = self.backbone(key, batch, state)  # equations 4, 5 and 8 to 11
        read = self.dropout(read)  # [steps, d_v]
        prediction = self.head(read, key, batch.question)  # equations 6 and 7
        return prediction._replace(state=state)

    def loss(self, batch: Batch) -> Tensor:
        if self.penalties:
            return self.penalties.loss_of_memory(self, batch)
        return super().loss(batch)

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        key = self.keys(questions)
        reads = self.backbone.read(key, state)
        return for_every_pair(lambda read, question: self.head(read, key, question), reads)

    def replayable(self) -> bool:
        return True
