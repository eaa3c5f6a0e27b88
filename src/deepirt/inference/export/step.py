"""What the ONNX graph computes: a live student's `predict` and `update`, on tensors alone."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from deepirt.data import inputs as model_inputs
from deepirt.data.batches import Batch
from deepirt.data.inputs import CLOCK, ITEM_KEY
from deepirt.fast.proof import MismatchError
from deepirt.inference import storage
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.export.questions import Numbering, QuestionTables, ShiftTables
from deepirt.inference.export.tracing import Require, ValueWatch
from deepirt.models.contract import Model, Prediction, State
from deepirt.models.history import HistoryModel
from deepirt.ops.runtime.dispatch import references

LATEST = 1e11  # seconds since 1970; a larger time is in another unit
Inputs = Mapping[str, Tensor]  # the graph's, by name


class Unpacked(NamedTuple):
    is_new: Tensor  # [1] bool
    last_stamp: Tensor  # [1]
    parts: list[Tensor]  # of every member's state, flat


class StudentStep(nn.Module):
    """From the graph's inputs to `p_correct` and `next_state`. docs/serving.md lists them.

    A state is one float64 vector: the model's mark, the last stamp, the size of each part of the
    members' states, and then those parts. An empty one is a new student.
    """

    def __init__(self, ensemble: Ensemble, numbering: Numbering) -> None:
        super().__init__()
        self.weights = ensemble.weights
        self.example = example_inputs(ensemble)
        given = self.example | {"stamp": self.example["time"]}
        self.members = [
            Member(model, QuestionTables(model, ensemble.learned, numbering), given)
            for model in ensemble.models
        ]
        self.shifts = ShiftTables(ensemble.learned, numbering)
        self.models = nn.ModuleList(member.model for member in self.members)
        self.mark = float(int.from_bytes(storage.fingerprint(ensemble)[:6]))
        starts = [part for member in self.members for part in member.start]
        self.parts = len(starts)
        self.new_student = self._packed(torch.tensor([torch.nan], dtype=torch.float64), starts)

        # The runtime's error message has the name of the one that fails.
        self.state_must_come_from_this_model = Require()
        self.state_must_be_whole = Require()
        self.correct_must_be_0_or_1 = Require()
        self.time_must_be_in_seconds = Require()
        self.numbers_must_be_finite_or_nan = Require()
        self.ids_must_be_from_the_vocabulary = Require()
        self.most_item = len(numbering.items)
        self.most_skill = max(numbering.skills.values())

    def forward(self, *values: Tensor) -> tuple[Tensor, Tensor]:
        given = self._checked(dict(zip(self.example, values, strict=True)))
        before = self._unpacked(given["state"])
        given |= _clock(given["time"], before.last_stamp)

        logit = -self.shifts.of(given["item"], given["skills"]).double()
        parts = iter(before.parts)
        after: list[Tensor] = []
        for member, weight in zip(self.members, self.weights, strict=True):
            state = tuple(_shaped(next(parts), like) for like in member.start)
            prediction = member.step(given, state, before.is_new)
            logit = logit + weight * prediction.logit.double()
            after += prediction.state
        return 1 / (1 + (-logit).exp()), self._packed(given["stamp"], after)

    def _checked(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        correct = given["correct"]
        time = given["time"]
        given["correct"] = self.correct_must_be_0_or_1(correct, (correct == 0) | (correct == 1))
        given["time"] = self.time_must_be_in_seconds(time, ~(time.abs() >= LATEST))
        ids = torch.cat([given["item"], given["skills"]])
        is_listed = [ids >= 0, given["item"] <= self.most_item, given["skills"] <= self.most_skill]
        for name in "item", "skills":
            given[name] = self.ids_must_be_from_the_vocabulary(given[name], torch.cat(is_listed))
        for name, value in given.items():
            if value.dtype == torch.float32:
                given[name] = self.numbers_must_be_finite_or_nan(value, ~value.isinf())
        return given

    def _packed(self, last_stamp: Tensor, parts: Sequence[Tensor]) -> Tensor:
        flat = [part.double().reshape(-1) for part in parts]
        sizes = [torch.ones_like(part).sum(0, keepdim=True) for part in flat]
        return torch.cat(
            [torch.tensor([self.mark], dtype=torch.float64), last_stamp, *sizes, *flat]
        )

    def _unpacked(self, state: Tensor) -> Unpacked:
        length = torch.ones_like(state).sum(0, keepdim=True)
        is_new = length == 0
        # Reading starts at the front, so what follows counts only if the state is empty.
        state = torch.cat([state, self.new_student])
        state = self.state_must_come_from_this_model(state, state[:1] == self.mark)
        sizes = state[2 : 2 + self.parts]
        is_whole = is_new | (2 + self.parts + sizes.sum() == length)
        sizes = self.state_must_be_whole(sizes, is_whole)
        parts = []
        start = torch.tensor(2 + self.parts)
        for size in sizes.long().unbind():
            parts.append(state[start : start + size])
            start = start + size
        return Unpacked(is_new, state[1:2], parts)


class Member:
    """One model of the ensemble, in a form that can be traced."""

    def __init__(self, model: Model, tables: QuestionTables, example: Inputs) -> None:
        if model.state_grows and not isinstance(model, HistoryModel):
            raise MismatchError("its state grows with a student's history")
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        if isinstance(self.model, HistoryModel):
            self.model.traceable = True
        self.tables = tables

        with references(), ValueWatch(example.values()) as watch:
            batch = self._batch(example)
            first = self.model(batch, None)
            self.start = tuple(torch.zeros_like(part) for part in first.state)
            watch.add(self.start)
            from_zeros = self.model(batch, self.start)
        self.starts_from_zeros = _is_same(first, from_zeros)

    def step(self, given: Inputs, state: State, is_new: Tensor) -> Prediction:
        batch = self._batch(given)
        with references():
            going_on = self.model(batch, state)
            if self.starts_from_zeros:
                return going_on
            first = self.model(batch, None)
        pairs = zip(first.state, going_on.state, strict=True)
        after = tuple(if_new.where(is_new, otherwise) for if_new, otherwise in pairs)
        return Prediction(first.logit.where(is_new, going_on.logit), after)

    def _batch(self, given: Inputs) -> Batch:
        item = given["item"]
        correct = given["correct"]
        questions = self.tables.bag(item, given["skills"])
        answers = questions._replace(tag=questions.tag + self.model.vocabulary.size * correct)
        inputs = {name: given[name] for name in self.model.inputs}
        inputs |= {name: table[item] for name, table in self.tables.vectors.items()}
        if ITEM_KEY in self.model.item_inputs:
            inputs[ITEM_KEY] = given[ITEM_KEY]
        only = torch.zeros(1, dtype=torch.int64)
        return Batch(torch.arange(2), only, only, correct.float(), questions, answers, inputs)


def example_inputs(ensemble: Ensemble) -> dict[str, Tensor]:
    """The graph's inputs. An unknown question has the most tags, so it takes no shortcut."""
    example = {
        "state": torch.zeros(0, dtype=torch.float64),
        "item": torch.tensor([0]),
        "item_key": torch.tensor([1]),
        "skills": torch.tensor([0, 0]),
        "correct": torch.tensor([1]),
        "time": torch.tensor([1e9], dtype=torch.float64),
    }
    numbers = [name for name in ["duration", *ensemble.inputs.by_answer] if name not in CLOCK]
    taken = set(numbers) & {*example, "p_correct", "next_state"}
    if taken:
        raise MismatchError(f"the graph needs the name of its input {taken.pop()!r} for itself")
    return example | {name: torch.ones(1) for name in numbers}


def _clock(time: Tensor, last_stamp: Tensor) -> dict[str, Tensor]:
    """As for a live student: without a time, none has passed."""
    previous = model_inputs.before_first(time).where(last_stamp.isnan(), last_stamp)
    shown = model_inputs.shown_at(time, previous)
    is_missing = time.isnan()
    return {
        "time": last_stamp.where(is_missing, shown),
        "stamp": last_stamp.where(is_missing, time),
    }


def _shaped(flat: Tensor, like: Tensor) -> Tensor:
    """A state may grow along its second axis."""
    shape = [1] if like.dim() == 1 else [1, -1, *like.shape[2:]]
    return flat.to(like.dtype).reshape(shape)


def _is_same(one: Prediction, other: Prediction) -> bool:
    pairs = zip([one.logit, *one.state], [other.logit, *other.state], strict=True)
    return all(torch.allclose(a, b, rtol=0, atol=0, equal_nan=True) for a, b in pairs)
