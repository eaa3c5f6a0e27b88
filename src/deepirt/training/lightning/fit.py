"""Fitting by gradient descent, with Lightning's Trainer."""

import logging
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from deepirt.components import build_nested
from deepirt.errors import DeepIRTError, check_count
from deepirt.models.contract import Model
from deepirt.training.lightning import callbacks, checkpoints, internals, paths
from deepirt.training.lightning.datamodule import AnswersModule
from deepirt.training.lightning.fast_module import FastModule
from deepirt.training.lightning.module import TracingModule
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task

_OURS = {  # Trainer settings that are not the user's to give, and what to do in their place
    "default_root_dir": "Name the directory with hydra.run.dir.",
    "use_distributed_sampler": "Batches are dealt to the ranks already.",
    "overfit_batches": "Use +trainer.limit_train_batches.",
}
_BANNERS = (
    "pytorch_lightning.utilities.rank_zero",
    "pytorch_lightning.accelerators.cuda",
    "lightning_fabric.utilities",
    "lightning_fabric.utilities.rank_zero",
    "lightning_utilities.core.rank_zero",
)


def check(model: Model, settings: Settings) -> None:
    """Builds all that the settings name, to refuse what is wrong."""
    check_count("trainer.max_epochs", settings.trainer.get("max_epochs"))
    for name, mend in _OURS.items():
        if name in settings.trainer:
            raise DeepIRTError(f"trainer.{name} cannot be set. {mend}")
    if settings.trainer.get("logger") is True:
        raise DeepIRTError("Choose the logger by name, as in logger=tensorboard.")
    precision = str(settings.trainer.get("precision", 32))
    if model.inputs and precision in ("64", "64-true", "16-true", "bf16-true"):
        raise DeepIRTError(
            f"{settings.model.name} takes inputs, whose types are fixed. Leave out "
            "trainer.precision, or choose a mixed one."
        )
    optimizer = settings.optimizer.build(model.parameters())
    if settings.schedule:
        scheduler = settings.schedule.scheduler.build(optimizer)
        is_plateau = isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau)
        if is_plateau and settings.schedule.interval == "step":
            raise DeepIRTError("A plateau is found by validation. Set scheduler.interval=epoch.")
    _users_callbacks(settings)
    with _contained():
        _bare_trainer(settings)


def fit(model: Model, task: Task) -> Outcome:
    settings = task.settings
    checkpoint_path = task.files.checkpoint(task.phase) if task.files else None
    checkpoint = checkpoints.resumable(checkpoint_path)
    for row in checkpoint["history"] if checkpoint else []:
        task.tracker.send(row)
    is_first_phase = task.val is not None or settings.refit_epochs is not None
    paths.accelerator(settings, say=is_first_phase)

    with _contained(), tempfile.TemporaryDirectory() as nowhere:
        users = _users_callbacks(settings)
        if task.val is None:  # nothing that watches validation could act
            users = [x for x in users if not str(getattr(x, "monitor", "")).startswith("val")]
        bare = _bare_trainer(settings)
        data = AnswersModule(task, model, bare.world_size)
        path = paths.choose(model, data, bare.strategy.root_device, users)
        data.in_runs = path.in_runs
        if is_first_phase and bare.is_global_zero:
            paths.announce(path)

        keep_best = callbacks.KeepBest()
        module = FastModule(model, task, path.step) if path.step else TracingModule(model, task)
        if checkpoint and checkpoint["finished"]:
            module.load_state_dict(checkpoint["state_dict"])
            module.on_load_checkpoint(checkpoint)
            keep_best.load_state_dict(checkpoint["callbacks"].get(keep_best.state_key, {}))
            task.tracker.record(module.history)
        else:
            # Under Slurm, Lightning resumes from any hpc_ckpt in its root, so that is the run's.
            root = task.files.lightning(task.phase) if task.files else Path(nowhere)
            every_callback = _all_callbacks(task, path, users, keep_best)
            trainer = _trainer(settings, **_arguments(task, path, root, every_callback))
            _run(trainer, module, data, checkpoint_path if checkpoint else None)

    if "precision" in settings.trainer:
        model.float()  # as it is saved, and as it predicts
    if keep_best.best:
        model.load_state_dict(keep_best.best["weights"])
    epochs = len(module.history)
    seconds = sum(row["seconds"] for row in module.history)
    return Outcome(epochs, keep_best.best.get("epoch", epochs), seconds, path=path.name)


def _users_callbacks(settings: Settings) -> list[pl.Callback]:
    found = [component.build() for component in settings.callbacks]
    found += _listed(build_nested("trainer.callbacks", settings.trainer.get("callbacks")))
    for callback in found:
        if not isinstance(callback, pl.Callback):
            raise DeepIRTError(
                f"{callback!r} is no pytorch_lightning.Callback. Name one, as in "
                "+callbacks.mine._target_=my_module.MyCallback."
            )
    return found


