"""A small key-value memory, as in DKVMN, that the freed Practice IRT can read."""

import torch
from torch import Tensor, nn

from deepirt.data.batches import Batch
from deepirt.models.layers import gaussian
from deepirt.ops.memory import memory_scan

WIDTH = 16  # of a slot


class KeyValueMemory(nn.Module):
    """An answer moves the slots that its question attends to toward a target, so that it tells on
    related skills too."""

    start: Tensor

    def __init__(self, d_k: int, slots: int) -> None:
        super().__init__()
        self.keys = gaussian(d_k, slots, sd=1.0)
        self.register_buffer("start", torch.zeros(1, slots, WIDTH), persistent=False)
        self.to_write = nn.Linear(d_k, 2 * 2 * WIDTH)  # if wrong, and if right: a rate and a target
        with torch.no_grad():
            rate, target = self.to_write.bias.view(2, 2, WIDTH).unbind(1)
            rate[:] = torch.linspace(-2, 2, WIDTH)  # slow cells, and quick ones
            target[:] = torch.tensor([[-1], [1]])

    def forward(self, keys: Tensor, batch: Batch, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """From the questions' `keys`, what each step reads [steps, WIDTH], and the last memory."""
        rate, target = self.to_write(keys).view(-1, 2, WIDTH).unbind(1)  # [2 × questions, WIDTH]
        erase = rate.sigmoid()
        add = erase * target.tanh()
        answer = 2 * batch.question + batch.correct.long()
        memory = self.start if memory is None else memory
        weight = self.attention(keys)
        return memory_scan(weight, erase, add, memory, batch.question, answer, batch.offsets)

    def read(self, keys: Tensor, memory: Tensor | None) -> Tensor:
        """What each student would read at each question: [students × questions, WIDTH]."""
        memory = self.start if memory is None else memory
        return (self.attention(keys) @ memory).flatten(0, 1)

    def attention(self, keys: Tensor) -> Tensor:
        return (keys @ self.keys).softmax(1)  # [questions, slots]
