"""A paired bootstrap over students: every run is scored on the same resamplings."""

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.kernels import kernel

DRAWS = 1000


def resample(students: int) -> ndarray:
    """How often each student is drawn: [students, DRAWS]."""
    rng = np.random.default_rng(0)
    counts = np.empty((DRAWS, students), np.uint8)
    for draw in counts:
        draw[:] = np.bincount(rng.integers(students, size=students), minlength=students)
    return np.ascontiguousarray(counts.T)


def scores(predictions: pd.DataFrame, students: pd.Index, counts: ndarray) -> ndarray:
    """AUC, accuracy and loss under each resampling: [3, DRAWS].

    Args:
        predictions: student, correct and logit of each answer.
        students: whom the rows of `counts` stand for.
        counts: from `resample`.
    """
    student = students.get_indexer(predictions["student"])
    logit = predictions["logit"].to_numpy()
    correct = predictions["correct"].to_numpy()
    hit = (logit > 0) == correct
    loss = np.logaddexp(0, np.where(correct == 1, -logit, logit).astype(np.float64))

    def total(values: ndarray | None) -> ndarray:
        """Under each resampling, the sum of a value for each answer; None counts them."""
        by_student = np.bincount(student, values, len(students)).astype(np.float64)
        return np.einsum("s,sd->d", by_student, counts)  # unlike @, it makes no float copy

    answers = total(None)
    order = logit.argsort()
    with np.errstate(invalid="ignore"):
        auc = _auc(logit[order], correct[order], student[order], counts)
        return np.array([auc, total(hit) / answers, total(loss) / answers])


@kernel
def _auc(logit: ndarray, correct: ndarray, student: ndarray, counts: ndarray) -> ndarray:
    """One pass up the answers, sorted by logit, serves all draws."""
    draws = counts.shape[1]
    pairs = np.zeros(draws)  # twice the (right, wrong) pairs in order, plus those that tie
    right = np.zeros(draws)  # twice the right answers so far
    wrong = np.zeros(draws)
    start = 0
    for stop in range(1, len(logit) + 1):
        if stop < len(logit) and logit[stop] == logit[start]:
            continue
        # The answers from start to stop tie. Their right ones are counted both before and after
        # their wrong ones, so that a tied pair counts half.
        for half in range(2):
            for t in range(start, stop):
                if correct[t]:
                    drawn = counts[student[t]]
                    for d in range(draws):
                        pairs[d] += drawn[d] * wrong[d]
                        right[d] += drawn[d]
            for t in range(start, stop):
                if half == 0 and not correct[t]:
                    drawn = counts[student[t]]
                    for d in range(draws):
                        wrong[d] += drawn[d]
        start = stop
    return pairs / (right * wrong)
