"""The DataModule: ragged batches, shuffled by the seed and the epoch alone."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pytorch_lightning as pl

from deepirt.data.batches import Batch
from deepirt.data.splits import Part
from deepirt.inference.committee import STEPS, Committee
from deepirt.models.contract import Model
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
    trainer: pl.Trainer

    def __init__(self, task: Task, model: Model, in_runs: bool) -> None:
        super().__init__()
        self.task, self.in_runs = task, in_runs
        self.students_at_once = Committee([model]).students_at_once
        self.windows = task.train.windows(task.config["data"]["window"])
        self.count = -(-len(self.windows) // task.config["data"]["batch_size"])
        self.run = (
            min(-(-self.count // RUNS), LONGEST_RUN) if task.config["average"] else LONGEST_RUN
        )

    def epoch(self, number: int) -> list[Part]:
        rng = np.random.default_rng([self.task.config["seed"], number])
        shuffled = self.windows[rng.permutation(len(self.windows))]
        # Equal batches: a last one of a single window would take a step as long as any other.
        bounds = [len(shuffled) * n // self.count for n in range(self.count + 1)]
        return [shuffled[start:stop] for start, stop in pairwise(bounds)]

    def train_dataloader(self) -> Batches:
        """Batches, or if `in_runs`, lists of the windows for a run of batches."""
        starts = range(0, self.count, self.run if self.in_runs else 1)

        def make() -> Iterator[Batch | list[Part]]:
            parts = self.epoch(self.trainer.current_epoch)
            for at in starts:
                yield parts[at : at + self.run] if self.in_runs else self.task.data.batch(parts[at])

        return Batches(len(starts), make)

    def val_dataloader(self) -> Any:
        chunks = self.task.val.chunks(STEPS, self.students_at_once) if self.task.val else []
        return Batches(
            len(chunks), lambda: ((self.task.data.batch(c), c.counted()) for c in chunks)
        )
