"""A paired bootstrap over students: every run is scored on the same resamplings."""

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.kernels import kernel

DRAWS = 1000


def resample(students: int) -> ndarray:
    """How often each student is drawn: [students, DRAWS]."""
    rng, counts = np.random.default_rng(0), np.empty((DRAWS, students), np.uint8)
    for draw in counts:
        draw[:] = np.bincount(rng.integers(students, size=students), minlength=students)
    return np.ascontiguousarray(counts.T)


def scores(predictions: pd.DataFrame, students: pd.Index, counts: ndarray) -> ndarray:
    """AUC, accuracy and loss under each resampling: [3, DRAWS]."""
    student = students.get_indexer(predictions["student"])
    logit, correct = (predictions[name].to_numpy() for name in ("logit", "correct"))
    order = logit.argsort()
    loss = np.logaddexp(0, np.where(correct == 1, -logit, logit).astype(np.float64))
    sums = [np.bincount(student, x, len(students)) for x in ((logit > 0) == correct, loss, None)]
    hits, losses, answers = np.einsum("ks,sd->kd", np.array(sums, np.float64), counts)
    with np.errstate(invalid="ignore"):
        auc = _auc(logit[order], correct[order], student[order], counts)
        return np.array([auc, hits / answers, losses / answers])


@kernel
def _auc(logit: ndarray, correct: ndarray, student: ndarray, counts: ndarray) -> ndarray:
    """One pass up the sorted answers serves all draws."""
    draws, start = counts.shape[1], 0
    area, right, wrong = np.zeros(draws), np.zeros(draws), np.zeros(draws)
    for stop in range(1, len(logit) + 1):
        if stop < len(logit) and logit[stop] == logit[start]:
            continue
        for half in range(2):  # ties count half: right answers are met before and after wrong ones
            for t in range(start, stop):
                if correct[t]:
                    drawn = counts[student[t]]
                    for d in range(draws):
                        area[d] += drawn[d] * wrong[d]
                        right[d] += drawn[d]
            for t in range(start, stop):
                if half == 0 and not correct[t]:
                    drawn = counts[student[t]]
                    for d in range(draws):
                        wrong[d] += drawn[d]
        start = stop
    return area / (right * wrong)
