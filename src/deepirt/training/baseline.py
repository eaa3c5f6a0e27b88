"""The score to beat: each item's mean rate, which knows nothing about the student."""

from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.inference import scores

PRIOR_ANSWERS = 2  # each item also has so many at the overall rate, which an unseen one gets


def score(log: Log, train: Part, held_out: Part) -> dict[str, Any]:
    """A question without an item stands for one by its skills."""
    names = pd.Series([question.item or question.skills for question in log.questions])
    item = pd.factorize(names)[0]  # [questions]
    answers = np.zeros(item.max() + 1)
    right = np.zeros(item.max() + 1)
    for chunk in train.chunks(4_000_000):
        at = chunk.answers()
        answered = item[log.question[at]]
        answers += np.bincount(answered, minlength=len(answers))
        right += np.bincount(answered, log.correct[at], len(right))
    overall = (right.sum() + 1) / (answers.sum() + 2)
    rate = (right + PRIOR_ANSWERS * overall) / (answers + PRIOR_ANSWERS)
    logit = np.log(rate / (1 - rate)).astype(np.float32)[item]
    return scores.score(logit[held_out.take(log.question)], held_out.take(log.correct))
