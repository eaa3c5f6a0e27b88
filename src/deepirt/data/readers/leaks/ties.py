"""Rows that lie together in a student's order or time."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.readers import ordering, times
from deepirt.data.readers.groups import (
    in_long_run,
    run_ids,
    same_as_previous,
)
from deepirt.data.readers.rows import SORTED_BY, Rows


class Runs(NamedTuple):
    """Runs of two rows or more."""

    at: ndarray  # the rows' places, run after run
    run: ndarray  # each one's run


def long_runs(continues: ndarray) -> Runs:
    at = in_long_run(continues) if continues.any() else np.empty(0, np.int64)
    return Runs(at, run_ids(continues[at]))


def find_ties(rows: Rows, part: str) -> Runs:
    """The rows that share their student and their order or time."""
    student = rows.columns["student"].codes
    key = rows.columns[part]
    only_key = not all(other in rows.columns for other in SORTED_BY)
    if only_key or ordering.rises(rows, part):
        return long_runs(same_as_previous(key, student))
    order = ordering.order_by(rows, part)
    runs = long_runs(same_as_previous(key[order], student))
    return Runs(order[runs.at], runs.run)


def follows_at_once(rows: Rows) -> ndarray:
    """Marks the rows that come too soon after the previous one to be a new answer.

    Without times, any row may.
    """
    if "time" not in rows.columns:
        return np.ones(len(rows), bool)
    time = rows.columns["time"]
    ticks = times.as_ticks(time)
    gap = abs(np.diff(ticks, prepend=ticks[0]))
    second = times.ticks_per_second(time)
    return gap <= (second / 2 if second else np.quantile(gap, 0.9) / 100)
