"""What to ask a student next, and why. Each goal gives each candidate a cost; the least wins."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Question, texts
from deepirt.errors import DeepIRTError
from deepirt.inference import uncertainty
from deepirt.inference.ensemble import States
from deepirt.inference.knowledge import Probes
from deepirt.inference.tries import Tries

HOUR = 3600.0
DAY = 24 * HOUR
TARGET = 0.7
MARGIN = 0.2
MOST_GUESS = 0.25

# Costs are on the scale of a chance's distance from the target.
NEW_SKILL = 0.0  # after the skills begun that are below the threshold, and before the others
MOST_NEED = 0.25  # what a weak skill gains at most, so that questions far too hard still wait
SAME_SKILL = 0.1  # as the last answer's, or as each earlier row's: skills take turns
MISSED = 0.1  # a question that the student last got wrong
SOLVED = 1.0  # one that they got right, unless that is over RESTED ago: after all others
JUST_ASKED = 2.0  # one among the last RECENT answers: after those too
RECENT = 5
RESTED = 12 * HOUR
AHEAD = 7 * DAY  # how far a review looks
LEAST_FALL = 0.02  # of the interval's low end, for a review


class Now(NamedTuple):
    """A student at one moment."""

    states: States
    tries: Tries
    answers: int
    stamp: float  # of the moment; NaN without times
    inputs: Mapping[str, float]  # the model's own


class Wishes(NamedTuple):
    """See `Student.recommend`."""

    target: float
    threshold: float
    margin: float


class View(NamedTuple):
    """The model's view of a student."""

    chance: ndarray  # [candidates]
    # The rest are [skills].
    skill_chance: ndarray
    evidence: uncertainty.Evidence
    low: ndarray
    high: ndarray


class Plan(NamedTuple):
    chance: ndarray  # [candidates]
    skill: ndarray  # [candidates], the one that each would serve
    cost: ndarray  # [candidates], infinite for those that would not do
    reason: Callable[[int], str]  # for a skill


class Bank:
    """Some candidates, laid out so that one pass of the model serves them and their skills."""

    def __init__(self, every: Probes, questions: Sequence[Question]) -> None:
        self.ensemble = every.ensemble
        by_name = {self.ensemble.practised(question): question for question in questions}
        self.names = list(by_name)
        self.place = {name: n for n, name in enumerate(self.names)}
        self.probes = every.including(skill for name in self.names for skill in name.skills)

        # Candidates with the same skills are a group, whose first skill fills its spare places.
        self.group, groups = pd.factorize(pd.Series([name.skills for name in self.names]))
        widest = max(map(len, groups))
        places = [[self.probes.place[skill] for skill in own] for own in groups]
        self.skills_of = np.array([own + own[:1] * (widest - len(own)) for own in places])

        self.wanted = np.unique(self.skills_of)
        self.means = self.probes.only(self.wanted).means
        asked = dict(self.place)
        probed = [self.ensemble.practised(question) for question in self.means.questions]
        self.probed = np.array([asked.setdefault(name, len(asked)) for name in probed])
        by_name = dict(zip(probed, self.means.questions, strict=True)) | by_name
        self.bags = self.ensemble.bags([by_name[name] for name in asked])

    @cached_property
    def guess(self) -> float:
        """The chance of a guess: what a new student has on the hardest question, within reason."""
        return min(self.ensemble.ask(self.bags, self.ensemble.fresh()).chance().min(), MOST_GUESS)

    def view(self, now: Now, stamp: float) -> View:
        """At `stamp`. Only the candidates' skills have a chance and an interval."""
        given = {**now.inputs, "stamp": stamp}
        chance = self.ensemble.ask(self.bags, now.states, given=given).chance()
        skill_chance = np.zeros(len(self.probes.skills))
        skill_chance[self.wanted] = self.means.of(chance[:, self.probed])[0]
        evidence = self.probes.evidence(now.tries, stamp)
        variance = uncertainty.variance(self.ensemble.spread, evidence, self.probes.items)
        low, high = uncertainty.interval(skill_chance, variance)
        return View(chance[0, : len(self.names)], skill_chance, evidence, low, high)

    def neediest(self, skill_cost: ndarray) -> ndarray:
        """Of each candidate's skills, the one with the least cost."""
        best = skill_cost[self.skills_of].argmin(1)
        return self.skills_of[np.arange(len(best)), best][self.group]

    def repeat_costs(self, now: Now) -> ndarray:
        """[candidates]. A question without an item is a new one each time."""
        cost = np.zeros(len(self.names))
        for name, tried in now.tries.items():
            if not name.item or name not in self.place:
                continue
            is_rested = now.stamp - tried.stamp > RESTED
            if now.answers - tried.step <= RECENT and not is_rested:
                cost[self.place[name]] = JUST_ASKED + 1 / (now.answers - tried.step)
            else:
                cost[self.place[name]] = SOLVED if tried.correct and not is_rested else MISSED
        return cost

    def label(self, skill: int) -> str:
        return self.probes.vocabulary.label(self.probes.skills[skill])


