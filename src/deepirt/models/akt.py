"""AKT (Ghosh et al. 2020): Rasch embeddings, two encoders and a knowledge retriever."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_number
from deepirt.models.backbones import check_sizes
from deepirt.models.contract import Model, Prediction, State, reshaped
from deepirt.models.layers import Dense, Dropout, Shrinkage, TagEmbedding
from deepirt.ops.attention import WIDEST, attend_next, attention


class Rows:
    """Lays each student's remembered steps before their new ones."""

    def __init__(self, offsets: Tensor, past: Tensor | None, window: int) -> None:
        self.window, lengths = window, offsets.diff()
        self.past = torch.zeros_like(lengths) if past is None else past
        self.offsets = offsets + F.pad(self.past.cumsum(0), (1, 0))
        self.kept = (self.past + lengths).clamp(max=window)
        if past is not None:
            student = torch.repeat_interleave(past + lengths)
            time = torch.arange(len(student), device=past.device) - self.offsets[student]
            self.new = (time >= past[student]).nonzero()[:, 0]
            self.cached = student * window + time.clamp(max=window - 1)

    def attend(
        self, layer: "Layer", key: Tensor, value: Tensor, cache: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """What the new rows read, and the cache after them."""
        if cache is not None:
            joined = cache.flatten(0, 1).index_select(0, self.cached)
            key, value = joined.index_copy_(0, self.new, torch.cat([key, value], 1)).chunk(2, 1)
        rate = F.softplus(layer.rate)
        read = attention(key, value, rate, self.offsets, self.past, self.window, layer.lag)
        after = None if layer.training else self.remember(torch.cat([key, value], 1))
        return read if cache is None else read[self.new], after

    def remember(self, rows: Tensor) -> Tensor:
        """Each student's last rows, oldest first, then zeros: [students, window, width]."""
        student, time = (
            (torch.arange(self.window, device=rows.device) < self.kept[:, None]).nonzero().T
        )
        kept = rows.index_select(0, (self.offsets[1:] - self.kept)[student] + time)
        cache = rows.new_zeros(len(self.kept) * self.window, rows.shape[1])
        return cache.index_copy_(0, student * self.window + time, kept).unflatten(
            0, (-1, self.window)
        )


class Alternatives(NamedTuple):
    """As `Rows`, where each student has equally many, and all are for their next step."""

    kept: Tensor

    def attend(
        self, layer: "Layer", key: Tensor, value: Tensor, cache: Tensor
    ) -> tuple[Tensor, None]:
        key, value = (x.unflatten(0, (len(cache), -1)) for x in (key, value))
        read = attend_next(key, value, F.softplus(layer.rate), cache, self.kept, layer.lag)
        return read.flatten(0, 1), None


class Layer(nn.Module):
    def __init__(self, d: int, heads: int, d_ff: int, dropout: float, lag: int) -> None:
        super().__init__()
        self.key, self.value, self.out = Dense(d, d), Dense(d, d), Dense(d, d)
        self.rate, self.lag = nn.Parameter(torch.linspace(-2, 1, heads)), lag
        self.norm, self.dropout = nn.LayerNorm(d), Dropout(dropout)
        self.feed = d_ff and nn.Sequential(Dense(d, d_ff), nn.ReLU(), Dense(d_ff, d), self.dropout)
        self.feed_norm = d_ff and nn.LayerNorm(d)

    def forward(
        self, x: Tensor, values: Tensor, rows: Rows | Alternatives, cache: Any
    ) -> tuple[Tensor, Tensor | None]:
        read, cache = rows.attend(self, self.key(x), self.value(values), cache)
        x = self.norm(x + self.dropout(self.out(read)))
        if self.feed and self.feed_norm:
            x = self.feed_norm(x + self.feed(x))
        return x, cache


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

    def _embed(self, questions: Bags) -> tuple[Tensor, Tensor]:
        concept, variation = self.concept(self._kind(questions, False)).chunk(2, 1)
        mu = self.mu(self._kind(questions, True)) * bool(self.items)
        return concept + mu * variation, mu

    def _follow(
        self, x: Tensor, y: Tensor | None, rows: Rows | Alternatives, state: State | None
    ) -> Prediction:
        """x embeds the questions and y the answers [steps, d]. No step reads its own y."""
        caches, h, blocks = [], x, len(self.layers) // 3
        for n, layer in enumerate(self.layers):
            cache = state[n + 1] if state else None
            if n >= blocks:
                h, cache = layer(h, y if layer.lag and y is not None else h, rows, cache)
            elif y is not None:
                y, cache = layer(y, y, rows, cache)
            caches.append(cache)
        return Prediction(self.predict(torch.cat([h, x], 1))[:, 0], (rows.kept, *caches))  # type: ignore[arg-type]

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        x, mu = (part.index_select(0, batch.question) for part in self._embed(batch.questions))
        result, varied = self.result.index_select(0, batch.correct.long()).chunk(2, 1)
        rows = Rows(batch.offsets, state[0] if state else None, self.window)
        return self._follow(x, x + result + mu * varied, rows, state)

    def ask(self, questions: Bags, state: State | None = None) -> Prediction:
        every = torch.arange(questions.size).expand(len(state[0]) if state else 1, -1)
        return self._ask(questions, state, every)

    def ask_each(self, questions: Bags, state: State | None, chosen: Tensor) -> Prediction:
        ask = self._ask if type(self).ask is AKT.ask else super().ask_each
        return ask(questions, state, chosen)

    def _ask(self, questions: Bags, state: State | None, chosen: Tensor) -> Prediction:
        if not state:
            cache = torch.empty(len(chosen), self.window, 2 * self.d)
            state = torch.zeros(len(chosen), dtype=torch.int64), *[cache] * len(self.layers)
        x = self._embed(questions)[0].index_select(0, chosen.flatten())
        return reshaped(self._follow(x, None, Alternatives(state[0]), state), *chosen.shape)

    def loss(self, batch: Batch) -> Tensor:
        items = self._kind(batch.questions, True)
        return super().loss(batch) + self.shrink(self.mu, items, batch)

    def replayable(self) -> bool:
        return type(self) is AKT and self.d <= WIDEST * self.arguments["heads"]
