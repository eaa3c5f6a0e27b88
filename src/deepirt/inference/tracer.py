"""A trained model, as users hold it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepirt import files
from deepirt.data import source as data_source
from deepirt.data.log import Log
from deepirt.data.readers import OPTIONS, Answers, read_log
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.inference import fitted, knowledge, scores, storage
from deepirt.inference.committee import Committee, Outputs
from deepirt.inference.live import Student, Tutor

MAX_STATES = 100_000_000  # rows of a knowledge table held in memory


@dataclass(repr=False, eq=False)
class Tracer:
    committee: Committee
    name: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)  # what metrics.json holds
    config: dict[str, Any] = field(default_factory=dict)  # the resolved config that trained it
    data: dict[str, Any] = field(default_factory=dict)  # the log's checksum, counts and split
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each epoch

    def __repr__(self) -> str:
        part = next((part for part in ("test", "val") if part in self.metrics), None)
        scored = f", {part} {scores.in_words(self.metrics[part])}" if part else ""
        caveat = f". {self.metrics['caveat']}" if "caveat" in self.metrics else ""
        return f"<Tracer {self.name}{scored}{caveat}>"

    def __getstate__(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)}

    def read(self, source: Answers | None, **options: Any) -> Log:
        """Reads new answers as the run's own were read, where that fits. None gives its own."""
        if source is None:
            return data_source.reload(self.config.get("data", {}), self.data)
        given = {k: v for k, v in self.config.get("data", {}).items() if k in OPTIONS}
        given |= {k: f["path"] for k, f in self.data.get("files", {}).items() if k in OPTIONS}
        given["columns"] = {k: v for k, v in given.get("columns", {}).items() if v is not None}
        given = {k: v for k, v in given.items() if v not in (None, "auto", {})}
        if not given or _is_log(source):
            return read_log(source, **options)
        try:
            log = read_log(source, **given | options)
        except DeepIRTError:
            with suppress(DeepIRTError):
                return read_log(source, **options)
            raise
        if not log.correct.any():  # the run's pass mark may have met plain ones and zeros
            with suppress(DeepIRTError):
                return read_log(source, **options)
        return log

    def held_out(self, log: Log) -> Part | None:
        """If `log` is the run's own: its test answers, or else its validation answers, if any."""
        if log.checksum != self.data.get("checksum"):
            return Part.of(log)
        if log.test_from is None and self.data["own_test"]:
            return None  # the same answers without their split: none is known to be held out
        parts = data_source.split(log, self.config["data"])
        unused = not self.config["refit"] and self.config["refit_epochs"] is None
        return parts.test if len(parts.test) else parts.val if unused else None

    def unseen(self, log: Log) -> str:
        """A sentence on the answers whose question the model never met, if there are any."""
        vocabulary = self.committee.vocabulary
        strange = np.array([not any(own for *_, own in vocabulary.bag(q)) for q in log.questions])
        if not (count := np.count_nonzero(strange[log.question])):
            return ""
        kind = "items" if vocabulary.item_tags else "skills"
        return (
            f"{count:,} of {len(log):,} answers are on {kind} that training never met, and are "
            "predicted from similar ones."
        )

    def logits(self, log: Log, part: Part) -> np.ndarray:
        return self.committee.logits(self.committee.encode(log), part)

    def score(self, source: Answers | None = None, **options: Any) -> dict[str, Any]:
        """AUC, accuracy, loss and RMSE over every answer, or with no source, the held-out ones."""
        log = self.read(source, **options)
        part = self.held_out(log) if source is None else Part.of(log)
        if part is None:
            raise DeepIRTError(
                "This model was trained on all of its log. Name new answers to score."
            )
        return scores.score(self.logits(log, part), part.take(log.correct))

    def predictions(self, log: Log, rows: int = 1 << 20) -> Iterator[pd.DataFrame]:
        """`predict`, so many rows at a time, indexed by the source's rows."""
        stream = self.committee.stream(self.committee.encode(log), Part.of(log))
        outputs, order = (
            Outputs.join([found for _, found in stream]),
            log.row.argsort(kind="stable"),
        )
        for chosen in np.split(order, range(rows, len(order), rows)):
            found = outputs.map(lambda x: x[chosen]).columns()  # noqa: B023
            yield log.frame(chosen).assign(**found).set_axis(log.row[chosen].astype(np.int64))

    def predict(self, source: Answers, **options: Any) -> pd.DataFrame:
        """Each answer, in the source's order, with what the model expected before it."""
        log = self.read(source, **options)
        frame = next(self.predictions(log, len(log)))
        return (
            frame.set_axis(source.index[frame.index]) if isinstance(source, pd.DataFrame) else frame
        )

    def knowledge(
        self,
        source: Answers | None = None,
        students: Iterable[Any] | None = None,
        every_step: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """A row for each student and skill, after their last answer or after every one."""
        log, vocabulary = self.read(source, **options).only(students), self.committee.vocabulary
        size = len(log if every_step else log.students) * len(vocabulary.skills or vocabulary.items)
        if size > MAX_STATES:
            raise DeepIRTError(
                f"That table would have {size:,} rows, past the limit of {MAX_STATES:,}. Choose "
                "students, or write it to a file with `deepirt knowledge`."
            )
        return pd.concat(knowledge.tables(self.committee, log, every_step), ignore_index=True)

    def items(self) -> pd.DataFrame:
        """Each training item's answers, difficulty, and chance for a new student."""
        return fitted.items(self.committee)

    def skills(self) -> pd.DataFrame:
        """As `items`, for skills; BKT adds init, learn, guess and slip."""
        return fitted.skills(self.committee)

    @cached_property
    def _tutor(self) -> Tutor:
        return Tutor(self.committee)

    def student(
        self, history: Answers | None = None, state: bytes | str | PathLike[str] | None = None
    ) -> Student:
        """A live student: fresh, from a saved `state`, after a `history`, or both in that order."""
        student = Student(self._tutor)
        if state is not None:
            student._restore(state)
        if history is not None and not (isinstance(history, pd.DataFrame) and history.empty):
            student._replay(self.read(history))
        return student

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes all that `deepirt.load` needs, and no student's id or answer."""
        folder, about = Path(folder).expanduser(), self.__getstate__()
        storage.save(folder, about.pop("committee"), about)
        files.write_json(folder / "metrics.json", self.metrics)

    @staticmethod
    def load(folder: str | PathLike[str]) -> "Tracer":
        committee, about = storage.load(Path(folder).expanduser())
        try:
            return Tracer(committee, **about)
        except TypeError as error:
            raise DeepIRTError(f"{folder} is damaged ({error}). Copy it again.") from error


def _is_log(source: Any) -> bool:
    """Whether it came from `deepirt.read`, and so needs no options."""
    if not isinstance(source, pd.DataFrame):
        return isinstance(source, Log)
    named = {"student", "skills", "correct"} <= set(source)
    return named and len(source) > 0 and isinstance(source["skills"].iloc[0], tuple)
