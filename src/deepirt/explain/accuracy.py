"""How good the predictions are: calibration, and accuracy by skill and by length of history."""

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.inference import scores
from deepirt.inference.knowledge import Probes

HISTORY = [0, 1, 5, 10, 20, 50, 100, 200, 500]


def calibration(logit: ndarray, correct: ndarray) -> pd.DataFrame:
    count, forecast, right = scores.calibration(logit, correct)
    return pd.DataFrame({"predicted": forecast, "observed": right, "answers": count})


def _row(logit: ndarray, correct: ndarray) -> dict[str, float]:
    found = scores.score(logit, correct)
    rates = {"observed": correct.mean(), "predicted": scores.sigmoid(logit).mean()}
    return {
        "answers": len(logit),
        **rates,
        "accuracy": found["accuracy"],
        "auc": found["auc"] or np.nan,
    }


def by_skill(probes: Probes, log: Log, answers: ndarray, logit: ndarray) -> pd.DataFrame:
    member, correct = probes.membership(log)[log.question[answers]].tocsc(), log.correct[answers]
    groups = zip(probes.skills, np.split(member.indices, member.indptr[1:-1]), strict=True)
    label = probes.vocabulary.label
    rows = [{"skill": label(k)} | _row(logit[own], correct[own]) for k, own in groups if len(own)]
    frame = pd.DataFrame(
        rows, columns=["skill", "answers", "observed", "predicted", "accuracy", "auc"]
    )
    return frame.sort_values("answers", ascending=False, kind="stable", ignore_index=True)


def by_history(log: Log, answers: ndarray, logit: ndarray) -> pd.DataFrame:
    earlier, rows = answers - log.offsets[log.student_of(answers)], []
    for low, high in zip(HISTORY, [*HISTORY[1:], np.inf], strict=True):
        if (own := (low <= earlier) & (earlier < high)).any():
            span = f"{low}+" if high == np.inf else f"{low} to {high - 1}" if low else "0"
            rows.append({"earlier answers": span} | _row(logit[own], log.correct[answers[own]]))
    return pd.DataFrame(rows)
