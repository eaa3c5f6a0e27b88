"""Finds the rows that are one answer. Left apart, the first would give away the others' result."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.readers.coded import Coded

_NONE = np.empty(0, np.int64)
SAME_RESULT = 0.99  # rows without items are one answer only if sharing a time implies this


def same_as_previous(*columns: ndarray) -> ndarray:
    same = np.ones(len(columns[0]), bool)
    same[:1] = False
    for column in columns:
        same[1:] &= column[1:] == column[:-1]
    return same


def answer_ids(columns: dict[str, Any], part: str | None, forced: bool) -> tuple[ndarray, ndarray]:
    """The rows that share an answer with another, and that answer's number for each.

    Rows are one answer if they share student, item, result and `part` (with no part: if they are
    adjacent) and differ in skill. The same skill again starts a new attempt. If `forced`, sharing
    student and `part` is enough.
    """
    student, item, skill = columns["student"].codes, columns["item"], columns["skill"]
    correct, itemless = columns["correct"], item.labels == [""]
    if not forced and ((itemless and not part) or not _skills_vary(item, skill)):
        return _NONE, _NONE
    keys = [columns[part]] if part else [item.codes, correct]
    tied = same_as_previous(student, *keys)
    agreeing = (tied & same_as_previous(correct)).sum()
    if itemless and not forced and agreeing < SAME_RESULT * tied.sum():
        return _NONE, _NONE  # the clock is too coarse to tell answers apart
    shared = tied | np.roll(tied, -1)
    rows = np.flatnonzero(shared if forced else shared & skill.where(lambda k: len(k) == 1))
    answer = np.cumsum(~tied)[rows]
    if not forced and len(rows):
        answer = _combine(answer, item.codes[rows] * 2 + correct[rows])
        alike = _combine(answer, skill.codes[rows])
        answer = _combine(answer, pd.Series(alike).groupby(alike, sort=False).cumcount().to_numpy())
    several = np.bincount(answer)[answer] > 1
    return rows[several], pd.factorize(answer[several])[0]


def has_repeats(columns: dict[str, Any]) -> bool:
    return len(answer_ids(columns, None, False)[0]) > 0


def _skills_vary(item: Coded, skill: Coded) -> bool:
    last = np.zeros(len(item.labels), np.int32)
    last[item.codes] = skill.codes
    return not np.array_equal(last[item.codes], skill.codes)


def _combine(first: ndarray, second: ndarray) -> ndarray:
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0]


def unite(skill: Coded, rows: ndarray, answer: ndarray) -> tuple[Coded, ndarray, ndarray]:
    """Gives each answer's first row all its skills. Marks the other rows, and the mere copies."""
    extra, copies = np.zeros((2, len(skill.codes)), bool)
    extra[rows] = pd.Series(answer).duplicated()
    copies[rows] = pd.Series(_combine(answer, skill.codes[rows])).duplicated()
    first, codes, labels = rows[~extra[rows]], skill.codes.copy(), list(skill.labels)
    adding = (extra & ~copies)[rows]
    rows, answer = rows[adding], answer[adding]
    while len(rows):  # each round adds one more row to every answer that has one left
        now = ~pd.Series(answer).duplicated().to_numpy()
        target = first[answer[now]]
        pairs = Coded(codes[target], labels).pair(skill.at(rows[now])).used()
        codes[target] = len(labels) + pairs.codes
        labels = labels + [tuple(sorted({*a, *b})) for a, b in pairs.labels]
        rows, answer = rows[~now], answer[~now]
    return Coded(codes, labels).map(tuple), extra, copies
