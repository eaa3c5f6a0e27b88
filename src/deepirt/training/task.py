"""What a way of fitting is given, and what it gives back.

A way of fitting is a function `(model, task, **options) -> Outcome`, named by `model.fit._target_`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from deepirt import files
from deepirt.data.batches import Sequences
from deepirt.data.log import Log
from deepirt.data.splits import Part

STUDENTS = "students.parquet"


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

    def solved(self, seconds: float, loss: float, **more: Any) -> "Outcome":
        """Records a fit that has no epochs as a single one."""
        self.record([{"phase": self.phase, "epoch": 1, "train_loss": loss, "seconds": seconds}])
        return Outcome(1, 1, seconds, **more)

    def save_students(self, values: dict[str, Any]) -> None:
        """Training students' own parameters. They name people, so they stay out of the model."""
        if self.folder:
            ids = [self.log.students[s] for s in self.log.student_of(self.train.start)]
            with files.replacing(self.folder / STUDENTS) as scratch:
                pd.DataFrame({"student": ids, **values}).to_parquet(scratch)

    @property
    def phase(self) -> str:
        return "refit" if self.val is None else "fit"


@dataclass(frozen=True)
class Outcome:
    epochs: int
    best_epoch: int
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)  # added to metrics.json
    caveat: str = ""  # to be shown wherever the scores appear
