"""Memory models' weights, laid out for the kernels in `ops.memory_step` and `ops.monotone_step`."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.batches import Sequences
from deepirt.data.splits import Part
from deepirt.models.heads import IrtHead
from deepirt.ops import memory_step, monotone_step
from deepirt.ops.adam import sum_by_tag
from deepirt.ops.launch import array, count_parts, deal
from deepirt.ops.simd import LANES, matrix

ROW = 256  # the flat weights are rows this long, which the optimizer shares among threads
Gradients = list[tuple[Tensor, ndarray, ndarray | None]]


def _whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


class Fused:
    """Holds a copy of a model's small weights in one flat tensor, and shares its tables."""

    pairs: list[tuple[Tensor, Tensor]]  # each of the model's weights, and its copy
    work: int  # multiply-adds for each step

    def __init__(self, shapes: list[tuple[int, int]], tables: list[nn.Parameter]) -> None:
        self.shapes, self.tables = shapes, tables
        self.flat = nn.Parameter(torch.zeros(sum(a * b for a, b in shapes) // ROW + 1, ROW))
        self.layers = [layer[0] for layer in self._split(array(self.flat), 1)]
        self.d_flat = np.zeros(self.flat.shape, np.float32)
        self.d_summed = [layer[0] for layer in self._split(self.d_flat, 1)]
        self.arrays, self.places = list(map(array, tables)), np.full(len(tables[-1]), -1)
        self.parts, self._scratch = 0, dict[str, ndarray]()

    def parameters(self) -> list[nn.Parameter]:
        return [self.flat, *self.tables]

    def load(self) -> None:
        for weight, copy in self.pairs:
            copy.copy_(weight.detach())

    def store(self) -> None:
        for weight, copy in self.pairs:
            weight.detach().copy_(copy)

    def _split(self, flat: ndarray, copies: int) -> list[ndarray]:
        """The layers, each as [copies, rows, columns]."""
        pieces = np.split(flat.ravel(), copies * np.cumsum([a * b for a, b in self.shapes]))
        return [x.reshape(copies, *shape) for x, shape in zip(pieces, self.shapes, strict=False)]

    def begin(self, data: Sequences, part: Part) -> tuple[Any, ndarray]:
        """`Sequences.arrays` with the students in the order of their threads, and their bounds."""
        lengths = part.stop - part.start
        if (parts := count_parts(int(lengths.sum()) * self.work)) != self.parts:
            self.parts, self.d_parts = parts, np.empty(parts * self.flat.numel(), np.float32)
            self.d_layers = self._split(self.d_parts, parts)
        order, students = deal(lengths, parts)
        return data.arrays(part[order]), students

    def scratch(self, name: str, rows: int, width: int) -> ndarray:
        """Kept between steps: fresh pages would cost more than the arithmetic."""
        if name not in self._scratch or len(self._scratch[name]) < rows:
            self._scratch[name] = matrix(rows * 9 // 8, width)
        return self._scratch[name][:rows]

    def projection(self, side: int, rows: int) -> tuple[ndarray, ...]:
        """Room for a layer's input, its output as a `table`, and the input's gradient."""
        inputs, outputs = self.shapes[side]
        x, y = self.scratch(f"x{side}", 2 * rows, inputs - 1), self.table(f"y{side}", rows, outputs)
        return x[:rows], *y, x[rows:]

    def table(self, name: str, rows: int, width: int) -> tuple[ndarray, ...]:
        """Room for a table, each part's gradient of it, and the rows that each part uses."""
        found = self.scratch(name, (self.parts + 1) * rows, width).reshape(self.parts + 1, rows, -1)
        return found[0], found[1:], np.empty((self.parts, rows), bool)

    def end(self) -> Gradients:
        for d_layer, summed in zip(self.d_layers, self.d_summed, strict=True):
            np.add.reduce(d_layer, out=summed)
        return [(self.flat, self.d_flat, None)]


class FusedMemory(Fused):
    def __init__(self, model: Any) -> None:
        memory, head = model.backbone, model.head
        (_, slots, d_v), (d_k, features) = memory.first.shape, head.from_key.shape
        wide, self.slots, self.work = _whole_vectors(d_v), slots, d_v * (4 * slots + features)
        shapes = [
            (d_k + 1, slots + 1 + features),
            (d_v + 1, 2 * wide),
            (slots, wide),
            (d_v + 2, features),
        ]
        super().__init__(shapes, [model.keys.weight, memory.values.weight])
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
        self.form = np.array(
            [head.scale, head.ability_tanh, isinstance(head, IrtHead), 1], np.float32
        )
        if isinstance(head, IrtHead):
            self.pairs.append((head.difficulty_weight, key[:-1, slots]))
            self.pairs.append((head.difficulty_bias, key[-1:, slots]))

    def gradients(self, data: Sequences, part: Part) -> tuple[float, Gradients]:
        """A batch's mean loss, and the gradients as the optimizer takes them."""
        ((offsets, question, answer, correct), *bags), students = self.begin(data, part)
        parts, forward, back, losses = self.parts, [], [], np.empty(self.parts)
        for side, (tag, share, _, bounds) in enumerate(bags):
            (x, y, *d_y, d_x), layer = self.projection(side, len(bounds) - 1), self.layers[side]
            forward.append((self.arrays[side], tag, share, bounds, layer, x, y))
            back.append((layer, x, y, *d_y, self.d_layers[side], d_x))
        (_, _, asked, *d_asked, _, _), (_, _, gates, *d_gates, _, _) = back
        steps = question, answer, correct, offsets, students
        given = asked, gates, *self.layers[2:], *steps, self.form
        memory_step.make_tables(parts, *forward[0], *forward[1], self.slots)
        memory_step.follow_students(parts, *given, *d_asked, *d_gates, *self.d_layers[2:], losses)
        memory_step.tables_back(parts, *back[0], *back[1], self.slots)
        found = self.end()
        for table, (*_, d_x), bag in zip(self.tables, back, forward, strict=True):
            d_rows, rows = sum_by_tag(d_x, *bag[1:4], self.places)
            found.append((table, d_rows, rows))
        return losses.sum(), found


class FusedMonotone(Fused):
    def __init__(self, model: Any) -> None:
        (slots, features, d, _), d_k = model.sizes, model.keys.weight.shape[1]
        wide, self.slots, self.work = _whole_vectors(d), slots, d * (4 * slots + features)
        gates = self.masked = slots + 1 + features
        super().__init__([(d_k + 1, gates + 2 * wide), (d + 2, features)], [model.keys.weight])
        layer, out = map(torch.from_numpy, self.layers)
        self.pairs = [
            (model.from_read, out[:-2]),
            (model.readout, out[-2]),
            (model.easiness, out[-1, :1]),
        ]
        for weights, rows in (model.layer.weight, layer[:-1]), (model.layer.bias, layer[-1]):
            pieces = zip(
                weights.detach().split(model.sizes, -1),
                [0, slots + 1, gates, gates + wide],
                strict=True,
            )
            self.pairs += [(own, rows[..., at : at + own.shape[-1]]) for own, at in pieces]
        self.first, self.form = (
            np.zeros((slots, wide), np.float32),
            np.array([1, 0, 1, 0], np.float32),
        )
        self.prior: Any = tuple(
            map(array, (model.shrink.per_answer, model.shrink.kind, model.shrink.precisions))
        )

    def gradients(self, data: Sequences, part: Part) -> tuple[float, Gradients]:
        batch, students = self.begin(data, part)
        (offsets, question, _, correct), (tag, share, _, bounds), _ = batch
        parts, (layer, head), keys = self.parts, self.layers, self.arrays[0]
        x, asked, *d_asked, d_x = self.projection(0, len(bounds) - 1)
        gates, *d_gates = self.table("gates", 2 * len(x), 2 * self.first.shape[1])
        signs, (d_layer, d_head), losses = np.sign(head), self.d_layers, np.empty(parts)
        layer[0, : self.masked] = 0
        signs[-1] = 1  # the last row is the bias, which may be negative
        head, answer = head * signs, 2 * question + correct.astype(np.int64)
        steps = question, answer, correct, offsets, students
        given = asked, gates, self.first, head, *steps, self.form
        d_first = np.empty((parts, *self.first.shape), np.float32)
        monotone_step.make_tables(
            parts, keys, tag, share, bounds, layer, x, asked, gates, head[-2:-1], self.slots
        )
        memory_step.follow_students(parts, *given, *d_asked, *d_gates, d_first, d_head, losses)
        back = layer, x, asked, *d_asked, d_layer, d_x, gates, *d_gates
        monotone_step.tables_back(parts, *back, head[-2:-1], d_head, self.slots)
        d_head *= signs
        d_layer[:, 0, : self.masked] = 0
        d_rows, rows = sum_by_tag(d_x, tag, share, bounds, self.places)
        penalty = monotone_step.shrink(keys, self.prior, question, (tag, bounds), rows, d_rows)
        return losses.sum() + penalty, [*self.end(), (self.tables[0], d_rows, rows)]
