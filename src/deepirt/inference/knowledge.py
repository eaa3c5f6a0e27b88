"""Knowledge states: what a model would predict for each skill, at a point in a history."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, Question, offsets_of, texts
from deepirt.data.parts import Part
from deepirt.inference.ensemble import STEPS, Ensemble, States

ITEMS_A_SKILL = 8
ROWS_AT_ONCE = 2_000_000


class Probes:
    """The questions that stand for each skill. Where there are no skills, each item is one."""

    def __init__(self, ensemble: Ensemble, skills: Sequence[str] | None = None) -> None:
        self.ensemble = ensemble
        self.vocabulary = ensemble.vocabulary
        if skills is None:
            skills = list(self.vocabulary.skills or self.vocabulary.items)
        self.skills = list(skills)
        groups = [self._questions(skill) for skill in self.skills]
        self.bags = ensemble.bags([question for group in groups for question in group])
        self.sizes = np.array([len(group) for group in groups])
        self.starts = offsets_of(self.sizes)[:-1]

    def _questions(self, skill: str) -> list[Question]:
        if not self.vocabulary.skills:
            return [Question(skill, ())]
        items = self.vocabulary.typical_items.get(skill) if self.vocabulary.item_tags else None
        if not items:
            return [Question("", (skill,))]
        stride = math.ceil(len(items) / ITEMS_A_SKILL)
        return [Question(item, ()) for item in items[::stride]]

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
        found = self.ensemble.ask(self.bags, states, given=given).columns()
        if self.sizes.max() == 1:
            return found
        return {name: np.add.reduceat(x, self.starts, 1) / self.sizes for name, x in found.items()}

    def ask_each(self, states: States, own: ndarray) -> dict[str, ndarray]:
        """As `ask`, for each student's `own` skills [students, any]."""
        sizes = self.sizes[own][..., None]
        place = np.arange(self.sizes.max())
        # A skill with fewer questions than the most repeats its last: [students, any, most].
        chosen = self.starts[own][..., None] + np.minimum(place, sizes - 1)
        found = self.ensemble.ask(self.bags, states, chosen.reshape(len(own), -1)).columns()
        is_real = place < sizes
        return {name: x.reshape(chosen.shape).mean(2, where=is_real) for name, x in found.items()}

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
    most_students = min(max(1, ROWS_AT_ONCE // int(probes.sizes.sum())), ensemble.students_at_once)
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
