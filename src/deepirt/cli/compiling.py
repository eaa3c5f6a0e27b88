"""A first run's wait for its kernels: said in one line, and shared with another core."""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from numba.core import event

from deepirt.cli import forking
from deepirt.data.batches import Sequences
from deepirt.data.examples import example_log, example_vocabulary
from deepirt.data.parts import Part
from deepirt.fast.fused_step import FUSABLE, FusedStep
from deepirt.kernels.folders import folder_for
from deepirt.models.contract import Model
from deepirt.ops.memory_step import students
from deepirt.training.adam import make_adam
from deepirt.training.settings import Settings


class _Announcer(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            print("Compiling kernels, which later runs reuse.", file=sys.stderr)
        self.said = True

    def on_end(self, _: Any) -> None:
        pass


def announced() -> AbstractContextManager[Any]:
    return event.install_listener("numba:compile", _Announcer())


def beside(settings: Settings) -> AbstractContextManager[None]:
    """If the fused step was never compiled, a copy of the process starts on it now.

    The run has its log to read, Lightning to import and other kernels to compile. By the time that
    it needs these, it finds them on disk.
    """
    has_spare_core = forking.CAN_FORK and (settings.threads or torch.get_num_threads()) > 1
    is_fused = settings.fast and settings.model.cls in FUSABLE and not settings.spans_processes
    folder = folder_for(students.__name__, students.__file__)
    is_first = folder is not None and folder.is_dir() and not any(folder.glob("*.nbc"))
    if has_spare_core and is_fused and is_first:
        return forking.meanwhile(partial(_take_a_step, settings.model.cls))
    return nullcontext()


def _take_a_step(cls: type[Model]) -> None:
    """A kernel's code follows the types of its arguments, and not their sizes."""
    model = cls(example_vocabulary("both"))
    log = example_log(model.vocabulary)
    optimizer: Any = make_adam(model.parameters())
    step = FusedStep(model, optimizer, Sequences(log, model.vocabulary))
    list(step.take([Part.of(log)]))
