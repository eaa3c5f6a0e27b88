"""The paper's search for Deep-IRT on ASSIST2009: python benchmarks/search.py

Runs all 20 settings × 5 folds through the command line. pyKT's time for the same epochs is its
measured epoch at each setting, without validation. Then a sweep of tiny jobs shows their overhead.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from common import apart, header, row, seconds
from epoch import peer


def sweep(folder: Path, *settings: str) -> tuple[float, pd.DataFrame]:
    command = [
        sys.executable,
        "-m",
        "deepirt",
        "train",
        "-m",
        *settings,
        f"hydra.sweep.dir={folder}",
    ]
    wall = seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), 1)
    return wall, pd.read_csv(folder / "jobs.csv")


def peer_seconds(epochs: pd.Series) -> float:
    settings = ([f"model.N={n}", f"model.d={d}"] for n, d in epochs.index)
    return sum(
        count * peer("data=assist2009_paper", *s) for s, count in zip(settings, epochs, strict=True)
    )


def search(folder: Path) -> None:
    search = "experiment=paper", "data=assist2009_paper", "hydra.sweeper.final_seeds=0"
    wall, jobs = sweep(folder / "search", *search, "hydra/launcher=joblib")
    slow = apart(peer_seconds, jobs.groupby(["model.N", "model.d"])["epochs"].sum())
    header("jobs", "epochs", "pyKT, min", "deepirt, min", "ratio")
    row(len(jobs), int(jobs["epochs"].sum()), slow / 60, wall / 60, slow / wall)


def overhead(folder: Path) -> None:
    """From the first job's end to the last one's, less their training."""
    _, jobs = sweep(folder, "data=assist2009_paper", "trainer.max_epochs=1", "model.N=1,2,3,4")
    ends = [(folder / name / "metrics.json").stat().st_mtime for name in jobs["directory"]]
    header("a job beyond its training, s")
    row(float(ends[-1] - ends[0] - jobs["fit_seconds"][1:].sum()) / (len(jobs) - 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        search(Path(scratch))
        overhead(Path(scratch, "tiny"))
