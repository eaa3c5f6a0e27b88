"""Live students: one prediction and one update at a time."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepirt import files, outputs
from deepirt.data import inputs as model_inputs
from deepirt.data.log import Log, Question
from deepirt.data.parts import Part
from deepirt.data.readers import values
from deepirt.data.readers.coded import cell_text
from deepirt.data.readers.options import Options
from deepirt.errors import DeepIRTError
from deepirt.fast.steppers import Given, stepper_for
from deepirt.inference import knowledge, states, storage
from deepirt.inference.ensemble import Ensemble, States
from deepirt.models.contract import State

_CACHED = 50_000  # prepared questions
_NOTHING: Given = {}


class LiveModel:
    """What all of one tracer's live students share. Any thread may use it."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.steppers = list(map(stepper_for, ensemble.models, ensemble.askers))
        self.uses_clock = ensemble.inputs.uses_clock
        self.known = {**model_inputs.BUILT_IN, **ensemble.inputs.by_answer}
        del self.known["stamp"]  # which is `time`, to a caller
        self.prepared = lru_cache(_CACHED)(self._prepare)
        self.bags = lru_cache(64)(ensemble.bags)

    def _prepare(self, question: Question) -> list[Any]:
        return [stepper.prepare(question) for stepper in self.steppers]

    @cached_property
    def fingerprint(self) -> bytes:
        return storage.fingerprint(self.ensemble)

    @cached_property
    def examples(self) -> list[states.Example]:
        found = []
        for model, stepper in zip(self.ensemble.models, self.steppers, strict=True):
            state = stepper.update(stepper.prepare(Question("?", ())), 0, None, _NOTHING)
            found.append(states.Example(state, model.state_grows))
        return found

    @cached_property
    def probes(self) -> knowledge.Probes:
        return knowledge.Probes(self.ensemble)


def question_of(item: Any, skills: Any) -> Question:
    """Ids are spelled as a reader would spell them, so 7 is the item "7"."""
    if skills is None:
        skills = ()
    elif isinstance(skills, str) or not isinstance(skills, Iterable):
        skills = [skills]
    named = set(map(cell_text, skills)) - {""}
    question = Question("" if item is None else cell_text(item), tuple(sorted(named)))
    if not question.item and not question.skills:
        raise DeepIRTError("A question needs an item or skills.")
    return question


