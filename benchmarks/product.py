"""Every command and Python call, for each family of models: python benchmarks/product.py

Each log is saved as a CSV file first. Commands include start-up, and Python calls do not. Neural
models train for one epoch. `knowledge` is for 100 students, and the live calls are one student's.
`auto` runs on the first log alone, since benchmarks/auto.py has it on larger ones.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

import deepirt
from common import command, header, row, seconds

FAMILIES = [
    "practice_irt",
    "deep_irt",
    "monotone_irt",
    "dkt",
    "akt",
    "sakt",
    "simplekt",
    "rekt",
    "gbm",
    "elo",
    "best_lr",
    "ibkt",
]
SHORT = {"trainer.max_epochs": 1, "trainer.enable_progress_bar": False, "logger": "csv"}
Times = dict[str, Any]  # by the call's name


def once(function: Callable[..., Any], *arguments: Any) -> float:
    return seconds(lambda: function(*arguments), 1)


def batch_calls(path: Path, log: pd.DataFrame, model: str, folder: Path) -> Times:
    run = folder / "run"
    times: Times = {"fit": once(deepirt.fit, path, model, SHORT, run)}
    times["load"] = once(deepirt.load, run)
    tracer = deepirt.load(run)
    times["score"] = once(tracer.score, log)
    times["predict"] = once(tracer.predict, log)
    times["knowledge"] = once(tracer.knowledge, log, log["student"].unique()[:100])
    times["report"] = once(lambda: deepirt.report(tracer, log).save(folder / "report"))
    times["students"] = once(tracer.students, log)
    times["observe"] = once(tracer.observe, log)
    times["export"] = "–"
    with suppress(deepirt.DeepIRTError):  # which most families get
        times["export"] = once(deepirt.export, run, folder / "exported")
    return times


def live_calls(log: pd.DataFrame, run: Path) -> Times:
    """In milliseconds, once the first of each has prepared what it needs."""
    own = log[log["student"] == log["student"].iloc[0]]
    student = deepirt.load(run).student(history=own, fallback=True)
    item, skills = own[["item", "skills"]].iloc[0]
    calls = {
        "predict": lambda: student.predict(item, skills),
        "update": lambda: student.update(item, skills, True),
        "knowledge": student.knowledge,
        "recommend": student.recommend,
        "to_bytes": student.to_bytes,
    }
    return {name: 1000 * seconds(call) for name, call in calls.items()}


def show(title: str, times: dict[str, Times]) -> None:
    header(title, *next(iter(times.values())))
    for name, own in times.items():
        row(name, *own.values())


def calls(path: Path, models: list[str], folder: Path) -> None:
    log = deepirt.read(path)
    batch = {model: batch_calls(path, log, model, folder / model) for model in models}
    show(f"Python, {path.stem}, s", batch)
    live = {model: live_calls(log, folder / model / "run") for model in models}
    show(f"a live student, {path.stem}, ms", live)


def commands(path: Path, folder: Path, with_auto: bool) -> Times:
    run = folder / "run"
    other = folder / "other"
    deepirt.fit(path, "elo", SHORT, other)
    short = [f"{key}={value}" for key, value in SHORT.items()]
    data = ["data=file", f"data.path={path}"]
    times: Times = {}
    for arguments in [
        ["--help"],
        ["inspect", path],
        ["analyze", path, "-o", folder / "analysis"],
        ["train", "model=practice_irt", *data, *short, f"hydra.run.dir={run}"],
        ["evaluate", run, path],
        ["predict", run, path, "-o", folder / "predictions.csv"],
        ["knowledge", run, path, "-o", folder / "knowledge.csv"],
        ["explain", run, path, "-o", folder / "explanation"],
        ["export", run, "-o", folder / "exported"],
        ["compare", run, other, "-o", folder / "comparison"],
        ["ensemble", run, other, "-o", folder / "ensemble"],
        ["auto", path, "-o", folder / "auto"],
    ]:
        name = str(arguments[0])
        is_skipped = name == "auto" and not with_auto
        times[name] = "–" if is_skipped else command(sys.executable, "-m", "deepirt", *arguments)[0]
    return times


def saved(source: str, folder: Path) -> Path:
    log = deepirt.read(source) if Path(source).is_file() else deepirt.dataset(source)
    path = folder / f"{Path(source).name.partition('.')[0]}.csv"
    log.assign(skills=log["skills"].map("~~".join)).to_csv(path, index=False)
    return path


def warm_up(models: list[str]) -> None:
    """Loads the libraries and the kernels."""
    log = deepirt.dataset(students=20, items=6, skills=2, answers=6)
    for model in models:
        tracer = deepirt.fit(log, model, SHORT)
        deepirt.report(tracer, log)
        tracer.observe(log)


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", default=["fsai", "gervet_assist09"], help="or files")
    parser.add_argument("--models", nargs="+", default=FAMILIES)
    parser.add_argument("--only", choices=["calls", "commands"])
    args = parser.parse_args()
    paths = [saved(source, folder) for source in args.logs]
    if args.only != "commands":
        warm_up(args.models)
        for path in paths:
            calls(path, args.models, folder / "calls" / path.stem)
    if args.only != "calls":
        times = [commands(path, folder / path.stem, path == paths[0]) for path in paths]
        header("command, practice_irt, s", *(path.stem for path in paths))
        for name in times[0]:
            row(name, *(own[name] for own in times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
