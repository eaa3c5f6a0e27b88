"""Each student's ability, and the flags on those whose answers do not show it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.inputs import seconds
from deepirt.data.log import texts
from deepirt.explain.analysis import irt
from deepirt.explain.analysis.answers import Answers
from deepirt.explain.analysis.items import with_interval
from deepirt.explain.analysis.significance import discoveries, ratio

LEAST_ANSWERS = 10  # for a flag, and for an item to have a usual time of its own
# An answer is rapid under this share of the item's median time, and under ten seconds: a
# normative threshold, as in Wise and Ma (2012).
RAPID = 0.2
RAPID_SECONDS = 10.0
USUAL_RAPID = 0.1  # the share of rapid answers that response time effort allows
MUCH_RAPID = 0.3
LUCKY = 0.6  # guesses are seldom right more often, even between two choices
FLAT = 0.35  # of the usual effect of an item's difficulty on the result


def table(answers: Answers, rasch: irt.Fit) -> pd.DataFrame:
    given = np.bincount(answers.all.student)
    flags: list[tuple[str, ...]] = [()] * answers.students
    for found in _rushing(answers), _guessing(answers, rasch):
        for student, reason in found.items():
            flags[student] += (reason,)

    columns: dict[str, Any] = {"student": texts(answers.log.students)}
    groups = answers.groups()
    if groups is not None:
        columns["group"] = texts(groups)
    columns["answers"] = given
    columns["share_right"] = np.bincount(answers.all.student, answers.all.correct) / given
    columns |= with_interval("ability", rasch.ability)
    columns["flags"] = pd.Series(flags, dtype=object)
    return pd.DataFrame(columns)


def _seconds_taken(answers: Answers) -> ndarray:
    """The durations, or else the time since the student's previous answer. NaN where unknown."""
    log = answers.log
    if "duration" in log.extras:
        taken = log.extras["duration"].astype(float)
    elif "time" in log.extras:
        taken = np.diff(seconds(log.extras["time"]), prepend=np.nan)
        taken[log.offsets[:-1]] = np.nan
    else:
        taken = np.full(len(log), np.nan)
    return np.where(taken > 0, taken, np.nan)  # answers handed in together share a time


def _rushing(answers: Answers) -> dict[int, str]:
    taken = _seconds_taken(answers)
    is_timed = ~np.isnan(taken)
    if not is_timed.any():
        return {}
    timed = answers.all.at(is_timed)
    taken = taken[is_timed]
    by_item = pd.Series(taken).groupby(timed.item)
    is_common = np.bincount(timed.item)[timed.item] >= LEAST_ANSWERS
    usual = np.where(is_common, by_item.transform("median"), np.median(taken))
    is_rapid = taken < np.minimum(RAPID * usual, RAPID_SECONDS)

    count = np.bincount(timed.student, minlength=answers.students)
    rapid = np.bincount(timed.student, is_rapid, answers.students)
    right = np.bincount(timed.student, is_rapid * timed.correct, answers.students)
    share = np.where(count >= LEAST_ANSWERS, ratio(rapid, count), np.nan)
    allowed = np.clip(2 * np.median(ratio(rapid, count)[count > 0]), USUAL_RAPID, 0.5)
    z = (share - allowed) * np.sqrt(count / (allowed * (1 - allowed)))
    return {
        student: f"rushing: {rapid[student]:,.0f} of {count[student]:,} timed answers took under a "
        f"fifth of the usual time, and {right[student] / rapid[student]:.0%} of those were right"
        for student in np.flatnonzero(discoveries(z) & (share >= MUCH_RAPID)).tolist()
    }


def _guessing(answers: Answers, rasch: irt.Fit) -> dict[int, str]:
    """Person fit by Snijders's (2001) lz*: a guesser does no better on easy items than on hard."""
    first = answers.first
    weight = rasch.chance * (1 - rasch.chance)

    def summed(values: ndarray) -> ndarray:
        return np.bincount(first.student, values, answers.students)

    ease = rasch.curves.intercept[first.item]
    ease = ease - (summed(weight * ease) / summed(weight))[first.student]
    information = summed(weight * ease**2)
    misfit = -summed((first.correct - rasch.chance) * ease)
    z = ratio(misfit, np.sqrt(information))
    z[summed(np.ones_like(ease)) < LEAST_ANSWERS] = np.nan
    if np.isnan(z).all():
        return {}
    # Real students differ by skill too, which widens z beyond what the model allows.
    spread = max(1.0, 1.4826 * np.nanmedian(abs(z - np.nanmedian(z))))
    is_flat = ratio(misfit, information) > 1 - FLAT
    share = summed(first.correct) / summed(np.ones_like(ease))
    is_guessing = discoveries(z / spread) & is_flat & (share <= LUCKY)

    easy = ratio(summed(first.correct * (ease > 0)), summed(ease > 0))
    hard = ratio(summed(first.correct * (ease <= 0)), summed(ease <= 0))
    return {
        student: f"may be guessing: {easy[student]:.0%} right on the easier questions, "
        f"and {hard[student]:.0%} on the harder"
        for student in np.flatnonzero(is_guessing).tolist()
    }