def recommend(bank: Bank | None, now: Now, goal: str, n: int, wishes: Wishes) -> pd.DataFrame:
    """See `Student.recommend`."""
    items = []
    skills = []
    chances = []
    reasons = []
    if bank is not None:
        plan = GOALS[goal](bank, now, wishes)
        for row in _best(plan, n):
            name = bank.names[row]
            items.append(name.item or None)
            skills.append(bank.probes.skills[plan.skill[row]])
            chances.append(plan.chance[row])
            reasons.append(plan.reason(plan.skill[row]) + _on_repeating(name, now))
    columns = {
        "item": texts(items),
        "skill": texts(skills),
        "p_correct": np.array(chances, np.float64),
        "reason": texts(reasons),
    }
    return pd.DataFrame(columns, copy=False)


def _practice(bank: Bank, now: Now, wishes: Wishes) -> Plan:
    view = bank.view(now, now.stamp)
    answers = view.evidence.answers
    # Of the skills begun, the weakest come first. Of the rest they would be the most advanced.
    lead = (view.skill_chance - wishes.threshold).clip(-MOST_NEED)
    skill_cost = np.where(answers == 0, NEW_SKILL, lead)
    if now.tries:
        latest = max(now.tries, key=lambda name: now.tries[name].step)
        skill_cost[bank.probes.places(latest.skills)] += SAME_SKILL
    mastered = uncertainty.is_mastered(view.low, view.evidence, bank.probes.items, wishes.threshold)
    skill_cost[mastered] = np.inf
    skill = bank.neediest(skill_cost)
    cost = skill_cost[skill] + abs(view.chance - wishes.target) + bank.repeat_costs(now)

    def reason(k: int) -> str:
        if not answers[k]:
            return f"{bank.label(k)} has not been tried"
        return f"{bank.label(k)} is not mastered yet: {_standing(view, k)}"

    return Plan(view.chance, skill, cost, reason)


def _test(bank: Bank, now: Now, wishes: Wishes) -> Plan:
    view = bank.view(now, now.stamp)
    width = view.high - view.low
    doubt = np.where(width > 2 * wishes.margin, width**2, 0)
    skill = bank.neediest(-doubt)
    # Fisher's information, for students who guess what they do not know.
    beyond_guess = (view.chance - bank.guess).clip(0.01)
    information = beyond_guess**2 * (1 - view.chance) / view.chance.clip(0.01)
    gain = doubt[skill] * information * (bank.repeat_costs(now) == 0)
    cost = np.where(gain > 0, 1 - gain / (gain.max() or 1), np.inf)

    def reason(k: int) -> str:
        return f"{bank.label(k)} is still uncertain: {_standing(view, k)}"

    return Plan(view.chance, skill, cost, reason)


def _review(bank: Bank, now: Now, wishes: Wishes) -> Plan:
    if now.answers and np.isnan(now.stamp):
        raise DeepIRTError(
            "A review goes by time, and these answers have none. Pass time= to update."
        )
    view = bank.view(now, now.stamp)
    later = bank.view(now, now.stamp + AHEAD)
    last_stamp = now.stamp if now.states.last_stamp is None else now.states.last_stamp.item()
    before = view if last_stamp == now.stamp else bank.view(now, last_stamp)
    best = np.maximum(before.skill_chance, view.skill_chance)
    # The low end falls as the model expects forgetting, and as the answers grow old.
    just_practised = view.evidence._replace(age=np.zeros(len(best)))
    variance = uncertainty.variance(bank.ensemble.spread, just_practised, bank.probes.items)
    fall = uncertainty.interval(best, variance).low - later.low

    was_known = (view.evidence.age > RESTED) & (best >= wishes.threshold)
    is_due = was_known & (later.low < wishes.threshold) & (fall >= LEAST_FALL)
    skill_cost = np.where(is_due, -2 * fall, np.inf)
    skill = bank.neediest(skill_cost)
    cost = skill_cost[skill] + abs(view.chance - wishes.target) + bank.repeat_costs(now)

    def reason(k: int) -> str:
        return (
            f"{bank.label(k)} was at {best[k]:.0%}, was last practised "
            f"{_counted(round(view.evidence.age[k] / DAY), 'day')} ago, and may be down to "
            f"{later.low[k]:.0%} in a week"
        )

    return Plan(view.chance, skill, cost, reason)


GOALS = {"practice": _practice, "test": _test, "review": _review}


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
