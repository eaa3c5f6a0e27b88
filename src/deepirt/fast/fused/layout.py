"""What the fused steps share: the flat weights, the batches, and the scratch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.batches import Sequences
from deepirt.data.collate import distinct
from deepirt.data.parts import Part
from deepirt.ops.adam import Gradient, sum_by_tag
from deepirt.ops.memory_step.arrays import Projection, Steps, Table, Weight
from deepirt.ops.runtime.launch import array, assign_students, count_parts
from deepirt.ops.runtime.simd import LANES, matrix

ROW = 256  # the flat weights are rows this long, which the optimizer shares among threads
GROUP = 100_000  # answers that are batched together, while the vocabulary's arrays are in cache


class TableBags(NamedTuple):
    """A batch's `Bags` for one embedding table. Entry e is row tag[e], which is rows[place[e]]."""

    tag: ndarray  # [entries]
    share: ndarray  # [entries]
    offsets: ndarray  # [bags + 1]
    place: ndarray  # [entries]
    rows: ndarray  # the distinct tags

    def gradient_of_rows(self, d_bags: ndarray) -> ndarray:
        return sum_by_tag(d_bags, self.share, self.offsets, self.place, len(self.rows))


class FusedBatch(NamedTuple):
    steps: Steps
    bags: list[TableBags]  # the questions', and the answers' if they have a table


def whole_vectors(width: int) -> int:
    return math.ceil(width / LANES) * LANES


class Fused(ABC):
    """Holds a copy of a model's small weights in one flat tensor, and shares its embedding tables.

    shapes: of the layers that lie one after another in `flat`.
    tables: the model's embeddings. Table n is projected through layer n.
    work: multiply-adds for each step.
    """

    pairs: list[tuple[Tensor, Tensor]]  # each of the model's small weights, and its place in `flat`

    def __init__(
        self, shapes: list[tuple[int, int]], tables: list[nn.Parameter], work: int
    ) -> None:
        self.shapes = shapes
        self.tables = tables
        self.work = work
        size = sum(rows * columns for rows, columns in shapes)
        self.flat = nn.Parameter(torch.zeros(size // ROW + 1, ROW))
        self.layers = [layer[0] for layer in self._split(array(self.flat), 1)]
        self.embeddings = [array(table) for table in tables]
        self._d_flat = np.zeros(self.flat.shape, np.float32)
        self._d_layers = [layer[0] for layer in self._split(self._d_flat, 1)]
        self._places = np.full(len(tables[-1]), -1, np.int32)  # scratch for `distinct`
        self._scratch: dict[str, ndarray] = {}
        self._threads = 0
        self.weights: list[Weight] = []  # each layer, with every thread's gradient of it

    @abstractmethod
    def gradients(self, batch: FusedBatch) -> tuple[float, list[Gradient]]:
        """A batch's mean loss, and its gradients, which hold until the next call."""

    def parameters(self) -> list[nn.Parameter]:
        """What the optimizer updates."""
        return [self.flat, *self.tables]

    def load(self) -> None:
        """Copies the model's weights into `flat`."""
        for weight, copy in self.pairs:
            copy.copy_(weight.detach())

    def store(self) -> None:
        """Copies `flat` into the model's weights."""
        for weight, copy in self.pairs:
            weight.detach().copy_(copy)

    def batches(self, data: Sequences, parts: list[Part]) -> Iterator[FusedBatch]:
        """One batch for each part of the data, in order."""
        size = max(GROUP // parts[0].size, 1)
        for at in range(0, len(parts), size):
            yield from [self._batch(data, part) for part in parts[at : at + size]]

    def _batch(self, data: Sequences, part: Part) -> FusedBatch:
        lengths = part.stop - part.start
        threads = count_parts(int(lengths.sum()) * self.work)
        order, bounds = assign_students(lengths, threads)
        steps, questions, answers = data.arrays(part[order])
        offsets, question, answer, correct = steps
        bags = []
        for tag, share, _, bag_offsets in [questions, answers][: len(self.tables)]:
            place = tag.copy()
            rows = distinct(place, self._places)
            bags.append(TableBags(tag, share, bag_offsets, place, rows))
        return FusedBatch(Steps(question, answer, correct, offsets, bounds), bags)

    def begin(self, batch: FusedBatch) -> int:
        """Makes room for each thread's gradients, and returns how many threads there are."""
        threads = len(batch.steps.bounds) - 1
        if threads != self._threads:
            self._threads = threads
            gradients = self._split(np.empty(threads * self.flat.numel(), np.float32), threads)
            self.weights = list(map(Weight, self.layers, gradients))
        return threads

    def projection(self, n: int, bags: TableBags) -> Projection:
        """The bags, on their way through table n and layer n."""
        embeddings = self.embeddings[n]
        layer, d_layers = self.weights[n]
        x = self._matrix(f"input {n}", len(bags.offsets) - 1, embeddings.shape[1])
        return Projection(embeddings, bags.tag, bags.share, bags.offsets, x, layer, d_layers)

    def table(self, name: str, rows: int, width: int) -> Table:
        """Room for a table, and for each thread's gradient of it."""
        copies = self._threads + 1
        room = self._matrix(name, copies * rows, width).reshape(copies, rows, -1)
        return Table(room[0], room[1:], np.empty((self._threads, rows), bool))

    def flat_gradient(self) -> Gradient:
        """The threads' gradients of the layers, summed."""
        for weight, summed in zip(self.weights, self._d_layers, strict=True):
            np.add.reduce(weight.gradients, out=summed)
        return Gradient(self.flat, self._d_flat, None)

    def _matrix(self, name: str, rows: int, width: int) -> ndarray:
        """Kept between steps: fresh pages would cost more than the arithmetic."""
        if name not in self._scratch or len(self._scratch[name]) < rows:
            self._scratch[name] = matrix(rows * 9 // 8, width)
        return self._scratch[name][:rows]

    def _split(self, flat: ndarray, copies: int) -> list[ndarray]:
        """Views of the layers, each as [copies, rows, columns]."""
        layers = []
        start = 0
        for rows, columns in self.shapes:
            stop = start + copies * rows * columns
            layers.append(flat.ravel()[start:stop].reshape(copies, rows, columns))
            start = stop
        return layers
