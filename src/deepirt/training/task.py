"""What a way of fitting is given, and what it gives back.

A way of fitting is a function `(model, task, **options) -> Outcome`, named by `model.fit._target_`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deepirt.data.batches import Sequences
from deepirt.data.log import Log
from deepirt.data.splits import Part


@dataclass(frozen=True)
class Task:
    log: Log
    data: Sequences
    train: Part
    val: Part | None  # None in a refit, which runs for `epochs`
    epochs: int | None
    config: dict[str, Any]
    record: Callable[[list[dict[str, Any]]], None]  # takes the rows of all epochs so far
    folder: Path | None  # the run directory

    @property
    def phase(self) -> str:
        return "refit" if self.val is None else "fit"


@dataclass(frozen=True)
class Outcome:
    epochs: int
    best_epoch: int
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)  # added to metrics.json