class Student:
    """One student, whom a tracer follows answer by answer. Use each from one thread at a time.

    Every method's `time` is a datetime, or seconds as in the log. Without it, no time has passed
    since the student's last answer. A model ignores a time or duration that it does not use.

    Attributes:
        answers: How many the student has given.
    """

    def __init__(self, model: LiveModel) -> None:
        self._model = model
        self._states: list[State | None] = [None] * len(model.steppers)
        self._last_stamp = math.nan
        self.answers = 0

    def __repr__(self) -> str:
        return f"<Student after {self.answers:,} answers>"

    def predict(
        self, item: Any = None, skills: Any = None, time: Any = None, **inputs: Any
    ) -> float:
        """The chance of a right answer.

        Args:
            item: The question's id.
            skills: Its skill or skills, which can be left out for an item that training saw.
            time: When it is shown.
            inputs: The model's own inputs that are known before the answer.
        """
        model = self._model
        given = self._given(time, inputs, answered=False)
        weights = model.ensemble.weights
        logit = 0.0
        for n, prepared in enumerate(model.prepared(question_of(item, skills))):
            logit += weights[n] * model.steppers[n].logit(prepared, self._states[n], given)
        return 0.5 + 0.5 * math.tanh(logit / 2)

    def update(
        self,
        item: Any = None,
        skills: Any = None,
        correct: Any = None,
        time: Any = None,
        **inputs: Any,
    ) -> None:
        """Takes in one answer.

        Args:
            item: The question's id.
            skills: Its skill or skills, which can be left out for an item that training saw.
            correct: True or False, or any spelling that a file may have.
            time: The answer's timestamp.
            inputs: `duration` in seconds, `hints`, `errors`, and the model's own inputs.
        """
        result = correct if type(correct) is bool else values.result(cell_text(correct), Options())
        if result > values.RIGHT:
            raise DeepIRTError(f"correct is {correct!r}; pass True or False.")
        model = self._model
        given = self._given(time, inputs, answered=True)
        after: list[State | None] = []
        for n, prepared in enumerate(model.prepared(question_of(item, skills))):
            after.append(model.steppers[n].update(prepared, result, self._states[n], given))
        self._states = after
        self._last_stamp = given.get("stamp", math.nan)
        self.answers += 1

    def predict_many(
        self,
        items: Iterable[Any] | None = None,
        skills: Iterable[Any] | None = None,
        time: Any = None,
        **inputs: Any,
    ) -> np.ndarray:
        """The chance for each candidate, if it were asked next.

        Args:
            items: The candidates' ids.
            skills: Each candidate's skills.
            time: When the question would be shown.
            inputs: The model's own inputs that are known before the answer, for all candidates.
        """
        given = self._given(time, inputs, answered=False)
        questions = _candidates(items, skills)
        if not questions:
            return np.empty(0)
        asked = self._model.ensemble.ask(self._model.bags(questions), self._now(), given=given)
        return asked.columns()["p_correct"][0]

    def knowledge(self, time: Any = None) -> pd.DataFrame:
        """What the student knows at `time`, a row for each skill."""
        probes = self._model.probes
        asked = probes.ask(self._now(), self._given(time, {}, answered=False))
        return pd.DataFrame(probes.names() | {name: x[0] for name, x in asked.items()})

    def to_bytes(self) -> bytes:
        """The state alone, for `tracer.student(state=...)`. It holds no student's id."""
        stored = states.Stored(self.answers, self._last_stamp, self._states)
        return states.to_bytes(stored, self._model.fingerprint)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes `to_bytes` to `path`. It replaces an earlier state there, and nothing else."""
        path = Path(path).expanduser()
        outputs.check_replaceable(path, states.is_state)
        files.write(path, self.to_bytes())

    def _now(self) -> States:
        return States(self._states, np.array([self._last_stamp]) if self.answers else None)

    def _given(self, time: Any, inputs: Mapping[str, Any], answered: bool) -> Given:
        """One step's inputs, as `Sequences.batch` would find them in a log."""
        if time is None and not inputs and not self._model.uses_clock:
            return _NOTHING
        given = {name: self._number(name, x, answered) for name, x in inputs.items()}
        previous = self._last_stamp
        if time is None:
            given["stamp"] = given["time"] = previous
        else:
            stamp = given["stamp"] = model_inputs.second_of(time)
            if math.isnan(previous):
                previous = model_inputs.before_first(stamp)
            given["time"] = model_inputs.shown_at(stamp, previous)
        return given if self._model.uses_clock else given | {"stamp": math.nan}

    def _number(self, name: str, value: Any, answered: bool) -> float:
        known = self._model.known
        if name not in known:
            raise DeepIRTError(f"There is no input {name!r}; there are: {', '.join(known)}.")
        if known[name] == "after" and not answered:
            raise DeepIRTError(f"{name} is known only after the answer. Pass it to `update`.")
        if value is None:
            return math.nan
        if not isinstance(value, float | int | Real) or math.isinf(value):
            raise DeepIRTError(f"{name} is {value!r}; pass a number, or None if it is unknown.")
        return float(value)

    def _replay(self, log: Log) -> None:
        if len(log.students) > 1:
            raise DeepIRTError(
                f"The history has {len(log.students):,} students. Pass one's answers."
            )
        ensemble = self._model.ensemble
        after = ensemble.advance(ensemble.encode(log), Part.of(log), self._now()).states
        self._states = list(after.members)
        self._last_stamp = math.nan if after.last_stamp is None else after.last_stamp.item()
        self.answers += len(log)

    def _restore(self, saved: bytes | str | PathLike[str]) -> None:
        if not isinstance(saved, bytes | bytearray | memoryview):
            try:
                saved = Path(saved).expanduser().read_bytes()
            except OSError as error:
                raise DeepIRTError(
                    f"Cannot read {saved!s}: {error.strerror}. Check the path."
                ) from error
        stored = states.from_bytes(bytes(saved), self._model.fingerprint, self._model.examples)
        self._states = stored.members
        self._last_stamp = stored.last_stamp
        self.answers = stored.answers


def _candidates(items: Iterable[Any] | None, skills: Iterable[Any] | None) -> tuple[Question, ...]:
    mend = "Pass a list of items, a list of their skills, or both at one length."
    if isinstance(items, str) or isinstance(skills, str) or (items is None and skills is None):
        raise DeepIRTError(mend)
    item_list = [] if items is None else list(items)
    skill_list = [None] * len(item_list) if skills is None else list(skills)
    if items is None:
        item_list = [None] * len(skill_list)
    if len(item_list) != len(skill_list):
        raise DeepIRTError(mend)
    return tuple(map(question_of, item_list, skill_list))
