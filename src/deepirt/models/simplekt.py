"""simpleKT (Liu et al. 2023): Rasch embeddings and ordinary dot-product attention."""

import torch
from torch import Tensor, nn

from deepirt.data.vocabulary import Vocabulary
from deepirt.models.layers import Dropout, check_sizes
from deepirt.models.padded import IdEmbedding, Padded, PaddedModel
from deepirt.models.sakt import Block


def sinusoids(steps: int, d: int) -> Tensor:
    """The positions of Vaswani et al. (2017): [steps, d]."""
    column = torch.arange(d)
    angle = torch.arange(steps)[:, None] / 10_000 ** ((column - column % 2) / d)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())


class SimpleKT(PaddedModel):
    """
    Args:
        d: The width of embeddings and layers.
        heads: Attention heads.
        blocks: Layers of attention.
        d_ff: The width of the feed-forward layers, and of the two that predict.
        dropout: The share of activations that training drops.
        window: See `PaddedModel`.
        stride: See `PaddedModel`.
    """

    takes_candidates = True
    position: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 64,
        heads: int = 4,
        blocks: int = 1,
        d_ff: int = 64,
        dropout: float = 0.1,
        window: int = 200,
        stride: int | None = None,
    ) -> None:
        super().__init__(vocabulary, window=window, stride=stride)
        check_sizes(d=d, heads=heads, blocks=blocks, d_ff=d_ff, window=window)
        self.concept = IdEmbedding(self.n_skills, d, sd=0.5)  # z, about as large as the positions
        self.result = IdEmbedding(2, d, sd=0.5)  # r
        # With one kind of tag, that is the concept, and there is no Rasch term.
        self.has_items = vocabulary.tag == "both"
        if self.has_items:
            self.variation = IdEmbedding(self.n_skills, d, sd=0.5)  # v
            self.difficulty = IdEmbedding(self.n_items, d, sd=0)  # m
        self.register_buffer("position", sinusoids(window, d), persistent=False)
        self.blocks = nn.ModuleList(
            Block(d, heads, d_ff, dropout, tied=True) for _ in range(blocks)
        )
        self.predict = nn.Sequential(
            nn.Linear(2 * d, d_ff),
            nn.ReLU(),
            Dropout(dropout),
            nn.Linear(d_ff, d_ff),
            nn.ReLU(),
            nn.Linear(d_ff, 1),
        )

    def forward(self, batch: Padded) -> Tensor:  # type: ignore[override]
        position = self.position[batch.position]
        z = batch.mean_of_skills(self.concept)  # [students, T, d]
        x = z
        if self.has_items:
            m = self.difficulty(batch.item) * ~batch.unseen[..., None]
            x = z + m * batch.mean_of_skills(self.variation)  # the question: z + m ⊙ v
        y = z + self.result(batch.correct) + position  # the interaction
        h = x + position
        for block in self.blocks:  # questions are the queries and keys, and interactions the values
            h = block(h, h, y, batch.visible)
        return self.predict(torch.cat([h, x], 2))[..., 0]
