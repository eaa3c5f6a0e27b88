"""A training epoch beside pyKT's: python benchmarks/epoch.py [deep_irt large dkt dkt_plus ...]

Both sides get the same windows of the same training students, batches of 32, Adam and the same
threads, and each has a process of its own. Ours is the median epoch of a real Lightning run.
pyKT's is the time of a fixed sample of its batches, through its own `model_forward`, scaled to the
number in an epoch. Loading its data is left out. With DEVICE=gpu in the environment, both run on
the GPU, whose memory is then the one shown.

For Deep-IRT, the headline, the sides take turns, and pyKT is also timed at its best:

- sorted: windows of like length share a batch, which is padded to its longest only.
- compiled: under `torch.compile`, whose own time is left out. That unrolls the loop over steps, so
  it takes longer the longer the windows, and is repeated for each length. So it gets windows of
  COMPILED_STEPS, and its time is scaled to the steps of the sorted batches. This flatters it, since
  short windows stay in cache. The optimizer's step is not scaled. Compiling is much of this
  script's time, and COMPILE=0 in the environment leaves it out.
"""

import gc
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import fmean, geometric_mean, median
from typing import Any, NamedTuple

from common import PAPER_SETS, apart, header, peak_mb, row

NEWER_SETS = ["assist2009", "statics2011", "synthetic"]
DEVICE = os.environ.get("DEVICE", "cpu")  # or gpu
SECONDS = 1.0  # that our side is timed for in a turn, at least
TURNS = 3
PADDED_SAMPLE = 3  # batches in a turn. All have one shape.
SORTED_SAMPLE = 5  # from the middle of each fifth, by length
COMPILED_STEPS = 10


def settings(*overrides: str) -> dict[str, Any]:
    from deepirt.cli import config

    return config.compose(
        [f"trainer={DEVICE}", *overrides, "trainer.enable_progress_bar=false", "logger=csv"]
    )


@cache
def checked(*overrides: str) -> Any:
    """The log, its split and an untrained model."""
    from deepirt.training import job
    from deepirt.training.settings import Settings

    return job.check(Settings.parse(settings(*overrides)))


def fit(overrides: tuple[str, ...], epochs: int) -> list[float]:
    """Each epoch's seconds."""
    from deepirt.models.contract import sequences_for
    from deepirt.training import job
    from deepirt.training.lightning import fit as gradient_descent
    from deepirt.training.settings import Settings
    from deepirt.training.task import Task

    typed = Settings.parse(settings(*overrides))
    log, parts, _ = checked(*overrides)
    model = job.build(typed, log, parts.train)
    task = Task(log, sequences_for(model, log), parts.train, None, epochs, typed)
    gradient_descent.fit(model, task)
    return [row["seconds"] for row in task.tracker.rows]


def ours(*overrides: str) -> float:
    once = fit(overrides, 1)[0]
    return median(fit(overrides, min(int(SECONDS / once) + 3, 30)))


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


class Step(NamedTuple):
    """One of pyKT's steps."""

    length: int  # of its padded windows
    gradients: float  # seconds
    optimizer: float

    @property
    def seconds(self) -> float:
        return self.gradients + self.optimizer


