"""Logs of unusual shapes, beside ordinary work: python benchmarks/shapes.py [explain] [short]

`explain` is a report, saved, against a one-epoch fit of the same model on the same answers.
`short` is a one-epoch fit on a million students with one answer each, against 10,000 with 100.
Both sides are Python calls on a simulated log, after a small run that loads the kernels.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import deepirt
from common import header, row, seconds

ONE_EPOCH = {"trainer.max_epochs": 1, "trainer.enable_progress_bar": False, "logger": "csv"}


def fit(log: Any, model: str) -> Any:
    return deepirt.fit(log, model, ONE_EPOCH)


def warm_up(model: str) -> None:
    log = deepirt.dataset(students=100, items=20, answers=20)
    deepirt.report(fit(log, model), log)


def explain(folder: Path) -> None:
    header("model", "answers", "items", "fit, s", "explain, s", "ratio")
    large = {"students": 10_000, "items": 200_000, "skills": 200, "answers": 200}
    for model, shape in [
        ("akt", {"students": 2000, "items": 50, "skills": 5}),
        ("akt", {"students": 1000, "items": 500, "skills": 50, "answers": 100}),
        ("deep_irt", large),
        ("monotone_irt", large),
        ("practice_irt", large),
    ]:
        warm_up(model)
        log = deepirt.dataset(**shape)
        items = shape["items"]
        tracers = []
        fitting = seconds(lambda: tracers.append(fit(log, model)), 1)  # noqa: B023
        explaining = seconds(lambda: deepirt.report(tracers[0], log).save(folder), 1)  # noqa: B023
        row(model, f"{len(log):,}", f"{items:,}", fitting, explaining, explaining / fitting)


def short() -> None:
    header("a fit on a million answers, s", "10,000 students", "1,000,000", "ratio")
    usual = deepirt.dataset(students=10_000, answers=100)
    many = deepirt.dataset(students=1_000_000, answers=1)
    for model in "dkt", "akt":
        warm_up(model)
        times = [seconds(partial(fit, log, model), 1) for log in (usual, many)]
        row(model, *times, times[1] / times[0])


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["explain", "short"]
    if "explain" in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            explain(Path(scratch))
    if "short" in chosen:
        short()
