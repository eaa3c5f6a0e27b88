"""The DataModule: ragged batches, shuffled by the seed and the epoch alone."""

import logging
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch

from deepirt.data.batches import Batch
from deepirt.data.log import offsets_of
from deepirt.data.parts import Part
from deepirt.data.settings import DataSettings
from deepirt.errors import DeepIRTError
from deepirt.inference.ensemble import STEPS, Ensemble
from deepirt.models.contract import Model
from deepirt.ops.runtime.launch import own_students
from deepirt.training.task import Task

LONGEST_RUN = 100  # batches
AVERAGES = 8  # updates of the weights' moving average in an epoch, at the least
# A step has a fixed cost. So the default batch grows where an epoch would otherwise take more than
# so many batches, each of fewer than so many answers.
MANY_BATCHES = 500
FEW_ANSWERS = 1000
_log = logging.getLogger(__name__)


class HeldOut(NamedTuple):
    batch: Batch
    counted: torch.Tensor  # [steps]: False for an answer that is only history


class Loader:
    """All that Lightning needs of a DataLoader, whose workers and collation would only cost."""

    def __init__(self, count: int, make: Callable[[], Iterator[Any]]) -> None:
        self.count = count
        self.make = make

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return self.make()


def count_batches(windows: Part, settings: DataSettings) -> float:
    """In an epoch."""
    if settings.batch_answers:
        return windows.size / settings.batch_answers
    batches = len(windows) / settings.batch_size
    enough = max(MANY_BATCHES, windows.size / FEW_ANSWERS)
    if batches <= enough or settings.batch_size != DataSettings.batch_size:
        return batches
    _log.info(
        f"Students have few answers, so a batch takes {len(windows) / enough:,.0f} windows in "
        f"place of {settings.batch_size}. Set data.batch_answers to choose its size."
    )
    return enough


class AnswersModule(pl.LightningDataModule):
    """Every rank gets as many batches as every other, and about as many answers.

    With `in_runs`, each of Lightning's batches is a run of ours: a list of their windows.
    """

    trainer: pl.Trainer

    def __init__(self, task: Task, model: Model, ranks: int = 1, in_runs: bool = False) -> None:
        super().__init__()
        settings = task.settings.data
        self.task = task
        self.ranks = ranks
        self.in_runs = in_runs
        self.training_data = task.data.with_columns(task.prepared)
        self.students_at_once = Ensemble([model]).students_scored_at_once
        window = settings.window or model.training_window
        self.windows = task.train.windows(window) if window else task.train
        if len(self.windows) < ranks:
            raise DeepIRTError(
                f"{len(self.windows)} training windows cannot feed {ranks} devices. Use fewer."
            )
        wanted = count_batches(self.windows, settings)
        self.steps = min(math.ceil(wanted / ranks), len(self.windows) // ranks)  # in an epoch
        # The moving average is updated after each run, on every path.
        self.run_length = LONGEST_RUN
        if task.settings.average:
            self.run_length = min(math.ceil(self.steps / AVERAGES), LONGEST_RUN)
        self.runs = math.ceil(self.steps / self.run_length)
        self._batches: list[Part] = []

    def epoch(self, number: int, rank: int) -> list[Part]:
        """Each batch's windows."""
        rng = np.random.default_rng([self.task.settings.seed, number])
        shuffled = self.windows[rng.permutation(len(self.windows))]
        batches = [shuffled[start:stop] for start, stop in pairwise(self._bounds(shuffled))]
        if self.ranks == 1:
            return batches
        lengths = (offsets_of(batch.stop - batch.start) for batch in batches)
        own = (np.sort(own_students(offsets, rank, self.ranks)) for offsets in lengths)
        return [batch[students] for batch, students in zip(batches, own, strict=True)]

    def _bounds(self, windows: Part) -> np.ndarray:
        """Of equal batches: a last one of a single window would take as long a step as any."""
        number = np.arange(self.steps + 1)
        if not self.task.settings.data.batch_answers:
            return len(windows) * number // self.steps
        offsets = offsets_of(windows.stop - windows.start)
        bounds = np.searchsorted(offsets, offsets[-1] * number // self.steps)
        # Each batch keeps a window for each rank, however long the windows beside it are.
        least = number * self.ranks
        return np.maximum.accumulate(bounds - least).clip(max=len(windows) - least[-1]) + least

    def windows_of(self, batch_idx: int) -> list[Part]:
        """The batches behind one of Lightning's, in this epoch."""
        size = self.run_length if self.in_runs else 1
        return self._batches[batch_idx * size : (batch_idx + 1) * size]

    def train_dataloader(self) -> Loader:
        count = self.runs if self.in_runs else self.steps

        def make() -> Iterator[Batch | list[Part]]:
            self._batches = self.epoch(self.trainer.current_epoch, self.trainer.global_rank)
            for batch_idx in range(count):
                windows = self.windows_of(batch_idx)
                yield windows if self.in_runs else self.training_data.batch(windows[0])

        return Loader(count, make)

    def val_dataloader(self) -> Loader:
        """Whole students, each on one rank. A rank with too few gets an idle batch."""
        val = self.task.val or self.task.train[:0]
        chunks = val.chunks(min(STEPS, val.size // self.ranks + 1), self.students_at_once)
        idle = Part(val.start[:1], val.start[:1] + 1, val.start[:1] + 1)
        chunks += [idle] * (-len(chunks) % self.ranks)
        own = chunks[self.trainer.global_rank :: self.ranks]

        def make() -> Iterator[HeldOut]:
            for chunk in own:
                batch = self.task.data.batch(chunk)._replace(needs_state=False)
                yield HeldOut(batch, torch.from_numpy(chunk.counted()))

        return Loader(len(own), make)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, HeldOut):
            return HeldOut(batch.batch.to(device), batch.counted.to(device))
        return batch.to(device) if isinstance(batch, Batch) else batch
