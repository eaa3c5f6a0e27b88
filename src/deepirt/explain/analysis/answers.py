"""A log as arrays of codes, which every part of the analysis shares."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse

from deepirt.data.log import Log, offsets_of, spans
from deepirt.data.vocabulary import NO_SKILL


class Responses(NamedTuple):
    """Answers in the log's order, each field [answers]."""

    student: ndarray
    item: ndarray
    question: ndarray
    correct: ndarray  # float

    def at(self, chosen: ndarray) -> "Responses":
        return Responses._make(values[chosen] for values in self)


class Practice(NamedTuple):
    """An entry for each answer and each of its skills."""

    answer: ndarray
    skill: ndarray
    cell: ndarray  # numbers the pairs of a student and a skill


class Answers:
    """A log without skills has a skill for each item, and one without items an item for each skill.

    Attributes:
        all: Every answer.
        first: Each student's first try at each item, since a retry has seen the feedback. In a
            log without items, every answer counts as one.
        tags: Sparse [questions, skills].
    """

    def __init__(self, log: Log) -> None:
        self.log = log
        self.students = len(log.students)
        used, question = _renumbered(log.question, len(log.questions))
        questions = [log.questions[q] for q in used]
        self.has_items = any(q.item for q in questions)
        self.has_skills = any(q.skills for q in questions)

        # An answer that names no item stands under its skills.
        item_of, keys = pd.factorize(pd.Series([q.item or q.skills for q in questions]))
        self.items: list[str] = [key if isinstance(key, str) else "" for key in keys]
        self.is_item = np.array([bool(item) for item in self.items])

        named = [q.skills or (NO_SKILL if self.has_skills else q.item,) for q in questions]
        skill, skills = pd.factorize(pd.Series([name for own in named for name in own]))
        self.skills: list[str] = skills.tolist()
        self.is_skill = np.array([name != NO_SKILL for name in self.skills])
        bounds = offsets_of([len(own) for own in named])
        self.tags = sparse.csr_array((np.ones(len(skill)), skill, bounds))

        student = np.arange(self.students).repeat(np.diff(log.offsets))
        item = item_of[question]
        self.all = Responses(student, item, question, log.correct.astype(float))
        is_retry = pd.Series(student * len(self.items) + item).duplicated().to_numpy()
        self.first = self.all.at(~(is_retry & self.is_item[item]))

        # Each item's commonest question gives it its skills.
        commonest_last = np.argsort(np.bincount(question), kind="stable")
        self.usual_question = np.empty(len(self.items), int)
        self.usual_question[item_of[commonest_last]] = commonest_last
        self.item_skills = [questions[q].skills for q in self.usual_question]

    def practice(self, responses: Responses) -> Practice:
        starts = self.tags.indptr[responses.question].astype(np.int64)
        stops = self.tags.indptr[responses.question + 1]
        skill = self.tags.indices[spans(starts, stops)].astype(np.int64)
        answer = np.arange(len(starts)).repeat(stops - starts)
        cell = pd.factorize(responses.student[answer] * len(self.skills) + skill)[0]
        return Practice(answer, skill, cell)

    def groups(self) -> pd.Categorical | None:
        """Each student's group, as their latest answer that names one has it."""
        if "group" not in self.log.extras:
            return None
        by_answer = self.log.extras["group"]
        named = by_answer.codes >= 0
        codes = np.full(self.students, -1)
        codes[self.all.student[named]] = by_answer.codes[named]
        return pd.Categorical.from_codes(codes, by_answer.categories)

    def label(self, skill: str) -> str:
        return self.log.skill_names.get(skill, skill) or "(no skill)"


def centred(values: ndarray, group: ndarray) -> ndarray:
    """Each value less the mean of its group."""
    means = np.bincount(group, values) / np.bincount(group).clip(1)
    return values - means[group]


def _renumbered(codes: ndarray, size: int) -> tuple[ndarray, ndarray]:
    """The codes in use, and each of `codes` as a place among those."""
    is_used = np.bincount(codes, minlength=size) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[codes]
