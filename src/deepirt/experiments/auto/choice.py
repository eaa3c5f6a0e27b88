"""Choosing among models, on validation students alone."""

import math
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from deepirt.data import splits
from deepirt.data.log import Log
from deepirt.data.splits import Split
from deepirt.inference.scores import score
from deepirt.inference.tracer import Tracer
from deepirt.training import baseline, job
from deepirt.training.settings import Settings

# Folds are added until they hold so many students, or so many answers.
ENOUGH_STUDENTS = 200
ENOUGH_ANSWERS = 200_000
SCORES = ("loss", "auc", "accuracy")
Scores = dict[str, Any]  # as in metrics.json


class Validated(NamedTuple):
    """One candidate, over all the folds."""

    name: str
    settings: Settings
    tracers: list[Tracer]  # one for each fold
    scores: Scores
    baseline: Scores  # the items' mean rates, on the same answers
    epochs: int  # the length of training that the folds chose
    seconds: float
    converged: bool


def count_folds(log: Log, parts: Split, settings: Settings) -> int:
    """More where validation students are few. A split by time has only one period."""
    if settings.data.split == "time":
        return 1
    needed = min(ENOUGH_STUDENTS / len(parts.val), ENOUGH_ANSWERS / parts.val.size)
    return min(math.ceil(needed), splits.count_folds(log))


def validate(name: str, settings: Settings, log: Log, folds: int) -> Validated:
    """Trains it once for each fold. No test answer is scored."""
    start = time.perf_counter()
    tracers = []
    for fold in range(folds):
        trial = changed(settings, data={"fold": fold}, score_test=False)
        tracers.append(job.run(trial, None, log))
    metrics = [tracer.metrics for tracer in tracers]
    return Validated(
        name=name,
        settings=settings,
        tracers=tracers,
        scores=_pooled([each["val"] for each in metrics]),
        baseline=_pooled([each["baseline"] for each in metrics]),
        epochs=round(fmean(each["best_epoch"] for each in metrics)),
        seconds=time.perf_counter() - start,
        converged=all(each.get("converged", True) for each in metrics),
    )


def ranked(candidates: Sequence[Validated]) -> list[Validated]:
    """The least validation loss first, since a tutor acts on the chances and not on their order."""
    return sorted(candidates, key=lambda each: (not each.converged, each.scores["loss"]))


def test(chosen: Validated, log: Log, parts: Split) -> Tracer:
    """A version of it that held the test answers out, with its `test` and `baseline` scores."""
    if len(chosen.tracers) > 1 or chosen.settings.data.split == "time":
        # The validation students are missed where they are few, and so is the latest period.
        return job.run(changed(chosen.settings, data={}, refit_epochs=chosen.epochs), None, log)
    (tracer,) = chosen.tracers
    tracer.metrics["test"] = score(tracer.logits(log, parts.test), parts.test.take(log.correct))
    tracer.metrics["baseline"] = baseline.score(log, parts.train, parts.test)
    return tracer


def changed(settings: Settings, data: dict[str, Any], **others: Any) -> Settings:
    """The same job with other values for some `data` settings, and for some top-level ones."""
    config = settings.config
    return Settings.parse(config | others | {"data": config["data"] | data})


def _pooled(folds: Sequence[Scores]) -> Scores:
    """Each fold weighs as its answers do. One whose results are all alike has no AUC."""
    pooled: Scores = {"answers": sum(fold["answers"] for fold in folds)}
    for name in SCORES:
        defined = [fold for fold in folds if fold[name] is not None]
        values = [fold[name] for fold in defined]
        weights = [fold["answers"] for fold in defined]
        pooled[name] = float(np.average(values, weights=weights)) if defined else None
    return pooled
