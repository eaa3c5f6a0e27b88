"""Live students: one prediction and one update at a time."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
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
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.fast.steppers import Given
from deepirt.inference import recommend, states, tries, uncertainty
from deepirt.inference.candidates import Now
from deepirt.inference.ensemble import STEPS, States
from deepirt.inference.live_model import LiveModel, Prepared, listed, question_of
from deepirt.inference.tries import Tried
from deepirt.inference.uncertainty import THRESHOLD
from deepirt.models.contract import State

CLOCK_SKEW = 60.0  # seconds by which a time may lie before the last answer's, as clocks differ


class Student:
    """One student, whom a tracer follows answer by answer. Use each from one thread at a time.

    Every method's `time` is a datetime, or seconds as in the log. Without it, no time has passed
    since the student's last answer. A model ignores a time or duration that it does not use.
    A call that raises an error changes nothing. A pickled student takes a copy of the model along.

    Attributes:
        answers: How many the student has given.
    """

    def __init__(self, model: LiveModel, fallback: bool = False) -> None:
        self._model = model
        self._fallback = fallback
        self._states: list[State | None] = [None] * len(model.ensemble.models)
        self._first_tries: Callable[[], tries.Tries] = dict
        self._last_stamp = math.nan
        self.answers = 0

    def __repr__(self) -> str:
        return f"<Student after {self.answers:,} answers>"

    def __reduce__(self) -> Any:
        return Student, (self._model, self._fallback), self.to_bytes()

    def __setstate__(self, saved: bytes) -> None:
        self._restore(saved)

    def predict(
        self, item: Any = None, skills: Any = None, time: Any = None, **inputs: Any
    ) -> float:
        """The chance of a right answer.

        Args:
            item: The question's id.
            skills: Its skill or skills, which can be left out for an item that the model knows.
            time: When it is shown.
            inputs: The model's own inputs that are known before the answer.
        """
        given = self._given(time, inputs, answered=False)
        question = self._question(item, skills)
        logit = self._logit(self._model.prepared(question), given)
        logit -= self._model.learned.shift(question)
        return 0.5 + 0.5 * math.tanh(logit / 2)

    def update(
        self,
        item: Any = None,
        skills: Any = None,
        correct: Any = None,
        time: Any = None,
        observe: bool = False,
        **inputs: Any,
    ) -> None:
        """Takes in one answer.

        Args:
            item: The question's id.
            skills: Its skill or skills, which can be left out for an item that the model knows.
            correct: True or False, or any spelling that a file may have.
            time: The answer's timestamp.
            observe: Let the item learn from this answer too, as `Tracer.observe` would.
            inputs: `duration` in seconds, `hints`, `errors`, and the model's own inputs.
        """
        result = correct if type(correct) is bool else values.result(cell_text(correct), Options())
        if result > values.RIGHT:
            raise DeepIRTError(f"correct is {correct!r}; pass True or False.")
        model = self._model
        given = self._given(time, inputs, answered=True)
        question = self._question(item, skills)
        prepared = model.prepared(question)
        if observe:
            before = {name: x for name, x in given.items() if model.known.get(name) == "before"}
            model.learned.learn_one(question, self._logit(prepared, before), result)
        after: list[State | None] = []
        for n, own in enumerate(prepared.members):
            after.append(model.steppers[n].update(own, result, self._states[n], given))
        self._states = after
        self._last_stamp = given["stamp"]
        latest = Tried(1, int(result), self.answers, self._last_stamp, bool(result))
        tries.add(self._tries, prepared.practised, latest)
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
        asked = self._model.catalog.encoded(listed(items, skills), self._fallback)
        if asked is None:
            return np.empty(0)
        return self._model.ensemble.ask(asked.bags, self._now(), asked.chosen, given).chance()[0]

    def knowledge(self, time: Any = None, threshold: float = THRESHOLD) -> pd.DataFrame:
        """What the student knows, a row for each skill.

        `answers` counts their own on the skill. `p_correct` is the mean chance on its items, and
        `low` to `high` a 90% interval for it. `mastered` needs answers on the skill itself.

        Args:
            time: The moment to look from.
            threshold: The chance that `low` must reach for a skill to be `mastered`.
        """
        uncertainty.check_threshold(threshold)
        given = self._given(time, {}, answered=False)
        probes = self._model.catalog.probes
        asked = {name: x[0] for name, x in probes.ask(self._now(), given).items()}
        evidence = probes.evidence(self._tries, given["stamp"])
        return pd.DataFrame(probes.names() | probes.judged(asked, evidence, threshold))

    def recommend(
        self,
        n: int = 3,
        goal: str = "practice",
        items: Iterable[Any] | None = None,
        skills: Iterable[Any] | None = None,
        time: Any = None,
        *,
        target: float = recommend.TARGET,
        threshold: float = THRESHOLD,
        margin: float = recommend.MARGIN,
        **inputs: Any,
    ) -> pd.DataFrame:
        """What to ask next, best first: `item`, `skill`, `p_correct` and `reason`.

        No rows means that the goal is met, or that no candidate serves it.

        Args:
            n: How many rows, at most.
            goal: "practice" on skills not yet mastered, "test" to learn most about the student,
                or "review" of skills that are fading.
            items: The candidates' ids; by default, every item.
            skills: Each candidate's skills.
            time: When the question would be shown.
            target: The chance of a right answer that practice and review aim at.
            threshold: As for `knowledge`.
            margin: A test stays on a skill while its interval is wider than twice this.
            inputs: The model's own inputs that are known before the answer, for all candidates.
        """
        check_count("n", n)
        check_choice("goal", goal, recommend.GOALS)
        check_number("target", target, below=1)
        check_number("margin", margin, below=1)
        uncertainty.check_threshold(threshold)
        given = self._given(time, inputs, answered=False)
        candidates = self._model.catalog.candidates(listed(items, skills), self._fallback)
        now = Now(self._now(), self._tries, self.answers, given["stamp"], given)
        wishes = recommend.Wishes(target, threshold, margin)
        return recommend.recommend(candidates, now, goal, n, wishes)

    def to_bytes(self) -> bytes:
        """The state alone, for `tracer.student(state=...)`. It holds no student's id."""
        stored = states.Stored(self.answers, self._last_stamp, self._states, self._tries)
        return states.to_bytes(stored, self._model.fingerprint)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes `to_bytes` to `path`. It replaces an earlier state there, and nothing else."""
        path = Path(path).expanduser()
        outputs.check_replaceable(path, states.is_state)
        files.write(path, self.to_bytes())

    @cached_property
    def _tries(self) -> tries.Tries:
        """A rebuilt student's are unpacked at their first call, which spreads that cost."""
        return self._first_tries()

    def _now(self) -> States:
        return States(self._states, np.array([self._last_stamp]) if self.answers else None)

    def _question(self, item: Any, skills: Any) -> Question:
        question = question_of(item, skills)
        if not self._fallback:
            self._model.check_known(question)
        return question

    def _logit(self, prepared: Prepared, given: Given) -> float:
        """The model's own, without what was learned since."""
        model = self._model
        logit = 0.0
        for n, own in enumerate(prepared.members):
            of_member = model.steppers[n].logit(own, self._states[n], given)
            logit += model.ensemble.weights[n] * of_member
        return logit

    def _given(self, time: Any, inputs: Mapping[str, Any], answered: bool) -> Given:
        """One step's inputs, as `Sequences.batch` would find them in a log."""
        previous = self._last_stamp
        given = {"stamp": previous, "time": previous}
        for name, value in inputs.items():
            given[name] = self._number(name, value, answered)
        if time is not None:
            stamp = model_inputs.second_of(time)
            self._check_not_before(stamp, "time is")
            if math.isnan(previous):
                previous = model_inputs.before_first(stamp)
            given["stamp"] = stamp
            given["time"] = model_inputs.shown_at(stamp, previous)
        return given

    def _check_not_before(self, stamp: float, what: str) -> None:
        early = self._last_stamp - stamp
        if early > CLOCK_SKEW:
            raise DeepIRTError(
                f"{what} {early:,.0f} seconds before this student's last answer. Check its zone "
                "and unit. To put in a late answer, rebuild the student with history=."
            )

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
        if value < 0 and name in model_inputs.BUILT_IN:
            raise DeepIRTError(f"{name} is {value!r}; pass 0 or more, or None if it is unknown.")
        return float(value)

    def _replay(self, log: Log) -> None:
        if len(log.students) > 1:
            raise DeepIRTError(
                f"The history has {len(log.students):,} students. Pass one's answers."
            )
        first_stamp = model_inputs.stamps(log, log.offsets[:1]).item()
        self._check_not_before(first_stamp, "The history starts")
        ensemble = self._model.ensemble
        after = ensemble.advance(ensemble.encode(log), Part.of(log), self._now()).states
        for question, tried in tries.InLog(log, ensemble.practised).of(0).items():
            tries.add(self._tries, question, tried._replace(step=self.answers + tried.step))
        self._states = list(after.members)
        self._last_stamp = math.nan if after.last_stamp is None else after.last_stamp.item()
        self.answers += len(log)

    def _restore(self, saved: bytes | str | PathLike[str]) -> None:
        if isinstance(saved, str | PathLike):
            try:
                saved = Path(saved).expanduser().read_bytes()
            except OSError as error:
                raise DeepIRTError(
                    f"Cannot read {saved!s:.200}: {error.strerror}. Check the path."
                ) from error
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise DeepIRTError(f"A state comes as bytes or a path, not {type(saved).__name__}.")
        stored = states.from_bytes(bytes(saved), self._model.fingerprint, self._model.examples)
        self._states = stored.members
        self._tries = stored.tries
        self._last_stamp = stored.last_stamp
        self.answers = stored.answers


