"""What a way of fitting is given, and what it gives back.

A way of fitting is a function `(model, task, **options) -> Outcome`, named by `model.fit._target_`.
Its module may have a `check(model, settings, **options)`, which refuses wrong options early.
"""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from deepirt import files
from deepirt.data.batches import Sequences
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.run_files import RunFiles
from deepirt.training.settings import Settings
from deepirt.training.tracking import Tracker


@dataclass(frozen=True)
class Outcome:
    epochs: int
    best_epoch: int
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)  # added to metrics.json
    caveat: str = ""  # to be shown wherever the scores appear
    path: str = "solver"  # how the steps were taken


@dataclass(frozen=True)
class Task:
    log: Log
    data: Sequences
    train: Part
    val: Part | None  # None in a refit, which runs for `epochs`
    epochs: int | None
    settings: Settings
    tracker: Tracker = field(default_factory=Tracker)
    files: RunFiles | None = None  # None where nothing is to be written
    # What `Model.prepare` gave for each answer; `data.with_columns` puts it into batches.
    prepared: dict[str, Any] = field(default_factory=dict)

    @property
    def phase(self) -> str:
        return "refit" if self.val is None else "fit"

    def solved(self, seconds: float, loss: float, **more: Any) -> Outcome:
        """Records a fit that has no epochs as a single one. `more` are fields of the outcome."""
        row = {"phase": self.phase, "epoch": 1, "train_loss": loss, "seconds": seconds}
        self.tracker.record([row])
        self.tracker.send(row)
        return Outcome(1, 1, seconds, **more)

    def save_students(self, values: dict[str, Any]) -> None:
        """Training students' own parameters. They name people, so they stay out of the model."""
        if self.files:
            ids = [self.log.students[s] for s in self.log.student_of(self.train.start)]
            with files.replacing(self.files.students) as scratch:
                pd.DataFrame({"student": ids, **values}).to_parquet(scratch)
