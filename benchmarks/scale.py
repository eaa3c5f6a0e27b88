"""Large logs: python benchmarks/scale.py

Each log is a CSV of simulated students, read, trained for one epoch and scored by `deepirt train`.
Then two CPU processes train on 2 million simulated answers with ever more items, on a thread each.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from common import apart, command, header, row


def write(path: Path, students: int) -> None:
    from deepirt.data.simulate import simulate

    log = simulate(students, items=13_000, skills=190, answers=250)
    names, step = ["student", "item", "skill", "correct"], 5_000_000
    with csv.CSVWriter(path, pa.schema(dict.fromkeys(names, pa.int32()))) as writer:
        for start in range(0, len(log), step):
            item, correct = log.question[start : start + step], log.correct[start : start + step]
            student = np.arange(start, start + len(item), dtype=np.int32) // 250
            writer.write(pa.table([student, item, item % 190, correct.astype(np.int32)], names))


def long_logs(folder: Path) -> None:
    os.environ["DEEPIRT_CACHE"] = str(folder / "cache")
    header("answers", "students", "wall, s", "epoch, s", "µs an answer", "peak, MB", "test AUC")
    for students in 40_000, 400_000:
        apart(write, path := folder / "log.csv", students)
        run = folder / str(students)
        settings = "data=file", f"data.path={path}", "trainer.max_epochs=1", f"hydra.run.dir={run}"
        wall, peak = command(sys.executable, "-m", "deepirt", "train", *settings)
        metrics, size = json.loads((run / "metrics.json").read_text()), 250 * students
        row(
            f"{size:,}",
            f"{students:,}",
            wall,
            metrics["fit_seconds"],
            1e6 * wall / size,
            peak,
            metrics["test"]["auc"],
        )


def two_ranks(folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    same = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2", "threads=1"]
    same += ["data.students=10000", "data.answers=200", "data.tag=item", "trainer.max_epochs=3"]
    header("an epoch on two ranks, s", "100 items", "50,000", "ratio", "500,000", "against 50,000")
    for model in "deep_irt", "monotone_irt":
        times = []
        for items in 100, 50_000, 500_000:
            run = folder / f"{model}-{items}"
            own = f"model={model}", f"data.items={items}", f"hydra.run.dir={run}"
            command(sys.executable, "-m", "deepirt", "train", *same, *own)
            times.append(float(pd.read_csv(run / "history.csv")["seconds"].median()))
        few, many, most = times
        row(model, few, many, many / few, most, most / many)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        long_logs(Path(scratch))
        two_ranks(Path(scratch))
