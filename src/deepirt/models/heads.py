"""Heads turn knowledge [steps, width] and the question's key [questions, d_k] into a prediction."""

import torch
from torch import Tensor, nn

from deepirt.errors import check_choice
from deepirt.models.contract import Prediction
from deepirt.models.layers import glorot
from deepirt.ops.dense import dense
from deepirt.ops.lookup import lookup_dot


class PlainHead(nn.Module):
    """Equations 6 and 7."""

    scale, ability_tanh = 1.0, False

    def __init__(self, width: int, d_k: int, features: int) -> None:
        super().__init__()
        both = glorot(width + d_k, features)  # W_f, split by what it multiplies
        self.from_read, self.from_key = (nn.Parameter(w.clone()) for w in both.split([width, d_k]))
        self.bias = nn.Parameter(torch.zeros(features))
        self.readout = nn.Parameter(glorot(features, 1).flatten())
        self.readout_bias = nn.Parameter(torch.zeros(1))

    def of_key(self, key: Tensor) -> Tensor:
        return dense(key, self.from_key, self.bias)  # once for each distinct question

    def unit(self, knowledge: Tensor, key: Tensor, question: Tensor) -> Tensor:
        unit = dense(knowledge, self.from_read, self.of_key(key), "tanh", question, self.readout)
        return unit + self.readout_bias

    def difficulty(self, key: Tensor) -> Tensor:
        return key.new_zeros(len(key))

    def forward(self, knowledge: Tensor, key: Tensor, question: Tensor) -> Prediction:
        return Prediction(self.unit(knowledge, key, question), ())


class IrtHead(PlainHead):
    """The ability and difficulty networks of section 3.2."""

    scale = 3.0  # equation 14

    def __init__(self, width: int, d_k: int, features: int, ability_tanh: bool) -> None:
        super().__init__(width, d_k, features)
        check_choice("model.ability_tanh", ability_tanh, [True, False])
        self.ability_tanh = ability_tanh
        self.difficulty_weight = nn.Parameter(glorot(d_k, 1).flatten())
        self.difficulty_bias = nn.Parameter(torch.zeros(1))

    def difficulty(self, key: Tensor) -> Tensor:
        return torch.addmv(self.difficulty_bias, key, self.difficulty_weight).tanh()  # equation 13

    def forward(self, knowledge: Tensor, key: Tensor, question: Tensor) -> Prediction:
        theta = self.unit(knowledge, key, question)
        ability = self.scale * (theta.tanh() if self.ability_tanh else theta)  # equation 12
        difficulty = self.difficulty(key).index_select(0, question)
        return Prediction(ability - difficulty, (), ability, difficulty)  # equation 14


class TagHead(nn.Module):
    """DKT's output layer, of which only the row asked for is computed: the key is that row."""

    def forward(self, knowledge: Tensor, key: Tensor, question: Tensor) -> Prediction:
        return Prediction(lookup_dot(knowledge, key, question), ())
