"""Knowledge states: what a model would predict for each skill, at a point in a history."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data import inputs
from deepirt.data.log import Log, Question, offsets_of, spans, texts
from deepirt.data.parts import Part
from deepirt.data.vocabulary import NO_SKILL, Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.inference import new_student, tries, uncertainty
from deepirt.inference.ensemble import STEPS, Data, Ensemble, Questions, States
from deepirt.inference.tries import Tries
from deepirt.inference.uncertainty import THRESHOLD, Evidence

# Every student is asked every question, so a larger bank is stood for by some of its items.
MOST_ITEMS = 4096
LEAST_A_SKILL = 16
ROWS_AT_ONCE = 2_000_000

Shares = dict[Question, float]  # the questions that stand for a skill, with weights that sum to 1


class Means(NamedTuple):
    """Skill k is the weighted mean of the entries from offsets[k] up to offsets[k + 1]."""

    questions: list[Question]  # distinct
    place: ndarray  # [entries], among the questions
    weight: ndarray  # [entries]
    offsets: ndarray

    def of(self, values: ndarray) -> ndarray:
        """From [students, questions] to [students, skills]."""
        if len(self.place) == len(self.offsets) - 1:
            return values[:, self.place]
        return np.add.reduceat(values[:, self.place] * self.weight, self.offsets[:-1], 1)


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

    def including(self, skills: Iterable[str]) -> "Probes":
        """With these skills too. One that the model does not know is an average question."""
        new = {k: {Question("?", (k,)): 1.0} for k in skills if k not in self.place}
        return Probes(self.ensemble, {**self._shares, **new}) if new else self

    @cached_property
    def place(self) -> dict[str, int]:
        return {skill: n for n, skill in enumerate(self.skills)}

    def places(self, skills: Iterable[str]) -> list[int]:
        """Of those that it has."""
        return [self.place[skill] for skill in skills if skill in self.place]

    @cached_property
    def items(self) -> ndarray:
        """How many each skill has, and at least 1."""
        vocabulary = self.vocabulary
        counts = Counter(k for item in vocabulary.items for k in self.of(Question(item, ())))
        return np.array([counts[skill] or 1 for skill in self.skills])

    @cached_property
    def _shares(self) -> Mapping[str, Shares]:
        return self._given or _all_shares(self.ensemble, self.vocabulary)

    @cached_property
    def means(self) -> Means:
        place: dict[Question, int] = {}
        places = []
        weights: list[float] = []
        for shares in self._shares.values():
            places += [place.setdefault(question, len(place)) for question in shares]
            weights += shares.values()
        offsets = offsets_of([len(shares) for shares in self._shares.values()])
        return Means(list(place), np.array(places), np.array(weights), offsets)

    @cached_property
    def _bags(self) -> Questions:
        return self.ensemble.bags(self.means.questions)

    @property
    def size(self) -> int:
        """How many questions each student is asked, at most."""
        return len(self.means.place)

    def of(self, question: Question) -> tuple[str, ...]:
        """The skills that a question practises."""
        return self.ensemble.practised(question).skills

    def names(self) -> dict[str, Any]:
        """The columns that name the skills."""
        columns = {"skill": texts(self.skills)}
        if self.vocabulary.skill_names:
            columns["name"] = texts([self.vocabulary.label(skill) for skill in self.skills])
        return columns

    def ask(self, states: States, given: Mapping[str, float] | None = None) -> dict[str, ndarray]:
        """Each column as [students, skills]: the mean over the skill's questions."""
        found = self.ensemble.ask(self._bags, states, given=given).columns()
        return {name: self.means.of(values) for name, values in found.items()}

    def evidence(self, tried: Tries, stamp: float) -> Evidence:
        """One live student's, at `stamp`."""
        answers = [0] * len(self.skills)
        right = [0] * len(self.skills)
        questions = [0] * len(self.skills)
        last = [math.nan] * len(self.skills)
        for question, own in tried.items():
            for skill in question.skills:
                k = self.place.get(skill)
                if k is None:
                    continue
                answers[k] += own.answers
                right[k] += own.right
                questions[k] += 1 if question.item else own.answers
                if own.stamp > last[k] or math.isnan(last[k]):
                    last[k] = own.stamp
        counts = map(np.array, [answers, right, questions])
        return Evidence._make([*counts, stamp - np.array(last)])

    def judged(
        self, asked: dict[str, ndarray], evidence: Evidence, threshold: float
    ) -> dict[str, ndarray]:
        """A knowledge table's columns, from what `ask` gave and the evidence in the same shape."""
        variance = uncertainty.variance(self.ensemble.spread, evidence, self.items)
        low, high = uncertainty.interval(asked["p_correct"], variance)
        columns = {
            "answers": evidence.answers,
            "p_correct": asked["p_correct"],
            "low": low,
            "high": high,
            "mastered": uncertainty.is_mastered(low, evidence, self.items, threshold),
        }
        return columns | asked

    def ask_each(self, states: States, own: ndarray) -> dict[str, ndarray]:
        """As `ask`, for each student's `own` skills [students, any]."""
        _, place, weight, offsets = self.means
        entries = spans(offsets[own.ravel()], offsets[own.ravel() + 1])
        sizes = np.diff(offsets)[own]
        # A student with fewer questions than the most is asked the first one for the rest.
        is_real = np.arange(sizes.sum(1).max()) < sizes.sum(1)[:, None]
        chosen = np.zeros(is_real.shape, np.int64)
        chosen[is_real] = place[entries]
        found = self.ensemble.ask(self._bags, states, chosen).columns()
        starts = offsets_of(sizes.ravel())[:-1]
        return {
            name: np.add.reduceat(x[is_real] * weight[entries], starts).reshape(own.shape)
            for name, x in found.items()
        }

    def membership(self, log: Log) -> Any:
        """Which skills each of the log's questions practises: sparse [questions, skills]."""
        from scipy import sparse

        rows = []
        columns = []
        for row, question in enumerate(log.questions):
            for place in self.places(self.of(question)):
                rows.append(row)
                columns.append(place)
        cells = np.array(rows, np.int64), np.array(columns, np.int64)
        shape = len(log.questions), len(self.skills)
        return sparse.csr_array((np.ones(len(rows), np.int32), cells), shape)

    def trace(self, data: Data, part: Part, own: ndarray | None = None) -> dict[str, ndarray]:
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


