"""The model contract as checks, for any model."""

import copy
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from deepirt.data.log import Log, Question, offsets_of
from deepirt.data.splits import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference.committee import Committee, Outputs
from deepirt.inference.tracer import Tracer
from deepirt.models.contract import Model

LENGTHS = [12, 1, 37, 2, 230, 5]  # one is longer than a training window
TOLERANCE = 1e-4  # on the logit scale; float32 sums in another order differ by less


def check(model: Any, arguments: dict[str, Any]) -> None:
    if isinstance(model, Tracer):
        committees = [model.committee]
    elif isinstance(model, Model):
        committees = [Committee([copy.deepcopy(model).cpu().eval()])]
    else:
        tags = dict.fromkeys([model.prefers, "both"])
        committees = [Committee([random_model(model, tag, **arguments)]) for tag in tags]
    for committee in committees:
        log = random_log(committee.models[0].vocabulary)
        whole = _run(committee, log)
        finite = whole.logit.shape == (len(log),) and np.isfinite(whole.logit).all()
        _require(finite, "it must give one finite logit for each step")
        _same(whole, _run(committee, log), "it gives other predictions on a second call")
        for step in _no_leak, _any_batch, _step_by_step, _saved:
            step(committee, log, whole)


def random_model(cls: type[Model], tag: str, seed: int = 0, **arguments: Any) -> Model:
    """Its weights are shaken, since a leak behind a weight that starts at zero is still a leak."""
    items = {f"q{n}": tuple(sorted({f"k{n % 4}", f"k{n % 3}"})) for n in range(9)}
    skills = {f"k{n}": 20 for n in range(4)}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = cls(Vocabulary(tag, dict.fromkeys(items, 20), skills, items), **arguments)
        for weight in model.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    return model.eval()


def random_log(vocabulary: Vocabulary, seed: int = 0) -> Log:
    rng, size = np.random.default_rng(seed), sum(LENGTHS)
    items, skills = list(vocabulary.items)[:9], tuple(vocabulary.skills)[:4]
    questions = [Question(item, vocabulary.item_skills.get(item, ())) for item in items]
    questions += [Question("", (skill,)) for skill in skills]
    questions += [Question("an unseen item", skills[:2]), Question("another", ("an unseen skill",))]
    return Log(
        [str(n) for n in range(len(LENGTHS))],
        offsets_of(LENGTHS),
        questions,
        rng.integers(len(questions), size=size, dtype=np.int32),
        rng.integers(2, size=size, dtype=np.int8),
        np.arange(size, dtype=np.int32),
    )


def _run(committee: Committee, log: Log, part: Part | None = None) -> Outputs:
    return committee.advance(committee.encode(log), part or Part.of(log), committee.fresh())[0]


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(f"The model breaks the contract: {fault}.")


def _same(expected: Outputs, found: Outputs, fault: str, steps: Any = slice(None)) -> None:
    for name, want, got in zip(Outputs._fields, expected, found, strict=True):
        if want is not None and got is not None:
            gap = np.abs(want[steps] - got[steps]).max(initial=0)
            _require(gap <= TOLERANCE, f"{fault} ({name} is off by {gap:.2g})")


def _no_leak(committee: Committee, log: Log, whole: Outputs) -> None:
    step = np.arange(len(log)) - log.offsets[log.student_of(np.arange(len(log)))]
    for t in 0, 1, 2, 4, 11, 20, 36, 100, 199, 200, 229:
        changes = {
            "its own answer": {"correct": log.correct ^ (step == t)},
            "a later answer": {"correct": log.correct ^ (step > t)},
            "a later question": {"question": (log.question + (step > t)) % len(log.questions)},
        }
        for cause, change in changes.items():
            found = _run(committee, replace(log, **change))
            _same(whole, found, f"a prediction depends on {cause}", step <= t)


def _any_batch(committee: Committee, log: Log, whole: Outputs) -> None:
    """Other companions also mean other padding, in a model that pads."""
    for students in [*([n] for n in range(len(LENGTHS))), [5, 4, 3, 2, 1, 0], [3, 0]]:
        part = Part.of(log)[students]
        expected = whole.map(lambda x: x[part.answers()])  # noqa: B023
        _same(expected, _run(committee, log, part), "the rest of the batch changes a prediction")


def _step_by_step(committee: Committee, log: Log, whole: Outputs) -> None:
    data, bags = committee.encode(log), committee.bags(log.questions)
    for students, size in ([4], 1), ([2, 0], 5):
        starts, states = log.offsets[students], committee.fresh()
        for t in range(0, min(LENGTHS[s] for s in students) - size + 1, size):
            part = Part(starts + t, starts + t, starts + t + size)
            if t % 10 < 2:
                asked = committee.ask(bags, states)
                rows = np.arange(len(students)) % len(asked.logit)
                found = asked.map(lambda x: x[rows, log.question[part.start]])  # noqa: B023
                expected = whole.map(lambda x: x[part.start])  # noqa: B023
                _same(expected, found, "`ask` differs from the next step's prediction")
            found, states = committee.advance(data, part, states)
            expected = whole.map(lambda x: x[part.answers()])  # noqa: B023
            _same(expected, found, "step by step differs from all at once")


def _saved(committee: Committee, log: Log, whole: Outputs) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Tracer(committee).save(folder)
        _same(whole, _run(Tracer.load(folder).committee, log), "saving and loading changes it")
