"""Feeds a log's answers to `Learned`, in the order they were given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data import inputs
from deepirt.data.log import Log, join
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.inference import scores
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.learned import Learned


def observe(ensemble: Ensemble, log: Log, history: Log | None) -> None:
    """See `Tracer.observe`. All that can fail comes before anything is learned."""
    part = Part.of(log)
    if history is not None:
        log, first_new = join(_in_seconds(history), _in_seconds(log))
        part = Part(log.offsets[:-1], first_new, log.offsets[1:]).not_empty()
        _check_comes_after(log, part)
    logit = ensemble.logits(ensemble.encode(log)._replace(shift=None), part)
    if not np.isfinite(logit).all():
        raise DeepIRTError("The model predicts NaN for these answers. Check their own inputs.")
    _learn(ensemble.learned, log, part.answers(), logit)


def score_online(
    vocabulary: Vocabulary, log: Log, periods: Sequence[tuple[Part, ndarray]]
) -> dict[str, Any]:
    """The last period's scores, had every answer been predicted and then observed, in time order.

    Each period is a part, and the model's own logits for it.
    """
    answers = np.concatenate([part.answers() for part, _ in periods])
    logit = np.concatenate([logit for _, logit in periods])
    shifted = _learn(Learned(vocabulary), log, answers, logit)
    last = slice(len(answers) - periods[-1][0].size, None)
    return scores.score(shifted[last], log.correct[answers[last]])


def _learn(learned: Learned, log: Log, answers: ndarray, logit: ndarray) -> ndarray:
    """Each answer's logit, as shifted by those before it."""
    order = _as_given(log, answers)
    question, used = pd.factorize(log.question[answers[order]])
    questions = [log.questions[n] for n in used]
    shifted = np.empty(len(answers), np.float32)
    shifted[order] = learned.learn(questions, question, logit[order], log.correct[answers[order]])
    return shifted


def _as_given(log: Log, answers: ndarray) -> ndarray:
    """Their order by time or, without times, in the source. A student's own order always holds."""
    moment = inputs.stamps(log, answers) if "time" in log.extras else log.row[answers]
    latest = pd.Series(moment).groupby(log.student_of(answers)).cummax()
    return latest.to_numpy().argsort(kind="stable")


def _in_seconds(log: Log) -> Log:
    """So that a log with dates can be joined to one with seconds."""
    if "time" not in log.extras:
        return log
    return replace(log, extras=log.extras | {"time": inputs.seconds(log.extras["time"])})


def _check_comes_after(log: Log, new: Part) -> None:
    returning = new[new.scored > new.start].scored
    is_early = inputs.stamps(log, returning) < inputs.stamps(log, returning - 1)
    if is_early.any():
        student = log.students[log.student_of(returning[is_early])[0]]
        raise DeepIRTError(
            f"The history of student {student!r} goes on past their first new answer. Pass only "
            "earlier answers as history."
        )