def _all_shares(ensemble: Ensemble, vocabulary: Vocabulary) -> dict[str, Shares]:
    if not vocabulary.skills:
        return {item: {Question(item, ()): 1.0} for item in vocabulary.items}
    questions = [Question(item, ()) for item in vocabulary.item_tags]
    is_large = len(questions) > MOST_ITEMS
    if is_large:
        ease = new_student.as_trained(ensemble, vocabulary).logit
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


def tables(
    ensemble: Ensemble,
    log: Log,
    every_step: bool,
    time: Any = None,
    threshold: float = THRESHOLD,
) -> Iterator[pd.DataFrame]:
    """See `Tracer.knowledge`. It comes a few students at a time."""
    uncertainty.check_threshold(threshold)
    given = {}
    if time is not None:
        given["stamp"] = inputs.second_of(time)
        log = _up_to(log, given["stamp"])
    probes = Probes(ensemble)
    data = ensemble.encode(log)
    practice = tries.Practice(log, probes.membership(log), ensemble.practised)
    students = texts(log.students)
    names = probes.names()
    skills = len(probes.skills)
    most_students = min(max(1, ROWS_AT_ONCE // probes.size), ensemble.students_at_once)
    most_steps = ROWS_AT_ONCE // skills if every_step else 4 * STEPS
    for part in Part.of(log).chunks(most_steps, most_students):
        if every_step:
            last = part.answers()
            asked = probes.trace(data, part)
            evidence = practice.after_each(part)
        else:
            last = part.stop - 1
            asked = probes.ask(ensemble.advance(data, part, ensemble.fresh()).states, given)
            evidence = practice.after_all(part, given.get("stamp"))
        student = log.student_of(last)
        skill = np.tile(np.arange(skills), len(student))
        columns = {
            "student": students.take(student.repeat(skills)),
            "step": (last - log.offsets[student] + 1).repeat(skills),
        }
        columns |= {name: column.take(skill) for name, column in names.items()}
        judged = probes.judged(asked, evidence, threshold)
        columns |= {name: values.ravel() for name, values in judged.items()}
        yield pd.DataFrame(columns, copy=False)


def _up_to(log: Log, stamp: float) -> Log:
    """The answers that had been given by then, and their students."""
    if "time" not in log.extras:
        raise DeepIRTError("time needs a log whose times vary. Add them, or leave time out.")
    kept = np.flatnonzero(inputs.seconds(log.extras["time"]) <= stamp)
    if not len(kept):
        raise DeepIRTError("time is before the log's first answer. Pass a later one.")
    students, lengths = np.unique(log.student_of(kept), return_counts=True)
    return log.take(kept, [log.students[n] for n in students], offsets_of(lengths))
