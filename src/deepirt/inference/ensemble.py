"""Runs one model, or several as one, over answers and questions."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Bags, Sequences
from deepirt.data.inputs import CLOCK, Inputs
from deepirt.data.log import Log, Question
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.fast.asking import Asker
from deepirt.inference.scores import sigmoid
from deepirt.models.contract import Model, Prediction, State, inputs_of, sequences_for

# A scoring batch: large enough to hide Python's overhead, small enough to stay near the cache.
STEPS = 16_384
STUDENTS = 512
STATE = 1 << 22  # numbers in the states of one batch
PAIRS = 32_768  # students × questions asked at once


class Outputs(NamedTuple):
    logit: ndarray
    ability: ndarray | None
    difficulty: ndarray | None
    mastery: ndarray | None

    @staticmethod
    def of(prediction: Prediction) -> "Outputs":
        tensors = [getattr(prediction, name) for name in Outputs._fields]
        return Outputs._make(None if x is None else x.numpy() for x in tensors)

    def at(self, index: Any) -> "Outputs":
        """Each output, indexed alike."""
        return Outputs._make(None if x is None else x[index] for x in self)

    def columns(self) -> dict[str, ndarray]:
        """As users see them."""
        found = {"p_correct": sigmoid(self.logit)}
        for name in "ability", "difficulty", "mastery":
            if getattr(self, name) is not None:
                found[name] = getattr(self, name).astype(np.float64)
        return found

    @staticmethod
    def join(
        several: Sequence["Outputs"], combine: Callable[[Any], ndarray] = np.concatenate
    ) -> "Outputs":
        """An output is kept only if they all have it."""
        joined = []
        for arrays in zip(*several, strict=True):
            joined.append(None if any(x is None for x in arrays) else combine(arrays))
        return Outputs._make(joined)


class States(NamedTuple):
    """Where some students are, in each model."""

    members: Sequence[State | None]  # None where they have no history
    last_stamp: ndarray | None = None  # [students], NaN without times; None without a history

    def at(self, students: slice | ndarray) -> "States":
        if self.last_stamp is None:
            return self
        members = [state and tuple(x[students] for x in state) for state in self.members]
        return States(members, self.last_stamp[students])


class Advanced(NamedTuple):
    outputs: Outputs
    states: States


class Walked(NamedTuple):
    step: Part  # one answer of each student who had one left
    outputs: Outputs  # what was predicted for it
    states: States  # after it


class Asked(NamedTuple):
    """Questions as one model takes them. See `Encoded`."""

    codes: ndarray
    bags: Bags
    item_inputs: dict[str, Tensor]


@dataclass(frozen=True)
class Ensemble:
    """One model or more. Logits are averaged, so ability − difficulty stays the logit."""

    models: Sequence[Model]
    weights: Sequence[float] = (1.0,)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """All that any member knows, for naming things; each member encodes with its own."""
        vocabularies = [model.vocabulary for model in self.models]
        if len(vocabularies) == 1:
            return vocabularies[0]
        united = {}
        for name in "items", "skills", "item_skills", "skill_names":
            entries = ChainMap(*(getattr(vocabulary, name) for vocabulary in vocabularies))
            united[name] = dict(sorted(entries.items()))
        tags = {vocabulary.tag for vocabulary in vocabularies}
        return Vocabulary(tags.pop() if len(tags) == 1 else "both", **united)

    @cached_property
    def inputs(self) -> Inputs:
        return inputs_of(*self.models)

    @cached_property
    def askers(self) -> list[Asker]:
        return [Asker(model) for model in self.models]

    @cached_property
    def students_at_once(self) -> int:
        numbers = sum(model.state_size() for model in self.models)
        return max(1, min(STUDENTS, STATE // numbers))

    def encode(self, log: Log) -> list[Sequences]:
        """The log as each member sees it: the `data` of the methods below."""
        return [sequences_for(model, log) for model in self.models]

    def fresh(self) -> States:
        return States([None] * len(self.models))

    @torch.inference_mode()
    def advance(self, data: Sequence[Sequences], part: Part, states: States) -> Advanced:
        """All of a part's steps as one batch, going on from `states`."""
        outputs = []
        members = []
        last_stamp = np.full(len(part), np.nan)
        for model, answers, state in zip(self.models, data, states.members, strict=True):
            batch = answers.batch(part, states.last_stamp)
            prediction = model(batch, state)
            outputs.append(Outputs.of(prediction))
            members.append(prediction.state)
            if answers.inputs.uses_clock:
                last_stamp = answers.stamps(part.stop - 1)
        if states.last_stamp is not None:  # without times, the clock stands still
            last_stamp = np.where(np.isnan(last_stamp), states.last_stamp, last_stamp)
        return Advanced(self._blend(outputs), States(members, last_stamp))

    def stream(self, data: Sequence[Sequences], part: Part) -> Iterator[Outputs]:
        """The answers that count, a few students at a time, each with their whole history."""
        for chunk in part.chunks(STEPS, self.students_at_once):
            yield self.advance(data, chunk, self.fresh()).outputs.at(chunk.counted())

    def logits(self, data: Sequence[Sequences], part: Part) -> ndarray:
        return np.concatenate([outputs.logit for outputs in self.stream(data, part)])

    def walk(self, data: Sequence[Sequences], part: Part) -> Iterator[Walked]:
        """One counted answer at a time, for all of a part's students who have one left."""
        counts = part.stop - part.scored
        part = part[np.argsort(-counts, kind="stable")]  # those who finish drop off the end
        start = part.start
        states = self.fresh()
        for taken in range(counts.max()):
            going = np.count_nonzero(counts > taken)
            at = part.scored[:going] + taken
            step = Part(start[:going], at, at + 1)
            outputs, states = self.advance(data, step, states.at(slice(going)))
            yield Walked(step, outputs.at(step.counted()), states)
            start = step.stop

    def bags(self, questions: Sequence[Question]) -> list[Asked]:
        """The questions as each member takes them, for `ask`."""
        found = []
        for model in self.models:
            encoded = model.vocabulary.encode(questions, model.item_inputs)
            item_inputs = {name: torch.from_numpy(x) for name, x in encoded.item_inputs.items()}
            found.append(Asked(encoded.codes, Bags.of(encoded.table), item_inputs))
        return found

    @torch.inference_mode()
    def ask(
        self,
        bags: Sequence[Asked],
        states: States,
        chosen: ndarray | None = None,
        given: Mapping[str, float] | None = None,
    ) -> Outputs:
        """Each student's next prediction for each question, or for their own row of `chosen`.

        `given` holds inputs that all share. Without a time, each is asked at their last answer.
        """
        outputs = []
        for member, asked in enumerate(bags):
            groups = []
            for students in self._groups(states, member, asked):
                group = states.at(students)
                state = group.members[member]
                inputs = self._known(member, group, given or {}) | asked.item_inputs
                if chosen is None:
                    prediction = self.askers[member].ask(asked.bags, state, inputs)
                    groups.append(Outputs.of(prediction).at((slice(None), asked.codes)))
                else:
                    own = torch.from_numpy(asked.codes[chosen[students]])
                    prediction = self.askers[member].ask_each(asked.bags, state, inputs, own)
                    groups.append(Outputs.of(prediction))
            outputs.append(Outputs.join(groups))
        return self._blend(outputs)

    def _groups(self, states: States, member: int, asked: Asked) -> list[slice]:
        """The students to ask at once. Only a state can tell a model how many there are."""
        if states.last_stamp is None:
            return [slice(None)]
        size = max(1, PAIRS // asked.bags.size) if states.members[member] else 1
        return [slice(at, at + size) for at in range(0, len(states.last_stamp), size)]

    def _known(self, member: int, states: States, given: Mapping[str, float]) -> dict[str, Tensor]:
        """A member's inputs that are known before an answer, each [students]."""
        last_stamp = np.full(1, np.nan) if states.last_stamp is None else states.last_stamp
        known = {}
        for name in inputs_of(self.models[member]).before:
            if name == "time" and name not in given:
                known[name] = torch.tensor(last_stamp)
            else:
                dtype = torch.float64 if name in CLOCK else torch.float32
                known[name] = torch.full(last_stamp.shape, given.get(name, np.nan), dtype=dtype)
        return known

    def _blend(self, outputs: Sequence[Outputs]) -> Outputs:
        if len(outputs) == 1:
            return outputs[0]
        return Outputs.join(outputs, lambda arrays: sum(map(np.multiply, arrays, self.weights)))
