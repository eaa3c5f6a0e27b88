"""Which answers train, validate and test."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data import folds
from deepirt.data.log import Log, offsets_of
from deepirt.data.parts import Part
from deepirt.errors import DeepIRTError

FOLDS = 5
PYKT_WINDOW = 200  # steps


@dataclass(frozen=True)
class Split:
    """Rows are in the order of the students' ids."""

    train: Part
    val: Part
    test: Part
    refit: Part  # the training and validation answers together


def split(
    log: Log,
    by: str = "student",
    test_fraction: float = 0.3,
    fold: int = 0,
    seed: int = 0,
    cut: Any = None,
) -> Split:
    """Splits by student, time or item. A log that brings its own test answers or folds keeps them.

    For a split by item, pass what `without_test_items` gives.
    """
    students = Part.of(log)[log.by_id]
    start = students.start
    if by == "time":
        test_from = _test_period(log, students, test_fraction, cut)
        moment = _quantile(log, Part(start, start, test_from), 1 - 1 / FOLDS)
        val_from = np.minimum(_first_from(log, moment), test_from)
    else:
        test_from = _test_students(log, students, test_fraction, seed)
        validates = _validating(log, test_from > start, fold, seed)
        val_from = np.where(validates, start, test_from)

    only = _on_unseen_items(log, Part(start, start, test_from)) if by == "item" else None
    parts = Split(
        train=Part(start, start, val_from).not_empty(),
        val=Part(start, val_from, test_from).not_empty(),
        test=Part(start, test_from, students.stop, only).not_empty(),
        refit=Part(start, start, test_from).not_empty(),
    )
    _check(log, parts, by, test_fraction > 0 or cut is not None)
    return parts


def count_folds(log: Log) -> int:
    own = folds.own_folds(log)
    return len(own.labels) if own and own.labels else FOLDS


def without_test_items(log: Log, test_fraction: float, seed: int) -> Log:
    """Draws that share of the items, and drops the answers on them of all but the test students."""
    names = sorted({question.item for question in log.questions} - {""})
    if len(names) < 2 or not test_fraction:
        raise DeepIRTError(
            "data.split=item needs items, and a data.test_fraction above 0 to hold out. "
            "Give it those, or use data.split=student."
        )
    count = min(max(round(test_fraction * len(names)), 1), len(names) - 1)
    held_out = set(np.random.default_rng([seed, 1]).choice(names, count, replace=False))
    test_from = np.empty(len(log.students), np.int64)
    test_from[log.by_id] = _test_students(log, Part.of(log)[log.by_id], test_fraction, seed)

    is_held_out = np.array([question.item in held_out for question in log.questions])
    is_test = np.arange(len(log)) >= test_from.repeat(np.diff(log.offsets))
    kept = np.flatnonzero(is_test | ~is_held_out[log.question])
    lengths = np.diff(np.searchsorted(kept, log.offsets))
    names = [name for name, length in zip(log.students, lengths, strict=True) if length]
    smaller = log.take(kept, names, offsets_of(lengths[lengths > 0]))
    return replace(smaller, test_from=np.searchsorted(kept, test_from)[lengths > 0])


def with_fewer_students(parts: Split, fraction: float, seed: int) -> Split:
    """Trains on that share of the students. A larger share holds every smaller one."""
    shuffled = parts.refit.start[np.random.default_rng([seed, 2]).permutation(len(parts.refit))]

    def first_share(part: Part) -> Part:
        own = shuffled[np.isin(shuffled, part.start)]
        return part[np.isin(part.start, own[: math.ceil(fraction * len(own))])]

    return replace(parts, train=first_share(parts.train), refit=first_share(parts.refit))


def scored_as_pykt(parts: Split) -> Split:
    """Test answers, but a student's first, are each predicted from the 199 before it at most.

    Validation, which runs after every epoch, takes windows that do not overlap.
    """
    val = parts.val
    is_whole_students = (val.scored == val.start).all()
    val = val.windows(PYKT_WINDOW) if is_whole_students else val.sliding(PYKT_WINDOW)
    test = parts.test.sliding(PYKT_WINDOW)
    scored = replace(parts, val=_without_first_steps(val), test=_without_first_steps(test))
    if not len(scored.val):
        raise DeepIRTError("data.scoring=pykt leaves out first answers, and so all. Leave it out.")
    return scored


def _without_first_steps(part: Part) -> Part:
    return replace(part, scored=np.maximum(part.scored, part.start + 1)).not_empty()


