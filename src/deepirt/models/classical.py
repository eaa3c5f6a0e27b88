"""What the classical models share: they follow students in NumPy, and need no gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from deepirt.data.batches import Bags, Batch
from deepirt.models.contract import Known, Model, Prediction, State, reshaped
from deepirt.ops.runtime.launch import array

Tags = tuple[ndarray, ...]  # each question's tags: a `TagTable`, as the plain tuple kernels take


class Steps(NamedTuple):
    """Student s owns the steps from offsets[s] up to offsets[s + 1]."""

    offsets: ndarray  # [students + 1]
    question: ndarray  # [steps], into the tags
    correct: ndarray  # [steps], 0.0 or 1.0


class Estimates(NamedTuple):
    """As in `Prediction`: each [steps], from the answers before that step."""

    logit: ndarray
    ability: ndarray | None = None
    difficulty: ndarray | None = None
    mastery: ndarray | None = None


def steps_and_tags(batch: Batch) -> tuple[Steps, Tags]:
    steps = Steps(array(batch.offsets), array(batch.question), array(batch.correct))
    return steps, tuple(map(array, batch.questions))


class Classical(Model):
    """Subclasses implement `fresh` and `follow`."""

    prefers = "skill"

    def fresh(self, students: int) -> list[ndarray]:
        """The state of students with no history."""
        raise NotImplementedError

    def follow(self, steps: Steps, tags: Tags, state: Sequence[ndarray], learns: bool) -> Estimates:
        """Predicts each step. If `learns`, each answer then updates `state` in place."""
        raise NotImplementedError

    def state_size(self) -> int:
        return sum(part.size for part in self.fresh(1))

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        arrays = [array(part).copy() for part in state] if state else self.fresh(batch.students)
        steps, tags = steps_and_tags(batch)
        return _prediction(self.follow(steps, tags, arrays, learns=True), arrays)

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        """Each student takes every question as a step, and learns from none."""
        arrays = [array(part) for part in state] if state else self.fresh(1)
        students = len(arrays[0])
        steps = Steps(
            offsets=np.arange(students + 1) * questions.size,
            question=np.tile(np.arange(questions.size), students),
            correct=np.zeros(students * questions.size, np.float32),
        )
        estimates = self.follow(steps, tuple(map(array, questions)), arrays, learns=False)
        return reshaped(_prediction(estimates, []), students, questions.size)


def _prediction(estimates: Estimates, state: Sequence[ndarray]) -> Prediction:
    return Prediction(
        logit=torch.from_numpy(estimates.logit),
        state=tuple(map(torch.from_numpy, state)),
        ability=_tensor(estimates.ability),
        difficulty=_tensor(estimates.difficulty),
        mastery=_tensor(estimates.mastery),
    )


def _tensor(values: ndarray | None) -> Tensor | None:
    return None if values is None else torch.from_numpy(values)
