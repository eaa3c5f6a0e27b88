"""Saved runs as one tracer."""

from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from deepirt import outputs
from deepirt.data import source
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.readers import Answers
from deepirt.data.settings import DataSettings
from deepirt.errors import DeepIRTError
from deepirt.experiments.runs import run_folders
from deepirt.experiments.sweep import directory
from deepirt.inference import item_analysis, learned, scores
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.tracer import Tracer
from deepirt.inference.uncertainty import Spread
from deepirt.run_files import RunFiles
from deepirt.training import baseline, run_directory

Member = Tracer | str | PathLike[str]
_SPLIT_SETTINGS = ("split", "test_fraction", "cut", "seed")
_SUMMED = ("epochs", "best_epoch", "parameters", "fit_seconds")


def combine(runs: Sequence[Member] | Member, weights_from: Answers | None = None) -> Tracer:
    """The members as one tracer, which averages their logits.

    Args:
        runs: tracers, runs or sweeps. A sweep gives its final runs, or its best trial's folds.
        weights_from: answers of students whom no member trained on. None weighs members equally.
    """
    sources = _sources([runs] if isinstance(runs, str | PathLike | Tracer) else runs)
    members = [each if isinstance(each, Tracer) else Tracer.load(each) for each in sources]
    weights = np.full(len(members), 1 / len(members))
    test_students_chose = False
    if weights_from is not None:
        log = members[0].read(weights_from)
        for each in sources:
            test_students_chose |= _meets_test_students(each, log)
        weights = _fit_weights(members, log)

    tracer = Tracer(_flattened(members, weights), _name(members), _metrics(members))
    tracer.item_analysis = item_analysis.merged([member.item_analysis for member in members])
    # It has test students only if every member held out the same ones, and they chose nothing.
    first = members[0]
    same_test_students = all(_test_split(each) == _test_split(first) for each in members)
    if first.data and same_test_students and not test_students_chose:
        tracer.data = first.data
        tracer.config = {
            "data": first.config["data"],
            "model": {"name": tracer.name},
            "refit": True,  # between them, the members may have seen every validation student
            "refit_epochs": None,
        }
    return tracer


def save(tracer: Tracer, folder: Path) -> None:
    """Scores it on its members' test students, if they can be had, so that `compare` takes it."""
    run = RunFiles(folder)
    if run.manifest.exists() or directory.is_sweep(folder):
        raise DeepIRTError(f"{folder} already holds a run. Choose another directory.")
    outputs.claim(folder, [run.data.name])
    log = _own_log(tracer)
    if log is None:
        tracer.save(folder)
        return
    parts = source.split(log, DataSettings.parse(tracer.config["data"]))
    scored = {}
    if len(parts.test):
        scored["test"] = run_directory.Scored(parts.test, tracer.logits(log, parts.test))
        tracer.metrics["test"] = scores.score(scored["test"].logit, parts.test.take(log.correct))
        tracer.metrics["baseline"] = baseline.score(log, parts.refit, parts.test)
    run_directory.begin(run, tracer.config, tracer.data, log, parts)
    run_directory.write_predictions(run, log, scored)
    tracer.write(folder)


def _own_log(tracer: Tracer) -> Log | None:
    try:
        return tracer.read(None)
    except DeepIRTError:  # the members share no log, or its file has moved or changed
        return None


def _sources(runs: Sequence[Member]) -> list[Tracer | Path]:
    sources: list[Tracer | Path] = []
    for run in runs:
        if isinstance(run, Tracer):
            sources.append(run)
        else:
            sources += run_folders(Path(run).expanduser())
    if not sources:
        raise DeepIRTError("An ensemble needs at least one run.")
    return sources


def _flattened(members: Sequence[Tracer], shares: np.ndarray) -> Ensemble:
    """A member that is itself an ensemble divides its share among its own models."""
    models = []
    weights = []
    for member, share in zip(members, shares, strict=True):
        models += list(member.ensemble.models)
        weights += [float(share * weight) for weight in member.ensemble.weights]
    spread = np.mean([member.ensemble.spread for member in members], 0)
    ensemble = Ensemble(models, weights, Spread._make(spread.tolist()))
    records = [member.ensemble.learned.record() for member in members]
    ensemble.learned.restore(learned.blended(records, shares.tolist()))
    return ensemble


def _name(members: Sequence[Tracer]) -> str:
    counts = Counter(member.name for member in members)
    named = [f"{count} {name}" if count > 1 else name for name, count in counts.items()]
    return "ensemble of " + " + ".join(named)


def _metrics(members: Sequence[Tracer]) -> dict[str, Any]:
    metrics = {name: sum(each.metrics.get(name, 0) for each in members) for name in _SUMMED}
    caveats = [each.metrics["caveat"] for each in members if "caveat" in each.metrics]
    if caveats:
        metrics["caveat"] = " ".join(dict.fromkeys(caveats))
    if any(each.metrics.get("converged") is False for each in members):
        metrics["converged"] = False
    return metrics


def _test_split(tracer: Tracer) -> list[Any]:
    """All that decides which answers it held out for testing."""
    settings = tracer.config.get("data", {})
    data = [tracer.data.get("checksum"), tracer.data.get("own_test")]
    data.append(tracer.data.get("split", {}).get("test"))
    if settings.get("split") == "time":  # the same answers may have had other times
        data.append(tracer.data.get("split_checksum"))
    return data + [settings.get(name) for name in _SPLIT_SETTINGS]


def _meets_test_students(run: Tracer | Path, log: Log) -> bool:
    """Refuses students that the run trained on, or that chose its epoch."""
    if isinstance(run, Tracer) or not RunFiles(run).split.exists():
        raise DeepIRTError(
            "Fitting weights needs training run directories, which record who was trained on. "
            "Name those, or leave the weights equal."
        )
    split = pd.read_parquet(RunFiles(run).split)
    met = split[split["student"].isin(log.students)]
    trained = met["student"][met["train"] + met["val"] > 0]
    if len(trained):
        raise DeepIRTError(
            f"{run} trained on {len(trained):,} of these students, such as {trained.iloc[0]!r}. "
            "Fit the weights on students whom no member has seen."
        )
    return len(met) > 0


def _fit_weights(members: Sequence[Tracer], log: Log) -> np.ndarray:
    """The least loss among weights that are not negative and sum to 1."""
    logits = np.array([member.logits(log, Part.of(log)) for member in members], np.float64)
    against = logits * (1 - 2 * log.correct)  # [members, answers]: the logit of the other result

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        blended = weights @ against
        loss = np.logaddexp(0, blended).mean()
        return loss, against @ scores.sigmoid(blended) / len(blended)

    count = len(members)
    found = optimize.minimize(
        objective,
        np.full(count, 1 / count),
        jac=True,
        bounds=[(0, 1)] * count,
        constraints=optimize.LinearConstraint(np.ones(count), 1, 1),
        tol=1e-10,
    )
    weights = found.x.clip(0)
    return weights / weights.sum()
