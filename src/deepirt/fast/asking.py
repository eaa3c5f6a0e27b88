"""Asks a model questions: by its own `ask` if that equals `forward`, and otherwise by `forward`."""

import logging

import torch
from torch import Tensor

from deepirt.data.batches import Bags
from deepirt.data.examples import example_log
from deepirt.data.parts import Part
from deepirt.fast import proof
from deepirt.models.contract import (
    Known,
    Model,
    Prediction,
    State,
    inputs_of,
    of_chosen,
    sequences_for,
)

_log = logging.getLogger(__name__)


class Asker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.takes_inputs = bool(model.inputs or model.item_inputs)
        self.problem = None  # why the model's own `ask` is not used
        if type(model).ask is not Model.ask or type(model).ask_each is not Model.ask_each:
            self.problem = proof.problem_with(self._prove)
        if self.problem:
            name = type(model).__name__
            _log.warning(f"{name}.ask is not used, as {self.problem}. `forward` answers instead.")

    @property
    def asks_each(self) -> bool:
        """Whether `ask_each` does less than ask every student every question."""
        is_own = type(self.model).ask_each is not Model.ask_each
        return is_own and not self.problem and not self.takes_inputs

    def ask(self, questions: Bags, state: State | None, inputs: Known) -> Prediction:
        """See `Model.ask`."""
        if self.problem:
            return Model.ask(self.model, questions, state, inputs)
        if self.takes_inputs:
            return self.model.ask(questions, state, inputs)
        return self.model.ask(questions, state)

    def ask_each(
        self, questions: Bags, state: State | None, inputs: Known, chosen: Tensor
    ) -> Prediction:
        """See `Model.ask_each`."""
        if not self.problem and not self.takes_inputs:
            return self.model.ask_each(questions, state, chosen)
        return of_chosen(self.ask(questions, state, inputs), chosen)

    @torch.inference_mode()
    def _prove(self) -> None:
        model = self.model
        declared = inputs_of(model)
        log = example_log(model.vocabulary, declared, lengths=[9, 40])
        data = sequences_for(model, log)
        whole = Part.of(log)
        batch = data.batch(whole)
        after_history = model(data.batch(Part(whole.start, whole.start, whole.stop - 1))).state
        for state in None, after_history:
            students = len(state[0]) if state else 1
            last_steps = batch.offsets[1 : students + 1] - 1
            inputs = {name: batch.inputs[name][last_steps] for name in declared.before}
            inputs |= {name: batch.inputs[name] for name in declared.by_item}
            expected = Model.ask(model, batch.questions, state, inputs)
            proof.require_same_prediction(self.ask(batch.questions, state, inputs), expected)
            chosen = batch.question[: 3 * students].view(students, 3)
            found = self.ask_each(batch.questions, state, inputs, chosen)
            proof.require_same_prediction(found, of_chosen(expected, chosen))
