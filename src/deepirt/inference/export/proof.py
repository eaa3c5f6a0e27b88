"""Holds the exported graph to a live student of the tracer."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data import examples
from deepirt.data.inputs import CLOCK, item_key
from deepirt.data.log import Question
from deepirt.fast.proof import MismatchError
from deepirt.inference.export.questions import Numbering
from deepirt.inference.export.tracing import OUTPUTS
from deepirt.inference.tracer import Tracer

TOLERANCE = 1e-5  # of a chance
QUESTIONS = 40  # of each kind


class Walk(NamedTuple):
    """A made-up student."""

    answers: int
    chance: float  # of a right answer
    timed: float  # the share of answers with a time


# Long runs of one result reach the extremes of a state.
WALKS = (Walk(700, 0.6, 0.9), Walk(100, 1, 1), Walk(100, 0, 1), Walk(100, 0.5, 0))


class Answer(NamedTuple):
    question: Question
    correct: bool
    time: float | None
    numbers: dict[str, Any]  # the model's other inputs


def prove(content: bytes, numbering: Numbering, tracer: Tracer) -> None:
    """Raises a `MismatchError` unless each prediction agrees, on every kind of question."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # an error is raised in any case
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    declared = tracer.ensemble.inputs
    names = [name for name in declared.by_answer if name not in CLOCK]
    rng = np.random.default_rng(0)
    questions = _questions(numbering, rng)
    for walk in WALKS:
        student = tracer.student(fallback=True)
        state = np.zeros(0)
        for answer in _answers(walk, questions, names, rng):
            item, skills = answer.question
            before = {name: x for name, x in answer.numbers.items() if name in declared.before}
            expected = student.predict(item, skills, answer.time, **before)
            student.update(item, skills, answer.correct, answer.time, **answer.numbers)
            # The graph is given the result as it predicts, so a leak would show here too.
            chance, state = session.run(OUTPUTS, _feed(answer, numbering) | {"state": state})
            gap = abs(chance.item() - expected)
            if not gap <= TOLERANCE:  # which NaN fails too
                raise MismatchError(f"its ONNX differs from the tracer by {gap:.2g}")


def _questions(numbering: Numbering, rng: np.random.Generator) -> list[Question]:
    """Items alone and with skills of any kind, unseen items, and bare skills."""
    items = list(numbering.items)
    skills = [*filter(None, numbering.skills), "an unseen skill", "another"]
    # The last item is the latest that was observed, if any was.
    questions = [Question("an unseen item", ()), Question(items[-1], ())]
    for n in range(QUESTIONS):
        item = items[rng.integers(len(items))]
        some = tuple(sorted({skills[k] for k in rng.integers(len(skills), size=1 + n % 3)}))
        questions += [Question(item, ()), Question(item, some)]
        questions += [Question(f"unseen item {n}", some), Question("", some)]
    return questions


def _answers(
    walk: Walk, questions: list[Question], names: list[str], rng: np.random.Generator
) -> Iterator[Answer]:
    time = float(examples.START)
    question = questions[0]
    for _ in range(walk.answers):
        if rng.random() < 0.8:  # and otherwise another try
            question = questions[rng.integers(len(questions))]
        time += rng.choice(examples.GAPS) * rng.random()
        numbers = {name: rng.choice([math.nan, 0, 1, 2, 45]) for name in names}
        is_timed = rng.random() < walk.timed
        yield Answer(question, rng.random() < walk.chance, time if is_timed else None, numbers)


def _feed(answer: Answer, numbering: Numbering) -> dict[str, ndarray]:
    item, skills = answer.question
    feed: dict[str, Any] = {
        "item": np.array([numbering.items.get(item, 0)]),
        "item_key": np.array([item_key(item)]),
        "skills": np.array([numbering.skills.get(skill, 0) for skill in skills], np.int64),
        "correct": np.array([answer.correct], np.int64),
        "time": np.array([math.nan if answer.time is None else answer.time]),
    }
    for name, value in ({"duration": math.nan} | answer.numbers).items():
        feed[name] = np.array([value], np.float32)
    return feed
