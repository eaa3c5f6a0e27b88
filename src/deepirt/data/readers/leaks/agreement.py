"""Tells copies from retries by their results: retries often change theirs, and copies never do."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.readers.coded import Coded
from deepirt.data.readers.rows import Rows

# Real answers change their result at least this often, as a share of what chance alone would give.
_REAL = 0.5
_FALSE_ALARMS = 1e-4  # the chance, in one test, that real answers are taken for copies
_MATERIAL = 0.005  # fewer copies, as a share of the rows, move no score


class Pairs(NamedTuple):
    """Each row of `later` may be a copy of the row of `earlier` at the same place."""

    earlier: ndarray
    later: ndarray

    @staticmethod
    def of_neighbours(marked: ndarray) -> "Pairs":
        later = np.flatnonzero(marked)
        return Pairs(later - 1, later)

    def at(self, chosen: ndarray | slice) -> "Pairs":
        return Pairs(self.earlier[chosen], self.later[chosen])


class Changes(NamedTuple):
    """For each kind of pair."""

    found: ndarray  # pairs whose two results differ
    expected: ndarray  # as many as would, were the two results unrelated


def tags(rows: Rows) -> Coded:
    """What a row is about: its item, or in a log without items, its skills."""
    return rows.columns["skill" if rows.itemless else "item"]


def count_changes(rows: Rows, pairs: Pairs, kind: ndarray) -> Changes:
    first = rows.columns["correct"][pairs.earlier]
    second = rows.columns["correct"][pairs.later]
    count = np.bincount(kind)
    first_right = np.bincount(kind, first)
    second_right = np.bincount(kind, second)
    unlike = first_right * (count - second_right) + second_right * (count - first_right)
    return Changes(np.bincount(kind, first != second), unlike / np.maximum(count, 1))


def frozen(rows: Rows, pairs: Pairs, kind: ndarray | None, most: float) -> ndarray:
    """Marks the pairs of each kind that changes at `most` this share of the expected results.

    Without `kind`, all pairs are of one. A kind needs enough pairs to rule out chance.
    """
    if kind is None:
        kind = np.zeros(len(pairs.later), np.int64)
    kind = kind.astype(np.int64)  # marks are two kinds
    found, expected = count_changes(rows, pairs, kind)
    real = _REAL * expected
    # Chernoff's bound on the log of the chance that a Poisson count with mean `real` is so low.
    log_chance = found - real + found * np.log((real + 1e-9) / np.maximum(found, 1))
    kinds = max(int(np.count_nonzero(expected > 1)), 1)
    is_frozen = (found <= most * expected) & (log_chance < np.log(_FALSE_ALARMS / kinds))
    return is_frozen[kind]


def in_words(rows: Rows, suspects: Pairs, what: str) -> str | None:
    """The evidence, if the suspects are enough to matter."""
    if len(suspects.later) < max(_MATERIAL * len(rows), 1):
        return None
    correct = rows.columns["correct"]
    agreeing = suspects.later[correct[suspects.earlier] == correct[suspects.later]]
    student = rows.columns["student"].label_at(agreeing[0])
    return (
        f"{len(agreeing):,} of {len(suspects.later):,} rows that {what} repeat its result too "
        f"(first for student {student!r})"
    )
