"""The Python front. Each function imports what it needs, so that none pays for the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepirt.cli.process import library_settings

if TYPE_CHECKING:
    import pandas as pd

    from deepirt.data.readers import Answers
    from deepirt.experiments.auto.run import Auto
    from deepirt.experiments.compare.report import Comparison
    from deepirt.explain.analysis.result import Analysis
    from deepirt.explain.report import Report
    from deepirt.inference.tracer import Tracer
    from deepirt.models.contract import Model


def read(source: Answers, **options: Any) -> pd.DataFrame:
    """A log: student, item, skills and correct, with one row for each real answer.

    Args:
        source: A file, a folder or a DataFrame, in any format that docs/data.md lists.
        options: The `data.*` settings for files, such as `columns={"student": "pupil"}`, and
            `features`, the names of numeric columns of your own to keep.
    """
    from deepirt.data.readers import read_log

    return read_log(source, **options).frame()


def dataset(name: str = "simulated", **settings: Any) -> pd.DataFrame:
    """The log that `data=name` trains on, as `read` gives it.

    Args:
        name: A public data set, which is downloaded once, or a simulator.
        settings: Its `data.*` settings, such as `students=200`.
    """
    from deepirt.cli import config
    from deepirt.data import source
    from deepirt.data.settings import DataSettings

    overrides = {"data": name} | {f"data.{key}": value for key, value in settings.items()}
    data = config.compose(config.as_overrides(overrides))["data"]
    return source.load(DataSettings.parse(data)).frame()


def analyze(log: Answers, **options: Any) -> Analysis:
    """Figures and flags for items, students and skills, from the answers alone.

    Returns `.items`, `.students` and `.skills`, and `.save(folder)` for the teacher's page.

    Args:
        log: A file or a DataFrame of answers.
        options: As for `read`. With `columns={"group": "class"}`, items are checked for bias.
    """
    from deepirt.data.readers import read_log
    from deepirt.explain.analysis.result import Analysis

    beside = [Path(x).expanduser() for x in options.values() if isinstance(x, str | PathLike)]
    return Analysis(read_log(log, **options), beside)


@library_settings()
def fit(
    log: Answers | None = None,
    model: str | type[Model] | None = None,
    overrides: Mapping[str, Any] | None = None,
    run_dir: str | PathLike[str] | None = None,
) -> Tracer:
    """Trains and scores a model, as `deepirt train` does.

    Args:
        log: A file or a DataFrame of answers. Without it, `overrides["data"]` names the data.
        model: A model's name, or a subclass of `deepirt.Model`. It is "practice_irt" by default,
            unless `overrides` names an experiment, which then chooses as in the command.
        overrides: The command's settings, such as `{"seed": 5, "scheduler": "cosine"}`.
        run_dir: Where to keep the run, and to resume it from. Without it, nothing is written.
    """
    import pandas as pd

    from deepirt.cli import config
    from deepirt.training import job
    from deepirt.training.settings import Settings

    given = dict(overrides or {})
    run_dir = given.pop("hydra.run.dir", run_dir)
    first: dict[str, Any] = {} if log is None else {"data": "file", "data.path": log}
    given = first | _with_model(model, given)
    frames = {key: x for key, x in given.items() if isinstance(x, pd.DataFrame)}
    settings = Settings.parse(config.compose(config.as_overrides(given | dict.fromkeys(frames))))
    answers = job.load(settings, **{key.removeprefix("data."): x for key, x in frames.items()})
    return job.run(settings, None if run_dir is None else Path(run_dir).expanduser(), answers)


@library_settings()
def auto(
    log: Answers, folder: str | PathLike[str], overrides: Mapping[str, Any] | None = None
) -> Auto:
    """Chooses a model for a log, tests it, and trains it on everyone, as `deepirt auto` does.

    Args:
        log: A file or a DataFrame of answers, or a catalog set's name.
        folder: Gets report.html, leaderboard.csv and the run `model`.
        overrides: Settings for reading and splitting, such as `{"data.columns.student": "pupil"}`.

    Returns:
        A named tuple of the `tracer`, the `leaderboard` and the path of the `page`.
    """
    import logging

    import pandas as pd

    from deepirt.cli import auto as command
    from deepirt.cli import config

    given = dict(overrides or {})
    frames = {key: x for key, x in given.items() if isinstance(x, pd.DataFrame)}
    typed = config.as_overrides(given | dict.fromkeys(frames))
    say = logging.getLogger("deepirt").info
    return command.run(log, typed, Path(folder).expanduser(), say, frames)


def _with_model(model: str | type[Model] | None, overrides: dict[str, Any]) -> dict[str, Any]:
    from deepirt.models.contract import class_name

    if model is None:
        return overrides if overrides.get("experiment") else {"model": "practice_irt"} | overrides
    if isinstance(model, str):
        return {"model": model} | overrides
    found = {"model": "custom", "model._target_": class_name(model), "model.name": model.__name__}
    for key, value in overrides.items():  # a class has no YAML that lists its settings
        found[f"++{key}" if key.startswith("model.") else key] = value
    return found


@library_settings()
def load(run: str | PathLike[str]) -> Tracer:
    """A trained model. It runs no code that the files name: import a class of your own first.

    Args:
        run: A run directory, or a folder that `Tracer.save` wrote.
    """
    from deepirt.inference.tracer import Tracer

    return Tracer.load(run)


@library_settings()
def report(
    tracer: Tracer | str | PathLike[str],
    log: Answers | None = None,
    students: Iterable[Any] | None = None,
    skills: Iterable[Any] | None = None,
    **options: Any,
) -> Report:
    """What `deepirt explain` writes, with `.tables`, `.figures` and `.save(folder)`.

    Args:
        tracer: A trained model, or its directory.
        log: The answers to explain; by default, the run's own.
        students: Those whom the page shows; by default, all that fit.
        skills: Those whose items' difficulties are compared; by default, all.
        options: As for `read`.
    """
    from deepirt.explain.report import Report

    loaded = load(tracer) if isinstance(tracer, str | PathLike) else tracer
    return Report(loaded, loaded.read(log, **options), students, skills)


@library_settings()
def compare(runs: Sequence[str | PathLike[str]] | str | PathLike[str]) -> Comparison:
    """What `deepirt compare` finds, with `.verdict`, `.tables`, `.notes` and `.save(folder)`.

    Args:
        runs: Run directories or sweep directories.
    """
    from deepirt.errors import DeepIRTError
    from deepirt.experiments.compare.report import Comparison

    named = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    paths = [Path(run).expanduser() for run in named if isinstance(run, str | PathLike)]
    if not paths or len(paths) < len(named):
        raise DeepIRTError(
            "compare takes the directories of runs or sweeps, which hold their held-out "
            "predictions. Fit each model with run_dir=..., and name those."
        )
    return Comparison(paths)


@library_settings()
def ensemble(
    runs: Sequence[Tracer | str | PathLike[str]], weights_from: Answers | None = None
) -> Tracer:
    """Several models as one tracer, which averages their logits.

    Args:
        runs: Tracers, run directories or sweep directories.
        weights_from: Answers of students whom no member has seen, to fit the members' weights
            on. Without them, the weights are equal.
    """
    from deepirt.experiments.ensemble import combine

    return combine(runs, weights_from)


@library_settings()
def check_model(model: str | type[Model] | Model | Tracer, **arguments: Any) -> None:
    """Raises an AssertionError that names the cause, unless a model keeps the contract.

    Args:
        model: A model's name or class, or a model or tracer that is already built.
        arguments: The model's own, for a name or a class.
    """
    from deepirt.inference import checks

    if isinstance(model, str):
        from deepirt.cli import config
        from deepirt.training.settings import ModelSettings

        named = ModelSettings.parse(config.compose([f"model={model}"])["model"])
        model = named.cls
        arguments = named.arguments | arguments
    checks.check(model, arguments)


@library_settings()
def export(tracer: Tracer | str | PathLike[str], folder: str | PathLike[str]) -> Path:
    """Writes a model for ONNX Runtime, as `deepirt export` does, and returns its path.

    Args:
        tracer: A trained model, or its directory.
        folder: Gets model.onnx and vocabulary.json, which docs/serving.md describes.
    """
    from deepirt.inference import export as exporting

    loaded = load(tracer) if isinstance(tracer, str | PathLike) else tracer
    return exporting.export(loaded, Path(folder).expanduser())
