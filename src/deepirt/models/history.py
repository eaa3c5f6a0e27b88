"""What the models on history features share: the pass over a batch, and its statistics."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Bags, Batch, Sequences
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.models import rasch
from deepirt.models.contract import Known, Model, State
from deepirt.ops import history
from deepirt.ops.history import Found, Questions, Steps, Traces, layout, reference
from deepirt.ops.history.cpu import TRACE_CELLS, standardize
from deepirt.ops.runtime.launch import array

SAMPLE = 50_000  # answers from which the features' means and spreads are taken
LEAST_SPREAD = 0.1  # a feature that hardly varies is not blown up
KEPT = 2_000_000  # up to so many answers, features are kept for training, at 284 bytes each
WINDOW = 32  # kept features let a batch mix short stretches of many students, and learn better


class Seen(NamedTuple):
    """What is known of the student and the question at each step."""

    features: Tensor  # [steps, F], standardized, in the order of `layout.FEATURES`
    difficulty: Tensor  # [steps]
    state: State  # the students' `Traces`


class HistoryModel(Model):
    """Its state starts with the students' traces. They stay on the CPU, as the pass does.

    Attributes:
        traceable: Whether the pass is in plain torch, for export. A batch is then a single step.
    """

    prefers = "both"
    inputs: ClassVar = {"time": "before", "stamp": "after", "duration": "after"}
    item_inputs = ("item_key",)
    state_grows = True
    traceable = False
    usual: Tensor
    center: Tensor
    scale: Tensor

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.items = len(vocabulary.item_tags)
        self.register_buffer("usual", torch.zeros(1, vocabulary.size + 1, 3))
        self.register_buffer("center", torch.zeros(len(layout.FEATURES)))
        self.register_buffer("scale", torch.ones(len(layout.FEATURES)))
        self.usual_by_fold = np.empty(0)  # only training needs it, so it is not saved

    def prepare(self, data: Sequences, train: Part) -> Mapping[str, ndarray]:
        """Training batches carry their features or, in a large log, the folds to make them by."""
        self.usual_by_fold, fold = rasch.estimate(data, train)
        self.usual.copy_(torch.from_numpy(self.usual_by_fold[:1]))
        training = data.with_columns({"fold": fold})
        self._measure_features(training, train)
        self.training_window = None if len(fold) > KEPT else WINDOW
        if len(fold) > KEPT:
            return {"fold": fold}

        features = np.zeros((len(fold), len(layout.FEATURES)), np.float32)
        difficulty = np.zeros(len(fold), np.float32)
        for chunk in self.chunks(train):
            seen = self.follow(training.batch(chunk), None)
            answers = chunk.answers()
            features[answers] = array(seen.features)
            difficulty[answers] = array(seen.difficulty)
        return {"history_features": features, "history_difficulty": difficulty}

    def follow(self, batch: Batch, state: State | None) -> Seen:
        """What each of a batch's steps knows."""
        if "history_features" in batch.inputs:
            return Seen(batch.inputs["history_features"], batch.inputs["history_difficulty"], ())
        if self.traceable:
            return self._follow_one_step(batch, state)
        found = self._pass(batch, state)
        return self._seen(found, tuple(map(torch.from_numpy, found.traces.trimmed())))

    def peek(self, questions: Bags, state: State | None, inputs: Known) -> Seen:
        """What each student's next step would know at each question: [students × questions]."""
        traces = traces_of(state, 1)
        students = len(traces.summary)
        pairs = students * questions.size
        time = array(inputs["time"]).repeat(questions.size)
        steps = Steps(
            offsets=np.arange(students + 1) * questions.size,
            question=np.tile(np.arange(questions.size), students),
            fold=np.zeros(pairs, np.int8),
            time=time,
            correct=np.empty(0, np.float32),  # a peek reads none of these
            stamp=np.empty(0),
            duration=np.empty(0, np.float32),
        )
        asked = questions_of(questions, inputs)
        return self._seen(history.peek(steps, asked, array(self.usual), self.items, traces), ())

    def chunks(self, part: Part) -> list[Part]:
        """Few enough students at a time that their traces stay small."""
        return part.chunks(steps=16_384, students=256)

    def state_size(self) -> int:
        return TRACE_CELLS * min(self.vocabulary.size, 1000)

    def _measure_features(self, data: Sequences, train: Part) -> None:
        students = train.sample(max(len(train) * SAMPLE // train.size, rasch.FOLDS))
        found = [self._pass(data.batch(chunk), None).features for chunk in self.chunks(students)]
        for j, column in enumerate(np.concatenate(found).T):
            known = column[~np.isnan(column)]
            # A feature that never varied in training, such as time in a log without it, is unused.
            varies = len(known) and known.min() < known.max()
            self.center[j] = float(known.mean()) if varies else 0.0
            self.scale[j] = 1 / max(float(known.std()), LEAST_SPREAD) if varies else 0.0

    def _pass(self, batch: Batch, state: State | None) -> Found:
        usual = self.usual_by_fold if "fold" in batch.inputs else array(self.usual)
        questions = questions_of(batch.questions, batch.inputs)
        traces = traces_of(state, batch.students)
        return history.follow(steps_of(batch), questions, usual, self.items, traces)

    def _follow_one_step(self, batch: Batch, state: State | None) -> Seen:
        step = reference.Step(
            tags=batch.questions.tag[batch.questions.own],
            item_key=batch.inputs["item_key"],
            time=batch.inputs["time"],
            correct=batch.correct,
            stamp=batch.inputs["stamp"],
            duration=batch.inputs["duration"],
        )
        before = reference.History._make(state[:3]) if state else reference.History.fresh()
        found = reference.reference_step(step, self.usual[0], self.items, before)
        features = reference.reference_standardize(found.features, self.center, self.scale)
        return Seen(features, found.difficulty, found.history)

    def _seen(self, found: Found, state: State) -> Seen:
        standardize(found.features, array(self.center), array(self.scale))
        features = torch.from_numpy(found.features).to(self.center)
        return Seen(features, torch.from_numpy(found.difficulty).to(self.center), state)


def traces_of(state: State | None, students: int) -> Traces:
    return Traces._make(map(array, state[:3])) if state else Traces.fresh(students)


def questions_of(questions: Bags, inputs: Known) -> Questions:
    parts = [questions.tag, questions.own, questions.offsets, inputs["item_key"]]
    return Questions._make(map(array, parts))


def steps_of(batch: Batch) -> Steps:
    """Only a training batch has folds."""
    inputs = batch.inputs
    return Steps(
        offsets=array(batch.offsets),
        question=array(batch.question),
        fold=array(inputs["fold"]) if "fold" in inputs else np.zeros(len(batch.question), np.int8),
        time=array(inputs["time"]),
        correct=array(batch.correct.float()),
        stamp=array(inputs["stamp"]),
        duration=array(inputs["duration"].float()),
    )
