"""Stretches of a student's rows that come twice, as when exports without times overlap."""

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.readers.groups import (
    first_rows,
    group_ids,
    group_sizes,
    occurrences,
    run_ids,
    same_as_previous,
)
from deepirt.data.readers.leaks.agreement import Pairs, frozen, in_words, tags
from deepirt.data.readers.leaks.merging import COPY
from deepirt.data.readers.rows import Rows

_LENGTHS = (6, 3)  # of the stretches compared; the fewer the items, the longer they must be
_LONG = 24
_LONG_SHARE = 0.03  # of the rows; a few students may well repeat a whole test
_WHAT = "go through an earlier stretch of rows again"
_MOST_CHANGES = 0.1  # as a share of those expected
_MIX = np.uint64(0x9E3779B97F4A7C15)  # any large odd number


def find_passes(rows: Rows) -> str | None:
    """The same items in the same order a second time, and with the same results."""
    student = rows.columns["student"].codes
    tag = tags(rows).codes
    new_tag = ~same_as_previous(tag)  # staying on one skill is no second pass
    for length in _LENGTHS:
        pairs = _second_passes(student, tag, length)
        pairs = pairs.at(new_tag[pairs.later])
        suspects = pairs.at(frozen(rows, pairs, None, _MOST_CHANGES))
        evidence = in_words(rows, suspects, _WHAT)
        if evidence:
            return evidence
    return in_words(rows, _long_passes(rows), _WHAT)


def _long_passes(rows: Rows) -> Pairs:
    """Where real work repeats its stretches too, only long ones with the same results tell."""
    correct = rows.columns["correct"]
    pairs = _second_passes(rows.columns["student"].codes, 2 * tags(rows).codes + correct, _LONG)
    changes = np.cumsum(~same_as_previous(correct))
    pairs = pairs.at(changes[pairs.later] - changes[pairs.later - _LONG + 1] >= _LONG // 4)
    return pairs if len(pairs.later) >= _LONG_SHARE * len(rows) else pairs.at(slice(0))


def _second_passes(student: ndarray, token: ndarray, length: int) -> Pairs:
    """The ends of the stretches that a student has met before, each with the end of the first."""
    ends = np.flatnonzero(student[length - 1 :] == student[: max(len(student) - length + 1, 0)])
    ends += length - 1
    digest = student[ends].astype(np.uint64)
    for back in range(length):
        digest = digest * _MIX + token[ends - back].astype(np.uint64)
    first = ends[first_rows(group_ids(digest))]
    return Pairs(first, ends).at(first != ends)


def merge_passes(rows: Rows) -> None:
    """Removes a stretch that directly follows its own first pass."""
    columns = rows.columns
    student = columns["student"].codes
    token = group_ids(columns["item"].codes, columns["skill"].codes, columns["correct"])
    lag = _lags(student, token)[student]
    repeats = _equals_earlier(student, token, lag)
    stretch = run_ids(same_as_previous(student, repeats))
    # A stretch can match a little further by chance, so only whole passes go.
    whole = group_sizes(stretch) // np.maximum(lag, 1) * lag
    rows.drop(repeats & (occurrences(stretch) < whole), COPY, rows.report.merged)


def _lags(student: ndarray, token: ndarray) -> ndarray:
    """For each student, how far apart the two passes are, or 0."""
    lengths = np.bincount(student)
    half = np.where(lengths % 2, 0, lengths // 2)
    matching = np.bincount(student, _equals_earlier(student, token, half[student]))
    lags = np.where(matching == half, half, 0)
    for length in (_LONG, *_LENGTHS, 2):
        pairs = _second_passes(student, token, length)
        found = pd.DataFrame({"student": student[pairs.later], "lag": pairs.later - pairs.earlier})
        found = found[(lags[found["student"]] == 0) & (found["lag"] > 1)]
        usual = found.value_counts().reset_index().drop_duplicates("student")
        lags[usual["student"]] = usual["lag"]
    return lags


def _equals_earlier(student: ndarray, token: ndarray, lag: ndarray) -> ndarray:
    earlier = np.arange(len(token)) - lag
    inside = (lag > 0) & (earlier >= 0)
    return inside & (student[earlier] == student) & (token[earlier] == token)
