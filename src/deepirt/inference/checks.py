"""The model contract as checks, for any model. Each failure names its cause."""

import copy
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from deepirt.data.examples import LENGTHS, example_log, example_vocabulary
from deepirt.data.inputs import CLOCK
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.fast import proof
from deepirt.inference.ensemble import Ensemble, Outputs
from deepirt.inference.tracer import Tracer
from deepirt.models.contract import Model, Prediction, inputs_of

# On the logit scale, and relative beyond 1. Float32 sums in another order differ by less.
TOLERANCE = 1e-4
LONGEST = LENGTHS.index(max(LENGTHS))


class ContractError(AssertionError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"The model breaks the contract: {fault}.")


def check(model: Any, arguments: dict[str, Any]) -> None:
    """See `deepirt.check_model`."""
    if isinstance(model, Tracer):
        ensembles = [model.ensemble]
    elif isinstance(model, Model):
        ensembles = [Ensemble([copy.deepcopy(model).cpu().eval()])]
    else:
        inputs_of(model).check()
        tags = dict.fromkeys([model.prefers, "both"])
        ensembles = [Ensemble([random_model(model, tag, **arguments)]) for tag in tags]
    for ensemble in ensembles:
        checker = Checker(ensemble)
        checker.in_full()
        checker.own_ask()
        checker.live()


def check_before_training(model: Model, in_full: bool) -> None:
    """On a shaken copy. The brief form finds a leak of the answer, and a state that is lost."""
    checker = Checker(Ensemble([proof.shaken(model).eval()]))
    if in_full:
        checker.in_full()
    else:
        checker.no_leak(moments=[4])
        checker.in_two_halves()


