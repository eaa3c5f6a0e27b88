"""The callbacks that every fit has: Lightning's own where it has one."""

import math
import sys
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import TQDMProgressBar, WeightAveraging
from pytorch_lightning.callbacks.progress.tqdm_progress import Tqdm
from torch import Tensor

from deepirt.training.lightning import internals
from deepirt.training.tracking import Tracker


class MovingAverage(WeightAveraging):
    """An exponential moving average of the weights over about `epochs`, corrected for its early
    bias as Adam's moments are. It is updated after each run of batches."""

    def __init__(self, epochs: float) -> None:
        super().__init__(use_buffers=False, multi_avg_fn=self._average)
        self.epochs = epochs
        self.decay = 0.0  # for each update

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self.decay = math.exp(-1 / (self.epochs * trainer.datamodule.runs))

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *batch: Any) -> None:
        if pl_module.steps % trainer.datamodule.run_length == 0:
            self._update(trainer, pl_module)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._update(trainer, pl_module)
        super().on_validation_epoch_start(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._update(trainer, pl_module)

    def _update(self, trainer: Any, pl_module: Any) -> None:
        """Does nothing if no step has been taken since the last time."""
        super().on_train_batch_end(trainer, pl_module, None, None, 0)

    @torch.no_grad()
    def _average(self, averages: list[Tensor], weights: list[Tensor], count: Tensor) -> None:
        share = (1 - self.decay) / (1 - self.decay ** (int(count) + 1))
        for average, weight in zip(averages, weights, strict=True):
            average.lerp_(weight.to(average.dtype), share)


class KeepBest(pl.Callback):
    """The weights of the lowest validation loss. Unlike ModelCheckpoint's, they need no disk, and
    are part of the one checkpoint that a run resumes from."""

    def __init__(self) -> None:
        self.best: dict[str, Any] = {}  # loss, epoch and weights

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        # Now, while any moving average stands in for the weights.
        self.validated = {name: x.clone() for name, x in pl_module.model.state_dict().items()}

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        loss = pl_module.scores["val_loss"]
        if loss < self.best.get("loss", math.inf):
            epoch = trainer.current_epoch + 1
            self.best = {"loss": loss, "epoch": epoch, "weights": self.validated}
        del self.validated

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict


class RecordHistory(pl.Callback):
    """Writes each epoch's row once its checkpoint is safe, so that no row is ever taken back."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if pl_module.history:  # the run may have begun on a path that counts steps elsewhere
            internals.set_global_step(trainer, pl_module.history[-1]["step"])

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if pl_module.history:
            self.tracker.record(pl_module.history)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self.on_train_epoch_start(trainer, pl_module)


class ProgressBar(TQDMProgressBar):
    """One line beside the errors, which leaves nothing behind."""

    def __init__(self, in_runs: bool) -> None:
        super().__init__(refresh_rate=1 if in_runs else 20)

    @staticmethod
    def is_watched() -> bool:
        """A log file would keep every redrawing."""
        return sys.stderr.isatty() or "ipykernel" in sys.modules

    def init_train_tqdm(self) -> Tqdm:
        return Tqdm(disable=self.is_disabled, leave=False, bar_format=self.BAR_FORMAT)

    def on_train_epoch_start(self, trainer: Any, *more: Any) -> None:
        super().on_train_epoch_start(trainer, *more)
        epoch = trainer.current_epoch + 1  # as history.csv counts them
        self.train_progress_bar.set_description(f"{trainer.lightning_module.phase}, epoch {epoch}")

    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)

    def get_metrics(self, trainer: Any, pl_module: Any) -> dict[str, Any]:
        return {name: x for name, x in trainer.progress_bar_metrics.items() if name == "val_auc"}
