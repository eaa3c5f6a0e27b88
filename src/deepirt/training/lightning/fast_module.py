"""The LightningModule with a `FastStep` in place of autograd and Lightning's optimizer step.

Lightning spends longer on a batch than a memory model does. So unless a setting or a callback needs
to see each one, it hands over a run of them at a time.
"""

from collections.abc import Callable
from typing import Any

import torch

from deepirt.fast.step import FastStep
from deepirt.models.contract import Model
from deepirt.training.lightning import internals
from deepirt.training.lightning.module import TracingModule
from deepirt.training.task import Task


class FastModule(TracingModule):
    def __init__(self, model: Model, task: Task, make_step: Callable[..., FastStep]) -> None:
        super().__init__(model, task)
        self.automatic_optimization = False
        self.make_step = make_step
        self.fast_step: FastStep | None = None

    def on_train_start(self) -> None:
        data = self.trainer.datamodule.training_data  # type: ignore[attr-defined]
        self.fast_step = self.make_step(self.model, self.trainer.optimizers[0], data)

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        assert self.fast_step is not None
        windows = self.trainer.datamodule.windows_of(batch_idx)  # type: ignore[attr-defined]
        scheduler = self.lr_schedulers()
        summed: Any = 0.0
        for loss in self.fast_step.take(windows):
            summed = summed + loss
            self.lr_scheduler_step(scheduler, None)
        self.loss_sum = self.loss_sum + summed
        self.steps += len(windows)
        internals.set_global_step(self.trainer, self.global_step + len(windows))
        return torch.as_tensor(summed / len(windows))

    def close(self) -> None:
        if self.fast_step:
            self.fast_step.close()