def _all_callbacks(
    task: Task, path: paths.Path, users: list[pl.Callback], keep_best: callbacks.KeepBest
) -> list[pl.Callback]:
    settings = task.settings
    found: list[pl.Callback] = [callbacks.RecordHistory(task.tracker)]
    if settings.average:
        found.append(callbacks.MovingAverage(settings.average))
    found += users
    if task.val is not None:
        found.append(keep_best)
        found.append(_Patience("val_loss", settings.min_delta, settings.patience, strict=False))
    if task.files and settings.trainer.get("enable_checkpointing", True):
        found.append(checkpoints.LastEpoch(task.files.checkpoint(task.phase)))
    has_bar = any(isinstance(callback, pl.callbacks.ProgressBar) for callback in users)
    if settings.shows_progress and callbacks.ProgressBar.is_watched() and not has_bar:
        found.append(callbacks.ProgressBar(path.in_runs))
    return found


class _Patience(EarlyStopping):
    """A class of its own, so that Lightning keeps its state apart from a user's EarlyStopping's."""


def _arguments(task: Task, path: paths.Path, root: Path, found: list[Any]) -> dict[str, Any]:
    """The Trainer's arguments that follow from the job, with the callbacks `found`."""
    settings = task.settings
    named = settings.trainer.get("logger")
    loggers = task.tracker.lightning_loggers() + _listed(build_nested("trainer.logger", named))
    if settings.spans_processes and not loggers:  # only the first rank has the run's logger
        loggers = [DummyLogger()]
    arguments: dict[str, Any] = {
        "callbacks": found,
        "logger": loggers if loggers and named is not False else False,
        "default_root_dir": root,
        "enable_checkpointing": any(isinstance(x, pl.callbacks.Checkpoint) for x in found),
        "enable_progress_bar": any(isinstance(x, pl.callbacks.ProgressBar) for x in found),
    }
    if task.val is None:
        arguments |= {"max_epochs": task.epochs, "min_epochs": None, "limit_val_batches": 0}
    if path.step:
        arguments["gradient_clip_val"] = None  # the optimizer clips
    return arguments


def _trainer(settings: Settings, **arguments: Any) -> pl.Trainer:
    given = {name: x for name, x in settings.trainer.items() if name not in arguments}
    given = {"enable_model_summary": False} | build_nested("trainer", given) | arguments
    given["accelerator"] = paths.accelerator(settings)
    given["plugins"] = [checkpoints.AtomicCheckpoints(), *_listed(given.get("plugins"))]
    try:
        trainer = pl.Trainer(**given, use_distributed_sampler=False)
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise DeepIRTError(f"Lightning refuses the trainer settings: {error}") from error
    if not internals.starts_scripts(trainer):
        raise DeepIRTError("Several devices need trainer=ddp, from a script or the command line.")
    return trainer


def _bare_trainer(settings: Settings) -> pl.Trainer:
    """Enough to learn what Lightning makes of the settings, and which devices it would use."""
    return _trainer(settings, logger=False, enable_checkpointing=False, callbacks=[])


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list):
        return value
    return [value] if value else []


def _run(trainer: pl.Trainer, module: TracingModule, data: AnswersModule, resume: Any) -> None:
    try:
        with internals.interruptible():
            trainer.fit(module, datamodule=data, ckpt_path=resume)
    except MisconfigurationException as error:
        raise DeepIRTError(f"Lightning refuses the settings: {error}") from error
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        if trainer.world_size == 1 or not re.search("gloo|nccl|connection", cause, re.IGNORECASE):
            raise
        internals.end_other_ranks(trainer)
        raise DeepIRTError(_between_ranks(cause, data.task)) from error
    finally:
        if isinstance(module, FastModule):
            module.close()


def _between_ranks(cause: str, task: Task) -> str:
    if re.search("(closed|reset) by (remote )?peer|broken pipe|process exited", cause, re.I):
        resume = f" with hydra.run.dir={task.files.folder}" if task.files else ""
        return (
            f"Another process of this run has stopped ({cause[:200]}). Any checkpoint is whole: "
            f"repeat the command{resume} to go on."
        )
    return (
        f"The processes of this run cannot communicate: {cause[:400]} Check the network settings, "
        "such as GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME."
    )


@contextmanager
def _contained() -> Iterator[None]:
    """Hides Lightning's banners and its advice, which is meant for those who call it directly.
    Also puts back `deterministic`, which a Trainer sets for the whole process."""
    levels = {name: logging.getLogger(name).level for name in _BANNERS}
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    for name in levels:
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            theirs = r"pytorch_lightning|lightning_fabric|torchmetrics|deepirt\.training\.lightning"
            warnings.filterwarnings("ignore", module=theirs)
            yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
        if torch.are_deterministic_algorithms_enabled() != was_deterministic:
            torch.use_deterministic_algorithms(was_deterministic, warn_only=only_warned)
