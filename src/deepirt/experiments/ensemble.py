"""Saved runs as one tracer."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from deepirt.data import source
from deepirt.data.log import Log
from deepirt.data.readers import Answers
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.experiments.runs import run_folders
from deepirt.inference import scores
from deepirt.inference.committee import Committee
from deepirt.inference.storage import MANIFEST
from deepirt.inference.tracer import Tracer
from deepirt.training import run_folder

Member = Tracer | str | PathLike[str]
_SPLIT = ("split", "test_fraction", "cut", "seed")


def combine(runs: Sequence[Member], weights_from: Answers | None = None) -> Tracer:
    found: list[Any] = []
    for run in [runs] if isinstance(runs, str | PathLike | Tracer) else runs:
        found += [run] if isinstance(run, Tracer) else run_folders(Path(run).expanduser())
    if not found:
        raise DeepIRTError("An ensemble needs at least one run.")
    members = [run if isinstance(run, Tracer) else Tracer.load(run) for run in found]
    weights, chose = np.full(len(members), 1 / len(members)), False
    if weights_from is not None:
        log = members[0].read(weights_from)
        chose = any([_meets_test_students(run, log) for run in found])  # noqa: C419 (each is checked)
        weights = _fit_weights(members, log)
    pairs = [
        (model, float(share * weight))
        for member, share in zip(members, weights, strict=True)
        for model, weight in zip(member.committee.models, member.committee.weights, strict=True)
    ]
    names = pd.Series([member.name for member in members]).value_counts(sort=False)
    name = "ensemble of " + " + ".join(f"{n} {k}" if n > 1 else str(k) for k, n in names.items())
    tracer = Tracer(Committee(*map(list, zip(*pairs, strict=True))), name)
    for key in "epochs", "best_epoch", "parameters", "fit_seconds":
        tracer.metrics[key] = sum(member.metrics.get(key, 0) for member in members)
    if caveats := dict.fromkeys(m.metrics["caveat"] for m in members if "caveat" in m.metrics):
        tracer.metrics["caveat"] = " ".join(caveats)
    # It has test students only if every member held out the same ones, and they chose nothing.
    if not chose and members[0].data and len(set(map(_test_students, members))) == 1:
        first = members[0].config
        tracer.config = {
            "data": first["data"],
            "model": {"name": name},
            "refit": True,
            "refit_epochs": None,
        }
        tracer.data = members[0].data
    return tracer


def _test_students(tracer: Tracer) -> str:
    settings = tracer.config.get("data", {})
    return str(
        [tracer.data.get("checksum"), tracer.data.get("own_test"), *map(settings.get, _SPLIT)]
    )


def _meets_test_students(run: Any, log: Log) -> bool:
    """Refuses students that the run trained on, or that chose its epoch."""
    if isinstance(run, Tracer) or not (run / "split.parquet").exists():
        raise DeepIRTError(
            "Fitting weights needs training run directories, which record who was trained on. "
            "Name those, or leave the weights equal."
        )
    split = pd.read_parquet(run / "split.parquet")
    met = split[split["student"].isin(log.students)]
    if len(trained := met["student"][met["train"] + met["val"] > 0]):
        raise DeepIRTError(
            f"{run} trained on {len(trained):,} of these students, such as {trained.iloc[0]!r}. "
            "Fit the weights on students whom no member has seen."
        )
    return len(met) > 0


def _fit_weights(members: Sequence[Tracer], log: Log) -> np.ndarray:
    """The least loss among weights that are not negative and sum to 1."""
    logits = np.array([member.logits(log, Part.of(log)) for member in members], np.float64)
    against = logits * (1 - 2 * log.correct)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z = weights @ against
        return np.logaddexp(0, z).mean(), against @ scores.sigmoid(z) / len(z)

    start, whole = (
        np.full(len(members), 1 / len(members)),
        optimize.LinearConstraint(np.ones(len(members)), 1, 1),
    )
    found = optimize.minimize(
        objective, start, jac=True, bounds=[(0, 1)] * len(start), constraints=whole, tol=1e-10
    )
    return found.x.clip(0) / found.x.clip(0).sum()


def save(tracer: Tracer, folder: Path) -> None:
    """Scores it on its members' test students, if they can be had, so that `compare` takes it."""
    if (folder / MANIFEST).exists() or (folder / "sweep.json").exists():
        raise DeepIRTError(f"{folder} already holds a run. Choose another directory.")
    log = None
    with suppress(DeepIRTError):
        log = tracer.read(None)
    if log is not None and len((parts := source.split(log, tracer.config["data"])).test):
        logit = tracer.logits(log, parts.test)
        tracer.metrics["test"] = scores.score(logit, parts.test.take(log.correct))
        run_folder.begin(folder, tracer.config, tracer.data, log, parts)
        run_folder.write_predictions(folder, log, {"test": (parts.test, logit)})
    tracer.save(folder)
