"""The study's tables. Slide numbers are the talk's."""

from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.batches import Sequences
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.splits import Split
from deepirt.inference import scores
from deepirt.inference.tracer import Tracer
from deepirt.models.bkt import BKT, INIT, LEARN
from deepirt.models.classical import steps_and_tags
from deepirt.ops.bkt import NAMES
from deepirt.training.classical.bkt_posterior import WEIGHTS

Row = dict[str, Any]


class Fit(NamedTuple):
    """One of the six models, with what its run left."""

    tracer: Tracer
    students: pd.DataFrame | None  # each training student's own parameters, if they have any
    draws: dict[str, ndarray]  # of the posterior, if it was sampled

    @property
    def model(self) -> BKT:
        return cast(BKT, self.tracer.ensemble.models[0])

    def parts(self, train: Part) -> ndarray:
        """The training students' parts: [students, 5]."""
        parts = np.zeros((len(train), len(NAMES)))
        if self.students is not None:
            parts[:, [INIT, LEARN]] = self.students[["init_part", "learn_part"]]
        return parts


class Interval(NamedTuple):
    """A posterior's mean, and its central 95%."""

    mean: float
    low: float
    high: float


def interval(draws: ndarray) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return Interval(draws.mean(), low, high)


def fit(fits: dict[str, Fit], log: Log, parts: Split) -> pd.DataFrame:
    """Slide 11, with held-out students added."""
    rows = [_majority_row(log, parts)]
    rows += [_fit_row(each, log, parts.refit) for each in fits.values()]
    return pd.DataFrame(rows, dtype=object)


def _majority_row(log: Log, parts: Split) -> Row:
    """As on the slide, it predicts the commoner training result with certainty."""
    commoner = parts.refit.take(log.correct).mean() >= 0.5
    row: Row = {"model": "majority class", "parameters": 0}
    for where, part in ("training", parts.refit), ("held-out", parts.test):
        accuracy = float((part.take(log.correct) == commoner).mean())
        row[f"{where} RMSE"] = (1 - accuracy) ** 0.5
        row[f"{where} accuracy"] = accuracy
    row["held-out AUC"] = 0.5
    return row


def _fit_row(fit: Fit, log: Log, train: Part) -> Row:
    model = fit.model
    metrics = fit.tracer.metrics
    steps, tags = steps_and_tags(Sequences(log, model.vocabulary).batch(train))
    logit = model.follow_known(fit.parts(train), steps, tags).logit
    on_training = scores.score(logit, steps.correct)
    return {
        "model": fit.tracer.name,
        "parameters": model.count_parameters() + len(model.individual) * len(train),
        "training RMSE": on_training["rmse"],
        "training accuracy": on_training["accuracy"],
        "held-out RMSE": metrics["test"]["rmse"],
        "held-out accuracy": metrics["test"]["accuracy"],
        "held-out AUC": metrics["test"]["auc"],
        "R-hat": metrics.get("rhat"),
        "converged": "yes" if metrics["converged"] else "NO",
    }


def weights(fits: dict[str, Fit]) -> pd.DataFrame:
    rows = []
    for model in "ibkt_w", "ibkt_w2g":
        for weight in WEIGHTS:
            found = interval(fits[model].draws[weight])
            rows.append({"model": model, "weight": weight} | found._asdict())
    return pd.DataFrame(rows)


def spreads(fits: dict[str, Fit]) -> pd.DataFrame:
    """The sd that students add to a parameter's logit, beside the one that skills add."""
    rows = []
    for model in "ibkt_hbm", "ibkt_w", "ibkt_w2g":
        of_students = _spread_draws(fits[model], "student")
        of_skills = _spread_draws(fits[model], "skill")
        for parameter in "init", "learn", "both":
            row: Row = {"model": model, "parameter": parameter}
            for side, draws in ("students", of_students), ("skills", of_skills):
                found = interval(draws[parameter])
                row |= {side: found.mean, f"{side} low": found.low, f"{side} high": found.high}
            row["P(students vary more)"] = (of_students[parameter] > of_skills[parameter]).mean()
            rows.append(row)
    return pd.DataFrame(rows)


def _spread_draws(fit: Fit, side: str) -> dict[str, ndarray]:
    init = fit.draws[f"spread_{side}_init"]
    learn = fit.draws[f"spread_{side}_learn"]
    return {"init": init, "learn": learn, "both": np.sqrt((init**2 + learn**2) / 2)}


def membership(log: Log, train: Part, students: pd.DataFrame) -> pd.DataFrame:
    """Slide 17: what tells the mixture's two groups of students apart."""
    answers = train.answers()
    student = np.arange(len(train)).repeat(train.stop - train.start)

    def by_student(values: Any) -> Any:
        return pd.Series(values[answers], dtype=float).groupby(student)

    problem = log.extras["problem"].codes if "problem" in log.extras else log.question
    measures = pd.DataFrame({"answers": np.bincount(student)})
    measures["share right"] = by_student(log.correct).mean()
    measures["problems"] = by_student(problem).nunique()
    for extra, name in ("duration", "seconds"), ("hints", "hints"), ("errors", "errors"):
        if extra in log.extras:
            measures[name] = by_student(log.extras[extra]).sum()
            measures[f"{name} a problem"] = measures[name] / measures["problems"]
    measures[["init", "learn"]] = students[["init", "learn"]]

    upper = students["upper"] > 0.5
    with np.errstate(invalid="ignore", divide="ignore"):  # a measure may not vary
        r = measures.corrwith(students["upper"])
    columns = {
        "lower group": measures[~upper].mean(),
        "upper group": measures[upper].mean(),
        "r with membership": r,
    }
    return pd.DataFrame(columns).rename_axis("measure").reset_index()
