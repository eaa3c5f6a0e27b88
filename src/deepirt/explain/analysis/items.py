"""Each item's figures, and the flags on those that look broken."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import texts
from deepirt.explain.analysis import bias, irt, placement
from deepirt.explain.analysis.answers import Answers, Responses, centred
from deepirt.explain.analysis.significance import ONE_SIDED, Z95, discoveries, ratio
from deepirt.explain.analysis.skill_fit import skill_fit

LEAST_STUDENTS = 20  # an item with fewer gets no flag
EVERYONE = 0.99
CLEARLY = 3.0  # standard errors, for a claim about one item that stands alone
REVERSED = 2.5  # below zero, which a coin flip reaches once in 160 times


class _Contrast(NamedTuple):
    """How an item's result goes with the student's ability on the other items. Each [items]."""

    slope: ndarray  # logits for one unit of that ability
    error: ndarray
    stronger: ndarray  # the share right among students above the item's mean ability
    weaker: ndarray


def table(answers: Answers, rasch: irt.Fit) -> pd.DataFrame:
    first = answers.first
    items = len(answers.items)
    fitted = irt.fit(first, answers.students, items, start=rasch.curves)
    students = np.bincount(first.item, minlength=items)
    share = np.bincount(first.item, first.correct, items) / students
    slope = irt.Estimate(fitted.curves.slope, np.sqrt(fitted.curves.slope_variance))
    columns = {
        "item": texts(answers.items),
        "skills": pd.Series(answers.item_skills, dtype=object),
        "answers": np.bincount(answers.all.item, minlength=items),
        "students": students,
        "share_right": share,
        **with_interval("difficulty", irt.difficulty(fitted.curves)),
        **with_interval("discrimination", slope),
        "flags": pd.Series(map(tuple, _flags(answers, rasch, fitted, students, share))),
    }
    return pd.DataFrame(columns)[answers.is_item].reset_index(drop=True)


def with_interval(name: str, estimate: irt.Estimate) -> dict[str, ndarray]:
    return {
        name: estimate.value,
        f"{name}_low": estimate.value - Z95 * estimate.error,
        f"{name}_high": estimate.value + Z95 * estimate.error,
    }


def _flags(
    answers: Answers, rasch: irt.Fit, fitted: irt.Fit, students: ndarray, share: ndarray
) -> list[list[str]]:
    flags: list[list[str]] = [[] for _ in answers.items]
    is_judged = answers.is_item & (students >= LEAST_STUDENTS)
    if not is_judged.any():
        return flags

    # Items count alike in this ability, so that no one skill can stand for the whole test.
    contrast = _contrast(answers.first, irt.rest_ability(answers.first, rasch), share)
    slope = np.where(is_judged, contrast.slope, np.nan)
    precision = np.where(np.isnan(slope), 0, contrast.error**-2)
    typical = np.nansum(precision * slope) / max(precision.sum(), 1e-9)
    z = slope / contrast.error
    fit = skill_fit(answers, fitted.chance)
    is_poor = discoveries((typical - slope) / contrast.error)
    is_tied_to_own = fit.own_z > CLEARLY
    is_poor &= ~is_tied_to_own  # it measures one skill, if not the rest
    is_reversed = is_poor & ((z < -REVERSED) | ((z < -ONE_SIDED) & (slope < -typical / 2)))
    is_flat = is_poor & (z <= CLEARLY) & (slope + ONE_SIDED * contrast.error < typical / 2)
    is_flat &= fit.better < 0

    for item in np.flatnonzero(is_reversed | is_flat):
        kind = "likely wrong key" if is_reversed[item] else "tells nothing"
        flags[item].append(
            f"{kind}: {contrast.stronger[item]:.0%} of the stronger students get it right, "
            f"and {contrast.weaker[item]:.0%} of the weaker"
        )
    for item in np.flatnonzero(is_judged & (share >= EVERYONE)):
        right = round(share[item] * students[item])
        flags[item].append(f"everyone gets it right: {right:,} of {students[item]:,} at first try")
    nearby = np.where(is_tied_to_own, -1, placement.asked_among(answers))
    for item in np.flatnonzero(is_judged & ~is_reversed & (np.maximum(fit.better, nearby) >= 0)):
        if fit.better[item] >= 0:
            other = answers.label(answers.skills[fit.better[item]])
            evidence = f"its results go with “{other}” more than with its own skill"
        else:
            other = answers.label(answers.skills[nearby[item]])
            evidence = f"it is asked among “{other}” questions, away from the rest of its skill"
        flags[item].append(f"fits another skill better: {evidence}")
    groups = answers.groups()
    if groups is not None:
        for row in bias.harder_for(answers.first, rasch.ability.value, groups.codes).itertuples():
            flags[row.item].append(
                f"harder for one group: {row.right:.0%} of “{groups.categories[row.group]}” get it "
                f"right, and {row.others:.0%} of others of equal ability"
            )
    return flags


def _contrast(first: Responses, rest: ndarray, share: ndarray) -> _Contrast:
    """The item–rest correlation as a logistic slope, which is fair to easy and hard items."""
    rest = centred(rest, first.item)
    information = share * (1 - share) * np.bincount(first.item, rest**2)
    halves = [
        ratio(np.bincount(first.item, half * first.correct), np.bincount(first.item, half))
        for half in (rest > 0, rest <= 0)
    ]
    slope = ratio(np.bincount(first.item, rest * first.correct), information)
    return _Contrast(slope, ratio(np.ones_like(slope), np.sqrt(information)), *halves)
