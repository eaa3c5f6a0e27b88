"""Skills: what each student has shown of them, and whether practice brings a gain."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import texts
from deepirt.explain.analysis import irt
from deepirt.explain.analysis.answers import Answers, Practice, centred
from deepirt.explain.analysis.items import with_interval
from deepirt.explain.analysis.significance import discoveries, ratio

PRIOR_ANSWERS = 3  # overall ability counts as this many answers on each skill
CURVE_LENGTH = 30  # opportunities
USEFUL_GAIN = 0.02  # in the share right, for each doubling of practice
ALREADY_KNOWN = 0.85  # a skill that starts above this has little room to gain
WIDEST_ERROR = 0.1  # a gain that is less certain is left blank
SWEEPS = 12
_NO_GAIN = "no gain from practice: twice the practice moves the share right by {:+z.1f} points"


class SkillTables(NamedTuple):
    skills: pd.DataFrame
    learning_curves: pd.DataFrame
    knowledge: pd.DataFrame


def tables(answers: Answers, expected: ndarray) -> SkillTables:
    """`expected` is each answer's chance, from the student's ability and the item's difficulty."""
    practice = answers.practice(answers.all)
    correct = answers.all.correct[practice.answer]
    earlier = pd.Series(practice.cell).groupby(practice.cell).cumcount().to_numpy()
    names = texts(answers.skills)

    is_opening = earlier == 0  # these entries come in the order of the cells' numbers
    given = np.bincount(practice.cell)
    right = np.bincount(practice.cell, correct)
    prior = np.bincount(practice.cell, expected[practice.answer]) / given
    prior_answers = PRIOR_ANSWERS if answers.has_skills else 0
    student = answers.all.student[practice.answer[is_opening]]
    knowledge = {
        "student": texts(answers.log.students).take(student),
        "skill": names.take(practice.skill[is_opening]),
        "answers": given,
        "right": right.astype(int),
        "p_correct": (right + prior_answers * prior) / (given + prior_answers),
    }

    students = np.bincount(practice.skill[is_opening])
    at_first = np.bincount(practice.skill[is_opening], correct[is_opening]) / students
    gain = _gain(answers, practice, earlier)
    is_stuck = discoveries((USEFUL_GAIN - gain.value) / gain.error)
    is_stuck &= answers.is_skill & (at_first < ALREADY_KNOWN)
    flags = [
        (_NO_GAIN.format(100 * value),) if stuck else ()
        for value, stuck in zip(gain.value, is_stuck, strict=True)
    ]
    skills = {"skill": names}
    if answers.log.skill_names:
        skills["name"] = texts([answers.label(skill) for skill in answers.skills])
    skills["answers"] = np.bincount(practice.skill)
    skills["students"] = students
    skills["share_right"] = np.bincount(practice.skill, correct) / skills["answers"]
    skills |= with_interval("gain", gain)
    skills["flags"] = pd.Series(flags, dtype=object)

    early = pd.DataFrame({"skill": practice.skill, "opportunity": earlier + 1, "correct": correct})
    by_opportunity = early[earlier < CURVE_LENGTH].groupby(["skill", "opportunity"])["correct"]
    curves = by_opportunity.agg(students="size", share_right="mean").reset_index()
    curves["skill"] = names.take(curves["skill"].to_numpy())
    return SkillTables(pd.DataFrame(skills), curves, pd.DataFrame(knowledge))


def _gain(answers: Answers, practice: Practice, earlier: ndarray) -> irt.Estimate:
    """The slope of the result on log2(opportunity), with a fixed effect for each student and item.

    So neither strong students who leave early nor hard items that come late look like a loss.
    Where everyone meets the items in one order, practice cannot be told from difficulty: NaN.
    """
    item = answers.all.item[practice.answer]
    item_in_skill = pd.factorize(item * len(answers.skills) + practice.skill)[0]
    doublings = np.log2(1 + earlier)
    for _ in range(SWEEPS if earlier.any() else 0):
        doublings = centred(centred(doublings, item_in_skill), practice.cell)
    result = centred(answers.all.correct[practice.answer], item_in_skill)

    spread = np.bincount(practice.skill, doublings**2)
    gain = ratio(np.bincount(practice.skill, doublings * result), spread)
    # One more right and wrong answer, so that a few equal results do not look certain.
    variance = (np.bincount(practice.skill, result**2) + 0.5) / np.bincount(practice.skill)
    error = np.sqrt(ratio(variance, spread))
    is_known = error <= WIDEST_ERROR
    return irt.Estimate(np.where(is_known, gain, np.nan), np.where(is_known, error, np.nan))
