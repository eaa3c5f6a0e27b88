"""How good the predictions are: calibration, and accuracy by skill and by length of history.

`answers` are places in the log, and `logit` holds the prediction for each of them.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.inference import scores
from deepirt.inference.knowledge import Probes

HISTORY_EDGES = [0, 1, 5, 10, 20, 50, 100, 200, 500, np.inf]  # in earlier answers
_COLUMNS = ["answers", "observed", "predicted", "accuracy", "auc"]


def calibration(logit: ndarray, correct: ndarray) -> pd.DataFrame:
    """A row for each tenth of the range of chances that holds answers."""
    count, forecast, right = scores.calibration(logit, correct)
    return pd.DataFrame({"predicted": forecast, "observed": right, "answers": count})


def by_skill(probes: Probes, log: Log, answers: ndarray, logit: ndarray) -> pd.DataFrame:
    """The commonest skill first. An answer counts under each of its skills."""
    practises = probes.membership(log)[log.question[answers]].tocsc()  # [answers, skills]
    of_each_skill = np.split(practises.indices, practises.indptr[1:-1])
    correct = log.correct[answers]
    rows = []
    for skill, own in zip(probes.skills, of_each_skill, strict=True):
        if len(own):
            rows.append({"skill": probes.vocabulary.label(skill)} | _row(logit[own], correct[own]))
    table = pd.DataFrame(rows, columns=["skill", *_COLUMNS])
    return table.sort_values("answers", ascending=False, kind="stable", ignore_index=True)


def by_history(log: Log, answers: ndarray, logit: ndarray) -> pd.DataFrame:
    """By how many answers the student had given before."""
    earlier = answers - log.offsets[log.student_of(answers)]
    correct = log.correct[answers]
    rows = []
    for low, high in pairwise(HISTORY_EDGES):
        own = (low <= earlier) & (earlier < high)
        if own.any():
            rows.append({"earlier answers": _span(low, high)} | _row(logit[own], correct[own]))
    return pd.DataFrame(rows)


def _span(low: float, high: float) -> str:
    if high == np.inf:
        return f"{low}+"
    if high == low + 1:
        return str(low)
    return f"{low} to {high - 1}"


def _row(logit: ndarray, correct: ndarray) -> dict[str, float]:
    scored = scores.score(logit, correct)
    return {
        "answers": len(logit),
        "observed": correct.mean(),
        "predicted": scores.sigmoid(logit).mean(),
        "accuracy": scored["accuracy"],
        "auc": np.nan if scored["auc"] is None else scored["auc"],
    }
