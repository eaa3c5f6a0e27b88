"""A model with a log, and what a report's sections share of the two."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.inference.ensemble import Data, Ensemble
from deepirt.inference.knowledge import Probes

A_CLASS = 40  # students, whom no limit on work leaves out
STEP = 35  # taking in one answer, a step at a time, costs about as much as asking so many questions


class Probed:
    """Each part is made once, since with many items each takes seconds."""

    def __init__(self, ensemble: Ensemble, log: Log) -> None:
        self.ensemble = ensemble
        self.log = log
        self.probes = Probes(ensemble)

    @cached_property
    def data(self) -> Data:
        return self.ensemble.encode(self.log)

    @cached_property
    def practises(self) -> Any:
        """Sparse [the log's questions, skills]."""
        return self.probes.membership(self.log)

    @cached_property
    def questions(self) -> ndarray:
        """How many stand for each skill: [skills]."""
        return np.diff(self.probes.means.offsets)

    @property
    def asks_each(self) -> bool:
        """Whether the students of a batch can each be asked only their own questions."""
        return all(asker.asks_each for asker in self.ensemble.askers)

    def work(self, questions: Any, steps: int = 1) -> Any:
        """Of so many questions and steps, as a number of Deep-IRT's questions.

        Samples are sized by this and not by the clock, so a report is the same on any machine.
        """
        cost = sum(model.ask_cost for model in self.ensemble.models)
        return cost * (questions + STEP * steps)