class ById(dict[str, Student]):
    """Ids are text, and 7 finds the student "7"."""

    def __missing__(self, student: Any) -> Student:
        if cell_text(student) in self:
            return self[cell_text(student)]
        raise KeyError(student)


def rebuild(model: LiveModel, log: Log, fallback: bool) -> ById:
    """Each student's state is a slice of their batch's, which no other student writes to."""
    ensemble = model.ensemble
    data = ensemble.encode(log)
    answers = np.diff(log.offsets)
    last_stamps = model_inputs.stamps(log, log.offsets[1:] - 1).tolist()
    tried = tries.InLog(log, ensemble.practised)
    students = ById({name: Student(model, fallback) for name in log.students})

    # A state that grows is as large as its batch's largest, so alike lengths go together.
    for part in Part.of(log)[answers.argsort()].chunks(STEPS, ensemble.students_at_once):
        after = ensemble.advance(data, part, ensemble.fresh()).states
        by_member = [_each_student(state, len(part)) for state in after.members]
        for n, *members in zip(log.student_of(part.start).tolist(), *by_member, strict=True):
            student = students[log.students[n]]
            student._states = members
            student._first_tries = partial(tried.of, n)
            student._last_stamp = last_stamps[n]
            student.answers = answers.item(n)
    return students


def _each_student(state: State | None, students: int) -> list[State]:
    if not state:
        return [()] * students
    return list(zip(*(tensor.split(1) for tensor in state), strict=True))
