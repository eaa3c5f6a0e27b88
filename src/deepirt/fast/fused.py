"""Memory models' weights, laid out for the kernels in `ops.memory_step` and `ops.monotone_step`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.batches import Sequences, distinct
from deepirt.data.splits import Part
from deepirt.ops import memory_step
from deepirt.ops.adam import Gradient, sum_by_tag
from deepirt.ops.memory_step import monotone as monotone_step
from deepirt.ops.runtime.launch import array, count_parts, deal
from deepirt.ops.runtime.simd import LANES, matrix

ROW = 256  # the flat weights are rows this long, which the optimizer shares among threads
GROUP = 100_000  # answers that are batched together, while the vocabulary's arrays are in cache
Gradients = list[Gradient]


class Side(NamedTuple):
    """A batch's `Bags` for one table. Entry e is the row tag[e], which is rows[place[e]]."""

    tag: ndarray
    share: ndarray
    offsets: ndarray
    place: ndarray
    rows: ndarray

    def gradient(self, d_bags: ndarray) -> ndarray:
        return sum_by_tag(d_bags, self.share, self.offsets, self.place, len(self.rows))


class Dealt(NamedTuple):
    """A batch with its students in the order of their threads."""

    steps: tuple[ndarray, ...]  # question, answer, correct, offsets, and each thread's students
    sides: list[Side]


def _whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


