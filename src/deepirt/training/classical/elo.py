"""Fits Elo's difficulties in one pass over the training students."""

import time

import numpy as np

from deepirt.inference.ensemble import Ensemble
from deepirt.models.classical import steps_and_tags
from deepirt.models.elo import OVERALL, VALUE, Elo
from deepirt.training.task import Outcome, Task


def fit(model: Elo, task: Task) -> Outcome:
    start = time.perf_counter()
    correct = task.train.take(task.log.correct)
    right = np.count_nonzero(correct)
    model.difficulties[OVERALL, VALUE] = np.log((len(correct) - right + 1) / (right + 1))

    # In the order of their ids, the last class or cohort would have the last word.
    order = np.random.default_rng(task.settings.seed).permutation(len(task.train))
    loss = 0.0
    for chunk in task.train[order].chunks(1 << 20, Ensemble([model]).students_at_once):
        steps, tags = steps_and_tags(task.data.batch(chunk))
        logit = model.follow(steps, tags, model.fresh(len(chunk)), learns=True, training=True).logit
        loss += np.logaddexp(0, logit * (1 - 2 * steps.correct)).sum(dtype=np.float64)
    return task.solved(time.perf_counter() - start, float(loss / len(correct)))
