"""Folds that the log brings itself, in its `fold` column."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.errors import DeepIRTError

TEST_LABELS = ("-1", "test")  # the first is pyKT's
TEST = -1
ALWAYS_TRAINS = -2  # a student whose fold is blank


class OwnFolds(NamedTuple):
    fold: ndarray  # [students]: from 0 in the order of the labels, or TEST or ALWAYS_TRAINS
    labels: list[str]


def own_folds(log: Log) -> OwnFolds | None:
    """None where the log has no such column, or one that divides nobody."""
    column = log.extras.get("fold")
    if column is None:
        return None
    codes = column.codes[log.offsets[:-1]]
    _check_one_fold_each(log, column, codes)
    used = {column.categories[code] for code in np.unique(codes) if code >= 0}
    labels = _in_order([x for x in used if x and x.casefold() not in TEST_LABELS])
    numbers = {label: n for n, label in enumerate(labels)}
    by_code = [
        TEST if label.casefold() in TEST_LABELS else numbers.get(label, ALWAYS_TRAINS)
        for label in column.categories
    ]
    fold = np.array([*by_code, ALWAYS_TRAINS])[codes]  # a missing label's code is −1
    return OwnFolds(fold, labels) if len(np.unique(fold)) > 1 else None


def labelled(label: str, answers: int) -> pd.Categorical:
    """A `fold` column with one label throughout."""
    return pd.Categorical.from_codes(np.zeros(answers, np.int8), pd.Index([label], dtype="str"))


def _in_order(labels: list[str]) -> list[str]:
    return sorted(labels, key=int if all(map(str.isdecimal, labels)) else None)


def _check_one_fold_each(log: Log, column: pd.Categorical, first: ndarray) -> None:
    differs = column.codes != first.repeat(np.diff(log.offsets))
    if log.test_from is not None:  # later answers from a test file have no fold
        differs &= np.arange(len(log)) < log.test_from.repeat(np.diff(log.offsets))
    if differs.any():
        student = log.students[int(log.student_of(differs.argmax()))]
        raise DeepIRTError(
            f"Student {student!r} has answers in two folds, so one would give the other away. "
            "Give each student one fold, or set data.columns.fold=false."
        )