class Fused:
    """Holds a copy of a model's small weights in one flat tensor, and shares its tables.

    A checkpoint has the optimizer's state in that layout, so it must not depend on the CPU.
    """

    pairs: list[tuple[Tensor, Tensor]]  # each of the model's weights, and its copy
    widths: list[int]  # of the table that each embedding is projected to
    work: int  # multiply-adds for each step

    def __init__(self, shapes: list[tuple[int, int]], tables: list[nn.Parameter]) -> None:
        self.shapes, self.tables = shapes, tables
        self.flat = nn.Parameter(torch.zeros(sum(a * b for a, b in shapes) // ROW + 1, ROW))
        self.layers = [layer[0] for layer in self._split(array(self.flat), 1)]
        self.d_flat = np.zeros(self.flat.shape, np.float32)
        self.d_summed = [layer[0] for layer in self._split(self.d_flat, 1)]
        self.arrays, self.places = list(map(array, tables)), np.full(len(tables[-1]), -1, np.int32)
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

    def batches(self, data: Sequences, parts: list[Part]) -> Iterator[Dealt]:
        size = max(GROUP // parts[0].size, 1)
        for at in range(0, len(parts), size):
            yield from [self._deal(data, part) for part in parts[at : at + size]]

    def _deal(self, data: Sequences, part: Part) -> Dealt:
        lengths, sides = part.stop - part.start, []
        order, students = deal(lengths, count_parts(int(lengths.sum()) * self.work))
        (offsets, *steps), *bags = data.arrays(part[order])
        for tag, share, _, bounds in bags[: len(self.tables)]:
            place = tag.copy()
            sides.append(Side(tag, share, bounds, place, distinct(place, self.places)))
        return Dealt((*steps, offsets, students), sides)

    def begin(self, batch: Dealt) -> int:
        """Makes room for each thread's gradients, and returns how many threads there are."""
        if (parts := len(batch.steps[-1]) - 1) != self.parts:
            self.parts, self.d_parts = parts, np.empty(parts * self.flat.numel(), np.float32)
            self.d_layers = self._split(self.d_parts, parts)
        return parts

    def scratch(self, name: str, rows: int, width: int) -> ndarray:
        """Kept between steps: fresh pages would cost more than the arithmetic."""
        if name not in self._scratch or len(self._scratch[name]) < rows:
            self._scratch[name] = matrix(rows * 9 // 8, width)
        return self._scratch[name][:rows]

    def projection(self, side: int, rows: int) -> tuple[ndarray, ...]:
        """Room for a layer's input, and for its output as a `table`."""
        x = self.scratch(f"x{side}", rows, self.shapes[side][0] - 1)
        return x, *self.table(f"y{side}", rows, self.widths[side])

    def table(self, name: str, rows: int, width: int) -> tuple[ndarray, ...]:
        """Room for a table, each part's gradient of it, and the rows that each part uses."""
        found = self.scratch(name, (self.parts + 1) * rows, width).reshape(self.parts + 1, rows, -1)
        return found[0], found[1:], np.empty((self.parts, rows), bool)

    def end(self) -> Gradients:
        for d_layer, summed in zip(self.d_layers, self.d_summed, strict=True):
            np.add.reduce(d_layer, out=summed)
        return [Gradient(self.flat, self.d_flat, None)]


class FusedMemory(Fused):
    def __init__(self, model: Any) -> None:
        memory, head = model.backbone, model.head
        (_, slots, d_v), (d_k, features) = memory.first.shape, head.from_key.shape
        self.slots, self.work = slots, d_v * (4 * slots + features)
        shapes = [
            (d_k + 1, slots + 1 + features),
            (d_v + 1, 2 * d_v),
            (slots, d_v),
            (d_v + 2, features),
        ]
        self.widths = [slots + 1 + features, 2 * _whole_vectors(d_v)]
        super().__init__(shapes, [model.keys.weight, memory.values.weight])
        key, value, first, out = map(torch.from_numpy, self.layers)
        self.pairs = [
            (memory.keys, key[:-1, :slots]),
            (head.from_key, key[:-1, slots + 1 :]),
            (head.bias, key[-1, slots + 1 :]),
            (memory.erase.weight, value[:-1, :d_v]),
            (memory.erase.bias, value[-1, :d_v]),
            (memory.add.weight, value[:-1, d_v:]),
            (memory.add.bias, value[-1, d_v:]),
            (memory.first, first[None]),
            (head.from_read, out[:-2]),
            (head.readout, out[-2]),
            (head.readout_bias, out[-1, :1]),
        ]
        self.form = np.array([1, 0, 0, 1], np.float32)
        if hasattr(head, "difficulty_weight"):
            self.form[:3] = head.scale, head.ability_tanh, 1
            self.pairs.append((head.difficulty_weight, key[:-1, slots]))
            self.pairs.append((head.difficulty_bias, key[-1:, slots]))

    def gradients(self, batch: Dealt) -> tuple[float, Gradients]:
        """A batch's mean loss, and the gradients as the optimizer takes them."""
        parts, forward, back = self.begin(batch), [], []
        for n, side in enumerate(batch.sides):
            (x, y, *d_y), layer = self.projection(n, len(side.offsets) - 1), self.layers[n]
            forward.append((self.arrays[n], *side[:3], layer, x, y))
            back.append((layer, x, y, *d_y, self.d_layers[n]))
        (_, _, asked, *d_asked, _), (_, _, gates, *d_gates, _) = back
        given, losses = (asked, gates, *self.layers[2:], *batch.steps, self.form), np.empty(parts)
        memory_step.make_tables(parts, *forward[0], *forward[1], self.slots)
        memory_step.follow_students(parts, *given, *d_asked, *d_gates, *self.d_layers[2:], losses)
        memory_step.tables_back(parts, *back[0], *back[1], self.slots)
        found = self.end()
        for table, side, (_, d_x, *_) in zip(self.tables, batch.sides, back, strict=True):
            found.append(Gradient(table, side.gradient(d_x), side.rows))
        return losses.sum(), found


class FusedMonotone(Fused):
    def __init__(self, model: Any) -> None:
        (slots, features, d, _), d_k = model.sizes, model.keys.weight.shape[1]
        self.slots, self.work = slots, d * (4 * slots + features)
        gates = self.masked = slots + 1 + features
        self.widths = [gates + 2 * d]
        super().__init__([(d_k + 1, *self.widths), (d + 2, features)], [model.keys.weight])
        layer, out = map(torch.from_numpy, self.layers)
        self.pairs = [
            (model.from_read, out[:-2]),
            (model.readout, out[-2]),
            (model.easiness, out[-1, :1]),
        ]
        for weights, rows in (model.layer.weight, layer[:-1]), (model.layer.bias, layer[-1]):
            pieces = zip(
                weights.detach().split(model.sizes, -1),
                [0, slots + 1, gates, gates + d],
                strict=True,
            )
            self.pairs += [(own, rows[..., at : at + own.shape[-1]]) for own, at in pieces]
        self.first, self.form = (
            np.zeros((slots, d), np.float32),
            np.array([1, 0, 1, 0], np.float32),
        )
        self.difficulty_scale = float(model.difficulty_scale)
        self.per_answer = array(model.shrink.per_answer)
        self.prior = array(model.shrink.precisions), len(model.vocabulary.item_tags)

    def gradients(self, batch: Dealt) -> tuple[float, Gradients]:
        (question, _, correct, *students), (side,) = batch
        parts, (layer, head), keys = self.begin(batch), self.layers, self.arrays[0]
        x, asked, *d_asked = self.projection(0, len(side.offsets) - 1)
        gates, *d_gates = self.table("gates", 2 * len(x), 2 * _whole_vectors(self.first.shape[1]))
        signs, (d_layer, d_head), losses = np.sign(head), self.d_layers, np.empty(parts)
        layer[0, : self.masked] = 0
        signs[-1] = 1  # the last row is the bias, which may be negative
        head, answer = head * signs, 2 * question + correct.astype(np.int64)
        given = asked, gates, self.first, head, question, answer, correct, *students, self.form
        d_first, readout = np.empty((parts, *self.first.shape), np.float32), head[-2:-1]
        monotone_step.make_tables(
            parts,
            keys,
            *side[:3],
            layer,
            x,
            asked,
            gates,
            readout,
            self.slots,
            self.difficulty_scale,
        )
        memory_step.follow_students(parts, *given, *d_asked, *d_gates, d_first, d_head, losses)
        back = layer, x, asked, *d_asked, d_layer, gates, *d_gates
        monotone_step.tables_back(parts, *back, readout, d_head, self.slots, self.difficulty_scale)
        d_head *= signs
        d_layer[:, 0, : self.masked] = 0
        d_rows, shares = (
            side.gradient(x),
            monotone_step.shares_of_prior(question, *side[2:], self.per_answer),
        )
        monotone_step.shrink(parts, keys, *self.prior, shares, side.rows, d_rows, losses)
        return losses.sum(), [*self.end(), Gradient(self.tables[0], d_rows, side.rows)]
