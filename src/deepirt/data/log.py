"""The answer log: one entry per real answer, in order within a student."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import call
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from deepirt.data.threads import each
from deepirt.errors import DeepIRTError

_CHECKSUM_BLOCK = 4_000_000  # answers hashed at a time, to bound the memory


class Question(NamedTuple):
    item: str  # "" where the log names none
    skills: tuple[str, ...]  # sorted


class ItemVectors(NamedTuple):
    """One vector for each item that has one, such as an embedding of its text."""

    items: list[str]
    values: ndarray  # [items, width] float32


@dataclass
class Report:
    """How a source was read. Its rows equal its answers plus those dropped and merged."""

    source: str
    format: str
    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)  # part -> the source's name for it
    dropped: dict[str, int] = field(default_factory=dict)  # reason -> rows
    merged: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    anonymous: bool = False  # the source names no students, so they were numbered
    ordered_by: str = ""  # what put each student's answers in order, in words
    unused: list[str] = field(default_factory=list)  # the source's other columns


@dataclass(frozen=True)
class Log:
    """Student s gave the answers from offsets[s] up to offsets[s + 1]."""

    students: list[str]
    offsets: ndarray  # [students + 1] int64
    questions: list[Question]  # distinct
    question: ndarray  # [answers] int32, into `questions`
    correct: ndarray  # [answers] int8
    row: ndarray  # [answers] int32, the answer's first row in its source, from 0
    extras: dict[str, Any] = field(default_factory=dict)  # time, duration, ...: [answers] each
    reports: list[Report] = field(default_factory=list)
    test_from: ndarray | None = None  # [students], where a source's own test answers start
    caveat: str = ""  # to be shown wherever this log's scores appear
    skill_names: dict[str, str] = field(default_factory=dict)  # where skills are bare ids
    publisher_difficulty: dict[str, float] = field(default_factory=dict)  # by item
    item_vectors: dict[str, ItemVectors] = field(default_factory=dict)  # by the vector's name
    own_clocks: bool = False  # times count from each student's own start
    # Repeated rows found to be real, which reading this log's frame must not question again:
    # "ties" for those that share a time, or "all" after `repeats="keep"`.
    kept: str = ""

    # Kept in a frame's attrs.
    ATTRS: ClassVar = ("caveat", "skill_names", "publisher_difficulty", "own_clocks", "kept")

    def __len__(self) -> int:
        return len(self.correct)

    @cached_property
    def by_id(self) -> ndarray:
        """Students in the order of their ids, which the order of a file's rows cannot change."""
        return pd.Index(self.students, dtype="str").argsort()

    @cached_property
    def checksum(self) -> str:
        """Identifies the answers, however their file was spelled or its students ordered."""
        order = sorted(range(len(self.questions)), key=self.questions.__getitem__)
        rank = np.argsort(order).astype(np.int32)
        names = [sorted(self.students), [self.questions[q] for q in order]]
        digest = hashlib.sha256(json.dumps(names).encode())
        digest.update(np.diff(self.offsets)[self.by_id].tobytes())
        for group in np.array_split(self.by_id, len(self) // _CHECKSUM_BLOCK + 1):
            steps = spans(self.offsets[group], self.offsets[group + 1])
            digest.update((2 * rank[self.question[steps]] + self.correct[steps]).tobytes())
        return digest.hexdigest()

    def student_of(self, answers: ndarray) -> ndarray:
        return np.searchsorted(self.offsets, answers, side="right") - 1

    def only(self, ids: Iterable[Any] | None) -> "Log":
        """The named students, or with None, all."""
        if ids is None:
            return self
        if isinstance(ids, str | int):
            ids = [ids]
        wanted = list(dict.fromkeys(map(str, ids)))
        found = pd.Index(self.students).get_indexer(wanted)
        if not wanted or found.min() < 0:
            name = repr(wanted[found.argmin()]) if wanted else "chosen"
            raise DeepIRTError(
                f"The log has no student {name}. Its ids look like {self.students[0]!r}."
            )
        return self.select(found)

    def select(self, students: ndarray) -> "Log":
        """The students at these places, in this order."""
        starts = self.offsets[students]
        stops = self.offsets[students + 1]
        names = [self.students[s] for s in students]
        return self.take(spans(starts, stops), names, offsets_of(stops - starts))

    def take(self, answers: ndarray, students: list[str], offsets: ndarray) -> "Log":
        """These answers, as those of these students."""
        return replace(
            self,
            students=students,
            offsets=offsets,
            question=self.question[answers],
            correct=self.correct[answers],
            row=self.row[answers],
            extras={name: values[answers] for name, values in self.extras.items()},
            test_from=None,
        )

    def frame(self, answers: ndarray | None = None) -> pd.DataFrame:
        """The table that users see, for all answers or the chosen ones."""
        chosen = slice(None) if answers is None else answers
        if answers is None:
            student = np.arange(len(self.students), dtype=np.int32).repeat(np.diff(self.offsets))
        else:
            student = self.student_of(answers)
        question = self.question[chosen]
        items = [q.item or None for q in self.questions]
        skills = np.fromiter((q.skills for q in self.questions), object, len(self.questions))
        makers = {
            "student": lambda: _texts_at(self.students, student),
            "item": lambda: _texts_at(items, question),
            "skills": lambda: pd.Series(skills[question], dtype=object, copy=False),
            "correct": lambda: self.correct[chosen].astype(np.int64),
        }
        columns = dict(zip(makers, each(call, makers.values(), len(question)), strict=True))
        for name, values in self.extras.items():
            if isinstance(values, pd.Categorical):
                columns[name] = _texts_at(values.categories.tolist(), values.codes[chosen])
            else:
                columns[name] = values[chosen]
        frame = pd.DataFrame(columns, copy=False)
        frame.attrs = {name: getattr(self, name) for name in self.ATTRS if getattr(self, name)}
        return frame


class Joined(NamedTuple):
    log: Log
    last_from: ndarray  # [students], where each student's answers from the last log start


def texts(values: Any) -> Any:
    return pd.array(values, dtype="str")


def _texts_at(labels: list[Any], codes: ndarray) -> Any:
    return texts(pa.array(labels, pa.large_string()).take(codes))


def offsets_of(lengths: Any) -> ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def spans(starts: ndarray, stops: ndarray) -> ndarray:
    """The ranges from each start up to its stop, end to end."""
    offsets = offsets_of(stops - starts)
    return np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1])


