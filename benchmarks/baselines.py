"""An epoch of each baseline beside pyKT's: python benchmarks/baselines.py PYKT [sakt simplekt rekt]

PYKT is a checkout of github.com/pykt-team/pykt-toolkit, since its release 0.0.38 has only SAKT.
Both sides get the same sizes, the same windows of the same sample of training students, batches of
32, Adam and the same threads. Ours is the median epoch of a real Lightning run. pyKT pads every
batch to 200 steps, so its epoch is its median step times the number of steps.
"""

import argparse
import contextlib
import importlib
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from common import header, row
from deepirt.cli import config
from deepirt.models.contract import sequences_for
from deepirt.training import job
from deepirt.training.lightning.fit import fit
from deepirt.training.settings import Settings
from deepirt.training.task import Task

MODELS = ["sakt", "simplekt", "rekt"]
DATA = ["assist2009", "assist2015_pykt", "statics2011"]
WINDOWS = 640  # in an epoch, at the most
BATCH = 32
T = 200
EPOCHS = 4  # of ours, and steps of pyKT's; the first of each only warms up

Forward = Callable[[dict[str, torch.Tensor]], torch.Tensor]


def import_models_from(checkout: Path) -> None:
    """Lets a model's file be imported alone: the package's own imports need many libraries."""
    package = types.ModuleType("pykt_models")
    package.__path__ = [str(checkout / "pykt" / "models")]
    sys.modules[package.__name__] = package


def peer_model(name: str, sizes: dict[str, Any], concepts: int, items: int) -> tuple[Any, Forward]:
    """The network, and the call that gives its chances for all steps but the first."""
    module = importlib.import_module(f"pykt_models.{name}")
    d = sizes["d"]
    dropout = sizes["dropout"]
    if name == "sakt":
        network = module.SAKT(concepts, T, d, sizes["heads"], dropout, sizes["blocks"])
        return network, lambda x: network(x["cseqs"], x["rseqs"], x["shft_cseqs"])
    if name == "simplekt":
        network = module.simpleKT(
            concepts,
            items,
            d,
            sizes["blocks"],
            dropout,
            d_ff=sizes["d_ff"],
            final_fc_dim=sizes["d_ff"],
            final_fc_dim2=sizes["d_ff"],
            num_attn_heads=sizes["heads"],
        )
        return network, lambda x: network(x)[:, 1:]
    if items:
        network = module.ReKT(concepts, items, d, dropout)
        return network, network
    network = module.ReKT_concept(1, concepts, d, dropout)
    names = ["qseqs", "cseqs", "rseqs", "shft_qseqs", "shft_cseqs", "shft_rseqs"]
    return network, lambda x: network(*(x[name] for name in names))


def peer_epoch(name: str, model: Any, task: Task) -> float:
    vocabulary = model.vocabulary
    items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
    with contextlib.redirect_stdout(None):  # its constructors print
        network, forward = peer_model(name, model.arguments, vocabulary.size - items, items)
    optimizer = torch.optim.Adam(network.parameters())
    # pyKT takes one concept a step, and an item beside it: the last and first tags of a bag.
    table = task.data.table
    item = table.tag[table.offsets[:-1]][task.data.codes] - 1
    concept = table.tag[table.offsets[1:] - 1][task.data.codes] - items - 1
    rng = np.random.default_rng(0)
    times = []
    for _ in range(EPOCHS):
        chosen = task.train[rng.choice(len(task.train), BATCH, replace=False)]
        step = chosen.start[:, None] + np.arange(T)
        is_real = step < chosen.stop[:, None]
        question = task.log.question[step * is_real]
        columns = {
            "q": item[question],
            "c": concept[question],
            "r": task.log.correct[step * is_real],
        }
        batch = {}
        for kind, values in columns.items():
            padded = torch.from_numpy(values * is_real).long()
            batch[f"{kind}seqs"] = padded[:, :-1]
            batch[f"shft_{kind}seqs"] = padded[:, 1:]
        scored = torch.from_numpy(is_real[:, 1:])

        start = time.perf_counter()
        loss = F.binary_cross_entropy(forward(batch)[scored], batch["shft_rseqs"][scored].float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return median(times[1:]) * len(task.train) / BATCH


def our_epoch(model: Any, task: Task) -> float:
    fit(model, task)
    return median(epoch["seconds"] for epoch in task.tracker.rows[1:])


def compare(name: str) -> None:
    header(name, "steps a window", "pyKT, s", "deepirt, s", "ratio")
    ratios = []
    for data in DATA:
        overrides = [f"model={name}", f"data={data}", f"data.batch_size={BATCH}", "trainer=cpu"]
        quiet = ["trainer.enable_progress_bar=false", "logger=csv"]
        settings = Settings.parse(config.compose(overrides + quiet))
        log, parts, model = job.check(settings)
        windows = parts.train.windows(T).sample(WINDOWS)
        task = Task(log, sequences_for(model, log), windows, None, EPOCHS, settings)
        theirs = peer_epoch(name, model, task)
        ours = our_epoch(model, task)
        ratios.append(theirs / ours)
        row(data, windows.size / len(windows), theirs, ours, theirs / ours)
    row("geometric mean", "", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pykt", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    arguments = parser.parse_args()
    import_models_from(arguments.pykt)
    for model_name in arguments.models:
        compare(model_name)
