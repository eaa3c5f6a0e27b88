"""Whether a log that is not a run's own still holds answers that the run learned from."""

import numpy as np
import pandas as pd

from deepirt.data.inputs import seconds
from deepirt.data.log import Log
from deepirt.errors import DeepIRTError
from deepirt.inference.tracer import Tracer

# Another class may have the same ids and questions, and then many answers agree by chance.
SAME_STUDENT = 0.95  # of the shorter of the two histories


def answers_learned(tracer: Tracer, log: Log) -> int | None:
    """How many of `log`'s answers are in the run's log and were not held out of its training.

    None if the run's log is not at hand.
    """
    try:
        own = tracer.read(None)
    except DeepIRTError:
        return None
    is_learned = np.ones(len(own), bool)
    held_out = tracer.held_out(own)
    if held_out is not None:
        is_learned[held_out.answers()] = False

    has_times = "time" in own.extras and "time" in log.extras
    given = _answers(log, has_times)
    trained = _answers(own, has_times).assign(learned=is_learned)
    matched = given.merge(trained, on=list(given.columns)).groupby("student")["learned"]
    shorter = np.minimum(*given["student"].value_counts().align(trained["student"].value_counts()))
    is_same = matched.size() >= SAME_STUDENT * shorter[matched.size().index]
    # A few short histories agree by chance too.
    if not has_times and matched.size()[is_same].sum() < matched.size().sum() / 2:
        return 0
    return int(matched.sum()[is_same].sum())


def _answers(log: Log, with_times: bool) -> pd.DataFrame:
    """Rows that are equal only for the same answer: `repeat` numbers those that are alike."""
    names = np.array([q.item or "~~".join(q.skills) for q in log.questions], object)
    answers = pd.DataFrame(
        {
            "student": np.array(log.students, object).repeat(np.diff(log.offsets)),
            "question": pd.util.hash_array(names)[log.question],
            "correct": log.correct,
        }
    )
    if with_times:
        answers["time"] = seconds(log.extras["time"]).round()
    return answers.assign(repeat=answers.groupby(list(answers.columns)).cumcount())
