"""Training steps on a GPU, recorded once as a CUDA graph and then replayed.

A step is a hundred or so kernels of a few microseconds each. Launched one by one from Python, they
would leave the GPU idle most of the time.
"""

from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepirt.data.batches import Batch
from deepirt.fast import padding
from deepirt.models.contract import Model

AHEAD = 4  # batches that the host may have queued
SPARE = 1.25  # the room that a recording has, against what its first batch needs


class Replay:
    def __init__(self, model: Model, optimizer: torch.optim.Optimizer) -> None:
        self.model, self.optimizer, self.device = model, optimizer, next(model.parameters()).device
        self.stream = torch.cuda.Stream(self.device)
        self.frame, self.graph = padding.Frame(np.zeros((3, 2), np.int64)), torch.cuda.CUDAGraph()

    def load_kernels(self, batch: Batch) -> None:
        """Compiling or loading them is start-up, like an import, and no part of the first epoch."""
        self.model.loss(batch.to(self.device)).backward()
        self.optimizer.zero_grad()

    def step(self, arrays: Any) -> Tensor:
        """Trains on `Sequences.arrays`. The loss that it returns holds until the next step."""
        needs = padding.needs(arrays)
        if outgrown := (needs > self.frame.room).any():
            self._make_room(needs)
        block, views, sent = next(self.blocks)
        sent.synchronize()
        padding.fill(arrays, views)
        self.block.copy_(block, non_blocking=True)
        sent.record()
        if outgrown:
            return self._record()
        self.graph.replay()
        return self.loss

    def _make_room(self, needs: np.ndarray) -> None:
        room = (needs * SPARE).astype(np.int64)
        room[0, 0] = 2 * needs[0, 0]  # added students are then no longer than real ones can be
        self.frame = padding.Frame(np.maximum(room, self.frame.room))
        self.block = torch.empty(self.frame.size, dtype=torch.uint8, device=self.device)
        pinned = torch.empty(AHEAD, self.frame.size, dtype=torch.uint8, pin_memory=True)
        self.blocks = cycle([(x, self.frame.arrays(x), torch.cuda.Event()) for x in pinned])

    def _record(self) -> Tensor:
        """Recording runs nothing, so the step is first taken for real."""
        self.close()
        batch, self.graph = self.frame.batch(self.block), torch.cuda.CUDAGraph()

        def descend() -> Tensor:
            loss = self.model.loss(batch)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            return loss.detach()

        with torch.cuda.stream(self.stream):
            loss = descend()
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.loss = descend()
        return loss

    def close(self) -> None:
        """A graph that is left to the garbage collector may be freed while another is recorded."""
        torch.cuda.synchronize(self.device)
        self.graph.reset()
