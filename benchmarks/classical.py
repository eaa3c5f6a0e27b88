"""BKT beside its peers, and the other classical models alone.

python benchmarks/classical.py [--pybkt PYTHON] [--hmm-scalable TRAINHMM]

PYTHON is an interpreter that has pyBKT with its C++ core, which needs scikit-learn below 1.6.
TRAINHMM is hmm-scalable's binary, with predicthmm beside it. Each side fits the paper's training
students with its defaults. Times are of the fit alone, and losses are mean cross-entropies.
"""

import argparse
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import deepirt
from common import header, row, seconds
from deepirt.data import catalog
from deepirt.data.splits import split

PYBKT = """
import sys, time, pandas
from pyBKT.fit import E_step  # the C++ core; the pure Python build has none
from pyBKT.models import Model
train, test = (pandas.read_csv(name, dtype={"skill_name": str}) for name in sys.argv[1:])
model, start = Model(seed=0), time.perf_counter()
model.fit(data=train)
print(time.perf_counter() - start)
for name, data in zip(sys.argv[1:], (train, test)):
    found = model.predict(data=data).sort_values("order_id")
    found["correct_predictions"].to_csv(name + ".p", index=False, header=False)
"""


def output(*command: Any) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout


def pybkt(python: str, logs: list[pd.DataFrame], folder: Path) -> tuple[float, list[Any]]:
    paths = folder / "train.csv", folder / "test.csv"
    for log, path in zip(logs, paths, strict=True):
        columns = {"user_id": log["student"], "skill_name": log["skill"], "correct": log["correct"]}
        pd.DataFrame(columns).to_csv(path, index_label="order_id")
    return float(output(python, "-c", PYBKT, *paths).split()[-1]), [
        np.loadtxt(f"{p}.p") for p in paths
    ]


def hmm_scalable(
    binary: Path, solver: str, logs: list[pd.DataFrame], folder: Path
) -> tuple[float, list[Any]]:
    paths, model, chances = (folder / "train.txt", folder / "test.txt"), folder / "model.txt", []
    for log, path in zip(logs, paths, strict=True):
        columns = log.assign(result=2 - log["correct"], step="q")[
            ["result", "student", "step", "skill"]
        ]
        columns.to_csv(path, sep="\t", header=False, index=False)
    (time,) = re.findall(r"timing: .* fit ([\d.]+)", output(binary, "-s", solver, paths[0], model))
    for path in paths:
        output(binary.with_name("predicthmm"), "-p", "1", path, model, folder / "p.txt")
        chances.append(np.loadtxt(folder / "p.txt")[:, 0])
    return float(time), chances


def losses(logs: list[pd.DataFrame], chances: list[Any]) -> list[str]:
    pairs = zip(logs, chances, strict=True)
    return [
        f"{-np.log(np.where(log['correct'], p, 1 - p).clip(1e-10)).mean():.4f}" for log, p in pairs
    ]


def beside_peers(args: argparse.Namespace) -> None:
    header("data", "model", "fitted by", "s", "ratio", "training loss", "held-out loss")
    for name in "assist2009_paper", "assist2015":
        whole = catalog.load(name)
        parts = split(whole)
        logs = [whole.frame(part.answers()) for part in (parts.refit, parts.test)]
        logs = [log.assign(skill="k" + log["skills"].str[0] + "k") for log in logs]
        for model, solver in ("bkt", "1.1"), ("ibkt", "5.2"):
            fits = [deepirt.fit(None, model, {"data": name, "refit_epochs": 1}) for _ in range(5)]
            ours = float(np.median([fit.metrics["fit_seconds"] for fit in fits]))
            chances = [fits[0].predict(log.drop(columns="skill"))["p_correct"] for log in logs]
            row(name, model, "deepirt", ours, "", *losses(logs, chances))
            peers: dict[str, Any] = {}
            if args.hmm_scalable:
                peers["hmm-scalable"] = partial(hmm_scalable, args.hmm_scalable, solver)
            if args.pybkt and model == "bkt":
                peers["pyBKT"] = partial(pybkt, args.pybkt)
            for peer, fit in peers.items():
                with tempfile.TemporaryDirectory() as folder:
                    time, chances = fit(logs, Path(folder))
                row(name, model, peer, time, time / ours, *losses(logs, chances))


def alone() -> None:
    header("from log to score", "ASSIST2015, s", "ten times it, s", "ratio")
    log = deepirt.dataset("assist2015")
    large = pd.concat([log.assign(student=log["student"] + f"/{n}") for n in range(10)])
    for model in "irt", "lfa", "pfa", "rpfa", "best_lr":
        once, tenfold = (
            seconds(partial(deepirt.fit, log, model)),
            seconds(partial(deepirt.fit, large, model), 1),
        )
        row(model, once, tenfold, tenfold / once)
    header("at the talk's size", "s", "worst R-hat", "least ESS", "divergences")
    settings = {"data": "simulated_bkt", "data.test_fraction": 0, "refit_epochs": 1}
    found = deepirt.fit(None, "ibkt_w", settings | {"trainer.enable_progress_bar": False}).metrics
    row("ibkt_w", *map(found.get, ["fit_seconds", "rhat", "ess", "divergences"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pybkt")
    parser.add_argument("--hmm-scalable", type=Path)
    beside_peers(parser.parse_args())
    alone()
