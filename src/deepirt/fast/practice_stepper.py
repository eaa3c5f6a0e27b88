"""A live student of Practice IRT. It calls the model's own `embed` and `ability`, and saves only
the work around them: building a batch, copying the state, and predicting during an update."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepirt.data import inputs
from deepirt.data.batches import Bags
from deepirt.data.log import Question
from deepirt.models.contract import State
from deepirt.models.history import traces_of
from deepirt.models.practice_irt import LAST_KEY, PracticeIRT
from deepirt.ops import history
from deepirt.ops.history import Questions, Steps, Traces
from deepirt.ops.history.cpu import standardize
from deepirt.ops.runtime.launch import array

_OFFSETS = np.arange(2)
_QUESTION = np.zeros(1, np.int64)
_FOLD = np.zeros(1, np.int8)
_RESULTS = [np.zeros(1, np.float32), np.ones(1, np.float32)]
_NO_STAMP = np.full(1, np.nan)
_NO_DURATION = np.full(1, np.nan, np.float32)


class Prepared(NamedTuple):
    questions: Questions
    key: Tensor  # [1, d_k]


class LiveState(tuple[Tensor, ...]):
    """Keeps its arrays at hand, as viewing a tensor takes longer than a step's kernel."""

    traces: Traces

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)  # a copy's arrays would no longer be views of its tensors


class PracticeStepper:
    def __init__(self, model: PracticeIRT) -> None:
        self.model = model
        self.usual = array(model.usual)
        self.center = array(model.center)
        self.scale = array(model.scale)
        self.no_key = torch.zeros(1, model.keys.weight.shape[1])

    @torch.inference_mode()
    def prepare(self, question: Question) -> Prepared:
        table = self.model.vocabulary.encode([question]).table
        item_key = np.array([inputs.item_key(question.item)], np.int64)
        questions = Questions(table.tag, table.own, table.offsets, item_key)
        return Prepared(questions, self.model.embed(Bags.of(table)))

    def logit(self, prepared: Prepared, state: State | None, given: Mapping[str, float]) -> float:
        time = np.array([given.get("time", math.nan)])
        steps = Steps(_OFFSETS, _QUESTION, _FOLD, time, _RESULTS[0], _NO_STAMP, _NO_DURATION)
        model = self.model
        found = history.peek(steps, prepared.questions, self.usual, model.items, _traces(state))
        standardize(found.features, self.center, self.scale)
        last_key = state[LAST_KEY] if state else self.no_key
        with torch.inference_mode():
            ability = model.ability(torch.from_numpy(found.features), prepared.key, last_key)
        return ability.item() - found.difficulty.item()

    def update(
        self, prepared: Prepared, correct: int, state: State | None, given: Mapping[str, float]
    ) -> State:
        stamp = np.array([given.get("stamp", math.nan)])
        duration = np.array([given.get("duration", math.nan)], np.float32)
        steps = Steps(_OFFSETS, _QUESTION, _FOLD, stamp, _RESULTS[correct], stamp, duration)
        before = _traces(state)
        traces = history.take_in(steps, prepared.questions, self.usual, self.model.items, before)
        tensors = state[:LAST_KEY] if state and traces is before else map(torch.from_numpy, traces)
        after = LiveState((*tensors, prepared.key))
        after.traces = traces
        return after


def _traces(state: State | None) -> Traces:
    """Views, which an update changes in place."""
    return state.traces if isinstance(state, LiveState) else traces_of(state, 1)