def random_model(cls: type[Model], tag: str, seed: int = 0, **arguments: Any) -> Model:
    """Its weights are shaken, since a leak behind a weight that starts at zero is still a leak."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = cls(example_vocabulary(tag, cls.item_inputs), **arguments)
    return proof.shaken(model, seed=seed).eval()


class Checker:
    """Runs a model on one log all at once, and holds every other way of running it to that."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.log = example_log(ensemble.models[0].vocabulary, ensemble.inputs)
        self.data = ensemble.encode(self.log)
        self.students = Part.of(self.log)
        answers = np.arange(len(self.log))
        self.step = answers - self.log.offsets[self.log.student_of(answers)]
        for model, data in zip(ensemble.models, self.data.members, strict=True):
            with torch.inference_mode():
                _check_form(model(data.batch(self.students)), len(self.log))
        self.whole = self._run(self.log)

    def in_full(self) -> None:
        _same(self._run(self.log), self.whole, "it gives other predictions on a second call")
        self.no_leak(moments=[0, 1, 2, 4, 11, 36, 199, 200])
        self.any_batch()
        self.in_two_halves()
        self.step_by_step()
        self.without_inputs()
        self.saved()

    def no_leak(self, moments: list[int]) -> None:
        for t in moments:
            so_far = self.step <= t
            for cause, changed in self._unknown_at(t):
                found = self._run(changed).at(so_far)
                _same(found, self.whole.at(so_far), f"a prediction depends on {cause}")

    def _unknown_at(self, t: int) -> Iterator[tuple[str, Log]]:
        """The log with one thing changed that is not known when question t is shown."""
        log = self.log
        own = self.step == t
        later = self.step > t
        yield "its own answer", replace(log, correct=log.correct ^ own)
        yield "a later answer", replace(log, correct=log.correct ^ later)
        other_questions = (log.question + later) % len(log.questions)
        yield "a later question", replace(log, question=other_questions)
        for name, known in self.ensemble.inputs.by_answer.items():
            if name not in CLOCK:
                yield f"a later answer's {name}", self._with_more(name, 7 * later)
            if name not in CLOCK and known == "after":
                cause = f"its own answer's {name}, which is known only after it"
                yield cause, self._with_more(name, 7 * own)
        if self.ensemble.inputs.uses_clock:
            yield "a later answer's time", self._with_more("time", 300_000 * later)
            cause = "its own answer's stamp, which may hold how long it took (use `time`)"
            yield cause, self._with_more("time", 20 * (own | later))

    def _with_more(self, column: str, more: ndarray) -> Log:
        return replace(self.log, extras=self.log.extras | {column: self.log.extras[column] + more})

    def any_batch(self) -> None:
        """Other companions also mean other padding, in a model that pads."""
        alone = [[student] for student in range(len(LENGTHS))]
        for students in [*alone, [5, 4, 3, 2, 1, 0], [3, 0]]:
            part = self.students[students]
            found = self.ensemble.advance(self.data, part, self.ensemble.fresh()).outputs
            fault = "the rest of the batch changes a prediction"
            _same(found, self.whole.at(part.answers()), fault)

    def in_two_halves(self) -> None:
        both = self.students[[LONGEST, 0]]
        middle = (both.start + both.stop) // 2
        first = Part(both.start, both.start, middle)
        second = Part(middle, middle, both.stop)
        states = self.ensemble.advance(self.data, first, self.ensemble.fresh()).states
        found, after = self.ensemble.advance(self.data, second, states)
        fault = "step by step differs from all at once, so the state does not carry the history"
        if not all(states.members):
            fault = "`forward` returns no state, so a live student's history would be ignored"
        _same(found, self.whole.at(second.answers()), fault)

        for model, early, late in zip(
            self.ensemble.models, states.members, after.members, strict=True
        ):
            shapes = [x.shape for x in early or ()]
            if not model.state_grows and shapes != [x.shape for x in late or ()]:
                raise ContractError("the state's shape follows the history; set state_grows = True")

    def step_by_step(self) -> None:
        for students, size in ([2], 1), ([2, 0], 5), ([LONGEST], 45):
            starts = self.log.offsets[students]
            states = self.ensemble.fresh()
            for t in range(0, min(LENGTHS[s] for s in students) - size + 1, size):
                part = Part(starts + t, starts + t, starts + t + size)
                found, states = self.ensemble.advance(self.data, part, states)
                _same(found, self.whole.at(part.answers()), "step by step differs from all at once")

    def without_inputs(self) -> None:
        for name in self.log.extras:
            others = {other: x for other, x in self.log.extras.items() if other != name}
            if not np.isfinite(self._run(replace(self.log, extras=others)).logit).all():
                raise ContractError(
                    f"it predicts NaN for a log without {name}, where that input is NaN; "
                    "give it a value there, as with torch.nan_to_num"
                )

    def saved(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            try:
                Tracer(self.ensemble).save(folder)
            except TypeError as error:
                raise ContractError(f"its arguments must be plain values ({error})") from error
            loaded = Tracer.load(folder).ensemble
        found = loaded.advance(loaded.encode(self.log), self.students, loaded.fresh()).outputs
        fault = "saving and loading changes it, so it holds a value that is no parameter or buffer"
        _same(found, self.whole, fault)

    def own_ask(self) -> None:
        """An inherited `ask` that a subclass has outdated is no fault: `forward` replaces it."""
        for asker in self.ensemble.askers:
            if asker.problem and "ask" in vars(type(asker.model)):
                raise ContractError(f"`ask` is not the next step's prediction: {asker.problem}")

    def live(self) -> None:
        """Through whichever path proves itself."""
        log = self.log
        student = Tracer(self.ensemble).student(fallback=True)
        answers = self.students[[2]].answers()
        known_before = {"time", *self.ensemble.inputs.before}
        chances = []
        for at in answers:
            item, skills = log.questions[log.question[at]]
            given = {name: column[at].item() for name, column in log.extras.items()}
            before = {name: x for name, x in given.items() if name in known_before}
            chances.append(student.predict(item, skills, **before))
            chances.append(student.predict_many([item], [skills], **before)[0])
            student.update(item, skills, bool(log.correct[at]), **given)
        expected = self.whole.at(answers.repeat(2)).columns()["p_correct"]
        gap = np.abs(chances - expected).max()
        if not gap <= TOLERANCE:
            raise ContractError(f"a live student differs from all at once (by {gap:.2g})")

    def _run(self, log: Log) -> Outputs:
        data = self.ensemble.encode(log)
        return self.ensemble.advance(data, self.students, self.ensemble.fresh()).outputs


def _check_form(prediction: Any, steps: int) -> None:
    if not isinstance(prediction, Prediction):
        kind = type(prediction).__name__
        raise ContractError(f"`forward` returns a {kind}, and not a deepirt.Prediction")
    for name in Outputs._fields:
        output = getattr(prediction, name)
        if output is not None and output.shape != (steps,):
            shape = list(output.shape)
            raise ContractError(f"its {name} has the shape {shape}, for a batch of {steps} steps")
    if not prediction.logit.isfinite().all():
        raise ContractError("a logit is NaN or infinite")
    if not isinstance(prediction.state, tuple | list | None) or not all(
        torch.is_tensor(x) and x.shape[:1] == (len(LENGTHS),) for x in prediction.state or ()
    ):
        raise ContractError("its state must be a tuple of tensors, each [students, ...]")


def _same(found: Outputs, expected: Outputs, fault: str) -> None:
    for name, ours, theirs in zip(Outputs._fields, found, expected, strict=True):
        if ours is not None and theirs is not None:
            gap = np.abs(ours - theirs).max(initial=0)
            if not gap <= TOLERANCE * np.abs(theirs).max(initial=1):
                raise ContractError(f"{fault} (the {name} is off by {gap:.2g})")
