"""The Python front. Each function imports what it needs, so that none pays for the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepirt.errors import DeepIRTError

if TYPE_CHECKING:
    import pandas as pd

    from deepirt.data.readers import Answers
    from deepirt.explain.report import Report
    from deepirt.inference.tracer import Tracer
    from deepirt.models.contract import Model


def read(source: Answers, **options: Any) -> pd.DataFrame:
    """A file or DataFrame as a log: student, item, skills and correct, one row per real answer.

    Options are the `data.*` settings for files, such as `columns={"student": "pupil"}`.
    """
    from deepirt.data.readers import read_log

    return read_log(source, **options).frame()


def dataset(name: str = "simulated", **settings: Any) -> pd.DataFrame:
    """The log that `data=name` trains on; `settings` are its `data.*` keys."""
    from deepirt.cli import config
    from deepirt.data import source

    overrides = {"data": name} | {f"data.{key}": value for key, value in settings.items()}
    return source.load(config.compose(config.as_overrides(overrides))["data"]).frame()


def fit(
    log: Answers | None = None,
    model: str | type[Model] = "deep_irt",
    overrides: Mapping[str, Any] | None = None,
    run_dir: str | PathLike[str] | None = None,
) -> Tracer:
    """Trains as `deepirt train` does; `overrides` are its settings, such as {"model.N": 5}.

    Without `log`, `overrides["data"]` names the data. Without `run_dir`, nothing is written.
    """
    import pandas as pd

    from deepirt.cli import config
    from deepirt.data import source
    from deepirt.models.contract import class_name
    from deepirt.training import job

    given = dict(overrides or {})
    run_dir = given.pop("hydra.run.dir", run_dir)
    settings: dict[str, Any] = {"model": model if isinstance(model, str) else "custom"}
    if log is not None:
        settings |= {"data": "file", "data.path": log}
    if not isinstance(model, str):
        settings |= {"model._target_": class_name(model), "model.name": model.__name__}
        given = {f"++{k}" if k.startswith("model.") else k: v for k, v in given.items()}
    settings |= given
    frames = {k: v for k, v in settings.items() if isinstance(v, pd.DataFrame)}
    plain = config.compose(config.as_overrides(settings | dict.fromkeys(frames)))
    if plain["logger"]["mode"] == "online" and run_dir is None:
        raise DeepIRTError("Logging to W&B needs a directory for its files. Pass run_dir.")
    answers = {key.removeprefix("data."): frame for key, frame in frames.items()}
    loaded = source.load(plain["data"], **answers) if answers else None
    return job.run(plain, None if run_dir is None else Path(run_dir).expanduser(), loaded)


def load(run: str | PathLike[str]) -> Tracer:
    """The model in a run directory, or one written by `Tracer.save`."""
    from deepirt.inference.tracer import Tracer

    return Tracer.load(run)


def report(
    tracer: Tracer | str | PathLike[str],
    log: Answers | None = None,
    students: Iterable[Any] | None = None,
    skills: Iterable[Any] | None = None,
    **options: Any,
) -> Report:
    """What `deepirt explain` writes: `.tables`, `.figures` and `.save(folder)`.

    `log` defaults to the run's own. `students` fill the picker; `skills` narrow the pairs plot.
    """
    from deepirt.explain.report import Report

    loaded = load(tracer) if isinstance(tracer, str | PathLike) else tracer
    return Report(loaded, loaded.read(log, **options), students, skills)


def ensemble(
    runs: Sequence[Tracer | str | PathLike[str]], weights_from: Answers | None = None
) -> Tracer:
    """Tracers, runs or sweeps as one tracer. Weights are equal, or fitted on unseen students."""
    from deepirt.experiments.ensemble import combine

    return combine(runs, weights_from)


def check_model(model: str | type[Model] | Model | Tracer, **arguments: Any) -> None:
    """Raises AssertionError unless a model keeps the contract.

    Takes a model's name or class with its arguments, or a model or tracer that is already built.
    """
    from deepirt.inference import checks

    if isinstance(model, str):
        from deepirt.cli import config
        from deepirt.models.contract import find_class
        from deepirt.training.job import model_arguments

        settings = config.compose([f"model={model}"])["model"]
        model, arguments = find_class(settings["_target_"]), model_arguments(settings) | arguments
    checks.check(model, arguments)
