"""Rows in groups, as NumPy arrays. A group's id is a whole number from 0."""

import numpy as np
import pandas as pd
from numpy import ndarray


def same_as_previous(*columns: ndarray) -> ndarray:
    """Marks the rows that equal the row before them in every column."""
    same = np.ones(len(columns[0]), bool)
    same[:1] = False
    for column in columns:
        same[1:] &= column[1:] == column[:-1]
    return same


def run_ids(continues: ndarray) -> ndarray:
    """Each row's run, where `continues` marks the rows that go on with the run before them."""
    return np.cumsum(~continues) - 1


def in_long_run(continues: ndarray) -> ndarray:
    """The places of the rows whose run has more than one."""
    return np.flatnonzero(continues | np.roll(continues, -1))


def group_ids(first: ndarray, *others: ndarray) -> ndarray:
    """An id for each distinct row of the columns, in order of appearance."""
    ids = first if others else pd.factorize(first)[0]
    for column in others:
        if column.dtype.kind not in "ib" or column.itemsize > 4:
            column = pd.factorize(column, use_na_sentinel=False)[0]
        width = int(column.max(initial=0)) + 1
        ids = pd.factorize(ids.astype(np.int64) * width + column)[0]
    return ids


def first_rows(ids: ndarray) -> ndarray:
    """For each row, the place of the first row of its group."""
    first = np.zeros(int(ids.max(initial=0)) + 1, np.int64)
    first[ids[::-1]] = np.arange(len(ids))[::-1]  # the last assignment stays
    return first[ids]


def is_repeat(ids: ndarray) -> ndarray:
    """Marks all but the first row of each group."""
    return first_rows(ids) != np.arange(len(ids))


def occurrences(ids: ndarray) -> ndarray:
    """For each row, how many rows of its group come before it."""
    order = stable_order(ids)
    places = np.arange(len(ids))
    starts = np.maximum.accumulate(np.where(same_as_previous(ids[order]), 0, places))
    counts = np.empty(len(ids), np.int32)
    counts[order] = places - starts
    return counts


def group_sizes(ids: ndarray) -> ndarray:
    """For each row, the size of its group."""
    return np.bincount(ids)[ids]


def stable_order(keys: ndarray) -> ndarray:
    """A stable argsort. Sorting key and place packed in one integer is several times faster."""
    if not len(keys):
        return np.empty(0, np.int64)
    bits = len(keys).bit_length()
    if keys.dtype.kind == "M":
        keys = keys.view(np.int64)
    least = keys.min()
    if keys.dtype.kind == "i" and int(keys.max()) - int(least) < 1 << (63 - bits):
        packed = np.subtract(keys, least, dtype=np.int64)
    else:
        order = keys.argsort()
        packed = np.empty(len(keys), np.int64)
        packed[order] = run_ids(same_as_previous(keys[order]))
    packed <<= bits
    packed += np.arange(len(keys), dtype=np.int32)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed
