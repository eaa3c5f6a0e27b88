"""The LightningModule: trains any model, validates it, and keeps its best epoch.

Lightning spends longer on a step than a memory model does. So on one device, unless a trainer
setting needs to see each step, it hands over a run of batches at a time and they are stepped here.
"""

import math
import pkgutil
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor
from tqdm import tqdm

from deepirt.data.batches import Batch
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.fast.replay import Replay
from deepirt.models.contract import Model
from deepirt.training.adam import Adam
from deepirt.training.adam_gpu import GpuAdam
from deepirt.training.lightning.average import Average
from deepirt.training.lightning.exchange import Exchange, long_tables
from deepirt.training.lightning.metrics import Validation
from deepirt.training.task import Task

BAR = "{desc}{percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt} batches [{elapsed}{postfix}]"


class TracingModule(pl.LightningModule):
    def __init__(self, model: Model, task: Task, runs_on: str | None) -> None:
        """`runs_on` is the kind of device that takes runs of batches, if any does."""
        super().__init__()
        self.model, self.task = model.train(), task
        self.automatic_optimization = not runs_on
        self.fused = model.fused() if runs_on == "cpu" else None
        self.replay: Replay | None = None
        self.exchange: Exchange | None = None
        self.by_rows = True  # whether the strategy takes a gradient for some of a table's rows
        self.validation = Validation(int((task.val.stop - task.val.start).sum()) if task.val else 0)
        self.record: dict[str, Any] = {"history": [], "best_epoch": 0, "best": {}, "done": False}
        self.average = Average(model, task.config["average"])

    def setup(self, stage: str) -> None:
        if type(self.trainer.strategy) is DDPStrategy and Exchange.suits(self.model):
            self.exchange = Exchange(self)
        self.by_rows = self.trainer.world_size == 1 or self.exchange is not None

    def teardown(self, stage: str) -> None:
        if self.exchange:
            torch.distributed.destroy_process_group(self.exchange.hosts)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = make_optimizer(self.fused or self.model, **self.task.config["optimizer"])
        if isinstance(optimizer, Adam | GpuAdam):
            optimizer.max_norm = self.task.config["trainer"]["gradient_clip_val"] or math.inf
        for table in long_tables(self.model):
            table.sparse = self.by_rows and isinstance(optimizer, Adam | GpuAdam)
        return optimizer

    def on_after_backward(self) -> None:
        wrapper: Any = self.trainer.strategy.model
        if self.exchange and wrapper.require_backward_grad_sync:  # not while gradients accumulate
            self.exchange.average()

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        clips = isinstance(optimizer, Adam | GpuAdam) and gradient_clip_algorithm in (None, "norm")
        if not clips:
            optimizer.max_norm = math.inf
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if isinstance(batch, Batch):
            return batch.to(device)
        if isinstance(batch, list):
            return batch
        answers, counted = batch
        return answers.to(device), torch.from_numpy(counted).to(device, non_blocking=True)

    def on_train_epoch_start(self) -> None:
        # Seeded by epoch, so that a resumed run draws what an unbroken one would.
        keys = [self.task.config["seed"], self.current_epoch, self.global_rank]
        torch.manual_seed(np.random.SeedSequence(keys).generate_state(1)[0])
        self.loss_sum, self.steps, self.averaged = 0.0, 0, 0
        self.row: dict[str, Any] = {"phase": self.task.phase, "epoch": self.current_epoch + 1}
        self.bar.set_description(f"{self.task.phase}, epoch {self.row['epoch']}", refresh=False)
        self.bar.n, self.bar.total = 0, self.trainer.datamodule.count  # type: ignore[attr-defined]
        self.bar.last_print_n = 0
        self.started = time.perf_counter()
        if self.exchange:
            self.exchange.share_weights()

    def on_train_start(self) -> None:
        shown = self.task.config["trainer"]["enable_progress_bar"] and self.trainer.is_global_zero
        every = 0.1 if sys.stderr.isatty() else 5.0  # seconds: a log file keeps each redrawing
        self.bar = tqdm(
            disable=not shown, leave=False, delay=0.5, mininterval=every, bar_format=BAR
        )
        if self.device.type == "cuda" and not self.automatic_optimization:
            self.replay = Replay(self.model, self.trainer.optimizers[0])
            self.replay.load_kernels(self.task.data.batch(self.trainer.datamodule.windows[:2]))  # type: ignore[attr-defined]

    def training_step(self, batch: Batch | list[Part], batch_idx: int) -> Tensor | None:
        if isinstance(batch, Batch):
            loss = self.model.loss(batch)
            self._count(loss.detach())  # read at the epoch's end: a GPU is never waited for
            return loss
        if self.replay:
            for part in batch:
                self._count(self.replay.step(self.task.data.arrays(part)))
            return None
        optimizer: Any = self.trainer.optimizers[0]
        if self.fused:
            self.fused.load()
        for loss, gradients in self.gradients(batch, optimizer):
            optimizer.descend(gradients)
            self._count(loss)
        if self.fused:
            self.fused.store()
        return None

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        if self.steps % data.run == 0 or self.steps == data.count:
            self.average.update(self.record, (self.steps - self.averaged) / data.count)
            self.averaged = self.steps

    def on_validation_start(self) -> None:
        self.average.swap(self.record)

    def on_validation_end(self) -> None:
        self.average.swap(self.record)

    def gradients(self, parts: list[Part], optimizer: Adam) -> Iterator[tuple[Any, Any]]:
        """Each batch's loss and gradients, at the weights as they are when it is asked for."""
        if self.fused:
            yield from map(self.fused.gradients, self.fused.batches(self.task.data, parts))
            return
        for part in parts:
            optimizer.zero_grad()
            loss = self.model.loss(self.task.data.batch(part))
            loss.backward()
            yield loss.item(), optimizer.gradients()

    def _count(self, loss: Any) -> None:
        self.loss_sum, self.steps = self.loss_sum + loss, self.steps + 1
        self.bar.update()

    def validation_step(self, batch: tuple[Batch, Tensor], batch_idx: int) -> None:
        answers, counted = batch
        self.validation.update(self.model(answers).logit, answers.correct, counted)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self.row |= self.validation.compute()
        self.validation.reset()

    def on_train_epoch_end(self) -> None:
        row, record = self.row, self.record
        mean = torch.as_tensor(self.loss_sum / self.steps, dtype=torch.float32, device=self.device)
        row["train_loss"] = self.trainer.strategy.reduce(mean).item()
        if not math.isfinite(row["train_loss"] + row.get("val_loss", 0)):
            raise DeepIRTError(
                f"The loss stopped being finite in epoch {row['epoch']}. Lower optimizer.lr, or "
                "set trainer.gradient_clip_val."
            )
        earlier = [past["val_loss"] for past in record["history"] if "val_loss" in past]
        if not earlier or row.get("val_loss", math.inf) < min(earlier):
            record["best_epoch"] = row["epoch"]
            kept = self.model.state_dict() | record.get("average", {})
            record["best"] = {name: x.clone() for name, x in kept.items()}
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
        if self.replay:
            self.replay.close()


def make_optimizer(model: Any, _target_: str, **options: Any) -> torch.optim.Optimizer:
    return pkgutil.resolve_name(_target_)(model.parameters(), **options)
