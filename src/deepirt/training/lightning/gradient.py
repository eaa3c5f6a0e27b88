"""Fitting by gradient descent, with Lightning's Trainer."""

import io
import logging
import pickle
import pkgutil
import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import CheckpointIO
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.strategies.launchers import _SubprocessScriptLauncher
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from deepirt import files
from deepirt.errors import DeepIRTError, check_count, check_number
from deepirt.models.contract import Model
from deepirt.training.adam import make_adam
from deepirt.training.lightning.datamodule import AnswersModule
from deepirt.training.lightning.module import TracingModule, make_optimizer
from deepirt.training.task import Outcome, Task

# Trainer settings that do not need to see each step.
_BY_EPOCH = {"accelerator", "devices", "min_epochs", "max_epochs", "check_val_every_n_epoch"}
_BY_EPOCH |= {"gradient_clip_val", "num_sanity_val_steps", "enable_progress_bar"}


class AtomicCheckpoints(CheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, buffer := io.BytesIO())
        files.write(Path(path), buffer.getvalue())

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: Any = None) -> Any:
        try:
            return torch.load(path, "cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise DeepIRTError(f"{path} is damaged. Delete it to train from the start.") from error

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides Lightning's banners and its advice, which is meant for those who call it directly."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fab|torchmetrics")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _own_determinism() -> Iterator[None]:
    """A Trainer sets `trainer.deterministic` for the whole process, and for good."""
    strict = torch.are_deterministic_algorithms_enabled()
    lenient = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        yield
    finally:
        if torch.are_deterministic_algorithms_enabled() != strict:
            torch.use_deterministic_algorithms(strict, warn_only=lenient)


def _trainer(**options: Any) -> pl.Trainer:
    gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    if options.get("accelerator") in ("gpu", "cuda") and not gpu:
        raise DeepIRTError(
            "trainer=gpu needs a GPU, and torch finds none. Use trainer=cpu, or install a CUDA "
            "build of torch."
        )
    check_count("trainer.max_epochs", options.get("max_epochs"))
    ours: dict[str, Any] = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
    }
    ours |= {"enable_progress_bar": False, "use_distributed_sampler": False}
    try:
        trainer = pl.Trainer(**options | ours, plugins=[AtomicCheckpoints()])
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise DeepIRTError(f"Lightning refuses the trainer settings: {error}") from error
    launcher = trainer.strategy.launcher
    if launcher and not isinstance(launcher, _SubprocessScriptLauncher):
        raise DeepIRTError("Several devices need trainer=ddp, from a script or the command line.")
    return trainer


@_own_determinism()
def check(model: Model, config: dict[str, Any]) -> None:
    check_number("average", config["average"])
    with _quiet():
        _trainer(**config["trainer"])
    try:
        make_optimizer(model, **config["optimizer"])
    except DeepIRTError:
        raise
    except (TypeError, ValueError, ImportError, AttributeError) as error:
        raise DeepIRTError(f"The optimizer settings are wrong: {error}") from error


@_own_determinism()
def fit(model: Model, task: Task) -> Outcome:
    options = dict(task.config["trainer"])
    if task.val is None:
        options |= {"max_epochs": task.epochs, "limit_val_batches": 0}
    with _quiet():
        trainer = _trainer(**options)
        runs_on = _takes_runs(trainer, model, task.config)
        if runs_on:
            trainer.gradient_clip_val = None  # the optimizer clips
    module = TracingModule(model, task, runs_on)
    data = AnswersModule(task, model, trainer.world_size, bool(runs_on))
    checkpoint = task.folder / f"{task.phase}.ckpt" if task.folder else None
    if checkpoint and checkpoint.exists():
        module.record = AtomicCheckpoints().load_checkpoint(checkpoint)["record"]
        task.record(module.record["history"])
    else:
        checkpoint = None
    if not module.record["done"]:
        if runs_on == "cpu":
            _load_kernels(module, data)
        with _quiet():
            _run(trainer, module, data, checkpoint)
    if module.record["best"]:
        model.load_state_dict(module.record["best"])
    history = module.record["history"]
    return Outcome(len(history), module.record["best_epoch"], sum(r["seconds"] for r in history))


def _takes_runs(trainer: pl.Trainer, model: Model, config: dict[str, Any]) -> str | None:
    """The kind of device, if the module can step runs of batches on it."""
    kind = trainer.strategy.root_device.type
    able = (
        (kind == "cpu" or (kind == "cuda" and model.replayable() and find_spec("triton")))
        and isinstance(trainer.strategy, SingleDeviceStrategy)
        and config["trainer"].keys() <= _BY_EPOCH
        and pkgutil.resolve_name(config["optimizer"]["_target_"]) is make_adam
    )
    return kind if able else None


def _load_kernels(module: TracingModule, data: AnswersModule) -> None:
    """Compiling or loading them is start-up, like an import, and no part of the first epoch."""
    still: Any = make_adam((module.fused or module.model).parameters(), lr=0)
    module.configure_optimizers()
    still.descend(next(module.gradients([data.windows[:32]], still))[1])
    still.zero_grad()
    with torch.no_grad():
        module.model(data.task.data.batch(data.windows[:32]))


def _run(trainer: pl.Trainer, module: TracingModule, data: AnswersModule, resume: Any) -> None:
    interrupt = signal.getsignal(signal.SIGINT)
    try:
        trainer.fit(module, datamodule=data, ckpt_path=resume)
    except SystemExit:  # Lightning's answer to Ctrl-C and SIGTERM, which would end a notebook
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        if trainer.world_size > 1 and re.search("gloo|nccl|connection", str(error), re.IGNORECASE):
            raise DeepIRTError(
                "Another process of this run has stopped. The last checkpoint is whole: repeat the "
                f"command with hydra.run.dir={module.task.folder} to go on."
            ) from error
        raise
    finally:
        module.close()
        if threading.current_thread() is threading.main_thread() and interrupt:
            signal.signal(signal.SIGINT, interrupt)
