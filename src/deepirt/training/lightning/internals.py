"""All that reaches into Lightning's and torch's private parts.

pyproject.toml holds Lightning to one minor version for their sake; tests/training covers each.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pytorch_lightning as pl
from pytorch_lightning.strategies.launchers import _SubprocessScriptLauncher
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def set_global_step(trainer: pl.Trainer, steps: int) -> None:
    """Lightning counts only the steps that it takes itself, apart for each kind of optimization."""
    loop = trainer.fit_loop.epoch_loop
    automatic = loop.automatic_optimization.optim_progress.optimizer.step
    for progress in automatic, loop.manual_optimization.optim_step_progress:
        progress.total.ready = steps
        progress.total.completed = steps
    loop._batches_that_stepped = steps - 1  # the loggers' step, which Lightning then raises by one


def starts_scripts(trainer: pl.Trainer) -> bool:
    """Whether other ranks, if there are any, run the script afresh and are not forked from it."""
    launcher = trainer.strategy.launcher
    return launcher is None or isinstance(launcher, _SubprocessScriptLauncher)


def end_other_ranks(trainer: pl.Trainer) -> None:
    """Lightning looks for a dead rank every five seconds, and then kills this process too, which
    may be before it has said why. With none left to watch, it lets this one end by itself."""
    launcher = trainer.strategy.launcher
    if isinstance(launcher, _SubprocessScriptLauncher):
        while launcher.procs:
            launcher.procs.pop().kill()


def hide_from_ddp(module: nn.Module, names: list[str]) -> None:
    """DistributedDataParallel then neither broadcasts nor reduces these parameters and buffers."""
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(module, names)


@contextmanager
def interruptible() -> Iterator[None]:
    """Undoes Lightning's answer to Ctrl-C and SIGTERM: it ignores Ctrl-C from then on, and exits,
    which would end a notebook."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        if handler and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None
