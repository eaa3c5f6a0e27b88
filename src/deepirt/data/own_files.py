"""A user's own log, with or without a test file of its own."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from deepirt.data import folds
from deepirt.data.log import Log, join
from deepirt.data.readers import Answers, read_log
from deepirt.errors import DeepIRTError

TELLING = 20  # so many answers, repeated exactly, are a copy and not chance
PYKT_TRAIN = "train_valid.csv"
PYKT_TEST = "test.csv"


def load(
    path: Answers | None,
    test_path: Answers | None = None,
    val_path: Answers | None = None,
    **options: Any,
) -> Log:
    """The log of `data=file`.

    Args:
        path: The answers, or a folder that pyKT has prepared.
        val_path: Other students' answers to validate on, in place of a fold of those in `path`.
        test_path: Answers to test on, in place of a share of those in `path`.
        options: The reading options, for all three.
    """
    if path is None:
        raise DeepIRTError("data=file needs a log. Name it with data.path=answers.csv.")
    if isinstance(path, str | PathLike) and Path(path, PYKT_TRAIN).is_file():
        test_path = Path(path, PYKT_TEST) if test_path is None else test_path
        path = Path(path, PYKT_TRAIN)
    log = read_log(path, **options)
    options["columns"] = {**(options.get("columns") or {}), "fold": False}
    if val_path is not None:
        log = with_validation(log, read_log(val_path, **options))
    return log if test_path is None else with_test(log, read_log(test_path, **options))


def with_validation(train: Log, val: Log) -> Log:
    """One log, whose only fold is the students of `val`."""
    train = _in_fold(_named(train, "train"), "")
    val = _in_fold(_named(val, "val"), "0")
    shared = set(train.students) & set(val.students)
    if shared:
        raise DeepIRTError(
            f"Student {min(shared)!r} is in both data.path and data.val_path. Give each student "
            "to one file, or use data.split=time."
        )
    return join(train, val).log


def _in_fold(log: Log, label: str) -> Log:
    return replace(log, extras=log.extras | {"fold": folds.labelled(label, len(log))})


def with_test(train: Log, test: Log) -> Log:
    """One log. For a student in both, the training answers are history for the test answers."""
    if train.checksum == test.checksum:
        raise DeepIRTError("data.test_path holds the very answers of data.path. Name another file.")
    if "fold" in train.extras:
        test = _in_fold(test, folds.TEST_LABELS[0])
    log, test_from = join(_named(train, "train"), _named(test, "test"))
    starts = log.offsets[:-1]
    stops = log.offsets[1:]
    for student in np.flatnonzero((starts < test_from) & (test_from < stops)):
        before = slice(starts[student], test_from[student])
        after = slice(test_from[student], stops[student])
        if _overlap(log, before, after):
            raise DeepIRTError(
                f"Student {log.students[student]!r} has test answers that do not come after their "
                "training answers, so the future would leak. Split the files by student or by "
                "time, or give one file and let data.split do it."
            )
    return replace(log, test_from=test_from)


def _overlap(log: Log, before: slice, after: slice) -> bool:
    time = log.extras.get("time")
    if time is not None:
        return bool(time[after].min() < time[before].max())
    size = min(before.stop - before.start, after.stop - after.start)
    if size < TELLING:
        return False
    columns = (log.question, log.correct)
    return all(np.array_equal(column[before][:size], column[after][:size]) for column in columns)


def _named(log: Log, prefix: str) -> Log:
    """Students who were merely numbered are different people in each file."""
    if not log.reports[0].anonymous:
        return log
    return replace(log, students=[f"{prefix}-{name}" for name in log.students])
