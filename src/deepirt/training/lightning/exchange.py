"""Averages long tables' gradients over ranks, sending only the rows that their batches used.

DistributedDataParallel would send each table whole at every step: NCCL has no sparse sum.
"""

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional as F

from deepirt.models.layers import Shrinkage, TagEmbedding
from deepirt.ops.adam.optimizer import is_lazy
from deepirt.training.lightning import internals

WHOLE = -1  # in place of a count of rows, for a gradient that is dense


def long_tables(model: nn.Module) -> list[TagEmbedding]:
    return [x for x in model.modules() if isinstance(x, TagEmbedding) and is_lazy(x.weight)]


class Exchange:
    def __init__(self, module: nn.Module) -> None:
        """Takes the long tables over from the DistributedDataParallel that will wrap `module`."""
        self.tables = [table.weight for table in long_tables(module)]
        # Counts go from host to host, so that no rank waits for its GPU to learn a shape.
        self.hosts = dist.new_group(backend="gloo")
        ours: set[Tensor] = set(self.tables)
        for prior in module.modules():
            if isinstance(prior, Shrinkage):  # as long as a table, and never changed
                ours.update(prior.buffers())
        named = [*module.named_parameters(), *module.named_buffers()]
        internals.hide_from_ddp(module, [name for name, x in named if x in ours])

    def close(self) -> None:
        dist.destroy_process_group(self.hosts)

    @staticmethod
    def suits(model: nn.Module) -> bool:
        """DistributedDataParallel refuses a module that leaves it no weight."""
        tables = {table.weight for table in long_tables(model)}
        return bool(tables) and any(x.requires_grad for x in set(model.parameters()) - tables)

    def share_weights(self) -> None:
        """Every rank takes the first one's. On GPUs, sums in another order let them drift."""
        for table in self.tables:
            dist.broadcast(table.detach(), 0)

    def average(self) -> None:
        own = torch.tensor([_count(table.grad) for table in self.tables])
        for table, counts in zip(self.tables, _gather(own, self.hosts).T.tolist(), strict=True):
            if WHOLE in counts:
                whole = torch.zeros_like(table) if table.grad is None else table.grad.to_dense()
                dist.all_reduce(whole.div_(len(counts)))
                table.grad = whole
            elif any(counts):
                rows, values = (_join(x, counts) for x in _entries(table))
                table.grad = torch.sparse_coo_tensor(
                    rows[None], values.div_(len(counts)), table.shape, check_invariants=False
                )


def _count(gradient: Tensor | None) -> int:
    if gradient is None:
        return 0
    return gradient._nnz() if gradient.is_sparse else WHOLE


def _entries(table: Tensor) -> tuple[Tensor, Tensor]:
    if table.grad is None:
        return table.new_empty(0, dtype=torch.int64), table.new_empty(0, table.shape[1])
    return table.grad._indices()[0], table.grad._values()


def _gather(own: Tensor, group: dist.ProcessGroup | None = None) -> Tensor:
    every = own.new_empty(dist.get_world_size(), *own.shape)
    dist.all_gather(list(every), own, group)
    return every


def _join(own: Tensor, counts: list[int]) -> Tensor:
    """Every rank's rows, in the order of the ranks. They travel padded to one length."""
    more_rows = (0, 0) * (own.dim() - 1) + (0, max(counts) - len(own))
    every = _gather(F.pad(own, more_rows))
    return torch.cat([rows[:count] for rows, count in zip(every, counts, strict=True)])
