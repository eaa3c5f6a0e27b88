"""Knowledge states: what a model would predict for each skill, at a point in a history."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, Question, offsets_of, spans, texts
from deepirt.data.parts import Part
from deepirt.data.vocabulary import NO_SKILL
from deepirt.inference.ensemble import STEPS, Asked, Ensemble, States

# Every student is asked every question, so a larger bank is stood for by some of its items.
MOST_ITEMS = 4096
LEAST_A_SKILL = 16
ROWS_AT_ONCE = 2_000_000

Shares = dict[Question, float]  # the questions that stand for a skill, with weights that sum to 1


class Probes:
    """The questions that stand for each skill. Where there are no skills, each item is one.

    A skill's figure is the mean over all its items, in a bank of up to MOST_ITEMS.
    """

    def __init__(self, ensemble: Ensemble, shares: Mapping[str, Shares] | None = None) -> None:
        self.ensemble = ensemble
        self.vocabulary = ensemble.vocabulary
        self._given = shares
        self.skills = list(shares or self.vocabulary.skills or self.vocabulary.items)

    def only(self, places: Sequence[int] | ndarray) -> "Probes":
        """The skills at these places."""
        skills = [self.skills[place] for place in places]
        return Probes(self.ensemble, {skill: self._shares[skill] for skill in skills})

    @cached_property
    def _shares(self) -> Mapping[str, Shares]:
        return self._given or _all_shares(self.ensemble)

    @cached_property
    def _questions(self) -> "_Questions":
        place: dict[Question, int] = {}
        places = []
        weights: list[float] = []
        for shares in self._shares.values():
            places += [place.setdefault(question, len(place)) for question in shares]
            weights += shares.values()
        offsets = offsets_of([len(shares) for shares in self._shares.values()])
        bags = self.ensemble.bags(list(place))
        return _Questions(bags, np.array(places), np.array(weights), offsets)

    @property
    def size(self) -> int:
        """How many questions each student is asked, at most."""
        return len(self._questions.place)

    def of(self, question: Question) -> tuple[str, ...]:
        """The skills that a question practises."""
        return self.vocabulary.skills_of(question) if self.vocabulary.skills else (question.item,)

    def names(self) -> dict[str, Any]:
        """The columns that name the skills."""
        columns = {"skill": texts(self.skills)}
        if self.vocabulary.skill_names:
            columns["name"] = texts([self.vocabulary.label(skill) for skill in self.skills])
        return columns

    def ask(self, states: States, given: Mapping[str, float] | None = None) -> dict[str, ndarray]:
        """Each column as [students, skills]: the mean over the skill's questions."""
        bags, place, weight, offsets = self._questions
        found = self.ensemble.ask(bags, states, given=given).columns()
        if len(place) == len(self.skills):
            return {name: x[:, place] for name, x in found.items()}
        return {
            name: np.add.reduceat(x[:, place] * weight, offsets[:-1], 1)
            for name, x in found.items()
        }

    def ask_each(self, states: States, own: ndarray) -> dict[str, ndarray]:
        """As `ask`, for each student's `own` skills [students, any]."""
        bags, place, weight, offsets = self._questions
        entries = spans(offsets[own.ravel()], offsets[own.ravel() + 1])
        sizes = np.diff(offsets)[own]
        # A student with fewer questions than the most is asked the first one for the rest.
        is_real = np.arange(sizes.sum(1).max()) < sizes.sum(1)[:, None]
        chosen = np.zeros(is_real.shape, np.int64)
        chosen[is_real] = place[entries]
        found = self.ensemble.ask(bags, states, chosen).columns()
        starts = offsets_of(sizes.ravel())[:-1]
        return {
            name: np.add.reduceat(x[is_real] * weight[entries], starts).reshape(own.shape)
            for name, x in found.items()
        }

    def membership(self, log: Log) -> Any:
        """Which skills each of the log's questions practises: sparse [questions, skills]."""
        from scipy import sparse

        place = {skill: n for n, skill in enumerate(self.skills)}
        rows = []
        columns = []
        for row, question in enumerate(log.questions):
            for skill in self.of(question):
                if skill in place:
                    rows.append(row)
                    columns.append(place[skill])
        cells = np.array(rows, np.int64), np.array(columns, np.int64)
        shape = len(log.questions), len(place)
        return sparse.csr_array((np.ones(len(rows), np.int32), cells), shape)

    def trace(self, data: Any, part: Part, own: ndarray | None = None) -> dict[str, ndarray]:
        """Each column after each counted answer: [answers, all skills or the student's `own`]."""
        answers = part.answers()
        order = answers.argsort()
        student = np.arange(len(part)).repeat(part.stop - part.scored)
        found: dict[str, ndarray] = {}
        for step, _, states in self.ensemble.walk(data, part):
            rows = order[np.searchsorted(answers, step.scored, sorter=order)]
            asked = self.ask(states) if own is None else self.ask_each(states, own[student[rows]])
            for name, values in asked.items():
                if name not in found:
                    found[name] = np.empty((len(answers), values.shape[1]))
                found[name][rows] = values
        return found


