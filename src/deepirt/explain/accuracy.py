"""How good the predictions are: calibration, and accuracy by skill and by length of history.

`answers` are places in the log, and `logit` holds the prediction for each of them.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.inputs import seconds
from deepirt.data.log import Log
from deepirt.explain.probed import Probed
from deepirt.inference import scores

HISTORY_EDGES = [0, 1, 5, 10, 20, 50, 100, 200, 500, np.inf]  # in earlier answers
LONG_GAP = 86_400  # seconds
_COLUMNS = ["answers", "observed", "predicted", "accuracy", "auc"]


def calibration(logit: ndarray, correct: ndarray) -> pd.DataFrame:
    """A row for each tenth of the range of chances that holds answers."""
    count, forecast, right = scores.calibration(logit, correct)
    return pd.DataFrame({"predicted": forecast, "observed": right, "answers": count})


def by_skill(probed: Probed, answers: ndarray, logit: ndarray) -> pd.DataFrame:
    """The commonest skill first. An answer counts under each of its skills."""
    log = probed.log
    probes = probed.probes
    practises = probed.practises[log.question[answers]].tocsc()  # [answers, skills]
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


def by_kind(log: Log, answers: ndarray, logit: ndarray) -> pd.DataFrame:
    """Calibration where a good average can hide a large error. The kinds overlap."""
    student = np.arange(len(log.students)).repeat(np.diff(log.offsets))
    is_opening = np.diff(student, prepend=-1) > 0
    units = pd.factorize(pd.Series([q.item or q.skills for q in log.questions]))[0]
    unit = units[log.question]
    is_repeat = pd.Series(student * len(units) + unit).duplicated().to_numpy()
    is_straight_after = is_repeat & (np.diff(unit, prepend=-1) == 0)
    kinds = {
        "a student's first answer": is_opening,
        "first tries": ~is_repeat,
        "immediate retries": is_straight_after,
        "later retries": is_repeat & ~is_straight_after,
    }
    if "time" in log.extras:
        gap = np.diff(seconds(log.extras["time"]), prepend=np.nan)
        kinds["answers after a day or more away"] = ~is_opening & (gap >= LONG_GAP)

    correct = log.correct[answers]
    rows = []
    for kind, marked in kinds.items():
        own = marked[answers]
        if own.any():
            error = scores.calibration_error(logit[own], correct[own])
            rows.append({"kind": kind} | _row(logit[own], correct[own]) | {"off_by": error})
    return pd.DataFrame(rows).drop(columns=["accuracy", "auc"])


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
