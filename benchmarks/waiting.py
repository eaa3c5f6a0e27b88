"""Where users wait: python benchmarks/waiting.py [first] [busy] [sweep CHECKOUT]

first: `deepirt train` with an empty folder for its kernels, and then twice more with that folder.
busy: training beside one process that never rests, with the default threads and with one, in turns.
    From Python, torch is imported first and the time is the whole of `deepirt.fit`. From the
    command, it is the `fit_seconds` that the run reports. "Same" compares the default threads' test
    loss with that of a run without the busy process.
sweep: the wall time of a sweep over model.N in an earlier CHECKOUT and in this one, with W&B
    offline and the kernels compiled.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from common import apart, header, row

TODAY = Path(__file__).parents[1]
EPOCHS = {"deep_irt": 20, "dkt": 4, "practice_irt": 8}  # a second or two of each
TURNS = 3

for name in "OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT":  # which users do not set
    os.environ.pop(name, None)


def train(checkout: Path, *settings: str, **variables: str) -> float:
    """The command's seconds."""
    env = os.environ | {"PYTHONPATH": str(checkout / "src")} | variables
    command = [sys.executable, str(checkout / "src" / "train.py"), *settings]
    start = time.perf_counter()
    subprocess.run(command, env=env, check=True, capture_output=True)
    return time.perf_counter() - start


def first() -> None:
    with tempfile.TemporaryDirectory() as kernels:
        cold, *warm = [train(TODAY, NUMBA_CACHE_DIR=kernels) for _ in range(3)]
    header("deepirt train", "first, s", "later, s", "ratio")
    row("with its defaults", cold, min(warm), cold / min(warm))


@contextmanager
def neighbour() -> Iterator[None]:
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def from_python(model: str) -> float:
    """Prints its row, and returns the test loss without the busy process."""
    import torch  # noqa: F401

    import deepirt

    def fit(threads: int | None) -> tuple[float, float]:
        start = time.perf_counter()
        tracer = deepirt.fit(None, model, {"refit_epochs": EPOCHS[model], "threads": threads})
        return time.perf_counter() - start, tracer.metrics["test"]["loss"]

    _, quiet_loss = fit(None)
    with neighbour():
        turns = [(*fit(1), *fit(None)) for _ in range(TURNS)]
    one, _, default, losses = zip(*turns, strict=True)
    same = set(losses) == {quiet_loss}
    row(model, "Python", median(one), median(default), median(default) / median(one), same)
    return quiet_loss


def from_command(model: str, quiet_loss: float) -> None:
    def metrics(threads: str) -> dict[str, Any]:
        folder = Path(f"{model}-{threads}")
        settings = f"refit_epochs={EPOCHS[model]}", f"threads={threads}", f"hydra.run.dir={folder}"
        train(TODAY, f"model={model}", *settings)
        return json.loads((folder / "metrics.json").read_bytes())

    with neighbour():
        one = metrics("1")
        default = metrics("null")
    ratio = default["fit_seconds"] / one["fit_seconds"]
    same = default["test"]["loss"] == quiet_loss
    row(model, "command", one["fit_seconds"], default["fit_seconds"], ratio, same)


def busy() -> None:
    header("beside a busy process", "from", "one thread, s", "default, s", "ratio", "same")
    for model in EPOCHS:
        from_command(model, apart(from_python, model))


def sweep(checkout: Path) -> None:
    header("-m model.N=5,10,20,50,100", "s", "of which training, summed", "N, best first")
    seconds = []
    for name, tree in {"earlier": checkout, "today": TODAY}.items():
        train(tree, "trainer.max_epochs=1")  # compiles
        seconds.append(train(tree, "-m", "model.N=5,10,20,50,100", f"hydra.sweep.dir={name}"))
        jobs = pd.read_csv(Path(name, "jobs.csv"))
        ranking = jobs.groupby("model.N")["val_loss"].mean().sort_values().index
        row(name, seconds[-1], float(jobs["fit_seconds"].sum()), ", ".join(map(str, ranking)))
    row("ratio", seconds[1] / seconds[0], "", "")


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["first", "busy"]
    earlier = Path(chosen[-1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if "first" in chosen:
            first()
        if "busy" in chosen:
            busy()
        if "sweep" in chosen:
            sweep(earlier)
