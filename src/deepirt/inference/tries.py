"""Which questions students tried, and when: what decisions need beside a model's state."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data import inputs
from deepirt.data.log import Log, Question, offsets_of
from deepirt.data.parts import Part
from deepirt.inference.uncertainty import Evidence


class Tried(NamedTuple):
    """A student's answers to one question."""

    answers: int
    right: int
    # Of the last of them:
    step: int  # how many answers the student had given before it
    stamp: float  # NaN without times
    correct: bool


Tries = dict[Question, Tried]  # by the item and the skills that it practised


class Named(NamedTuple):
    """A log's questions as `Tries` name them."""

    names: list[Question]  # distinct
    place: ndarray  # for each of the log's questions, its place among those


def _named(log: Log, name: Callable[[Question], Question]) -> Named:
    place: dict[Question, int] = {}
    places = [place.setdefault(name(question), len(place)) for question in log.questions]
    return Named(list(place), np.array(places))


class InLog:
    """Every student's tries, kept as arrays until one's are wanted."""

    def __init__(self, log: Log, name: Callable[[Question], Question]) -> None:
        self.names, place = _named(log, name)
        question = place[log.question]
        student = np.arange(len(log.students)).repeat(np.diff(log.offsets))
        pair, pairs = pd.factorize(student * len(self.names) + question)  # in the students' order
        last = np.zeros(len(pairs), np.int64)
        np.maximum.at(last, pair, np.arange(len(log)))
        self.offsets = np.searchsorted(student[last], np.arange(len(log.students) + 1))
        self.question = question[last]
        self.fields = [
            np.bincount(pair),
            np.bincount(pair, log.correct).astype(np.int64),
            last - log.offsets[student[last]],
            inputs.stamps(log, last),
            log.correct[last].astype(bool),
        ]

    def of(self, student: int) -> Tries:
        own = slice(self.offsets[student], self.offsets[student + 1])
        names = [self.names[n] for n in self.question[own].tolist()]
        tried = map(Tried, *(field[own].tolist() for field in self.fields))
        return dict(zip(names, tried, strict=True))


def add(tries: Tries, question: Question, latest: Tried) -> None:
    """Takes in later answers to a question."""
    earlier = tries.get(question)
    if earlier:
        answers = earlier.answers + latest.answers
        right = earlier.right + latest.right
        latest = Tried(answers, right, latest.step, latest.stamp, latest.correct)
    tries[question] = latest


class Practice:
    """The `Evidence` in a log, for whole students at a time."""

    def __init__(self, log: Log, membership: Any, name: Callable[[Question], Question]) -> None:
        """`membership` is sparse: [the log's questions, skills]."""
        self.log = log
        self.membership = membership
        names, self.question = _named(log, name)
        self.has_item = np.array([bool(question.item) for question in names])

    def after_all(self, part: Part, stamp: float | None) -> Evidence:
        """[students, skills], at `stamp` or at each one's last answer."""
        counts, last = self._tally(part, np.arange(len(part)).repeat(part.sizes))
        now = inputs.stamps(self.log, part.stop - 1)[:, None] if stamp is None else stamp
        return Evidence._make([*counts, now - last])

    def after_each(self, part: Part) -> Evidence:
        """[answers, skills]."""
        counts, last = self._tally(part, np.arange(part.size))
        for start, stop in pairwise(offsets_of(part.sizes)):
            counts[:, start:stop] = counts[:, start:stop].cumsum(1)
            last[start:stop] = np.fmax.accumulate(last[start:stop], 0)
        now = inputs.stamps(self.log, part.answers())[:, None]
        return Evidence._make([*counts, now - last])

    def _tally(self, part: Part, row: ndarray) -> tuple[ndarray, ndarray]:
        """By each answer's `row`: `Evidence`'s counts [3, rows, skills], and the last stamp."""
        at = part.answers()
        asked = self.log.question[at]
        question = self.question[asked]
        pair = self.log.student_of(at) * len(self.has_item) + question
        is_first = ~pd.Index(pair).duplicated() | ~self.has_item[question]

        step, skill = self.membership[asked].nonzero()
        shape = (row[-1] + 1, self.membership.shape[1])
        cell = row[step] * shape[1] + skill
        counted = [cell, cell[self.log.correct[at[step]] == 1], cell[is_first[step]]]
        counts = np.stack([np.bincount(own, minlength=math.prod(shape)) for own in counted])
        last = np.full(math.prod(shape), np.nan)
        np.fmax.at(last, cell, inputs.stamps(self.log, at[step]))
        return counts.reshape(-1, *shape), last.reshape(shape)
