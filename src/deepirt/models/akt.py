"""AKT (Ghosh et al. 2020): Rasch embeddings, two encoders and a knowledge retriever."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_number
from deepirt.models.akt_history import Alternatives, Steps
from deepirt.models.contract import Known, Model, Prediction, State, every_question, reshaped
from deepirt.models.layers import (
    Dense,
    Dropout,
    Shrinkage,
    TagEmbedding,
    check_heads,
    check_sizes,
    concepts_of,
    items_of,
)


class Layer(nn.Module):
    """Monotonic attention (section 3.2), then a feed-forward block unless `d_ff` is 0.

    Step t attends to the steps up to t − `lag`.
    """

    def __init__(self, d: int, heads: int, d_ff: int, dropout: float, lag: int) -> None:
        super().__init__()
        self.lag = lag
        self.key = Dense(d, d)  # which is also the query
        self.value = Dense(d, d)
        self.out = Dense(d, d)
        self.rate = nn.Parameter(torch.linspace(-2, 1, heads))
        self.norm = nn.LayerNorm(d)
        self.dropout = Dropout(dropout)
        self.has_feed = d_ff > 0
        if self.has_feed:
            self.feed = nn.Sequential(Dense(d, d_ff), nn.ReLU(), Dense(d_ff, d), self.dropout)
            self.feed_norm = nn.LayerNorm(d)

    def forward(
        self, x: Tensor, values: Tensor, steps: Steps | Alternatives, cache: Any
    ) -> tuple[Tensor, Tensor | None]:
        rate = F.softplus(self.rate)  # θ, how fast each head forgets: [heads]
        # score(t, τ) = exp(−θ distance(t, τ)) k_t · k_τ / √size, as in ops/attention/reference.py
        read, cache = steps.attend(self.key(x), self.value(values), rate, self.lag, cache)
        x = self.norm(x + self.dropout(self.out(read)))  # [steps, d]
        if self.has_feed:
            x = self.feed_norm(x + self.feed(x))
        return x, cache


class Embedded(NamedTuple):
    x: Tensor  # [questions, d]
    mu: Tensor  # the item's difficulty within its concept: [questions, 1]


class AKT(Model):
    """
    Args:
        d: The width of embeddings and layers.
        heads: Attention heads.
        blocks: Layers in each encoder and in the retriever.
        d_ff: The width of the feed-forward blocks.
        window: How many of the latest steps each layer attends to.
        dropout: The share of activations that training drops.
        shrinkage: The prior precision of each item's Rasch difficulty.
    """

    prefers = "both"
    skips_state = True
    ask_cost = 16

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
        check_heads(d, heads)
        self.d = d
        self.window = window
        self.blocks = blocks
        # With one kind of tag, that is the concept, and there is no Rasch term.
        self.items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
        self.concept = TagEmbedding(vocabulary.size - self.items, 2 * d)  # c, and its variation d
        self.result = nn.Parameter(0.1 * torch.randn(2, 2 * d))  # g, and its variation f
        self.mu = TagEmbedding(self.items, 1, sd=0)
        self.shrink = Shrinkage(vocabulary, torch.tensor([[shrinkage], [0]]))
        self.layers = nn.ModuleList()
        for _ in range(blocks):
            self.layers.append(Layer(d, heads, d_ff, dropout, lag=0))  # the knowledge encoder
        for _ in range(blocks):
            self.layers.append(Layer(d, heads, 0, dropout, lag=0))  # the question encoder
            self.layers.append(Layer(d, heads, d_ff, dropout, lag=1))  # the knowledge retriever
        self.predict = nn.Sequential(
            Dense(2 * d, d_ff), nn.ReLU(), Dropout(dropout), Dense(d_ff, d), nn.ReLU(), Dense(d, 1)
        )

    def embed(self, questions: Bags) -> Embedded:
        """Section 3.4: x = c + μ d."""
        concept, variation = self.concept(concepts_of(questions, self.items)).chunk(2, 1)
        mu = self.mu(items_of(questions, self.items)) * bool(self.items)
        return Embedded(concept + mu * variation, mu)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        """The state is each student's count of remembered steps, then each layer's cache."""
        embedded = self.embed(batch.questions)
        x = embedded.x.index_select(0, batch.question)  # [steps, d]
        mu = embedded.mu.index_select(0, batch.question)  # [steps, 1]
        result, variation = self.result.index_select(0, batch.correct.long()).chunk(2, 1)
        y = x + result + mu * variation  # the question with its answer: [steps, d]
        past = state[0] if state else None
        remembers = batch.needs_state and not self.training
        steps = Steps(batch.offsets, past, self.window, remembers)
        return self.attend(x, y, steps, state)

    def attend(
        self, x: Tensor, y: Tensor | None, steps: Steps | Alternatives, state: State | None
    ) -> Prediction:
        """No step reads its own y, so questions that are only asked need none."""
        caches: list[Any] = list(state[1:]) if state else [None] * len(self.layers)
        if y is not None:
            for n in range(self.blocks):
                y, caches[n] = self.layers[n](y, y, steps, caches[n])
        h = x
        for n in range(self.blocks, len(self.layers), 2):
            h, caches[n] = self.layers[n](h, h, steps, caches[n])
            knowledge = h if y is None else y
            h, caches[n + 1] = self.layers[n + 1](h, knowledge, steps, caches[n + 1])
        logit = self.predict(torch.cat([h, x], 1))[:, 0]  # [steps]
        return Prediction(logit, (steps.kept, *caches))

    def loss(self, batch: Batch) -> Tensor:
        items = items_of(batch.questions, self.items)
        return super().loss(batch) + self.shrink(self.mu, items, batch)

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        return self.ask_each(questions, state, every_question(questions, state))

    def ask_each(self, questions: Bags, state: State | None, chosen: Tensor) -> Prediction:
        if not state:
            nothing_kept = torch.zeros(len(chosen), dtype=torch.int64)
            cache = torch.empty(len(chosen), self.window, 2 * self.d)
            state = (nothing_kept, *[cache] * len(self.layers))
        x = self.embed(questions).x.index_select(0, chosen.flatten())
        return reshaped(self.attend(x, None, Alternatives(state[0]), state), *chosen.shape)

    def state_size(self) -> int:
        return len(self.layers) * self.window * 2 * self.d

    def replayable(self) -> bool:
        return True