def join(*logs: Log) -> Joined:
    """One log, in which a student found in several has their answers in the logs' order."""
    stacked = _end_to_end(logs)
    lengths = np.diff(stacked.offsets)
    student, names = pd.factorize(texts(stacked.students))
    order = np.argsort(student, kind="stable")
    answers = spans(stacked.offsets[order], stacked.offsets[order + 1])
    offsets = offsets_of(np.bincount(student, lengths))
    last = slice(len(student) - len(logs[-1].students), None)
    from_last = np.bincount(student[last], lengths[last], len(names)).astype(np.int64)
    return Joined(stacked.take(answers, names.tolist(), offsets), offsets[1:] - from_last)


def _end_to_end(logs: tuple[Log, ...]) -> Log:
    """The logs one after another, so that a student may appear more than once."""
    known: dict[Question, int] = {}
    question = []
    for log in logs:
        codes = [known.setdefault(q, len(known)) for q in log.questions]
        question.append(np.array(codes, np.int32)[log.question])
    shared = [name for name in logs[0].extras if all(name in log.extras for log in logs)]
    return Log(
        students=[name for log in logs for name in log.students],
        offsets=offsets_of(np.concatenate([np.diff(log.offsets) for log in logs])),
        questions=list(known),
        question=np.concatenate(question),
        correct=np.concatenate([log.correct for log in logs]),
        row=np.concatenate([log.row for log in logs]),
        extras={name: _stack([log.extras[name] for log in logs]) for name in shared},
        reports=[report for log in logs for report in log.reports],
        skill_names={skill: name for log in logs for skill, name in log.skill_names.items()},
        publisher_difficulty=logs[0].publisher_difficulty,
        item_vectors={name: v for log in logs[::-1] for name, v in log.item_vectors.items()},
        own_clocks=any(log.own_clocks for log in logs),
        kept=max((log.kept for log in logs), key=["", "ties", "all"].index),
    )


def _stack(parts: list[Any]) -> Any:
    if isinstance(parts[0], pd.Categorical):
        return pd.api.types.union_categoricals(parts)
    return np.concatenate(parts)
