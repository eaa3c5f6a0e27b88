"""A memory model's weights, laid out for the kernels in `ops.memory_step`."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.models.heads import IrtHead
from deepirt.ops import memory_step
from deepirt.ops.adam import sum_by_tag
from deepirt.ops.launch import count_parts
from deepirt.ops.simd import LANES, matrix

ROW = 256  # the flat weights are rows this long, which the optimizer shares among threads


class FusedMemory:
    """Holds a copy of the model's small weights in one flat tensor, and shares its two tables."""

    def __init__(self, model: Any) -> None:
        memory, head = model.backbone, model.head
        (_, slots, d_v), (d_k, features) = memory.first.shape, head.from_key.shape
        wide = -(-d_v // LANES) * LANES
        self.slots, self.work = slots, d_v * (4 * slots + features)
        self.shapes = [(d_k + 1, slots + 1 + features), (d_v + 1, 2 * wide)]
        self.shapes += [(slots, wide), (d_v + 2, features)]
        self.flat = nn.Parameter(torch.zeros(sum(a * b for a, b in self.shapes) // ROW + 1, ROW))
        self.layers = [layer[0] for layer in self._split(self.flat.detach().numpy(), 1)]
        self.d_flat = np.zeros(self.flat.shape, np.float32)
        self.d_summed = self._split(self.d_flat, 1)
        self.tables = [model.keys.weight, memory.values.weight]
        self.places = np.full(len(memory.values.weight), -1)
        self.arrays = [table.detach().numpy() for table in self.tables]
        self.parts, self.scratch = 0, dict[int, Any]()

        key, value, first, out = map(torch.from_numpy, self.layers)
        self.pairs = [
            (memory.keys, key[:-1, :slots]),
            (head.from_key, key[:-1, slots + 1 :]),
            (head.bias, key[-1, slots + 1 :]),
            (memory.erase.weight, value[:-1, :d_v]),
            (memory.erase.bias, value[-1, :d_v]),
            (memory.add.weight, value[:-1, wide : wide + d_v]),
            (memory.add.bias, value[-1, wide : wide + d_v]),
            (memory.first, first[None, :, :d_v]),
            (head.from_read, out[:-2]),
            (head.readout, out[-2]),
            (head.readout_bias, out[-1, :1]),
        ]
        self.form = np.array([head.scale, head.ability_tanh, isinstance(head, IrtHead)], np.float32)
        if isinstance(head, IrtHead):
            self.pairs.append((head.difficulty_weight, key[:-1, slots]))
            self.pairs.append((head.difficulty_bias, key[-1:, slots]))

    def parameters(self) -> list[nn.Parameter]:
        return [self.flat, *self.tables]

    def load(self) -> None:
        for weight, copy in self.pairs:
            copy.copy_(weight.detach())

    def store(self) -> None:
        for weight, copy in self.pairs:
            weight.detach().copy_(copy)

    def _split(self, flat: ndarray, copies: int) -> list[ndarray]:
        """The four layers, each as [copies, rows, columns]."""
        pieces = np.split(flat.ravel(), copies * np.cumsum([a * b for a, b in self.shapes]))
        return [x.reshape(copies, *shape) for x, shape in zip(pieces, self.shapes, strict=False)]

    def _reserve(self, parts: int, rows: list[int]) -> None:
        """Scratch is kept between steps: fresh pages would cost more than the arithmetic."""
        if parts != self.parts:
            self.parts, self.room = parts, [0, 0]
            self.d_parts = np.empty(parts * self.flat.numel(), np.float32)
            self.d_layers = self._split(self.d_parts, parts)
        for side, (inputs, outputs) in enumerate(self.shapes[:2]):
            if rows[side] > self.room[side]:
                n = self.room[side] = rows[side] * 9 // 8
                y = matrix(n * (parts + 1), outputs).reshape(parts + 1, n, -1)
                self.scratch[side] = matrix(n, inputs - 1), y[0], y[1:], matrix(n, inputs - 1)

    def gradients(self, batch: Any) -> tuple[float, list[tuple[Tensor, ndarray, ndarray | None]]]:
        """The mean loss of `Sequences.arrays`, and the gradients as the optimizer takes them."""
        (offsets, question, answer, correct), *bags = batch
        parts = count_parts(len(question) * self.work)
        rows, losses = [len(bag[3]) - 1 for bag in bags], np.empty(parts)
        self._reserve(parts, rows)
        self.d_parts.fill(0)
        forward, back = [], []
        for side, (tag, share, _, bounds) in enumerate(bags):
            (x, y, d_y, d_x), n, layer = self.scratch[side], rows[side], self.layers[side]
            forward.append((self.arrays[side], tag, share, bounds, layer, x[:n], y[:n]))
            back.append((layer, x[:n], y[:n], d_y, self.d_layers[side], d_x[:n]))
        (*_, asked, d_asked, _, _), (*_, gates, d_gates, _, _) = back
        given = asked, gates, *self.layers[2:], question, answer, correct, offsets, self.form
        memory_step.make_tables(parts, *forward[0], *forward[1], self.slots)
        memory_step.follow_students(parts, *given, d_asked, d_gates, *self.d_layers[2:], losses)
        memory_step.tables_back(parts, *back[0], *back[1], self.slots)
        for d_layer, summed in zip(self.d_layers, self.d_summed, strict=True):
            np.add.reduce(d_layer, out=summed[0])
        found: list[Any] = [(self.flat, self.d_flat, None)]
        for table, (*_, d_x), bag in zip(self.tables, back, forward, strict=True):
            found.append((table, *sum_by_tag(d_x, *bag[1:4], self.places)))
        return losses.sum(), found
