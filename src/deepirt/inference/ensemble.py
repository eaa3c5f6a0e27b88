"""Runs one model, or several as one, over answers and questions."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data import inputs as model_inputs
from deepirt.data.batches import Bags, Sequences
from deepirt.data.inputs import Inputs
from deepirt.data.log import Log, Question, spans
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.fast import practice_ranker
from deepirt.fast.asking import Asker
from deepirt.inference.learned import Learned, Terms
from deepirt.inference.scores import sigmoid
from deepirt.inference.uncertainty import Spread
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

    def shifted(self, shift: ndarray) -> "Outputs":
        """With the questions so much harder."""
        difficulty = None if self.difficulty is None else self.difficulty + shift
        return self._replace(logit=self.logit - shift, difficulty=difficulty)

    def chance(self) -> ndarray:
        return sigmoid(self.logit)

    def columns(self) -> dict[str, ndarray]:
        """As users see them."""
        found = {"p_correct": self.chance()}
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
    listing: practice_ranker.Listing | None  # for a long list, if the model has a ranker


class Questions(NamedTuple):
    """Questions as an ensemble takes them."""

    members: list[Asked]
    terms: Terms | None  # where their learned shifts are, if anything was observed


class Data(NamedTuple):
    """A log as an ensemble takes it."""

    members: Sequence[Sequences]
    shift: ndarray | None = None  # [the log's questions], if anything was observed


class Ensemble:
    """One model or more. Logits are averaged, so ability − difficulty stays the logit.

    Attributes:
        spread: How much the training students differed.
        learned: What observed answers have added to the models' difficulties.
    """

    def __init__(
        self,
        models: Sequence[Model],
        weights: Sequence[float] = (1.0,),
        spread: Spread = Spread(),  # noqa: B008
    ) -> None:
        self.models = models
        self.weights = weights
        self.spread = spread
        self.learned = Learned(_united([model.vocabulary for model in models]))

    @property
    def vocabulary(self) -> Vocabulary:
        """All that was trained on or observed, for naming; each member encodes with its own."""
        return self.learned.vocabulary

    @cached_property
    def inputs(self) -> Inputs:
        return inputs_of(*self.models)

    @cached_property
    def askers(self) -> list[Asker]:
        return [Asker(model) for model in self.models]

    @cached_property
    def rankers(self) -> list[practice_ranker.PracticeRanker | None]:
        return list(map(practice_ranker.ranker_for, self.askers))

    @cached_property
    def students_at_once(self) -> int:
        numbers = sum(model.state_size() for model in self.models)
        return max(1, min(STUDENTS, STATE // numbers))

    @cached_property
    def students_scored_at_once(self) -> int:
        """In a batch whose state is not needed."""
        skipped = all(model.skips_state for model in self.models)
        return STUDENTS if skipped else self.students_at_once

    def knows(self, question: Question) -> bool:
        """Whether the item or a skill was trained on or observed, or the item has a vector."""
        return self.learned.knows(question) or question.item in self._described

    @cached_property
    def _described(self) -> set[str]:
        tables = [x for model in self.models for x in model.vocabulary.item_vectors.values()]
        return {item for vectors in tables for item in vectors.items}

    def practised(self, question: Question) -> Question:
        """The item, and the skills that it practises. Where there are none, each item is one."""
        trained = self.learned.trained
        if not trained.skills:
            return Question(question.item, (question.item,))
        skills = trained.skills_of(self.learned.resolved(question))
        return Question(question.item if trained.items or question.skills else "", skills)

    def encode(self, log: Log) -> Data:
        """The `data` of the methods below."""
        shift = None
        if self.learned:
            log = replace(log, questions=list(map(self.learned.resolved, log.questions)))
            shift = self.learned.shifts_at(self.learned.terms(log.questions))
        return Data([sequences_for(model, log) for model in self.models], shift)

    def fresh(self) -> States:
        return States([None] * len(self.models))

    @torch.inference_mode()
    def advance(self, data: Data, part: Part, states: States, needs_state: bool = True) -> Advanced:
        """All of a part's steps as one batch, going on from `states`."""
        outputs = []
        members = []
        for model, answers, state in zip(self.models, data.members, states.members, strict=True):
            batch = answers.batch(part, states.last_stamp)._replace(needs_state=needs_state)
            prediction = model(batch, state)
            outputs.append(Outputs.of(prediction))
            members.append(prediction.state)
        blended = self._blend(outputs)
        log = data.members[0].log
        if data.shift is not None:
            blended = blended.shifted(data.shift[log.question[spans(part.start, part.stop)]])
        last_stamp = model_inputs.stamps(log, part.stop - 1)
        if states.last_stamp is not None:  # without times, the clock stands still
            last_stamp = np.where(np.isnan(last_stamp), states.last_stamp, last_stamp)
        return Advanced(blended, States(members, last_stamp))

    def stream(self, data: Data, part: Part) -> Iterator[Outputs]:
        """The answers that count, a few students at a time, each with their whole history."""
        for chunk in part.chunks(STEPS, self.students_scored_at_once):
            outputs, _ = self.advance(data, chunk, self.fresh(), needs_state=False)
            yield outputs.at(chunk.counted())

    def logits(self, data: Data, part: Part) -> ndarray:
        return np.concatenate([outputs.logit for outputs in self.stream(data, part)])

    def walk(self, data: Data, part: Part) -> Iterator[Walked]:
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

    def bags(self, questions: Sequence[Question]) -> Questions:
        """For `ask`. They follow what is learned, until a new item or skill is observed."""
        questions = list(map(self.learned.resolved, questions))
        found = []
        for member, model in enumerate(self.models):
            encoded = model.vocabulary.encode(questions, model.item_inputs)
            item_inputs = {name: torch.from_numpy(x) for name, x in encoded.item_inputs.items()}
            bags = Bags.of(encoded.table)
            ranker = self.rankers[member] if bags.size >= practice_ranker.LEAST_QUESTIONS else None
            listing = practice_ranker.Listing(ranker, bags, item_inputs) if ranker else None
            found.append(Asked(encoded.codes, bags, item_inputs, listing))
        return Questions(found, self.learned.terms(questions) if self.learned else None)

    @torch.inference_mode()
    def ask(
        self,
        bags: Questions,
        states: States,
        chosen: ndarray | None = None,
        given: Mapping[str, float] | None = None,
    ) -> Outputs:
        """Each student's next prediction for each question, or for their own row of `chosen`.

        `given` holds inputs that all share. They are asked at its "stamp", and without one, each
        at their last answer.
        """
        outputs = []
        for member, asked in enumerate(bags.members):
            groups = []
            for students in self._groups(states, member, asked):
                group = states.at(students)
                state = group.members[member]
                inputs = self._known(member, group, given or {}) | asked.item_inputs
                if asked.listing:
                    own = asked.codes[None] if chosen is None else asked.codes[chosen[students]]
                    groups.append(Outputs.of(asked.listing.ask(state, inputs, own)))
                elif chosen is None:
                    prediction = self.askers[member].ask(asked.bags, state, inputs)
                    groups.append(Outputs.of(prediction).at((slice(None), asked.codes)))
                else:
                    codes = torch.from_numpy(asked.codes[chosen[students]])
                    prediction = self.askers[member].ask_each(asked.bags, state, inputs, codes)
                    groups.append(Outputs.of(prediction))
            outputs.append(Outputs.join(groups))
        if bags.terms is None:
            return self._blend(outputs)
        shift = self.learned.shifts_at(bags.terms)
        return self._blend(outputs).shifted(shift if chosen is None else shift[chosen])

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
            if name == "time":
                known[name] = torch.tensor(_time_of(given.get("stamp", np.nan), last_stamp))
            else:
                value = given.get(name, np.nan)
                known[name] = torch.full(last_stamp.shape, value, dtype=torch.float32)
        return known

    def _blend(self, outputs: Sequence[Outputs]) -> Outputs:
        if len(outputs) == 1:
            return outputs[0]
        return Outputs.join(outputs, lambda arrays: sum(map(np.multiply, arrays, self.weights)))


def _united(vocabularies: Sequence[Vocabulary]) -> Vocabulary:
    if len(vocabularies) == 1:
        return vocabularies[0]
    united = {}
    for name in "items", "skills", "item_skills", "skill_names":
        entries = ChainMap(*(getattr(vocabulary, name) for vocabulary in vocabularies))
        united[name] = dict(sorted(entries.items()))
    tags = {vocabulary.tag for vocabulary in vocabularies}
    return Vocabulary(tags.pop() if len(tags) == 1 else "both", **united)


def _time_of(stamp: float, last_stamp: ndarray) -> ndarray:
    """Each student's `time` for a question at `stamp`, or if that is NaN, at their last answer."""
    if np.isnan(stamp):
        return last_stamp
    previous = np.where(np.isnan(last_stamp), model_inputs.before_first(stamp), last_stamp)
    return model_inputs.shown_at(stamp, previous)
