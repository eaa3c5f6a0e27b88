"""The LightningModule: trains any model, validates it, and keeps its best epoch."""

import math
import pkgutil
import time
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import MeanMetric
from torchmetrics.classification import BinaryAccuracy, BinaryAUROC
from tqdm.auto import tqdm

from deepirt.data.batches import Batch
from deepirt.errors import DeepIRTError
from deepirt.models.contract import Model
from deepirt.models.layers import TagEmbedding
from deepirt.training.adam import Adam
from deepirt.training.task import Task

LAZY_ROWS = 10_000  # a longer table is updated only in the rows that a batch uses


class TracingModule(pl.LightningModule):
    def __init__(self, model: Model, task: Task, progress: bool) -> None:
        super().__init__()
        self.model, self.task, self.progress = model.train(), task, progress
        self.val_auc = BinaryAUROC(validate_args=False)
        self.val_accuracy = BinaryAccuracy(validate_args=False)
        self.val_loss = MeanMetric(nan_strategy="disable")
        self.record: dict[str, Any] = {"history": [], "best_epoch": 0, "best": {}, "done": False}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = make_optimizer(self.model, **self.task.config["optimizer"])
        for table in self.model.modules():
            if isinstance(table, TagEmbedding):
                table.sparse = isinstance(optimizer, Adam) and len(table.weight) > LAZY_ROWS
        return optimizer

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if isinstance(optimizer, Adam) and gradient_clip_algorithm in (None, "norm"):
            optimizer.max_norm = gradient_clip_val or math.inf
        else:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch.to(device) if isinstance(batch, Batch) else (batch[0].to(device), batch[1])

    def on_train_epoch_start(self) -> None:
        # Seeded by epoch, so that a resumed run draws what an unbroken one would.
        keys = [self.task.config["seed"], self.current_epoch, self.global_rank]
        torch.manual_seed(np.random.SeedSequence(keys).generate_state(1)[0])
        self.losses: list[Tensor] = []
        self.row: dict[str, Any] = {"phase": self.task.phase, "epoch": self.current_epoch + 1}
        self.bar.set_description(f"{self.task.phase}, epoch {self.row['epoch']}", refresh=False)
        self.bar.reset(self.trainer.num_training_batches)
        self.started = time.perf_counter()

    def on_train_start(self) -> None:
        shown = self.progress and self.trainer.is_global_zero
        self.bar = tqdm(disable=not shown, leave=False, unit="batch")

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.model.loss(batch)
        self.losses.append(loss.detach())  # read at the epoch's end: a GPU is never waited for
        self.bar.update()
        if len(self.losses) == 1000:
            self.losses[:] = [torch.stack(self.losses).sum()]
        return loss

    def validation_step(self, batch: tuple[Batch, np.ndarray], batch_idx: int) -> None:
        answers, counted = batch
        logit, correct = self.model(answers).logit[counted].float(), answers.correct[counted]
        chance, label = logit.sigmoid(), correct.to(torch.int8)
        self.val_auc.update(chance, label)
        self.val_accuracy.update(chance, label)
        self.val_loss.update(F.binary_cross_entropy_with_logits(logit, correct), len(logit))

    def on_validation_epoch_end(self) -> None:
        for name in "val_loss", "val_auc", "val_accuracy":
            metric = getattr(self, name)
            if not self.trainer.sanity_checking:
                self.row[name] = metric.compute().item()
            metric.reset()

    def on_train_epoch_end(self) -> None:
        row, record = self.row, self.record
        total = self.trainer.strategy.reduce(torch.stack(self.losses).sum())
        row["train_loss"] = total.item() / self.trainer.num_training_batches
        if not math.isfinite(row["train_loss"] + row.get("val_loss", 0)):
            raise DeepIRTError(
                f"The loss stopped being finite in epoch {row['epoch']}. Lower optimizer.lr, or "
                "set trainer.gradient_clip_val."
            )
        earlier = [past["val_loss"] for past in record["history"] if "val_loss" in past]
        if not earlier or row.get("val_loss", math.inf) < min(earlier):
            record["best_epoch"] = row["epoch"]
            if "val_loss" in row:
                record["best"] = {name: x.clone() for name, x in self.model.state_dict().items()}
        if row["epoch"] - record["best_epoch"] >= self.task.config["patience"]:
            record["done"] = self.trainer.should_stop = True
        row["seconds"] = time.perf_counter() - self.started
        record["history"].append(row)
        if "val_auc" in row:
            self.bar.set_postfix_str(f"val AUC {row['val_auc']:.4f}", refresh=False)
        if self.task.folder:
            self.trainer.save_checkpoint(self.task.folder / f"{self.task.phase}.ckpt", False)
        if self.trainer.is_global_zero:
            self.task.record(record["history"])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = self.record

    def close(self) -> None:
        if hasattr(self, "bar"):
            self.bar.close()


def make_optimizer(model: torch.nn.Module, _target_: str, **options: Any) -> torch.optim.Optimizer:
    return pkgutil.resolve_name(_target_)(model.parameters(), **options)
