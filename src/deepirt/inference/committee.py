"""Runs one model, or several as one, over answers and questions."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray

from deepirt.data.batches import Bags, Sequences
from deepirt.data.log import Log, Question
from deepirt.data.splits import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference.scores import sigmoid
from deepirt.models.contract import Model, Prediction, State

# A scoring batch: large enough to hide Python's overhead, small enough to stay near the cache.
STEPS, STUDENTS = 16_384, 512
STATE = 1 << 22  # numbers in the states of one batch
PAIRS = 32_768  # students × questions asked at once
States = list[State | None]  # one for each model


class Outputs(NamedTuple):
    logit: ndarray
    ability: ndarray | None
    difficulty: ndarray | None
    mastery: ndarray | None

    @staticmethod
    def of(prediction: Prediction) -> "Outputs":
        logit, _, *rest = prediction
        return Outputs(logit.numpy(), *(x if x is None else x.numpy() for x in rest))

    def map(self, function: Any) -> "Outputs":
        return Outputs._make(x if x is None else function(x) for x in self)

    def columns(self) -> dict[str, ndarray]:
        """As users see them."""
        named = list(self._asdict().items())[1:]
        known = {name: x.astype(np.float64) for name, x in named if x is not None}
        return {"p_correct": sigmoid(self.logit), **known}

    @staticmethod
    def join(parts: Sequence["Outputs"], function: Any = np.concatenate) -> "Outputs":
        columns = zip(*parts, strict=True)
        return Outputs._make(None if any(x is None for x in c) else function(c) for c in columns)


@dataclass(frozen=True)
class Committee:
    """Members are averaged on the logit scale, where ability − difficulty stays the logit."""

    models: Sequence[Model]
    weights: Sequence[float] = (1.0,)

    def blend(self, outputs: Sequence[Outputs]) -> Outputs:
        if len(outputs) == 1:
            return outputs[0]
        return Outputs.join(outputs, lambda c: sum(map(np.multiply, c, self.weights)))

    def encode(self, log: Log) -> list[Sequences]:
        return [Sequences.of(log, model.vocabulary) for model in self.models]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """All that any member knows, for naming things; each member encodes with its own."""
        first, *rest = (model.vocabulary for model in self.models)
        if not rest:
            return first
        united = [
            dict(
                sorted(
                    ChainMap(*(getattr(model.vocabulary, name) for model in self.models)).items()
                )
            )
            for name in ("items", "skills", "item_skills", "skill_names")
        ]
        return Vocabulary(first.tag if all(v.tag == first.tag for v in rest) else "both", *united)

    @cached_property
    def students_at_once(self) -> int:
        return max(1, min(STUDENTS, STATE // sum(model.state_size() for model in self.models)))

    def fresh(self) -> States:
        return [None] * len(self.models)

    @torch.inference_mode()
    def advance(
        self, data: Sequence[Sequences], part: Part, states: States
    ) -> tuple[Outputs, States]:
        """All of a part's steps as one batch."""
        members = zip(self.models, data, states, strict=True)
        predictions = [model(answers.batch(part), state) for model, answers, state in members]
        return self.blend(list(map(Outputs.of, predictions))), [p.state for p in predictions]

    def stream(self, data: Sequence[Sequences], part: Part) -> Iterator[tuple[Part, Outputs]]:
        """The answers that count, a few students at a time, each with their whole history."""
        for chunk in part.chunks(STEPS, self.students_at_once):
            outputs, counted = self.advance(data, chunk, self.fresh())[0], chunk.counted()
            yield chunk, outputs.map(lambda x: x[counted])  # noqa: B023

    def logits(self, data: Sequence[Sequences], part: Part) -> ndarray:
        return np.concatenate([outputs.logit for _, outputs in self.stream(data, part)])

    def walk(self, data: Sequence[Sequences], part: Part) -> Iterator[tuple[Part, Outputs, States]]:
        """One counted answer at a time, for all of a part's students who have one left.

        Yields those answers, what was predicted for them, and the states after them.
        """
        part = part[np.argsort(part.scored - part.stop, kind="stable")]
        start, states = part.start, self.fresh()
        for time in range((part.stop - part.scored).max()):
            at = (part.scored + time)[part.scored + time < part.stop]
            step = Part(start[: len(at)], at, at + 1)
            states = [state and tuple(x[: len(at)] for x in state) for state in states]
            outputs, states = self.advance(data, step, states)
            yield step, outputs.map(lambda x: x[step.counted()]), states  # noqa: B023
            start = step.stop

    def bags(self, questions: Sequence[Question]) -> list[tuple[ndarray, Bags]]:
        encoded = (model.vocabulary.encode(questions) for model in self.models)
        return [(codes, Bags.of(table)) for codes, table in encoded]

    @torch.inference_mode()
    def ask(
        self, bags: Sequence[tuple[ndarray, Bags]], states: States, chosen: ndarray | None = None
    ) -> Outputs:
        """Each student's next prediction for each question, or for their own row of `chosen`."""
        outputs = []
        for model, (codes, distinct), state in zip(self.models, bags, states, strict=True):
            size = max(1, PAIRS // distinct.size)
            groups: Any = zip(*(x.split(size) for x in state), strict=True) if state else [None]
            if chosen is None:
                found = Outputs.join([Outputs.of(model.ask(distinct, group)) for group in groups])
                outputs.append(found.map(lambda x: x[:, codes]))  # noqa: B023
            else:
                own = torch.from_numpy(codes[chosen]).split(size if state else len(chosen))
                each = map(partial(model.ask_each, distinct), groups, own)
                outputs.append(Outputs.join(list(map(Outputs.of, each))))
        return self.blend(outputs)
