"""Live students: one prediction and one update at a time."""

import hashlib
import json
import math
import struct
import zlib
from collections.abc import Iterable
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from deepirt import files
from deepirt.data.batches import Sequences
from deepirt.data.log import Log, Question
from deepirt.data.readers import values
from deepirt.data.readers.coded import cell_text
from deepirt.data.readers.options import Options
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.inference import knowledge, storage
from deepirt.inference.committee import Committee, States
from deepirt.models.stepper import Stepper

MAGIC, FORMAT = b"deepirt student\n", 1
_HEADER = struct.Struct("<16sH16sQ")  # magic, format, the model's fingerprint, answers so far
_CACHED = 50_000  # prepared questions
_BOTH = np.zeros(2, np.int32), np.arange(2, dtype=np.int8)  # one question, wrong and then right
_STEPS = [Part(*np.array([[at], [at], [at + 1]])) for at in range(2)]


class Tutor:
    """What all of one tracer's live students share. Any thread may use it."""

    def __init__(self, committee: Committee) -> None:
        self.committee = committee
        self.steppers = [model.stepper() or Stepper(model) for model in committee.models]
        self.prepared = lru_cache(_CACHED)(self._prepare)
        self.bags = lru_cache(64)(committee.bags)

    def _prepare(self, question: Question) -> list[Any]:
        data = (Sequences(model.vocabulary, [question], *_BOTH) for model in self.committee.models)
        return [s.prepare(*map(d.batch, _STEPS)) for s, d in zip(self.steppers, data, strict=True)]

    @cached_property
    def fingerprint(self) -> bytes:
        members, weights = storage.serialize(self.committee)
        return hashlib.sha256(json.dumps(members, sort_keys=True).encode() + weights).digest()[:16]

    @cached_property
    def example(self) -> list[Any]:
        """States of the right shapes."""
        prepared = self.prepared(Question("?", ()))
        return [s.update(p, 0, None) for s, p in zip(self.steppers, prepared, strict=True)]

    @cached_property
    def probes(self) -> knowledge.Probes:
        return knowledge.Probes(self.committee)


def question_of(item: Any, skills: Any) -> Question:
    """Ids are spelled as a reader would spell them, so 7 is the item "7"."""
    if isinstance(skills, str) or not isinstance(skills, Iterable):
        skills = [] if skills is None else [skills]
    question = Question(
        "" if item is None else cell_text(item), tuple(sorted(set(map(cell_text, skills)) - {""}))
    )
    if not question.item and not question.skills:
        raise DeepIRTError("A question needs an item or skills.")
    return question


class Student:
    """Use each student from one thread at a time."""

    def __init__(self, tutor: Tutor) -> None:
        self._tutor, self._states, self.answers = tutor, tutor.committee.fresh(), 0

    def __repr__(self) -> str:
        return f"<Student after {self.answers:,} answers>"

    def predict(self, item: Any = None, skills: Any = None) -> float:
        """The chance of a right answer."""
        tutor, logit = self._tutor, 0.0
        for n, prepared in enumerate(tutor.prepared(question_of(item, skills))):
            logit += tutor.committee.weights[n] * tutor.steppers[n].logit(prepared, self._states[n])
        return 0.5 + 0.5 * math.tanh(logit / 2)

    def update(self, item: Any = None, skills: Any = None, correct: Any = None) -> None:
        result = correct if type(correct) is bool else values.result(cell_text(correct), Options())
        if result > values.RIGHT:
            raise DeepIRTError(f"correct is {correct!r}; pass True or False.")
        steps = zip(
            self._tutor.steppers,
            self._tutor.prepared(question_of(item, skills)),
            self._states,
            strict=True,
        )
        self._states = [
            stepper.update(prepared, result, state) for stepper, prepared, state in steps
        ]
        self.answers += 1

    def predict_many(
        self, items: Iterable[Any] | None = None, skills: Iterable[Any] | None = None
    ) -> np.ndarray:
        """The chance for each candidate. `skills`, if given, holds each candidate's skills."""
        given = [list(x) for x in (items, skills) if x is not None]
        if isinstance(items, str) or isinstance(skills, str) or len({len(x) for x in given}) != 1:
            raise DeepIRTError(
                "Pass a list of items, a list of their skills, or both at one length."
            )
        blank = [None] * len(given[0])
        pairs = blank if items is None else given[0], blank if skills is None else given[-1]
        if not (questions := tuple(map(question_of, *pairs))):
            return np.empty(0)
        return self._tutor.committee.ask(self._tutor.bags(questions), self._states).columns()[
            "p_correct"
        ][0]

    def knowledge(self) -> pd.DataFrame:
        """What the student knows now, a row for each skill."""
        probes = self._tutor.probes
        found = {name: x[0] for name, x in probes.ask(self._states).items()}
        return pd.DataFrame(probes.names() | found)

    def to_bytes(self) -> bytes:
        """The state alone: it holds no id, and grows no longer with the history."""
        tensors = [x.numpy().tobytes() for state in self._states for x in state or ()]
        header = _HEADER.pack(MAGIC, FORMAT, self._tutor.fingerprint, self.answers)
        return header + zlib.compress(b"".join(tensors), 1)

    def save(self, path: str | PathLike[str]) -> None:
        files.write(Path(path).expanduser(), self.to_bytes())

    def _replay(self, log: Log) -> None:
        if len(log.students) > 1:
            raise DeepIRTError(
                f"The history has {len(log.students):,} students. Pass one's answers."
            )
        committee = self._tutor.committee
        self._states = committee.advance(committee.encode(log), Part.of(log), self._states)[1]
        self.answers += len(log)

    def _restore(self, saved: bytes | str | PathLike[str]) -> None:
        try:
            data = (
                bytes(saved)
                if isinstance(saved, bytes | bytearray | memoryview)
                else Path(saved).expanduser().read_bytes()
            )
        except OSError as error:
            raise DeepIRTError(
                f"Cannot read {saved!s}: {error.strerror}. Check the path."
            ) from error
        damaged = DeepIRTError("This is not a whole student state. Rebuild it with history=.")
        if len(data) < _HEADER.size or not data.startswith(MAGIC):
            raise damaged
        _, version, fingerprint, answers = _HEADER.unpack_from(data)
        if version != FORMAT:
            raise DeepIRTError(f"This student state has format {version}. Upgrade deepirt.")
        if fingerprint != self._tutor.fingerprint:
            raise DeepIRTError(
                "This student state belongs to another model. Rebuild it with history=."
            )
        example = self._tutor.example if answers else []
        size, stream = sum(x.nbytes for state in example for x in state), zlib.decompressobj()
        try:
            body = stream.decompress(data[_HEADER.size :], size + 1)
        except zlib.error as error:
            raise damaged from error
        if len(body) != size or not stream.eof:
            raise damaged
        states: States = []
        for state in example:
            parts = []
            for like in state:
                piece, body = bytearray(body[: like.nbytes]), body[like.nbytes :]
                parts.append(torch.frombuffer(piece, dtype=like.dtype).view(like.shape))
            states.append(tuple(parts))
        self._states, self.answers = states or self._states, answers
