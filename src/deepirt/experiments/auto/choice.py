"""Choosing among models, on validation students alone."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from deepirt.data import splits
from deepirt.data.log import Log
from deepirt.data.splits import Split
from deepirt.training import job
from deepirt.training.settings import Settings

# One fold settles a choice if it has so many students, or so many answers.
ENOUGH_STUDENTS = 200
ENOUGH_ANSWERS = 200_000
SCORES = ("loss", "auc", "accuracy")
Scores = dict[str, Any]  # as in metrics.json


class Validated(NamedTuple):
    """One candidate, over all the folds."""

    name: str
    settings: Settings
    scores: Scores
    baseline: Scores  # the items' mean rates, on the same answers
    epochs: int  # the length of training that the folds chose
    seconds: float
    converged: bool


def count_folds(log: Log, parts: Split, settings: Settings) -> int:
    """Every fold where validation students are few. A split by time has only one period."""
    is_enough = len(parts.val) >= ENOUGH_STUDENTS or parts.val.size >= ENOUGH_ANSWERS
    return 1 if is_enough or settings.data.split == "time" else splits.count_folds(log)


def validate(name: str, settings: Settings, log: Log, folds: int) -> Validated:
    """Trains it once for each fold. No test answer is scored."""
    start = time.perf_counter()
    metrics = []
    for fold in range(folds):
        trial = changed(settings, data={"fold": fold}, score_test=False)
        metrics.append(job.run(trial, None, log).metrics)
    return Validated(
        name=name,
        settings=settings,
        scores=_pooled([each["val"] for each in metrics]),
        baseline=_pooled([each["baseline"] for each in metrics]),
        epochs=round(fmean(each["best_epoch"] for each in metrics)),
        seconds=time.perf_counter() - start,
        converged=all(each.get("converged", True) for each in metrics),
    )


def ranked(candidates: Sequence[Validated]) -> list[Validated]:
    """The least validation loss first, since a tutor acts on the chances and not on their order."""
    return sorted(candidates, key=lambda each: (not each.converged, each.scores["loss"]))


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
