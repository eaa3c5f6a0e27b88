"""SAKT (Pandey and Karypis 2019): the next exercise attends to the earlier interactions."""

from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.vocabulary import Vocabulary
from deepirt.models.layers import Dropout, check_heads, check_sizes
from deepirt.models.padded import IdEmbedding, Padded, PaddedModel


class Block(nn.Module):
    """Attention to the earlier steps, then a feed-forward layer. simpleKT shares it.

    With `tied`, queries and keys have the same projection.
    """

    def __init__(self, d: int, heads: int, d_ff: int, dropout: float, tied: bool = False) -> None:
        super().__init__()
        check_heads(d, heads)
        self.heads = heads
        self.key = nn.Linear(d, d)
        self.query = None if tied else nn.Linear(d, d)
        self.value = nn.Linear(d, d)
        self.out = nn.Linear(d, d)
        self.norm = nn.LayerNorm(d)
        self.feed = nn.Sequential(nn.Linear(d, d_ff), nn.ReLU(), nn.Linear(d_ff, d))
        self.feed_norm = nn.LayerNorm(d)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None) -> Tensor:
        """The first three are [students, T, d]. A step with nothing before it reads zeros."""
        history = x.shape[1] - 1 if visible is None else visible.shape[2]
        q = self.by_head((self.query or self.key)(x))
        k = self.by_head(self.key(keys[:, :history]))
        v = self.by_head(self.value(values[:, :history]))
        # Each head reads softmax(q k / √size) v.
        if visible is None:
            read = F.scaled_dot_product_attention(q[:, :, 1:], k, v, is_causal=True)
            read = F.pad(read, (0, 0, 1, 0))
        else:
            read = F.scaled_dot_product_attention(q, k, v, visible[:, None])
        read = read.transpose(1, 2).flatten(2)  # [students, T, d]
        x = self.norm(x + self.dropout(self.out(read)))
        return self.feed_norm(x + self.dropout(self.feed(x)))

    def by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [students, heads, T, size]


class SAKT(PaddedModel):
    """
    Args:
        d: The width of embeddings and layers.
        heads: Attention heads.
        blocks: Layers of attention.
        dropout: The share of activations that training drops.
        window: See `PaddedModel`.
        stride: See `PaddedModel`.
    """

    prefers = "item"
    takes_candidates = True

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 64,
        heads: int = 4,
        blocks: int = 1,
        dropout: float = 0.2,
        window: int = 200,
        stride: int | None = None,
    ) -> None:
        super().__init__(vocabulary, window=window, stride=stride)
        check_sizes(d=d, heads=heads, blocks=blocks, window=window)
        self.exercise = IdEmbedding(self.n_skills, d)  # E
        self.interaction = IdEmbedding(2 * self.n_skills, d)  # M
        self.position = IdEmbedding(window, d)  # P
        # The paper has one kind of tag. With both, an item adds to its skills' exercise.
        self.item = IdEmbedding(self.n_items, d, sd=0) if vocabulary.tag == "both" else None
        self.blocks = nn.ModuleList(Block(d, heads, d, dropout) for _ in range(blocks))
        self.predict = nn.Linear(d, 1)

    def forward(self, batch: Padded) -> Tensor:  # type: ignore[override]
        x = batch.mean_of_skills(self.exercise)  # [students, T, d]
        if self.item:
            x = x + self.item(batch.item) * ~batch.unseen[..., None]
        result = self.n_skills * batch.correct[..., None]
        answered = self.interaction(batch.skills + result)  # [students, T, skills, d]
        interactions = (answered * batch.shares[..., None]).sum(2) + self.position(batch.position)
        for block in self.blocks:
            x = block(x, interactions, interactions, batch.visible)
        return self.predict(x)[..., 0]
