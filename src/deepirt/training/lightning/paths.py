"""Chooses the device, and how steps are taken on it. Each choice says why in one line."""

import logging
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
from pytorch_lightning import callbacks as lightning_callbacks

from deepirt.errors import DeepIRTError
from deepirt.fast import proof
from deepirt.fast.fused_step import FusedStep
from deepirt.fast.replay import Replay
from deepirt.models.contract import Model
from deepirt.ops.runtime.dispatch import triton_problem
from deepirt.training.adam import make_adam
from deepirt.training.lightning.datamodule import AnswersModule
from deepirt.training.settings import Settings

PLAIN = "plain"
# Trainer settings that a fast step can follow. Those of the second kind must see each batch.
_BY_EPOCH = {
    "accelerator",
    "benchmark",
    "callbacks",
    "check_val_every_n_epoch",
    "deterministic",
    "devices",
    "enable_checkpointing",
    "enable_model_summary",
    "enable_progress_bar",
    "gradient_clip_val",
    "limit_val_batches",
    "log_every_n_steps",
    "logger",
    "max_epochs",
    "min_epochs",
    "num_sanity_val_steps",
}
_BY_BATCH = {"limit_train_batches", "max_steps", "max_time", "min_steps", "val_check_interval"}
_BATCH_HOOKS = ("on_train_batch_start", "on_train_batch_end")
_GRADIENT_HOOKS = (
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_before_zero_grad",
)
_RESHAPING = (  # these change the optimizer or the model's layers as training goes
    lightning_callbacks.BaseFinetuning,
    lightning_callbacks.GradientAccumulationScheduler,
    lightning_callbacks.LearningRateFinder,
    lightning_callbacks.ModelPruning,
    lightning_callbacks.StochasticWeightAveraging,
)
_log = logging.getLogger(__name__)


class Path(NamedTuple):
    step: Any  # a `FastStep`'s class, or None for Lightning's own loop
    in_runs: bool = False
    why: str = ""  # why a fast step that suits the model is not taken

    @property
    def name(self) -> str:
        return self.step.path if self.step else PLAIN


def accelerator(settings: Settings, say: bool = False) -> str:
    """`auto` is CUDA where Triton really launches, and otherwise the CPU."""
    asked = settings.trainer["accelerator"]
    if asked in ("gpu", "cuda") and not torch.accelerator.is_available():
        raise DeepIRTError(
            "trainer=gpu needs a GPU, and torch finds none. Use trainer=cpu, or install a CUDA "
            "build of torch."
        )
    if asked != "auto":
        return asked
    problem = triton_problem()
    if problem and say:
        level = logging.WARNING if torch.cuda.is_available() else logging.INFO
        _log.log(level, f"Training on the CPU: {problem}.")
    return "cpu" if problem else "cuda"


def choose(model: Model, data: AnswersModule, device: torch.device, callbacks: list[Any]) -> Path:
    """`callbacks` are the user's. A fast step is chosen only once it has proved itself."""
    settings = data.task.settings
    step: Any = {"cpu": FusedStep, "cuda": Replay}.get(device.type)
    if not settings.fast or not step or not step.suits(model):
        return Path(None)
    obstacle = _obstacle(model, settings, step, callbacks)
    if obstacle:
        return Path(None, why=f"{obstacle} needs it")
    model.to(device)
    problem = proof.problem_with(lambda: step.prove(model, data.training_data, data.windows))
    if problem:
        return Path(None, why=f"the {step.path} step failed its check: {problem}")
    sees_batches = any(_overrides(callback, _BATCH_HOOKS) for callback in callbacks)
    return Path(step, in_runs=not sees_batches and _BY_BATCH.isdisjoint(settings.trainer))


def announce(path: Path) -> None:
    if path.why:
        _log.warning(f"Training on the plain loop, which is slower, as {path.why}.")


def _obstacle(model: Model, settings: Settings, step: Any, callbacks: list[Any]) -> str | None:
    """The first setting that only Lightning's own loop can follow."""
    if settings.spans_processes:
        return "trainer.devices"
    for name in settings.trainer:
        if name not in _BY_EPOCH and name not in _BY_BATCH:
            return f"trainer.{name}"
    if settings.optimizer.resolve() is not make_adam:
        return "this optimizer"
    for callback in callbacks:
        if isinstance(callback, _RESHAPING) or _overrides(callback, _GRADIENT_HOOKS):
            return f"the callback {type(callback).__name__}"
    if step is Replay and settings.schedule and settings.schedule.interval == "step":
        return "scheduler.interval=step"
    if step is FusedStep:
        for name in "dropout", "reconstruction", "waviness_l1", "waviness_l2":
            if model.arguments.get(name):
                return f"model.{name}"
        if not all(weight.requires_grad for weight in model.parameters()):
            return "a frozen weight"
    return None


def _overrides(callback: pl.Callback, hooks: tuple[str, ...]) -> bool:
    for hook in hooks:
        method = getattr(callback, hook)  # a LambdaCallback holds a plain function
        if getattr(method, "__func__", method) is not getattr(pl.Callback, hook):
            return True
    return False
