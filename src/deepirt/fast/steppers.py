"""Single steps of one live student. What depends on the question alone is prepared once."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Batch
from deepirt.data.examples import example_log
from deepirt.data.inputs import CLOCK
from deepirt.data.log import Log, Question
from deepirt.data.parts import Part
from deepirt.fast import proof
from deepirt.fast.asking import Asker
from deepirt.fast.practice_stepper import PracticeStepper
from deepirt.models.contract import Model, State, inputs_of, sequences_for
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.dkvmn import DKVMN
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.models.practice_irt import PracticeIRT
from deepirt.ops.memory import live
from deepirt.ops.runtime.launch import array
from deepirt.ops.runtime.matmul import pack

Given = Mapping[str, float]  # one answer's inputs, by name
_log = logging.getLogger(__name__)


class Stepper(Protocol):
    def prepare(self, question: Question) -> Any:
        """What the other two take as `prepared`."""

    def logit(self, prepared: Any, state: State | None, given: Given) -> float:
        """Of a right answer."""

    def update(self, prepared: Any, correct: int, state: State | None, given: Given) -> State:
        """The state after the answer. It may change `state` in place."""


def stepper_for(model: Model, asker: Asker) -> Stepper:
    """The kernels' stepper where it proves equal to `forward`, and otherwise the plain one."""
    make: Callable[[], Stepper]
    if isinstance(model, DeepIRT | DKVMN | MonotoneIRT) and not asker.takes_inputs:
        make = partial(MemoryStepper, model)
    elif isinstance(model, PracticeIRT) and model.monotone:
        make = partial(PracticeStepper, model)
    else:
        return PlainStepper(model, asker)
    problem = proof.problem_with(lambda: _prove(make(), model))
    if problem:
        _log.warning(f"The live kernel is not used, as {problem}. `forward` serves instead.")
        return PlainStepper(model, asker)
    return make()


class BothResults(NamedTuple):
    """One question as a batch of one step, so that a result indexes it."""

    wrong: Batch
    right: Batch


def both_results(model: Model, question: Question) -> BothResults:
    log = Log(
        students=["wrong", "right"],
        offsets=np.arange(3),
        questions=[question],
        question=np.zeros(2, np.int32),
        correct=np.arange(2, dtype=np.int8),
        row=np.arange(2, dtype=np.int32),
    )
    data = sequences_for(model, log)
    students = Part.of(log)
    return BothResults(data.batch(students[:1]), data.batch(students[1:]))


class PlainStepper:
    """For any model."""

    def __init__(self, model: Model, asker: Asker) -> None:
        self.model = model
        self.asker = asker
        self.declared = inputs_of(model)
        self.before = self.declared.before

    def prepare(self, question: Question) -> BothResults:
        return both_results(self.model, question)

    @torch.inference_mode()
    def logit(self, prepared: BothResults, state: State | None, given: Given) -> float:
        batch = prepared.wrong
        inputs = {name: batch.inputs[name] for name in self.declared.by_item}
        for name in self.before:
            inputs[name] = _one_value(name, given)
        return self.asker.ask(batch.questions, state, inputs).logit.item()

    @torch.inference_mode()
    def update(
        self, prepared: BothResults, correct: int, state: State | None, given: Given
    ) -> State:
        batch = prepared[correct]
        if self.declared.by_answer:
            inputs = {name: _one_value(name, given) for name in self.declared.by_answer}
            batch = batch._replace(inputs={**batch.inputs, **inputs})
        return self.model(batch, state).state


def _one_value(name: str, given: Given) -> Tensor:
    dtype = np.float64 if name in CLOCK else np.float32
    return torch.from_numpy(np.array([given.get(name, math.nan)], dtype))


class MemoryQuestion(NamedTuple):
    weight: ndarray  # attention: [1, N]
    bias: ndarray  # the question's part of the features: [1, features]
    offset: float  # what the logit is lowered by
    gates: list[ndarray]  # for a wrong and for a right answer, erase and add: [2, d]


class MemoryStepper:
    """Deep-IRT, DKVMN and Monotone IRT in microseconds, where torch would take hundreds."""

    @torch.inference_mode()
    def __init__(self, model: Any) -> None:
        self.model = model
        self.scale = 1.0
        self.squashes = False
        if isinstance(model, MonotoneIRT):
            self.first = model.memory(None)
            from_read = model.from_read.abs()
            readout = model.readout.abs()
            self.readout_bias = 0.0
        else:
            self.first = model.backbone.first.detach()
            from_read = model.head.from_read
            readout = model.head.readout
            self.readout_bias = model.head.readout_bias.item()
        if isinstance(model, DeepIRT):
            self.scale = model.head.scale
            self.squashes = model.head.ability_tanh
        self.from_read = pack(array(from_read))
        self.readout = array(readout)[None]

    @torch.inference_mode()
    def prepare(self, question: Question) -> MemoryQuestion:
        model = self.model
        batches = both_results(model, question)
        if isinstance(model, MonotoneIRT):
            tables = model.tables(batches.wrong.questions)
            weight = tables.weight
            bias = tables.bias
            offset = (tables.difficulty + bias.tanh() @ model.readout.abs()).item()
            gates = list(torch.stack([tables.erase[0], tables.add[0]], 1))
        else:
            key = model.keys(batches.wrong.questions)
            weight = model.backbone.attend(key)
            bias = model.head.of_key(key)
            offset = model.head.difficulty(key).item() if isinstance(model, DeepIRT) else 0.0
            gates = [torch.cat(model.backbone.gates(batch.answers)) for batch in batches]
        return MemoryQuestion(array(weight), array(bias), offset, [array(x) for x in gates])

    def logit(self, prepared: MemoryQuestion, state: State | None, given: Given) -> float:
        memory = (state[0] if state else self.first).numpy()
        unit = live.unit(memory, prepared.weight, prepared.bias, self.from_read, self.readout)
        unit += self.readout_bias
        if self.squashes:
            unit = math.tanh(unit)
        return self.scale * unit - prepared.offset

    def update(
        self, prepared: MemoryQuestion, correct: int, state: State | None, given: Given
    ) -> State:
        state = state or (self.first.clone(),)
        live.write(state[0].numpy(), prepared.weight, prepared.gates[correct])
        return state


@torch.inference_mode()
def _prove(stepper: Stepper, model: Model) -> None:
    """Walks one student through mixed results, then a long run of each kind to reach extremes."""
    log = example_log(model.vocabulary, inputs_of(model), lengths=[240])
    correct = np.concatenate([log.correct[:80], np.ones(80, np.int8), np.zeros(80, np.int8)])
    log = replace(log, correct=correct)
    batch = sequences_for(model, log).batch(Part.of(log))
    expected = model(batch)
    columns = {name: batch.inputs[name].tolist() for name in model.inputs}

    prepared = [stepper.prepare(question) for question in log.questions]
    state = None
    logits = []
    for t, (question, result) in enumerate(zip(log.question, log.correct, strict=True)):
        given = {name: column[t] for name, column in columns.items()}
        logits.append(stepper.logit(prepared[question], state, given))
        state = stepper.update(prepared[question], result, state, given)
    proof.require_close("the logit", torch.tensor(logits), expected.logit)
    for found, wanted in zip(state or (), expected.state, strict=True):
        if model.state_grows:  # and so may have room to spare
            found = found[tuple(map(slice, wanted.shape))]
        proof.require_close("the state", found.nan_to_num(), wanted.nan_to_num())
