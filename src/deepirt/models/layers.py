"""The layers that neural models share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.data.batches import Bags, Batch, owners
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_count, check_number
from deepirt.ops.dense import Activation, dense

SD = 0.1  # memories and embeddings start from a Gaussian this wide
MAX_SIZE = 4096  # far above the paper's 200, and below a slip that would exhaust memory


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        check_count(f"model.{name}", size, most=MAX_SIZE)


def check_heads(d: int, heads: int) -> None:
    if d % heads:
        raise DeepIRTError(f"model.d is {d}; make it a multiple of model.heads, {heads}.")


def gaussian(*shape: int, sd: float = SD) -> nn.Parameter:
    return nn.Parameter(sd * torch.randn(shape))


def glorot(inputs: int, outputs: int) -> Tensor:
    return nn.init.xavier_uniform_(torch.empty(inputs, outputs))


def by_bag(entries: Tensor, bags: Bags) -> Tensor:
    """Sums a row for each entry into a row for each bag."""
    summed = entries.new_zeros(bags.size, *entries.shape[1:])
    return summed.index_add_(0, owners(bags.offsets, len(entries)), entries)


def items_of(bags: Bags, items: int) -> Bags:
    """The bags with every concept's share at 0. The first `items` tags are items."""
    is_item = bags.tag <= items
    return bags._replace(tag=bags.tag * is_item, share=bags.share * is_item)


def concepts_of(bags: Bags, items: int) -> Bags:
    """The bags with every item's share at 0, and concepts counted from 1."""
    is_concept = bags.tag > items
    tag = (bags.tag - items) * is_concept
    return bags._replace(tag=tag, share=bags.share * is_concept)


class _SparseRows(torch.autograd.Function):
    """Appends to the table's sparse gradient. Autograd's own sum of two such may merge their rows,
    which reads a count on the host."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, tag: Tensor) -> Tensor:
        ctx.table = table
        ctx.tag = tag
        return table.index_select(0, tag)

    @staticmethod
    def backward(ctx: Any, d_rows: Tensor) -> Any:
        table = ctx.table
        rows = ctx.tag[None]
        known = table.grad
        if known is not None and not known.is_sparse:  # a model also used the table whole
            known.index_add_(0, ctx.tag, d_rows)
            return None, None
        if known is not None:
            rows = torch.cat([known._indices(), rows], 1)
            d_rows = torch.cat([known._values(), d_rows])
        table.grad = torch.sparse_coo_tensor(rows, d_rows, table.shape, check_invariants=False)
        return None, None


class TagEmbedding(nn.Module):
    """Embeds `batch.questions` (rows = Q) or `batch.answers` (rows = 2Q): [bags, width].

    Row 0 is the paper's padding row. Ragged batches never use it; Table 3 counts it.
    """

    def __init__(self, rows: int, width: int, sd: float = SD) -> None:
        super().__init__()
        self.weight = gaussian(rows + 1, width, sd=sd)
        self.sparse = False  # set by an optimizer that can update only the rows in a batch

    def rows(self, tag: Tensor) -> Tensor:
        if self.sparse:
            return _SparseRows.apply(self.weight, tag)
        return self.weight.index_select(0, tag)

    def forward(self, bags: Bags) -> Tensor:
        if bags.tag.shape[0] == bags.size:  # single tags, whose shares are 1
            return self.rows(bags.tag)
        if not self.weight.is_cpu:  # where embedding_bag sorts the tags for its gradient
            return by_bag(self.rows(bags.tag) * bags.share[:, None], bags)
        return F.embedding_bag(
            bags.tag,
            self.weight,
            bags.offsets,
            mode="sum",
            sparse=self.sparse,
            per_sample_weights=bags.share,
            include_last_offset=True,
        )


class Dense(nn.Module):
    """activation(x W + b), from x [rows, inputs] to [rows, outputs]."""

    def __init__(self, inputs: int, outputs: int, activation: Activation = "linear") -> None:
        super().__init__()
        self.weight = nn.Parameter(glorot(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return dense(x, self.weight, self.bias, self.activation)


class Dropout(nn.Module):
    """Draws eight masks from each random number: on a CPU, torch's own outlasts the scan."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        check_number("model.dropout", rate, below=0.99)
        self.dropped = round(rate * 256)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return x
        if not x.is_cpu:
            return F.dropout(x, self.dropped / 256)
        bits = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        byte = bits.view(torch.uint8)[: x.numel()].view(x.shape)
        kept = byte.to(x.dtype).ge_(self.dropped)
        return x * kept.mul_(256 / (256 - self.dropped))


class Shrinkage(nn.Module):
    """A Gaussian prior on a table's rows; `precisions` [2, width] is for items and for skills.

    Each answer carries its share of its tags' priors, so a batch touches only its own rows, and a
    tag with few answers is pulled hardest.
    """

    per_answer: Tensor
    kind: Tensor
    precisions: Tensor

    def __init__(self, vocabulary: Vocabulary, precisions: Tensor) -> None:
        super().__init__()
        answers = [vocabulary.items[item] for item in vocabulary.item_tags]
        answers += [vocabulary.skills[skill] for skill in vocabulary.skill_tags]
        kind = (torch.arange(len(answers) + 1) > len(vocabulary.item_tags)).long()
        self.register_buffer(
            "per_answer", 1 / torch.tensor([torch.inf, *answers]), persistent=False
        )
        self.register_buffer("kind", kind, persistent=False)
        self.register_buffer("precisions", precisions.float(), persistent=False)

    def forward(self, table: TagEmbedding, bags: Bags, batch: Batch) -> Tensor:
        """The mean penalty of the batch's steps. `bags` stands for its questions."""
        squares = table.rows(bags.tag).square() * self.precisions[self.kind[bags.tag]]
        each = by_bag(self.per_answer[bags.tag] * squares.sum(1), bags)
        return batch.mean(each.index_select(0, batch.question)) / 2
