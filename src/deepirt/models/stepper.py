"""Single steps of one student. What depends on the question alone is prepared once."""

import math
from typing import Any

import numpy as np
import torch

from deepirt.data.batches import Batch
from deepirt.models.contract import Model, State
from deepirt.ops import memory_live
from deepirt.ops.launch import array
from deepirt.ops.matmul import pack


class Stepper:
    """For any model."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def prepare(self, wrong: Batch, right: Batch) -> Any:
        """Takes one question, as a batch of one step with each answer."""
        return wrong, right

    @torch.inference_mode()
    def logit(self, prepared: Any, state: State | None) -> float:
        return self.model.ask(prepared[0].questions, state).logit.item()

    @torch.inference_mode()
    def update(self, prepared: Any, correct: int, state: State | None) -> State:
        """May change `state` in place."""
        return self.model(prepared[correct], state).state


class MemoryStepper:
    def __init__(self, model: Any) -> None:
        self.model, head = model, model.head
        weight, readout = map(array, head.reading())
        self.head, self.first = (pack(weight), readout[None]), model.backbone.start().detach()
        self.bias, self.scale, self.squash = head.readout_bias.item(), head.scale, head.ability_tanh

    @torch.inference_mode()
    def prepare(self, wrong: Batch, right: Batch) -> Any:
        memory, head, key = self.model.backbone, self.model.head, self.model.keys(wrong.questions)
        gates = [np.concatenate(list(map(array, memory.gates(b.answers)))) for b in (wrong, right)]
        return (
            array(memory.attend(key)),
            array(head.of_key(key)),
            head.difficulty(key).item(),
            gates,
        )

    def logit(self, prepared: Any, state: State | None) -> float:
        weight, of_key, difficulty, _ = prepared
        memory = (state[0] if state else self.first).numpy()
        unit = memory_live.unit(memory, weight, of_key, *self.head) + self.bias
        return self.scale * (math.tanh(unit) if self.squash else unit) - difficulty

    def update(self, prepared: Any, correct: int, state: State | None) -> State:
        state = state or (self.first.clone(),)
        memory_live.write(state[0].numpy(), prepared[0], prepared[3][correct])
        return state
