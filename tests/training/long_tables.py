"""python long_tables.py RANKS: trains each case, and saves each rank's weights."""

import os
import sys

import torch

import deepirt
from deepirt.models.deep_irt import DeepIRT
from deepirt.ops.adam import optimizer
from deepirt.training.lightning import exchange


class UsesTheWholeTable(DeepIRT):
    def loss(self, batch):
        return super().loss(batch) + 1e-3 * self.keys.weight.square().sum()


CASES = {
    "single tags": ("deep_irt", {"data.tag": "item"}),
    "bags and a prior": ("monotone_irt", {}),
    "accumulated": ("deep_irt", {"data.tag": "both", "+trainer.accumulate_grad_batches": 2}),
    "another optimizer": (
        "deep_irt",
        {"data.tag": "item", "optimizer._target_": "torch.optim.AdamW"},
    ),
    "whole table": (UsesTheWholeTable, {"data.tag": "item"}),
}


def main(ranks):
    optimizer.LAZY_ROWS = 100
    sent = []
    join = exchange._join
    exchange._join = lambda own, counts: sent.append(max(counts)) or join(own, counts)
    # Batches are full and students equally long, so the mean of the ranks' means is the mean.
    settings = {"data.students": 40, "data.answers": 12, "data.items": 400, "data.test_fraction": 0}
    settings |= {"data.batch_size": 8 // ranks, "refit_epochs": 2, "average": 0, "logger": "csv"}
    settings |= {"optimizer.eps": 1e-3, "trainer.enable_progress_bar": False}
    if ranks > 1:
        settings |= {"trainer": "ddp", "trainer.devices": ranks}
    found = {}
    for name, (model, own) in CASES.items():
        sent.clear()
        tracer = deepirt.fit(None, model, settings | own | {"trainer.accelerator": "cpu"})
        (trained,) = tracer.ensemble.models
        if model == "monotone_irt":  # masked weights do nothing, and one process sets them to 0
            trained.layer.weight.detach().mul_(trained.mask)
        found[name] = trained.state_dict(), max(sent, default=0)
    torch.save(found, f"{os.environ.get('LOCAL_RANK', 0)}-of-{ranks}.pt")
    if ranks > 1:
        torch.distributed.barrier()


if __name__ == "__main__":
    main(int(sys.argv[1]))