def _test_students(log: Log, students: Part, fraction: float, seed: int) -> ndarray:
    """Where each student's test answers start."""
    if log.test_from is not None:
        return log.test_from[log.by_id]
    drawn = np.random.default_rng(seed).permutation(len(students))
    own = folds.own_folds(log)
    if own and (own.fold == folds.TEST).any():
        return np.where(own.fold[log.by_id] == folds.TEST, students.start, students.stop)
    if own and len(own.labels) == 1:  # the students of a validation file all validate
        drawn = drawn[own.fold[log.by_id][drawn] == folds.ALWAYS_TRAINS]
    chosen = drawn[: max(round(fraction * len(drawn)), fraction > 0)]
    test_from = students.stop.copy()
    test_from[chosen] = students.start[chosen]
    return test_from


def _validating(log: Log, may_train: ndarray, fold: int, seed: int) -> ndarray:
    """Marks the students of this fold."""
    count = count_folds(log)
    if fold >= count:
        every = ",".join(map(str, range(count)))
        raise DeepIRTError(f"data.fold is {fold}, and there are {count}. Choose from {every}.")
    own = folds.own_folds(log)
    if own and own.labels:
        return own.fold[log.by_id] == fold
    shuffled = np.random.default_rng(seed).permutation(len(may_train))
    validates = np.zeros(len(may_train), bool)
    validates[shuffled[may_train[shuffled]][fold::FOLDS]] = True
    return validates


def _on_unseen_items(log: Log, trained: Part) -> ndarray:
    """Marks the answers whose item nobody in that part answered."""
    seen = {log.questions[q].item for q in np.unique(trained.take(log.question))}
    is_unseen = np.array([bool(q.item) and q.item not in seen for q in log.questions])
    return is_unseen[log.question]


def _test_period(log: Log, students: Part, fraction: float, cut: Any) -> ndarray:
    """Where each student's test answers start."""
    if log.test_from is not None:
        return log.test_from[log.by_id]
    if cut is not None:
        return _first_from(log, _cut(log, cut))
    return _first_from(log, _quantile(log, students, 1 - fraction)) if fraction else students.stop


def _times(log: Log) -> ndarray:
    if "time" not in log.extras:
        raise DeepIRTError(
            f"data.split=time needs times, and {_name(log)} has none that vary. "
            "Name their column with data.columns.time, or use data.split=student."
        )
    if log.own_clocks:
        raise DeepIRTError(
            f"The times in {_name(log)} count from each student's own start, so a split by them "
            "is not one by time. Use data.split=student, or name a column of real dates with "
            "data.columns.time."
        )
    return log.extras["time"]


def _quantile(log: Log, part: Part, share: float) -> Any:
    times = _times(log)[part.answers()]
    if not len(times):
        return _times(log).min()
    at = min(int(share * len(times)), len(times) - 1)
    return np.partition(times, at)[at]


def _cut(log: Log, cut: Any) -> Any:
    dated = _times(log).dtype.kind == "M"
    try:
        if dated:
            return pd.to_datetime(str(cut), format="ISO8601", utc=True).tz_localize(None).asm8
        return float(cut)
    except ValueError:
        wanted = "a date such as 2024-03-31" if dated else "a number"
        raise DeepIRTError(f"data.cut is {cut!r}; like the log's times, give {wanted}.") from None


def _first_from(log: Log, moment: Any) -> ndarray:
    """Each student's first answer at or after `moment`; everything after it is held out too."""
    late = np.append(np.flatnonzero(_times(log) >= moment), len(log))
    first = np.minimum(late[np.searchsorted(late, log.offsets[:-1])], log.offsets[1:])
    return first[log.by_id]


def _name(log: Log) -> str:
    return log.reports[0].source if log.reports else "the log"


def _check(log: Log, parts: Split, by: str, wants_test: bool) -> None:
    if log.correct.min() == log.correct.max():
        column = log.reports[0].columns.get("correct") if log.reports else None
        raise DeepIRTError(
            f"Every result in {_name(log)}{f' (column {column!r})' if column else ''} is "
            f"{'right' if log.correct[0] else 'wrong'}, so there is nothing to learn. "
            "Export both kinds, or name the result column with data.columns.correct."
        )
    if by != "time" and len(parts.refit) < FOLDS:
        raise DeepIRTError(
            f"{_name(log)} is too small to split: {len(parts.refit)} of its {len(log.students)} "
            f"students would train, and {FOLDS} are needed. Add students, lower "
            "data.test_fraction, or use data.split=time."
        )
    if len(parts.train) and len(parts.val) and (len(parts.test) or not wants_test):
        return
    if by == "time":
        raise DeepIRTError(
            f"{_name(log)} cannot be split by time: a period would hold no answers. Move "
            "data.cut or data.test_fraction, or use data.split=student."
        )
    raise DeepIRTError(
        f"In {_name(log)}, training, validation or testing would have no answers. Give it more "
        "folds or students, or set data.columns.fold=false."
    )
