"""Training steps on a GPU, recorded once as a CUDA graph and then replayed.

A step is a hundred or so kernels of a few microseconds each. Launched one by one from Python, they
would leave the GPU idle most of the time.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepirt.data.batches import Batch, Sequences
from deepirt.data.parts import Part
from deepirt.fast import padding, proof
from deepirt.models.contract import Model
from deepirt.ops.adam.optimizer_gpu import GpuAdam

AHEAD = 4  # batches that the host may have queued
SPARE = 1.25  # the room that a recording has, against what its first batch needs


class Outbox(NamedTuple):
    """Pinned memory in which the host writes a batch."""

    block: Tensor
    views: padding.Padded
    sent: Any  # a CUDA event: after it, the block may be written again


class Replay:
    path = "cuda-graph"

    @staticmethod
    def suits(model: Model) -> bool:
        """Whether it is worth a proof."""
        return model.replayable()

    @staticmethod
    def prove(model: Model, data: Sequences, windows: Part) -> None:
        """Raises unless a replay, on other answers than were recorded, gives the loss and every
        gradient that the model's code does. The model is on the GPU."""
        trial = _without_chance(proof.shaken(model))
        device = next(trial.parameters()).device
        parts = proof.sample_parts(windows)
        _require_no_host_reads(trial, data.batch(parts[0]).to(device))
        # Without momentum, Adam's first moment is the gradient; at this rate, no weight moves.
        optimizer = GpuAdam(trial.parameters(), lr=0.0, betas=(0.0, 0.0))
        with closing(Replay(trial, optimizer, data)) as replay:
            for part in parts:
                replay.step(data.batch(part))  # the recording now has room for both
            found = []
            for part in parts:
                for state in optimizer.state.values():
                    state["exp_avg"].zero_()
                loss = replay.step(data.batch(part)).item()
                found.append(proof.Descent(loss, _first_moments(trial, optimizer)))
        for part, descent in zip(parts, found, strict=True):
            expected = proof.descent_of(trial, data.batch(part).to(device))
            proof.require_same_descent(descent, expected)

    def __init__(self, model: Model, optimizer: torch.optim.Optimizer, data: Sequences) -> None:
        self.model = model
        self.optimizer = optimizer
        self.data = data
        self.device = next(model.parameters()).device
        self.stream = torch.cuda.Stream(self.device)
        self.graph = torch.cuda.CUDAGraph()
        self.room = np.zeros((3, 2), np.int64)
        self.recorded_with: list[Any] = []

    def take(self, batches: Sequence[Part]) -> Iterator[Tensor]:
        for part in batches:
            yield self.step(self.data.batch(part))

    def step(self, batch: Batch) -> Tensor:
        """Trains on a batch from the host. The loss that it returns holds until the next step."""
        needs = padding.needs(batch)
        outgrown = (needs > self.room).any()
        if outgrown:
            self._make_room(needs, batch)
        outbox = next(self.outboxes)
        outbox.sent.synchronize()
        self.frame.fill(batch, outbox.views)
        self.block.copy_(outbox.block, non_blocking=True)
        outbox.sent.record()
        constants = self._constants()
        if outgrown or constants != self.recorded_with:
            self.recorded_with = constants
            return self._record()
        self.graph.replay()
        return self.loss

    def close(self) -> None:
        """A graph that is left to the garbage collector may be freed while another is recorded."""
        torch.cuda.synchronize(self.device)
        self.graph.reset()

    def _constants(self) -> list[Any]:
        """What a recording holds fixed, and a schedule or a callback may change."""
        found: list[Any] = []
        for group in self.optimizer.param_groups:
            found += [group["lr"], group["betas"], group["eps"], group["weight_decay"]]
            found += [(weight.data_ptr(), weight.requires_grad) for weight in group["params"]]
        return found

    def _make_room(self, needs: np.ndarray, example: Batch) -> None:
        room = (needs * SPARE).astype(np.int64)
        room[0, 0] = 2 * needs[0, 0]  # added students are then no longer than real ones can be
        self.room = np.maximum(room, self.room)
        self.frame = padding.Frame(self.room, example, self.model.item_inputs)
        self.block = torch.empty(self.frame.size, dtype=torch.uint8, device=self.device)
        pinned = torch.empty(AHEAD, self.frame.size, dtype=torch.uint8, pin_memory=True)
        outboxes = [Outbox(block, self.frame.batch(block), torch.cuda.Event()) for block in pinned]
        self.outboxes = cycle(outboxes)

    def _record(self) -> Tensor:
        """Recording runs nothing, so the step is first taken for real."""
        self.close()
        self.graph = torch.cuda.CUDAGraph()
        batch = self.frame.batch(self.block)
        with torch.cuda.stream(self.stream):
            loss = self._descend(batch)
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.loss = self._descend(batch)
        return loss

    def _descend(self, batch: Batch) -> Tensor:
        loss = self.model.loss(batch)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def _first_moments(model: Model, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    found = {}
    for name, weight in model.named_parameters():
        moment = optimizer.state[weight].get("exp_avg", torch.zeros(weight.shape))
        found[name] = moment.to("cpu", copy=True)
    return found


def _without_chance(model: Model) -> Model:
    """In training mode, but with no dropout, whose masks would follow the padding."""
    model.train()
    for module in model.modules():
        if "Dropout" in type(module).__name__:
            module.eval()
    return model


def _require_no_host_reads(model: Model, batch: Batch) -> None:
    """Such a read would break off a recording, which can leave CUDA's generator unusable."""
    model.loss(batch).backward()  # kernels compile and prove themselves here, which does read
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        model.loss(batch).backward()
    finally:
        torch.cuda.set_sync_debug_mode(before)
        model.zero_grad()
