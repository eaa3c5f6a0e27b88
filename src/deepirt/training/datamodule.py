"""The DataModule: ragged batches, shuffled by the seed and the epoch alone."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytorch_lightning as pl

from deepirt.data.batches import Batch
from deepirt.inference.committee import STEPS, STUDENTS
from deepirt.training.task import Task


class Batches:
    def __init__(self, count: int, make: Callable[[], Iterator[Any]]) -> None:
        self.count, self.make = count, make

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return self.make()


class AnswersModule(pl.LightningDataModule):
    trainer: pl.Trainer

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.batch_size = task, task.config["data"]["batch_size"]
        self.windows = task.train.windows(task.config["data"]["window"])

    def train_dataloader(self) -> Batches:
        count = -(-len(self.windows) // self.batch_size)

        def make() -> Iterator[Batch]:
            rng = np.random.default_rng([self.task.config["seed"], self.trainer.current_epoch])
            # Equal batches: a last one of a single window would take a step as long as any other.
            for chosen in np.array_split(rng.permutation(len(self.windows)), count):
                yield self.task.data.batch(self.windows[chosen])

        return Batches(count, make)

    def val_dataloader(self) -> Any:
        chunks = self.task.val.chunks(STEPS, STUDENTS) if self.task.val else []
        return Batches(len(chunks), lambda: ((self.task.data.batch(c), c.counted()) for c in chunks))
