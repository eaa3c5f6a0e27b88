"""The DataModule: ragged batches, shuffled by the seed and the epoch alone."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pytorch_lightning as pl

from deepirt.data.batches import Batch
from deepirt.data.log import offsets_of
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.inference.committee import STEPS, Committee
from deepirt.models.contract import Model
from deepirt.ops.runtime.launch import own_students
from deepirt.training.task import Task

RUNS, LONGEST_RUN = 8, 100  # runs of batches in an epoch, and batches in a run


class Batches:
    def __init__(self, count: int, make: Callable[[], Iterator[Any]]) -> None:
        self.count, self.make = count, make

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return self.make()


class AnswersModule(pl.LightningDataModule):
    """Every rank gets as many batches as every other, and about as many answers."""

    trainer: pl.Trainer

    def __init__(self, task: Task, model: Model, ranks: int, in_runs: bool) -> None:
        super().__init__()
        self.task, self.ranks, self.in_runs = task, ranks, in_runs
        self.students_at_once = Committee([model]).students_at_once
        self.windows = task.train.windows(task.config["data"]["window"])
        size, batch_size = len(self.windows), task.config["data"]["batch_size"]
        if size < ranks:
            raise DeepIRTError(f"{size} training windows cannot feed {ranks} devices. Use fewer.")
        self.count = min(-(-size // (batch_size * ranks)), size // ranks)
        self.run = (
            min(-(-self.count // RUNS), LONGEST_RUN) if task.config["average"] else LONGEST_RUN
        )

    def epoch(self, number: int, rank: int) -> list[Part]:
        rng = np.random.default_rng([self.task.config["seed"], number])
        shuffled = self.windows[rng.permutation(len(self.windows))]
        # Equal batches: a last one of a single window would take a step as long as any other.
        bounds = [len(shuffled) * n // self.count for n in range(self.count + 1)]
        parts = [shuffled[start:stop] for start, stop in pairwise(bounds)]
        if self.ranks == 1:
            return parts
        return [
            part[np.sort(own_students(offsets_of(part.stop - part.start), rank, self.ranks))]
            for part in parts
        ]

    def train_dataloader(self) -> Batches:
        """Batches, or if `in_runs`, lists of the windows for a run of batches."""
        starts = range(0, self.count, self.run if self.in_runs else 1)

        def make() -> Iterator[Batch | list[Part]]:
            parts = self.epoch(self.trainer.current_epoch, self.trainer.global_rank)
            for at in starts:
                yield parts[at : at + self.run] if self.in_runs else self.task.data.batch(parts[at])

        return Batches(len(starts), make)

    def val_dataloader(self) -> Any:
        """Whole students, each on one rank. A rank with too few gets an idle batch."""
        val = self.task.val or self.task.train[:0]
        chunks = val.chunks(min(STEPS, val.size // self.ranks + 1), self.students_at_once)
        idle = Part(val.start[:1], val.start[:1] + 1, val.start[:1] + 1)
        own = (chunks + [idle] * (-len(chunks) % self.ranks))[
            self.trainer.global_rank :: self.ranks
        ]
        return Batches(len(own), lambda: ((self.task.data.batch(c), c.counted()) for c in own))
