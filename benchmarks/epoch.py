"""A training epoch beside pyKT's: python benchmarks/epoch.py [deep_irt large dkt ...]

Both sides get the same windows of the same training students, batches of 32, Adam and the same
threads. Ours is the median epoch of a real Lightning run. pyKT pads every batch to one shape, so
its epoch is its median step, from its own `model_forward`, times the number of steps.
With DEVICE=gpu in the environment, both run on the GPU, whose memory is then the one shown.
"""

import gc
import os
import sys
import time
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

from common import PAPER_SETS, apart, header, peak_mb, row

NEWER_SETS = ["assist2009", "statics2011", "synthetic"]
DEVICE = os.environ.get("DEVICE", "cpu")  # or gpu
SECONDS = 2.0 if DEVICE == "cpu" else 0.7  # that each side is timed for, at least


def measure(side: Callable[..., float], *overrides: str) -> tuple[float, float]:
    """An epoch's seconds, and peak megabytes."""
    if DEVICE == "cpu":
        return apart(_with_peak, side, *overrides)
    import torch

    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    return side(*overrides), (torch.cuda.max_memory_allocated() - held) / 2**20


def _with_peak(side: Callable[..., float], *overrides: str) -> tuple[float, float]:
    return side(*overrides), peak_mb()


def settings(*overrides: str) -> dict[str, Any]:
    from deepirt.cli import config

    return config.compose(
        [f"trainer={DEVICE}", *overrides, "trainer.enable_progress_bar=false", "logger=csv"]
    )


def fit(config: dict[str, Any], epochs: int) -> list[float]:
    """Each epoch's seconds."""
    from deepirt.training import job
    from deepirt.training.lightning import fit as gradient_descent
    from deepirt.training.settings import Settings
    from deepirt.training.task import Task

    typed = Settings.parse(config)
    log, parts, model = job.check(typed)
    task = Task(log, source_sequences(log, model), parts.train, None, epochs, typed)
    gradient_descent.fit(model, task)
    return [row["seconds"] for row in task.tracker.rows]


def ours(*overrides: str) -> float:
    config = settings(*overrides)
    once = fit(config, 1)[0]
    return median(fit(config, min(int(SECONDS / once) + 3, 30)))


def source_sequences(log: Any, model: Any) -> Any:
    from deepirt.data.batches import Sequences

    return Sequences(log, model.vocabulary)


def peer_model(config: dict[str, Any], tags: int, items: int) -> Any:
    from pykt.models.akt import AKT
    from pykt.models.deep_irt import DeepIRT
    from pykt.models.dkt import DKT
    from pykt.models.dkt_plus import DKTPlus

    m = config["model"]
    return {
        "deep_irt": lambda: DeepIRT(tags, m["d"], m["N"], m["dropout"]),
        "dkt": lambda: DKT(tags, m["d"], m["dropout"]),
        "dkt_plus": lambda: DKTPlus(
            tags, m["d"], m["reconstruction"], m["waviness_l1"], m["waviness_l2"], m["dropout"]
        ),
        "akt": lambda: AKT(
            tags, items, m["d"], m["blocks"], m["dropout"], m["d_ff"], 1, m["d_ff"], m["heads"]
        ),
    }[m["name"]]()


def peer(*overrides: str, seconds: float = SECONDS) -> float:
    import numpy as np
    import torch
    from pykt.models.train_model import model_forward

    from deepirt.training import job
    from deepirt.training.settings import Settings

    config = settings(*overrides)
    log, parts, model = job.check(Settings.parse(config))
    windows, size = parts.train.windows(config["data"]["window"]), config["data"]["batch_size"]
    # pyKT takes one concept a step, and an item beside it: the last and first tags of a bag.
    data, vocabulary = source_sequences(log, model), model.vocabulary
    items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
    item = data.table.tag[data.table.offsets[:-1]][data.codes]
    concept = data.table.tag[data.table.offsets[1:] - 1][data.codes] - items - 1
    device = "cuda" if DEVICE == "gpu" else "cpu"
    network = peer_model(config, vocabulary.size - items, items).to(device)
    optimizer = torch.optim.Adam(network.parameters(), config["optimizer"]["lr"])
    longest, rng, times = int((windows.stop - windows.start).max()), np.random.default_rng(0), []
    while len(times) < 3 or sum(times[1:]) < seconds:
        chosen = windows[rng.choice(len(windows), size, replace=False)]
        step = chosen.start[:, None] + np.arange(longest)
        real = step < chosen.stop[:, None]
        asked = log.question[step * real]
        columns = {"q": item[asked], "c": concept[asked], "r": log.correct[step * real].astype("f")}
        batch = dict.fromkeys(["masks", "smasks"], torch.from_numpy(real[:, 1:]))
        for name, values in (columns | {"t": step}).items():
            padded = torch.from_numpy(values * real)
            batch |= {f"{name}seqs": padded[:, :-1], f"shft_{name}seqs": padded[:, 1:]}
        start = time.perf_counter()
        loss = model_forward(network, {name: x.to(device) for name, x in batch.items()})
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()  # as pyKT's own loop does; on a GPU, this waits for the step
        times.append(time.perf_counter() - start)
    return median(times[1:]) * len(windows) / size


def compare(title: str, cases: dict[str, list[str]]) -> None:
    header(title, "pyKT, s", "deepirt, s", "ratio", "pyKT, MB", "deepirt, MB")
    ratios = []
    for name, overrides in cases.items():
        rounds = 5 if title == "deep_irt" else 1  # the headline is a median of turns
        turns = [(*measure(peer, *overrides), *measure(ours, *overrides)) for _ in range(rounds)]
        slow, theirs, fast, mine = map(median, zip(*turns, strict=True))
        ratios.append(slow / fast)
        row(name, slow, fast, slow / fast, theirs, mine)
    if len(ratios) > 1:
        row("geometric mean", "", "", geometric_mean(ratios), "", "")


def table3(model: str) -> dict[str, list[str]]:
    return {name: [f"experiment=table3/{name}_{model}", "data.window=200"] for name in PAPER_SETS}


def monotone() -> None:
    header("at Table 3's sizes", "deep_irt, s", "monotone_irt, s", "ratio")
    for name, overrides in table3("deep_irt").items():
        config = settings(*overrides)
        same = [f"model.{key}={config['model'][key]}" for key in ("N", "d", "d_k", "features")]
        plain, monotone = ours(*overrides), ours(f"data={name}", "model=monotone_irt", *same)
        row(name, plain, monotone, monotone / plain)


def vocabularies() -> None:
    """The last column shows what a step pays for items that are not in its batch."""
    header("2 million answers, s", "100 items", "50,000", "ratio", "500,000", "against 50,000")
    for model in "deep_irt", "monotone_irt":
        same = "data.students=10000", "data.answers=200", "data.tag=item", f"model={model}"
        few, many, most = (ours(*same, f"data.items={n}") for n in (100, 50_000, 500_000))
        row(model, few, many, many / few, most, most / many)


def main(chosen: list[str]) -> None:
    suites = {
        "deep_irt": table3("deep_irt"),
        "large": {"N=50, d=200": ["data=assist2009_paper", "model.N=50", "model.d=200"]},
        "dkt": table3("dkt"),
        **{m: {d: [f"data={d}", f"model={m}"] for d in NEWER_SETS} for m in ("dkt_plus", "akt")},
    }
    own = {"monotone_irt": monotone, "items": vocabularies}
    for name in chosen or [*suites, *own]:
        compare(name, suites[name]) if name in suites else own[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
