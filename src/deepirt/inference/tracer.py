"""A trained model, as users hold it."""

import html
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepirt.data import source as data_source
from deepirt.data.log import Log, Question
from deepirt.data.parts import Part
from deepirt.data.readers import OPTIONS, Answers, read_log
from deepirt.data.settings import DataSettings
from deepirt.errors import DeepIRTError
from deepirt.inference import fitted, knowledge, live, observing, scores, storage
from deepirt.inference.ensemble import Ensemble, Outputs
from deepirt.inference.item_analysis import ItemAnalysis, analyze
from deepirt.inference.live import Student
from deepirt.inference.live_model import LiveModel
from deepirt.inference.uncertainty import THRESHOLD
from deepirt.ops.runtime import crowding

MAX_STATES = 100_000_000  # rows of a knowledge table held in memory


@dataclass(repr=False, eq=False)
class Tracer:
    """A trained model or ensemble, with the record of its training.

    A method's `source` is a file, a folder or a DataFrame of answers, and its `options` are those
    of `deepirt.read`. The run's own reading settings are tried first.

    Attributes:
        ensemble: Its `models` and their `weights`. Most tracers have one.
        name: The model's name.
        metrics: What metrics.json holds.
        config: The resolved settings that trained it.
        data: The log's checksum, counts and split.
        history: A row for each epoch.
        provenance: The versions and the commit that trained it.
        item_analysis: What the training answers themselves say of each item.
    """

    ensemble: Ensemble
    name: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    item_analysis: ItemAnalysis = field(default_factory=dict)

    def __repr__(self) -> str:
        text = self.name
        part = scores.headline(self.metrics)
        if part:
            text += f", {part} {scores.in_words(self.metrics[part])}"
        if "caveat" in self.metrics:
            text += f". {self.metrics['caveat']}"
        return f"<Tracer {text}>"

    def _repr_html_(self) -> str:
        """For notebooks."""
        labels = {
            "val": "validation",
            "test": "test",
            "test_online": "test, with items learning",
            "baseline": "the items' mean rates",
        }
        rows = {label: self.metrics[part] for part, label in labels.items() if part in self.metrics}
        table = pd.DataFrame.from_dict(rows, orient="index").to_html(float_format="{:.4f}".format)
        title = html.escape(" on ".join(filter(None, [self.name, self.data.get("name")])))
        caveat = html.escape(self.metrics.get("caveat", ""))
        return f"<b>{title}</b>{table if rows else ''}<p>{caveat}</p>"

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @crowding.watched()
    def score(self, source: Answers | None = None, **options: Any) -> dict[str, Any]:
        """AUC, accuracy, loss and RMSE over every answer, or with no source, the held-out ones."""
        log = self.read(source, **options)
        part = self.held_out(log) if source is None else Part.of(log)
        if part is None:
            raise DeepIRTError(
                "This model was trained on all of its log. Name new answers to score."
            )
        return scores.score(self.logits(log, part), part.take(log.correct))

    @crowding.watched()
    def predict(self, source: Answers, **options: Any) -> pd.DataFrame:
        """Each answer, in the source's order, with what the model expected before it.

        Adds `p_correct`, and `ability`, `difficulty` or `mastery` where the model has them.
        `unknown` marks the rows of which the model knows neither the item nor a skill.
        """
        log = self.read(source, **options)
        frame = next(self.predictions(log, len(log)))
        if isinstance(source, pd.DataFrame):
            return frame.set_axis(source.index[frame.index])
        return frame

    @crowding.watched()
    def knowledge(
        self,
        source: Answers | None = None,
        students: Iterable[Any] | None = None,
        every_step: bool = False,
        time: Any = None,
        threshold: float = THRESHOLD,
        **options: Any,
    ) -> pd.DataFrame:
        """A row for each student and skill: the columns of `Student.knowledge`, and `step`.

        Args:
            source: The answers; by default, the run's own log.
            students: The ids of those to include; by default, all.
            every_step: After each answer, and not only after the last.
            time: The moment to look from, with the answers given by then; by default, each
                student's last answer.
            threshold: The chance that `low` must reach for a skill to be `mastered`.
        """
        log = self.read(source, **options).only(students)
        vocabulary = self.ensemble.vocabulary
        moments = len(log) if every_step else len(log.students)
        size = moments * len(vocabulary.skills or vocabulary.items)
        if size > MAX_STATES:
            raise DeepIRTError(
                f"That table would have {size:,} rows, past the limit of {MAX_STATES:,}. Choose "
                "students, or write it to a file with `deepirt knowledge`."
            )
        tables = knowledge.tables(self.ensemble, log, every_step, time, threshold)
        return pd.concat(tables, ignore_index=True)

    @crowding.watched()
    def observe(self, source: Answers, history: Answers | None = None, **options: Any) -> None:
        """Lets items and skills, new ones too, learn their difficulty from new answers.

        Every later prediction follows, saved students stay valid, and `save` keeps what was
        learned. Any thread may call it. Each answer should be observed once.

        Args:
            source: Answers that neither training nor an earlier call has had.
            history: Their students' earlier answers. Without it, those students count as new.
        """
        if _is_empty(source):
            return
        earlier = None if history is None or _is_empty(history) else self.read(history, **options)
        observing.observe(self.ensemble, self._read_named(source, **options), earlier)

    def items(self) -> pd.DataFrame:
        """Each item's training answers, share right, difficulty, and chance for a new student."""
        return fitted.items(self.ensemble, self._analysis)

    def skills(self) -> pd.DataFrame:
        """As `items`, for skills; BKT adds init, learn, guess and slip."""
        analysis = self._analysis if self.ensemble.vocabulary.item_tags else {}
        return fitted.skills(self.ensemble, analysis)

    @cached_property
    def _analysis(self) -> ItemAnalysis:
        """A run from before these were stored is analyzed now, if its log is still at hand."""
        if self.item_analysis or not self.ensemble.vocabulary.items:
            return self.item_analysis
        try:
            log = self.read(None)
        except DeepIRTError:
            return {}
        parts = data_source.split(log, DataSettings.parse(self.config["data"]))
        return analyze(log, parts.refit if self._was_refitted else parts.train)

    @property
    def _was_refitted(self) -> bool:
        """Whether it trained on its validation answers too."""
        return self.config["refit"] or self.config["refit_epochs"] is not None

    def student(
        self,
        history: Answers | None = None,
        state: bytes | str | PathLike[str] | None = None,
        fallback: bool = False,
    ) -> Student:
        """A live student, who is new unless given a history, a state, or both.

        Args:
            history: One student's answers, which come after `state`.
            state: What `Student.to_bytes` gave, or the path that `Student.save` wrote.
            fallback: Take a question whose item and skills are all unknown as an average one.
                Otherwise it is an error, since it is often a typo.
        """
        student = Student(self._live, fallback)
        if state is not None:
            student._restore(state)
        if history is not None and not _is_empty(history):
            student._replay(self.read(history))
        return student

    @crowding.watched()
    def students(
        self, source: Answers | None = None, fallback: bool = False, **options: Any
    ) -> dict[str, Student]:
        """Every student of a log as a live student, by id, in one pass.

        Args:
            source: All of their answers; by default, the run's own log.
            fallback: As for `student`.
        """
        if _is_empty(source):
            return live.ById()
        return live.rebuild(self._live, self.read(source, **options), fallback)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes all that `deepirt.load` needs: no student's id or answer, and no path.

        Args:
            folder: Where to. A model saved there earlier is replaced; another run is refused.
        """
        folder = Path(folder).expanduser()
        storage.check_free(folder, self.ensemble)
        self.write(folder)

    def write(self, folder: Path) -> None:
        """`save`, into the directory of this tracer's own run."""
        about = self.__getstate__()
        del about["ensemble"]
        storage.save(folder, self.ensemble, about)

    @staticmethod
    def load(folder: str | PathLike[str]) -> "Tracer":
        """See `deepirt.load`."""
        ensemble, about = storage.load(Path(folder).expanduser())
        try:
            return Tracer(ensemble, **about)
        except TypeError as error:
            raise DeepIRTError(f"{folder} is damaged ({error}). Copy it again.") from error

    @cached_property
    def _live(self) -> LiveModel:
        return LiveModel(self.ensemble)

    @property
    def files(self) -> dict[str, Path]:
        """The files that it was trained on, by their setting, where it knows their place."""
        recorded = self.data.get("files", {})
        return {key: Path(file["path"]) for key, file in recorded.items() if "path" in file}

    def read(self, source: Answers | None, **options: Any) -> Log:
        """Reads new answers as the run's own were read, where that fits. None gives its own."""
        if source is None:
            return data_source.reload(self.config.get("data", {}), self.data, self.ensemble.inputs)
        options = self.ensemble.inputs.reading_options() | options
        if _is_log(source):
            return read_log(source, **options)
        log = self._read_like_own(source, options)
        had_q_matrix = "q_matrix" in self.data.get("files", {})
        if had_q_matrix and "q_matrix" not in self.files and "q_matrix" not in options:
            return _with_skills(log, self.ensemble.vocabulary.item_skills)
        return log

    def _read_named(self, source: Answers | None, **options: Any) -> Log:
        """Where the run's own log would be the wrong default."""
        if source is None:
            raise DeepIRTError("Answers come as a path or a DataFrame, not None.")
        return self.read(source, **options)

    def _read_like_own(self, source: Answers, options: dict[str, Any]) -> Log:
        own = self._own_options()
        if not own:
            return read_log(source, **options)
        try:
            log = read_log(source, **own | options)
        except DeepIRTError:
            with suppress(DeepIRTError):
                return read_log(source, **options)
            raise
        if not log.correct.any():  # the run's pass mark may have met plain ones and zeros
            with suppress(DeepIRTError):
                return read_log(source, **options)
        return log

    def _own_options(self) -> dict[str, Any]:
        """The reading settings that the run was given."""
        settings = self.config.get("data", {})
        own = {key: x for key, x in settings.items() if key not in data_source.PATHS}
        own |= self.files
        columns = settings.get("columns", {})
        own["columns"] = {part: name for part, name in columns.items() if name is not None}
        return {key: x for key, x in own.items() if key in OPTIONS and x not in (None, "auto", {})}

    def held_out(self, log: Log) -> Part | None:
        """The answers of `log` that training did not use, if any are known.

        In the run's own log, these are its test answers, or else its validation answers.
        """
        if log.checksum != self.data.get("checksum"):
            return Part.of(log)
        parts = data_source.recorded_split(log, DataSettings.parse(self.config["data"]), self.data)
        if parts is None:
            return None
        if len(parts.test):
            return parts.test
        return None if self._was_refitted else parts.val

    def unseen(self, log: Log) -> str:
        """A sentence on the answers whose question the model never met, if there are any."""
        vocabulary = self.ensemble.vocabulary
        is_met = [any(entry.own for entry in vocabulary.bag(q)) for q in log.questions]
        count = np.count_nonzero(~np.array(is_met)[log.question])
        if not count:
            return ""
        kind = "items" if vocabulary.item_tags else "skills"
        return (
            f"{count:,} of {len(log):,} answers are on {kind} that training never met, and are "
            "predicted from similar ones."
        )

    def logits(self, log: Log, part: Part) -> np.ndarray:
        """For each of the part's answers that count.

        The run's own log gets the model as trained, since its test answers may have been observed.
        """
        data = self.ensemble.encode(log)
        if data.shift is not None and log.checksum == self.data.get("checksum"):
            data = data._replace(shift=None)
        return self.ensemble.logits(data, part)

    def predictions(self, log: Log, rows: int = 1 << 20) -> Iterator[pd.DataFrame]:
        """`predict`, so many rows at a time, indexed by the source's rows."""
        outputs = Outputs.join(list(self.ensemble.stream(self.ensemble.encode(log), Part.of(log))))
        is_unknown = np.array([not self.ensemble.knows(question) for question in log.questions])
        order = log.row.argsort(kind="stable")
        for chosen in np.split(order, range(rows, len(order), rows)):
            frame = log.frame(chosen).assign(**outputs.at(chosen).columns())
            frame["unknown"] = is_unknown[log.question[chosen]]
            yield frame.set_axis(log.row[chosen].astype(np.int64))


def _is_empty(source: Any) -> bool:
    return isinstance(source, pd.DataFrame) and source.empty


def _is_log(source: Any) -> bool:
    """Whether it came from `deepirt.read`, and so needs no options."""
    if not isinstance(source, pd.DataFrame):
        return isinstance(source, Log)
    named = {"student", "skills", "correct"} <= set(source)
    return named and len(source) > 0 and isinstance(source["skills"].iloc[0], tuple)


def _with_skills(log: Log, item_skills: dict[str, tuple[str, ...]]) -> Log:
    """A shared model has no Q-matrix at hand, but knows what that said of each training item."""
    questions = [Question(q.item, item_skills.get(q.item, q.skills)) for q in log.questions]
    return replace(log, questions=questions)
