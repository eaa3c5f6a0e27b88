"""AKT (Ghosh et al. 2020): Rasch embeddings, two encoders and a knowledge retriever."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_number
from deepirt.models.backbones import check_sizes
from deepirt.models.contract import Model, Prediction, State
from deepirt.models.layers import Dense, Dropout, Shrinkage, TagEmbedding
from deepirt.ops.attention import attention


class Rows:
    """Lays each student's remembered steps before their new ones."""

    def __init__(self, offsets: Tensor, past: Tensor | None, window: int) -> None:
        self.window, self.fresh, lengths = window, past is None, offsets.diff()
        self.past = torch.zeros_like(lengths) if past is None else past
        self.offsets = offsets + F.pad(self.past.cumsum(0), (1, 0))
        self.kept = (self.past + lengths).clamp(max=window)
        if past is not None:
            self.student = torch.repeat_interleave(past + lengths)
            self.time = (
                torch.arange(len(self.student), device=past.device) - self.offsets[self.student]
            )
            self.new = self.time >= past[self.student]

    def join(self, x: Tensor, cache: Tensor | None) -> Tensor:
        if cache is None:
            return x
        rows = cache[self.student, self.time.clamp(max=self.window - 1)]
        return rows.index_put((self.new,), x)

    def remember(self, rows: Tensor) -> Tensor:
        """Each student's last rows, oldest first, then zeros: [students, window, width]."""
        time = torch.arange(self.window, device=rows.device)
        real, cache = (
            time < self.kept[:, None],
            rows.new_zeros(len(self.kept), self.window, rows.shape[1]),
        )
        return cache.index_put_(
            (real,), rows[((self.offsets[1:] - self.kept)[:, None] + time)[real]]
        )


class Layer(nn.Module):
    def __init__(self, d: int, heads: int, d_ff: int, dropout: float, lag: int) -> None:
        super().__init__()
        self.key, self.value, self.out = Dense(d, d), Dense(d, d), Dense(d, d)
        self.rate, self.lag = nn.Parameter(torch.linspace(-2, 1, heads)), lag
        self.norm, self.dropout = nn.LayerNorm(d), Dropout(dropout)
        self.feed = d_ff and nn.Sequential(Dense(d, d_ff), nn.ReLU(), Dense(d_ff, d), self.dropout)
        self.feed_norm = d_ff and nn.LayerNorm(d)

    def forward(
        self, x: Tensor, values: Tensor, rows: Rows, cache: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        own = self.key(x), self.value(values)
        key, value = own if cache is None else rows.join(torch.cat(own, 1), cache).chunk(2, 1)
        read = attention(
            key, value, F.softplus(self.rate), rows.offsets, rows.past, rows.window, self.lag
        )
        x = self.norm(x + self.dropout(self.out(read if rows.fresh else read[rows.new])))
        if self.feed and self.feed_norm:
            x = self.feed_norm(x + self.feed(x))
        return x, None if self.training else rows.remember(torch.cat([key, value], 1))


class AKT(Model):
    """Each layer attends to the last `window` steps."""

    prefers = "both"

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        d: int = 64,
        heads: int = 4,
        blocks: int = 1,
        d_ff: int = 128,
        window: int = 200,
        dropout: float = 0.2,
        shrinkage: float = 1500.0,
    ) -> None:
        super().__init__(vocabulary)
        check_sizes(d=d, heads=heads, blocks=blocks, d_ff=d_ff, window=window)
        check_number("model.shrinkage", shrinkage)
        if d % heads:
            raise DeepIRTError(f"model.d is {d}; make it a multiple of model.heads, {heads}.")
        # With one kind of tag, that is the concept, and there is no Rasch term.
        self.items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
        self.d, self.window, concepts = d, window, vocabulary.size - self.items
        self.concept = TagEmbedding(concepts, 2 * d)  # c, and its direction of variation d
        self.result = nn.Parameter(0.1 * torch.randn(2, 2 * d))  # g, and its variation f
        self.mu = TagEmbedding(self.items, 1, sd=0)  # each item's difficulty within its concept
        self.shrink = Shrinkage(vocabulary, torch.tensor([[shrinkage], [0]]))
        # The knowledge encoder; then question encoder and retriever, which lags by a step.
        shapes = [(d_ff, 0)] * blocks + [(0, 0), (d_ff, 1)] * blocks
        self.layers = nn.ModuleList(Layer(d, heads, ff, dropout, lag) for ff, lag in shapes)
        hidden = [Dense(2 * d, d_ff), nn.ReLU(), Dropout(dropout), Dense(d_ff, d), nn.ReLU()]
        self.predict = nn.Sequential(*hidden, Dense(d, 1))

    def state_size(self) -> int:
        return len(self.layers) * self.window * 2 * self.d

    def _kind(self, bags: Bags, items: bool) -> Bags:
        """The bags with only their items, or only their concepts, counted from 1."""
        own = (bags.tag <= self.items) == items
        return bags._replace(
            tag=(bags.tag - self.items * (not items)) * own, share=bags.share * own
        )

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        concept, variation = self.concept(self._kind(batch.questions, False)).chunk(2, 1)
        mu = self.mu(self._kind(batch.questions, True)) * bool(self.items)
        x = (concept + mu * variation).index_select(0, batch.question)  # [steps, d]
        result, varied = self.result.index_select(0, batch.correct.long()).chunk(2, 1)
        y = x + result + mu.index_select(0, batch.question) * varied

        rows = Rows(batch.offsets, state[0] if state else None, self.window)
        caches, h, blocks = [], x, len(self.layers) // 3
        for n, layer in enumerate(self.layers):
            cache = state[n + 1] if state else None
            if n < blocks:
                y, cache = layer(y, y, rows, cache)
            else:
                h, cache = layer(h, y if layer.lag else h, rows, cache)
            caches.append(cache)
        return Prediction(self.predict(torch.cat([h, x], 1))[:, 0], (rows.kept, *caches))

    def loss(self, batch: Batch) -> Tensor:
        items = self._kind(batch.questions, True)
        return super().loss(batch) + self.shrink(self.mu, items, batch.question)
