"""What the logistic and BKT models share: their kernels work on arrays, and update in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from deepirt.data.batches import Bags, Batch
from deepirt.models.contract import Model, Prediction, State, reshaped
from deepirt.ops.runtime.launch import array


class Classical(Model):
    prefers = "skill"

    def fresh(self, students: int) -> list[ndarray]:
        """The state of students with no history."""
        raise NotImplementedError

    def follow(self, steps: Any, bags: Any, state: Sequence[ndarray], learns: bool) -> list[Any]:
        """Logit, ability, difficulty and mastery; `steps` is offsets, question and correct."""
        raise NotImplementedError

    def state_size(self) -> int:
        return sum(part.size for part in self.fresh(1))

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        own = [array(part).copy() for part in state] if state else self.fresh(batch.students)
        steps = array(batch.offsets), array(batch.question), array(batch.correct)
        return _prediction(self.follow(steps, tuple(map(array, batch.questions)), own, True), own)

    def ask(self, questions: Bags, state: State | None = None) -> Prediction:
        own, size = list(map(array, state)) if state else self.fresh(1), questions.size
        question = np.tile(np.arange(size), students := len(own[0]))
        steps = np.arange(students + 1) * size, question, np.zeros(len(question), np.float32)
        found = self.follow(steps, tuple(map(array, questions)), own, False)
        return reshaped(_prediction(found, []), students, size)


def _prediction(outputs: list[Any], state: Sequence[ndarray]) -> Prediction:
    rest = (x if x is None else torch.from_numpy(x) for x in outputs[1:])
    return Prediction(torch.from_numpy(outputs[0]), tuple(map(torch.from_numpy, state)), *rest)
