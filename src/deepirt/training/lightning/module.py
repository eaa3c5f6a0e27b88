"""The LightningModule, which trains and validates any model."""

import math
import time
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from deepirt.data.batches import Batch
from deepirt.errors import DeepIRTError
from deepirt.models.contract import Model
from deepirt.ops.adam.optimizer import Adam
from deepirt.ops.adam.optimizer_gpu import GpuAdam
from deepirt.training import tracking
from deepirt.training.lightning.datamodule import HeldOut
from deepirt.training.lightning.exchange import Exchange, long_tables
from deepirt.training.lightning.metrics import Validation
from deepirt.training.task import Task


class TracingModule(pl.LightningModule):
    """Logs train_loss, val_loss, val_auc, val_accuracy, lr and seconds at the end of each epoch.

    Attributes:
        model: The model that is trained.
        history: A row for each epoch so far.
    """

    def __init__(self, model: Model, task: Task) -> None:
        super().__init__()
        self.model = model.train()
        self.settings = task.settings
        self.phase = task.phase
        self.validation = Validation(int((task.val.stop - task.val.start).sum()) if task.val else 0)
        self.history: list[tracking.Row] = []
        self.exchange: Exchange | None = None

    def setup(self, stage: str) -> None:
        if type(self.trainer.strategy) is DDPStrategy and Exchange.suits(self.model):
            self.exchange = Exchange(self)

    def teardown(self, stage: str) -> None:
        if self.exchange:
            self.exchange.close()

    def configure_optimizers(self) -> Any:
        optimizer = self.settings.optimizer.build(self.model.parameters())
        # Ours can update a long table in only the rows that a batch uses.
        is_ours = isinstance(optimizer, Adam | GpuAdam)
        ranks_share_rows = self.trainer.world_size == 1 or self.exchange is not None
        for table in long_tables(self.model):
            table.sparse = is_ours and ranks_share_rows
        if is_ours and self.settings.trainer.get("gradient_clip_algorithm") in (None, "norm"):
            optimizer.max_norm = self.settings.trainer["gradient_clip_val"] or math.inf
        if not self.settings.schedule:
            return optimizer
        scheduler = {
            "scheduler": self.settings.schedule.scheduler.build(optimizer),
            "interval": self.settings.schedule.interval,
            "monitor": "train_loss",
        }
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if getattr(optimizer, "max_norm", math.inf) == math.inf:  # or else its own step clips
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Lightning would take an epoch's step after the checkpoint, and a resume would miss it."""
        if self.settings.schedule and self.settings.schedule.interval == "step":
            scheduler.step()

    def on_train_epoch_start(self) -> None:
        # Seeded by epoch, so that a resumed run draws what an unbroken one would.
        keys = [self.settings.seed, self.current_epoch, self.global_rank]
        torch.manual_seed(np.random.SeedSequence(keys).generate_state(1)[0])
        if self.exchange:
            self.exchange.share_weights()
        self.loss_sum: Any = 0.0  # read at the epoch's end, so that a GPU is never waited for
        self.steps = 0
        self.first_lr = float(self.trainer.optimizers[0].param_groups[0]["lr"])
        self.scores: dict[str, float] = {}
        self.started = time.perf_counter()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.model.loss(batch)
        self.loss_sum = self.loss_sum + loss.detach()
        self.steps += 1
        return loss

    def on_after_backward(self) -> None:
        wrapper: Any = self.trainer.strategy.model
        if self.exchange and wrapper.require_backward_grad_sync:  # not while gradients accumulate
            self.exchange.average()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        # Once an epoch, as logging takes a good part of a step. Callbacks see it as the epoch ends.
        if batch_idx + 1 == self.trainer.num_training_batches:
            self.log("train_loss", self._train_loss(), logger=False, batch_size=1)

    def validation_step(self, batch: HeldOut, batch_idx: int) -> None:
        logit = self.model(batch.batch).logit
        self.validation.update(logit, batch.batch.correct, batch.counted)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self.scores = self.validation.compute()
            self.log_dict(self.scores, logger=False, prog_bar=True)
        self.validation.reset()

    def on_train_epoch_end(self) -> None:
        row: tracking.Row = {"phase": self.phase, "epoch": self.current_epoch + 1}
        row |= {"train_loss": self._train_loss(), **self.scores}
        if not math.isfinite(row["train_loss"] + row.get("val_loss", 0)):
            raise DeepIRTError(
                f"The loss stopped being finite in epoch {row['epoch']}. Lower optimizer.lr, or "
                "set trainer.gradient_clip_val."
            )
        row["seconds"] = time.perf_counter() - self.started
        row |= {"step": self.global_step, "lr": self.first_lr}
        self.history.append(row)
        self._send(tracking.for_loggers(row))
        self._step_schedule(row)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self.trainer
        epochs = self.current_epoch + 1
        stops_early = trainer.should_stop and epochs >= (trainer.min_epochs or 0)
        has_run_out = epochs == trainer.max_epochs or self.global_step == trainer.max_steps
        checkpoint["finished"] = bool(stops_early or has_run_out)
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]

    def _send(self, figures: dict[str, float]) -> None:
        """As Lightning's LearningRateMonitor does. `self.log` takes half a millisecond for each."""
        for logger in self.loggers:
            logger.log_metrics(figures, self.global_step - 1)  # Lightning counts steps from 0
            logger.save()
        self.trainer.callback_metrics.update({name: torch.tensor(x) for name, x in figures.items()})

    def _train_loss(self) -> float:
        mean = torch.as_tensor(self.loss_sum / self.steps, dtype=torch.float32, device=self.device)
        return self.trainer.strategy.reduce(mean).item()

    def _step_schedule(self, row: tracking.Row) -> None:
        if not self.settings.schedule or self.settings.schedule.interval != "epoch":
            return
        scheduler: Any = self.lr_schedulers()
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()
        elif "val_loss" in row or self.phase == "refit":
            scheduler.step(row["val_loss" if self.phase == "fit" else "train_loss"])
