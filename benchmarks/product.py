"""Every command and Python call, for each family of models: python benchmarks/product.py

The small log is FSAI and the large one ASSIST2015, both as CSV files. Commands include start-up,
and Python calls do not. Neural models train for two epochs.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import deepirt
from common import command, header, row, seconds

FAMILIES = ["deep_irt", "monotone_irt", "dkt", "akt", "best_lr", "ibkt"]
SHORT = {"trainer.max_epochs": 2, "trainer.enable_progress_bar": False}


def cli(*arguments: Any) -> float:
    return command(sys.executable, "-m", "deepirt", *arguments)[0]


def calls(path: Path, folder: Path) -> None:
    log = deepirt.read(path)
    header(
        f"Python, {path.stem}, s",
        "fit",
        "load",
        "score",
        "predict",
        "knowledge",
        "report",
        "page, MB",
    )
    for model in FAMILIES:
        times, run = [], folder / path.stem / model
        times.append(seconds(partial(deepirt.fit, path, model, SHORT, run), 1))
        tracer = deepirt.load(run)
        times.append(seconds(partial(deepirt.load, run), 1))
        times += [
            seconds(partial(call, log), 1)
            for call in (tracer.score, tracer.predict, tracer.knowledge)
        ]
        times.append(seconds(lambda: deepirt.report(tracer, log).save(folder / "out"), 1))  # noqa: B023
        row(model, *times, (folder / "out/report.html").stat().st_size / 1e6)


def commands(paths: list[Path], folder: Path) -> None:
    header("command, deep_irt, s", *(path.stem for path in paths))
    found: dict[str, list[float]] = {}
    for path in paths:
        run, out = folder / path.stem / "deep_irt", folder / f"{path.stem}-out"
        short = [f"{key}={value}" for key, value in SHORT.items()]
        for arguments in [
            ["--help"],
            ["inspect", path],
            ["train", "data=file", f"data.path={path}", *short, f"hydra.run.dir={out / 'run'}"],
            ["evaluate", run, path],
            ["predict", run, path, "-o", out / "p.csv"],
            ["knowledge", run, path, "-o", out / "k.csv"],
            ["explain", run, path, "-o", out / "explain"],
            ["compare", run, run.with_name("dkt"), "-o", out / "compare"],
            ["ensemble", run, run.with_name("dkt"), "-o", out / "ensemble"],
        ]:
            found.setdefault(str(arguments[0]), []).append(cli(*arguments))
    for name, times in found.items():
        row(name, *times)


def main(folder: Path) -> None:
    paths = [folder / f"{name}.csv" for name in ("fsai", "assist2015")]
    for path in paths:
        log = deepirt.dataset(path.stem)
        log.assign(skills=log["skills"].map("~~".join)).to_csv(path, index=False)
    for model in FAMILIES:  # loads the libraries and the kernels
        deepirt.report(deepirt.fit(None, model, SHORT | {"experiment": "smoke"}))
    for path in paths:
        calls(path, folder)
    commands(paths, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
