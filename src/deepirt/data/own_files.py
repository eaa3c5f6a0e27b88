"""A user's own log, with or without a test file of its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from deepirt.data.log import Log, join
from deepirt.data.readers import Answers, read_log
from deepirt.errors import DeepIRTError

TELLING = 20  # so many answers, repeated exactly, are a copy and not chance


def load(path: Answers | None, test_path: Answers | None = None, **options: Any) -> Log:
    if path is None:
        raise DeepIRTError("data=file needs a log. Name it with data.path=answers.csv.")
    log = read_log(path, **options)
    return log if test_path is None else with_test(log, read_log(test_path, **options))


def with_test(train: Log, test: Log) -> Log:
    """One log. For a student in both, the training answers are history for the test answers."""
    if train.checksum == test.checksum:
        raise DeepIRTError("data.test_path holds the very answers of data.path. Name another file.")
    log, test_from = join(_named(train, "train"), _named(test, "test"))
    start, stop = log.offsets[:-1], log.offsets[1:]
    for s in np.flatnonzero((start < test_from) & (test_from < stop)):
        before, after = slice(start[s], test_from[s]), slice(test_from[s], stop[s])
        time, size = log.extras.get("time"), min(test_from[s] - start[s], stop[s] - test_from[s])
        if time is not None:
            overlaps = time[after].min() < time[before].max()
        else:
            overlaps = size >= TELLING and all(
                np.array_equal(column[before][:size], column[after][:size])
                for column in (log.question, log.correct)
            )
        if overlaps:
            raise DeepIRTError(
                f"Student {log.students[s]!r} has test answers that do not come after their "
                "training answers, so the future would leak. Split the files by student or by "
                "time, or give one file and let data.split do it."
            )
    return replace(log, test_from=test_from)


def _named(log: Log, prefix: str) -> Log:
    """Students who were merely numbered are different people in each file."""
    if not log.reports[0].anonymous:
        return log
    return replace(log, students=[f"{prefix}-{name}" for name in log.students])