class Peer:
    """pyKT's model on our training windows. Each public method gives an epoch's seconds."""

    def __init__(self, *overrides: str) -> None:
        import numpy as np
        import torch

        from deepirt.data.batches import Sequences

        config = settings(*overrides)
        self.log, parts, model = checked(*overrides)
        windows = parts.train.windows(config["data"]["window"])
        self.windows = windows[np.argsort(windows.start - windows.stop, kind="stable")]
        self.lengths = self.windows.stop - self.windows.start  # longest first
        self.size = config["data"]["batch_size"]
        self.batches = len(windows) / self.size
        # pyKT takes one concept a step, and an item beside it: the last and first tags of a bag.
        vocabulary = model.vocabulary
        data = Sequences(self.log, vocabulary)
        items = len(vocabulary.item_tags) if vocabulary.tag == "both" else 0
        self.item = data.table.tag[data.table.offsets[:-1]][data.codes]
        self.concept = data.table.tag[data.table.offsets[1:] - 1][data.codes] - items - 1
        self.device = "cuda" if DEVICE == "gpu" else "cpu"
        self.network = peer_model(config, vocabulary.size - items, items).to(self.device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), config["optimizer"]["lr"])
        self.rng = np.random.default_rng(0)
        self._step(self._any_windows(), self.lengths[0])  # the first is slower

    def padded(self) -> float:
        """As pyKT trains."""
        steps = [self._step(self._any_windows(), self.lengths[0]) for _ in range(PADDED_SAMPLE)]
        return median(step.seconds for step in steps) * self.batches

    def sorted(self) -> float:
        steps = []
        for n in range(SORTED_SAMPLE):
            at = int((n + 0.5) / SORTED_SAMPLE * self.batches) * self.size
            steps.append(self._step(self.windows[at : at + self.size], max(self.lengths[at], 2)))
        return self._scaled(steps)

    def compiled(self) -> float:
        import torch

        self.network.forward = torch.compile(self.network.forward, dynamic=False)
        try:
            steps = [self._step(self._any_windows(), COMPILED_STEPS) for _ in range(30)]
        finally:
            del self.network.forward
        return self._scaled(steps[10:])  # after compiling and warming up

    def _scaled(self, steps: list[Step]) -> float:
        """From these steps to the sorted batches of an epoch."""
        gradients = sum(step.gradients for step in steps) / sum(step.length for step in steps)
        optimizer = fmean(step.optimizer for step in steps)
        return (gradients * self.lengths[:: self.size].mean() + optimizer) * self.batches

    def _any_windows(self) -> Any:
        return self.windows[self.rng.choice(len(self.windows), self.size, replace=False)]

    def _batch(self, windows: Any, length: int) -> dict[str, Any]:
        import numpy as np
        import torch

        step = windows.start[:, None] + np.arange(length)
        real = step < windows.stop[:, None]
        asked = self.log.question[step * real]
        correct = self.log.correct[step * real].astype("f")
        columns = {"q": self.item[asked], "c": self.concept[asked], "r": correct, "t": step}
        batch = dict.fromkeys(["masks", "smasks"], torch.from_numpy(real[:, 1:]))
        for name, values in columns.items():
            padded = torch.from_numpy(values * real)
            batch |= {f"{name}seqs": padded[:, :-1], f"shft_{name}seqs": padded[:, 1:]}
        return batch

    def _step(self, windows: Any, length: int) -> Step:
        from pykt.models.train_model import model_forward

        batch = self._batch(windows, length)
        start = time.perf_counter()
        loss = model_forward(self.network, {name: x.to(self.device) for name, x in batch.items()})
        self.optimizer.zero_grad()
        loss.backward()
        middle = time.perf_counter()
        self.optimizer.step()
        loss.item()  # as pyKT's own loop does; on a GPU, this waits for the step
        return Step(length, middle - start, time.perf_counter() - middle)


peer_for = cache(Peer)


def peer(*overrides: str) -> float:
    return Peer(*overrides).padded()


def peer_variant(variant: str, overrides: list[str]) -> float:
    return getattr(peer_for(*overrides), variant)()


def headline() -> None:
    """Each side keeps one process throughout, and rests while the other works."""
    spawn = multiprocessing.get_context("spawn")
    header("deep_irt, s", "pyKT", "sorted", "compiled", "deepirt", "ratio", "to the fastest")
    ratios = []
    least_ratios = []
    with ProcessPoolExecutor(1, spawn) as theirs, ProcessPoolExecutor(1, spawn) as own:
        for name, overrides in table3("deep_irt").items():
            compiled = math.inf
            if os.environ.get("COMPILE") != "0":
                compiled = theirs.submit(peer_variant, "compiled", overrides).result()
            turns = []
            for _ in range(TURNS):
                padded = theirs.submit(peer_variant, "padded", overrides).result()
                by_length = theirs.submit(peer_variant, "sorted", overrides).result()
                turns.append((padded, by_length, own.submit(ours, *overrides).result()))
            padded, by_length, fast = map(median, zip(*turns, strict=True))
            ratios.append(padded / fast)
            least_ratios.append(min(padded, by_length, compiled) / fast)
            row(name, padded, by_length, compiled, fast, ratios[-1], least_ratios[-1])
        row("geometric mean", *[""] * 4, geometric_mean(ratios), geometric_mean(least_ratios))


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


def compare(title: str, cases: dict[str, list[str]]) -> None:
    header(title, "pyKT, s", "deepirt, s", "ratio", "pyKT, MB", "deepirt, MB")
    ratios = []
    for name, overrides in cases.items():
        slow, theirs = measure(peer, *overrides)
        fast, own = measure(ours, *overrides)
        ratios.append(slow / fast)
        row(name, slow, fast, slow / fast, theirs, own)
    if len(ratios) > 1:
        row("geometric mean", "", "", geometric_mean(ratios), "", "")


def table3(model: str) -> dict[str, list[str]]:
    return {name: [f"experiment=table3/{name}_{model}", "data.window=200"] for name in PAPER_SETS}


def monotone() -> None:
    header("at Table 3's sizes", "deep_irt, s", "monotone_irt, s", "ratio")
    for name, overrides in table3("deep_irt").items():
        config = settings(*overrides)
        same = [f"model.{key}={config['model'][key]}" for key in ("N", "d", "d_k", "features")]
        plain = ours(*overrides)
        monotone = ours(f"data={name}", "model=monotone_irt", *same)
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
        "large": {"N=50, d=200": ["data=assist2009_paper", "model.N=50", "model.d=200"]},
        "dkt": table3("dkt"),
        **{m: {d: [f"data={d}", f"model={m}"] for d in NEWER_SETS} for m in ("dkt_plus", "akt")},
    }
    own = {"deep_irt": headline, "monotone_irt": monotone, "items": vocabularies}
    for name in chosen or ["deep_irt"]:
        if name in suites:
            compare(name, suites[name])
        else:
            own[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
