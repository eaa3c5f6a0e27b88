"""A trained model, as users hold it."""

from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepirt import files
from deepirt.data.log import Log
from deepirt.data.readers import Answers, read_log
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.inference import scores, storage
from deepirt.inference.committee import Committee, Outputs


@dataclass(repr=False, eq=False)
class Tracer:
    committee: Committee
    name: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)  # what metrics.json holds
    config: dict[str, Any] = field(default_factory=dict)  # the resolved config that trained it
    data: dict[str, Any] = field(default_factory=dict)  # the log's checksum, counts and split
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each epoch
    skill_names: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        part = next((part for part in ("test", "val") if part in self.metrics), None)
        scored = f", {part} {scores.in_words(self.metrics[part])}" if part else ""
        return f"<Tracer {self.name}{scored}>"

    def read(self, source: Answers, **options: Any) -> Log:
        """Reads new answers for this model."""
        return read_log(source, **options)

    def outputs(self, log: Log) -> Outputs:
        stream = self.committee.stream(self.committee.encode(log), Part.of(log))
        return Outputs.join([outputs for _, outputs in stream])

    def score(self, source: Answers, **options: Any) -> dict[str, Any]:
        """AUC, accuracy, loss and RMSE over every answer."""
        log = self.read(source, **options)
        stream = self.committee.stream(self.committee.encode(log), Part.of(log))
        return scores.score(np.concatenate([found.logit for _, found in stream]), log.correct)

    def predict(self, source: Answers, **options: Any) -> pd.DataFrame:
        """Each answer, in the source's order, with what the model expected before it."""
        log = self.read(source, **options)
        order = np.argsort(log.row, kind="stable")
        frame = log.frame(order).assign(**columns(self.outputs(log).map(lambda x: x[order])))
        rows = log.row[order]
        frame.index = source.index[rows] if isinstance(source, pd.DataFrame) else pd.Index(rows)
        return frame

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes all that `deepirt.load` needs, and no student's id or answer."""
        folder = Path(folder).expanduser()
        about = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "committee"}
        storage.save(folder, self.committee, about)
        files.write_json(folder / "metrics.json", self.metrics)

    @staticmethod
    def load(folder: str | PathLike[str]) -> "Tracer":
        committee, about = storage.load(Path(folder).expanduser())
        try:
            return Tracer(committee, **about)
        except TypeError as error:
            raise DeepIRTError(f"{folder} is damaged ({error}). Copy it again.") from error


def columns(outputs: Outputs) -> dict[str, Any]:
    named = list(outputs._asdict().items())[1:]
    known = {name: x.astype(np.float64) for name, x in named if x is not None}
    return {"p_correct": scores.sigmoid(outputs.logit), **known}
