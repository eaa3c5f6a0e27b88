"""Practice IRT on a large log with times: python benchmarks/practice_scale.py [STUDENTS [BATCHES]]

A CSV of simulated students with 250 answers each is read, trained for one epoch and scored by
`deepirt train`. The default of 400,000 students is 100 million answers. BATCHES cuts the epoch
short; what is held in memory is the same at every batch.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from common import apart, command, header, row

ANSWERS = 250
ROWS_AT_ONCE = 5_000_000


def write(path: Path, students: int) -> None:
    from deepirt.data.simulate import simulate

    log = simulate(students, items=13_000, skills=190, answers=ANSWERS)
    rng = np.random.default_rng(0)
    names = ["student", "item", "skill", "correct", "time"]
    with csv.CSVWriter(path, pa.schema(dict.fromkeys(names, pa.int64()))) as writer:
        for start in range(0, len(log), ROWS_AT_ONCE):
            item = log.question[start : start + ROWS_AT_ONCE]
            correct = log.correct[start : start + ROWS_AT_ONCE]
            student = np.arange(start, start + len(item)) // ANSWERS
            gaps = rng.choice([9, 21, 47, 90_000], (len(item) // ANSWERS, ANSWERS))
            time = 1_700_000_000 + gaps.cumsum(1).ravel()
            columns = [student, item, item % 190, correct, time]
            writer.write(pa.table([column.astype(np.int64) for column in columns], names))


def main(folder: Path, students: int = 400_000, batches: int | None = None) -> None:
    os.environ["DEEPIRT_CACHE"] = str(folder / "cache")
    path = folder / "log.csv"
    run = folder / "run"
    apart(write, path, students)
    settings = ["data=file", f"data.path={path}", "model=practice_irt", "trainer.max_epochs=1"]
    if batches:
        settings.append(f"+trainer.limit_train_batches={batches}")
    wall, peak = command(
        sys.executable, "-m", "deepirt", "train", *settings, f"hydra.run.dir={run}"
    )
    metrics = json.loads((run / "metrics.json").read_text())
    header("answers", "wall, s", "epoch, s", "peak, MB", "test AUC")
    row(f"{ANSWERS * students:,}", wall, metrics["fit_seconds"], peak, metrics["test"]["auc"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