class _Questions(NamedTuple):
    """Skill k is the weighted mean of the entries from offsets[k] up to offsets[k + 1]."""

    bags: list[Asked]
    place: ndarray  # [entries], among the bags
    weight: ndarray  # [entries]
    offsets: ndarray


def _all_shares(ensemble: Ensemble) -> dict[str, Shares]:
    vocabulary = ensemble.vocabulary
    if not vocabulary.skills:
        return {item: {Question(item, ()): 1.0} for item in vocabulary.items}
    questions = [Question(item, ()) for item in vocabulary.item_tags]
    is_large = len(questions) > MOST_ITEMS
    if is_large:
        ease = ensemble.ask(ensemble.bags(questions), ensemble.fresh()).logit[0]
        # Rounded, so that another machine's arithmetic seldom changes the order.
        questions = [questions[n] for n in ease.round(3).argsort(kind="stable")]

    items_of: dict[str, list[Question]] = {skill: [] for skill in vocabulary.skills}
    for question in questions:
        for skill in vocabulary.item_skills.get(question.item, (NO_SKILL,)):
            items_of[skill].append(question)
    sizes = np.array([len(items) for items in items_of.values()])
    most = _most_a_skill(sizes) if is_large else MOST_ITEMS
    return {
        skill: _stratified(items, most) if items else {Question("", (skill,)): 1.0}
        for skill, items in items_of.items()
    }


def _most_a_skill(sizes: ndarray) -> int:
    """The highest limit on a skill's items that keeps their total within MOST_ITEMS."""
    most = LEAST_A_SKILL
    while np.minimum(sizes, most + 1).sum() <= MOST_ITEMS:
        most += 1
    return most


def _stratified(items: list[Question], most: int) -> Shares:
    """The middle one of each of `most` runs of items, weighted by the run's length."""
    runs = np.array_split(np.arange(len(items)), min(most, len(items)))
    return {items[run[len(run) // 2]]: len(run) / len(items) for run in runs}


class _Moments(NamedTuple):
    """Knowledge at some points in students' histories."""

    last: ndarray  # [moments], the answer that each comes after
    practised: ndarray  # [moments, skills], the student's answers on the skill so far
    columns: dict[str, ndarray]  # each [moments, skills]


def tables(ensemble: Ensemble, log: Log, every_step: bool) -> Iterator[pd.DataFrame]:
    """The tidy table, a few students at a time."""
    probes = Probes(ensemble)
    data = ensemble.encode(log)
    membership = probes.membership(log)
    students = texts(log.students)
    names = probes.names()
    skills = len(probes.skills)
    most_students = min(max(1, ROWS_AT_ONCE // probes.size), ensemble.students_at_once)
    most_steps = ROWS_AT_ONCE // skills if every_step else 4 * STEPS
    find_moments = _after_each_answer if every_step else _after_the_last_answer
    for part in Part.of(log).chunks(most_steps, most_students):
        moments = find_moments(probes, data, part, membership[log.question[part.answers()]])
        student = log.student_of(moments.last)
        skill = np.tile(np.arange(skills), len(student))
        columns = {
            "student": students.take(student.repeat(skills)),
            "step": (moments.last - log.offsets[student] + 1).repeat(skills),
        }
        columns |= {name: column.take(skill) for name, column in names.items()}
        columns["answers"] = moments.practised.ravel()
        columns |= {name: values.ravel() for name, values in moments.columns.items()}
        yield pd.DataFrame(columns, copy=False)


def _after_each_answer(probes: Probes, data: Any, part: Part, practice: Any) -> _Moments:
    """`practice` is sparse: [the part's answers, skills]."""
    practised = practice.toarray().astype(np.int64)
    for own in np.split(practised, (part.stop - part.start).cumsum()[:-1]):
        own.cumsum(0, out=own)
    return _Moments(part.answers(), practised, probes.trace(data, part))


def _after_the_last_answer(probes: Probes, data: Any, part: Part, practice: Any) -> _Moments:
    states = probes.ensemble.advance(data, part, probes.ensemble.fresh()).states
    skills = len(probes.skills)
    step, skill = practice.nonzero()
    student = np.arange(len(part)).repeat(part.stop - part.start)[step]
    practised = np.bincount(student * skills + skill, minlength=len(part) * skills)
    return _Moments(part.stop - 1, practised.reshape(-1, skills), probes.ask(states))
