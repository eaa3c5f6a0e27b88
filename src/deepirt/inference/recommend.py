"""What to ask a student next, and why. Each goal gives each candidate a cost; the least wins."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray
from pandas.api.internals import create_dataframe_from_blocks

from deepirt.data.log import Question
from deepirt.errors import DeepIRTError
from deepirt.inference import uncertainty
from deepirt.inference.candidates import Candidates, Now, View

HOUR = 3600.0
DAY = 24 * HOUR
TARGET = 0.7
MARGIN = 0.2

# Costs are on the scale of a chance's distance from the target.
MOST_NEED = 0.25  # what a weak skill gains at most, so that questions far too hard still wait
SAME_SKILL = 0.1  # as the last answer's, or as each earlier row's: skills take turns
MISSED = 0.1  # a question that the student last got wrong
SOLVED_ONCE = 0.3  # one that they got right, over RESTED ago
SOLVED = 1.0  # one that they got right since: after all others
JUST_ASKED = 2.0  # one among the last RECENT answers: after those too
RECENT = 5
RESTED = 12 * HOUR
AHEAD = 7 * DAY  # how far a review looks
LEAST_FALL = 0.02  # of the interval's low end, for a review

_COLUMNS = pd.Index(["item", "skill", "p_correct", "reason"])
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


class Wishes(NamedTuple):
    """See `Student.recommend`."""

    target: float
    threshold: float
    margin: float


class Plan(NamedTuple):
    chance: ndarray  # [candidates]
    skill: ndarray  # [candidates], the one that each would serve
    cost: ndarray  # [candidates], infinite for those that would not do
    reason: Callable[[int], str]  # for a skill


def recommend(
    candidates: Candidates | None, now: Now, goal: str, n: int, wishes: Wishes
) -> pd.DataFrame:
    """See `Student.recommend`."""
    items = []
    skills = []
    chances = []
    reasons = []
    if candidates is not None:
        plan = GOALS[goal](candidates, now, wishes)
        for row in _best(plan, n):
            name = candidates.name(row)
            items.append(name.item or None)
            skills.append(candidates.probes.skills[plan.skill[row]])
            chances.append(plan.chance[row])
            reasons.append(plan.reason(plan.skill[row]) + _on_repeating(name, now))
    # From blocks, as `pd.DataFrame` would take longer than choosing the rows did.
    columns = [_texts(items), _texts(skills), np.array([chances], np.float64), _texts(reasons)]
    blocks = [(column, np.array([place])) for place, column in enumerate(columns)]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(items)), _COLUMNS.view())


def _texts(values: Sequence[str | None]) -> Any:
    return pd.arrays.ArrowStringArray(pa.array(values, pa.large_string()), dtype=_TEXT)


def _practice(candidates: Candidates, now: Now, wishes: Wishes) -> Plan:
    view = candidates.view(now, now.stamp)
    answers = view.evidence.answers
    # The weakest skills come first, but only of those begun: of the rest, they are the advanced.
    lead = (view.skill_chance - wishes.threshold).clip(-MOST_NEED)
    skill_cost = np.where(answers == 0, 0, lead)
    if now.tries:
        latest = max(now.tries, key=lambda name: now.tries[name].step)
        skill_cost[candidates.probes.places(latest.skills)] += SAME_SKILL
    items = candidates.probes.items
    mastered = uncertainty.is_mastered(view.low, view.evidence, items, wishes.threshold)
    skill_cost[mastered] = np.inf
    skill = candidates.neediest(skill_cost)
    cost = skill_cost[skill] + _as_exercises(candidates, view.chance, now, wishes.target)

    def reason(k: int) -> str:
        if not answers[k]:
            return f"{candidates.label(k)} has not been tried"
        return f"{candidates.label(k)} is not mastered yet: {_standing(view, k)}"

    return Plan(view.chance, skill, cost, reason)


def _test(candidates: Candidates, now: Now, wishes: Wishes) -> Plan:
    view = candidates.view(now, now.stamp)
    spread = candidates.spread
    if not candidates.probes.vocabulary.skills:  # then the test is of the student's overall level
        spread = uncertainty.Spread(spread.general, 0, spread.noise + spread.skill)
    variance = uncertainty.variance(spread, view.evidence, candidates.probes.items)
    low, high = uncertainty.interval(view.skill_chance, variance)
    is_placed = uncertainty.is_placed(spread, variance, high - low <= 2 * wishes.margin)
    doubt = np.where(is_placed, 0, (high - low) ** 2)
    skill = candidates.neediest(-doubt)
    gain = doubt[skill] * candidates.information(view.chance) * candidates.typicality
    gain[list(candidates.repeats(now.tries))] = 0
    cost = np.where(gain > 0, 1 - gain / (gain.max() or 1), np.inf)

    def reason(k: int) -> str:
        return f"{candidates.label(k)} is still uncertain: {_standing(view, k)}"

    return Plan(view.chance, skill, cost, reason)


def _review(candidates: Candidates, now: Now, wishes: Wishes) -> Plan:
    if now.answers and np.isnan(now.stamp):
        raise DeepIRTError(
            "A review goes by time, and these answers have none. Pass time= to update."
        )
    view = candidates.view(now, now.stamp)
    later = candidates.view(now, now.stamp + AHEAD)
    last_stamp = now.stamp if now.states.last_stamp is None else now.states.last_stamp.item()
    before = view if last_stamp == now.stamp else candidates.view(now, last_stamp)
    best = np.maximum(before.skill_chance, view.skill_chance)
    # The low end falls as the model expects forgetting, and as the answers grow old.
    just_practised = view.evidence._replace(age=np.zeros(len(best)))
    variance = uncertainty.variance(candidates.spread, just_practised, candidates.probes.items)
    fall = uncertainty.interval(best, variance).low - later.low

    was_known = (view.evidence.right > 0) & (best >= wishes.threshold)
    is_fading = (later.low < wishes.threshold) & (fall >= LEAST_FALL)
    is_due = was_known & is_fading & (view.evidence.age > RESTED)
    skill_cost = np.where(is_due, -2 * fall, np.inf)
    skill = candidates.neediest(skill_cost)
    cost = skill_cost[skill] + _as_exercises(candidates, view.chance, now, wishes.target)

    def reason(k: int) -> str:
        return (
            f"{candidates.label(k)} was at {best[k]:.0%}, was last practised "
            f"{_counted(round(view.evidence.age[k] / DAY), 'day')} ago, and may be down to "
            f"{later.low[k]:.0%} in a week"
        )

    return Plan(view.chance, skill, cost, reason)


GOALS = {"practice": _practice, "test": _test, "review": _review}


def _as_exercises(candidates: Candidates, chance: ndarray, now: Now, target: float) -> ndarray:
    """Each candidate's cost, whatever its skill."""
    cost = abs(chance - target)
    for row, tried in candidates.repeats(now.tries).items():
        since = now.answers - tried.step
        if now.stamp - tried.stamp > RESTED:
            cost[row] += SOLVED_ONCE if tried.correct else MISSED
        elif since <= RECENT:
            cost[row] += JUST_ASKED + 1 / since
        else:
            cost[row] += SOLVED if tried.correct else MISSED
    return cost


def _best(plan: Plan, n: int) -> list[int]:
    cost = plan.cost.copy()
    rows: list[int] = []
    while len(rows) < n:
        row = int(cost.argmin())
        if cost[row] == np.inf:
            break
        rows.append(row)
        cost[row] = np.inf
        cost[plan.skill == plan.skill[row]] += SAME_SKILL
    return rows


def _standing(view: View, skill: int) -> str:
    interval = f"{view.low[skill]:.0%} to {view.high[skill]:.0%}"
    answers = _counted(view.evidence.answers[skill], "answer")
    return f"{view.skill_chance[skill]:.0%} ({interval}) after {answers}"


def _on_repeating(name: Question, now: Now) -> str:
    if not name.item or name not in now.tries:
        return ""
    return f"; this question was last answered {'right' if now.tries[name].correct else 'wrong'}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
