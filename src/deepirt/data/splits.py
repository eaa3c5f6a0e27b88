"""Which answers train, validate and test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, offsets_of, spans
from deepirt.errors import DeepIRTError

FOLDS = 5


def evenly(size: int, most: int) -> ndarray:
    """At most `most` places out of `size`, evenly spread."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


@dataclass(frozen=True)
class Part:
    """For each student: answers from `start` are history, and from `scored` up to `stop` count."""

    start: ndarray
    scored: ndarray
    stop: ndarray

    @staticmethod
    def of(log: Log) -> "Part":
        return Part(log.offsets[:-1], log.offsets[:-1], log.offsets[1:])

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: Any) -> "Part":
        return Part(self.start[chosen], self.scored[chosen], self.stop[chosen])

    @property
    def size(self) -> int:
        return int((self.stop - self.scored).sum())

    def answers(self) -> ndarray:
        return spans(self.scored, self.stop)

    def take(self, values: ndarray) -> ndarray:
        """values[self.answers()], without an index as long as the part."""
        return np.concatenate([values[chunk.answers()] for chunk in self.chunks(1 << 20)])

    def counted(self) -> ndarray:
        """Marks the answers that count, among all of this part's steps."""
        lengths = np.stack([self.scored - self.start, self.stop - self.scored], 1).ravel()
        return np.repeat(np.tile([False, True], len(self)), lengths)

    def sample(self, students: int) -> "Part":
        """At most so many students, evenly spread."""
        return self[evenly(len(self), students)]

    def chunks(self, steps: int, students: int = 1 << 62) -> list["Part"]:
        """Consecutive groups of whole students, each of about `steps` steps at most."""
        offsets, chunks, at = offsets_of(self.stop - self.start), [], 0
        while at < len(self):
            fitting = int(np.searchsorted(offsets, offsets[at] + steps, side="right")) - 1
            end = min(max(fitting, at + 1), at + students)
            chunks.append(self[at:end])
            at = end
        return chunks

    def windows(self, size: int) -> "Part":
        """Each student cut into runs of at most `size` steps."""
        counts = -((self.start - self.stop) // size)
        start = np.repeat(self.start, counts) + size * spans(0 * counts, counts)
        return Part(start, start, np.minimum(start + size, np.repeat(self.stop, counts)))


@dataclass(frozen=True)
class Split:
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
    """Splits by student or by time. A log that brings its own test answers keeps them."""
    start, stop = log.offsets[:-1][log.by_id], log.offsets[1:][log.by_id]
    shuffled = np.random.default_rng(seed).permutation(len(start))
    if log.test_from is not None:
        test_from = log.test_from[log.by_id]
    elif by == "time":
        moment = _quantile(log, Part.of(log), 1 - test_fraction) if cut is None else _cut(log, cut)
        test_from = _first_from(log, moment) if test_fraction or cut is not None else stop
    else:
        test_from = stop.copy()
        chosen = shuffled[: max(round(test_fraction * len(start)), test_fraction > 0)]
        test_from[chosen] = start[chosen]

    refit = Part(start, start, test_from)
    if by == "time":
        val_from = np.minimum(_first_from(log, _quantile(log, refit, 1 - 1 / FOLDS)), test_from)
    else:
        val_from = test_from.copy()
        chosen = shuffled[(test_from > start)[shuffled]][fold::FOLDS]
        val_from[chosen] = start[chosen]

    parts = Part(start, start, val_from), Part(start, val_from, test_from)
    result = Split(*(p[p.stop > p.scored] for p in (*parts, Part(start, test_from, stop), refit)))
    _check(log, result, by, test_fraction > 0 or cut is not None)
    return result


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
    if by == "student" and len(parts.refit) < FOLDS:
        raise DeepIRTError(
            f"{_name(log)} is too small to split: {len(parts.refit)} of its {len(log.students)} "
            f"students would train, and {FOLDS} are needed. Add students, lower "
            "data.test_fraction, or use data.split=time."
        )
    if not len(parts.train) or not len(parts.val) or (wants_test and not len(parts.test)):
        raise DeepIRTError(
            f"{_name(log)} cannot be split by time: a period would hold no answers. Move "
            "data.cut or data.test_fraction, or use data.split=student."
        )
