"""Single steps of one student. What depends on the question alone is prepared once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from deepirt.data.batches import Batch
from deepirt.models.contract import Model, State
from deepirt.ops.memory import live as memory_live
from deepirt.ops.runtime.launch import array
from deepirt.ops.runtime.matmul import pack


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


# One question's attention, features' bias and what its logit is lowered by, and for a wrong and a
# right answer, its erase and add vectors [2, d].
Tables = tuple[Tensor, Tensor, Tensor, list[Tensor]]


class MemoryStepper:
    def __init__(
        self,
        tables: Callable[[Batch, Batch], Tables],
        first: Tensor,
        from_read: Tensor,
        readout: Tensor,
        finish: Callable[[float], float] = float,
    ) -> None:
        """`finish` turns the readout into an ability."""
        self.tables, self.first, self.finish = tables, first.detach(), finish
        self.head = pack(array(from_read)), array(readout)[None]

    @torch.inference_mode()
    def prepare(self, wrong: Batch, right: Batch) -> Any:
        weight, bias, difficulty, gates = self.tables(wrong, right)
        return array(weight), array(bias), difficulty.item(), list(map(array, gates))

    def logit(self, prepared: Any, state: State | None) -> float:
        weight, bias, difficulty, _ = prepared
        memory = (state[0] if state else self.first).numpy()
        return self.finish(memory_live.unit(memory, weight, bias, *self.head)) - difficulty

    def update(self, prepared: Any, correct: int, state: State | None) -> State:
        state = state or (self.first.clone(),)
        memory_live.write(state[0].numpy(), prepared[0], prepared[3][correct])
        return state
