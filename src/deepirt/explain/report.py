"""A model's explanation: tables, figures and one page."""

import sys
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from deepirt import files, outputs
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.errors import DeepIRTError, check_choice
from deepirt.explain import (
    accuracy,
    class_page,
    consistency,
    difficulty,
    estimates,
    figures,
    overlap,
    report_page,
    trajectory,
)
from deepirt.explain.analysis.result import Analysis
from deepirt.explain.page import PAGE, write_page
from deepirt.explain.probed import Probed
from deepirt.explain.tables import write_csv
from deepirt.inference import scores
from deepirt.inference.tracer import Tracer

TRACED = 2000  # students with a trajectory: all, or those who most need attention
# Fewer get one where each takes long, so that the report's work is in line with the log's size.
LEAST_WORK = 4_000_000  # see `Probed.work`
WORK_AN_ANSWER = 5
SAMPLE = 3_000_000  # answers; a longer log is explained from a sample of its students
FORMATS = ("png", "svg", "pdf")
TABLES = (
    "trajectories",
    "difficulty",
    "correlations",
    "skills",
    "items",
    "consistency",
    "calibration",
    "accuracy_by_skill",
    "accuracy_by_history",
    "calibration_by_kind",
    "students",
    "knowledge",
    "item_analysis",
    "skill_analysis",
    "learning_curves",
)
FILES = [PAGE] + [f"{name}.csv" for name in TABLES]


class Report:
    """What a model makes of a log.

    Args:
        tracer: the model.
        log: the answers. If they are the run's own, accuracy is measured on the held-out ones.
        students: whom the page shows. None shows all that fit.
        skills: whose difficulties are compared. None compares all.
        tested: for a model trained on all of `log`, a version of it that held answers out. Its
            accuracy on those is then the one reported.

    Attributes:
        tables: DataFrames by name.
        figures: Matplotlib figures by name.
        scores: the metrics on the answers that were checked.
        analysis: what the answers themselves say, as from `deepirt.analyze`.
    """

    def __init__(
        self,
        tracer: Tracer,
        log: Log,
        students: Iterable[Any] | None = None,
        skills: Iterable[Any] | None = None,
        tested: Tracer | None = None,
    ) -> None:
        self.tracer = tracer
        self.log = log
        probed = Probed(tracer.ensemble, log)
        self.probed = probed
        self.analysis = Analysis(estimates.with_model_skills(probed))
        knowledge = estimates.knowledge(probed, self.analysis)

        self.tested = tested or tracer
        held_out = self.tested.held_out(log)
        self.own = log.checksum == tracer.data.get("checksum")  # the log is the run's
        self.trained_on = held_out is None  # it may have learned from the answers checked
        # Of another log's answers, how many it learned from; None if that cannot be told.
        self.learned = 0 if self.own else overlap.answers_learned(tracer, log)
        checked = _thinned(held_out or Part.of(log))
        answers = checked.answers()
        if tested is None:
            logit = tracer.ensemble.logits(probed.data, checked)
        else:
            logit = tested.logits(log, checked)
        self.correct = log.correct[answers]
        self.scores = scores.score(logit, self.correct)
        self.calibration_error = scores.calibration_error(logit, self.correct)

        self.was_chosen = students is not None
        if students is None:
            self.shown = class_page.students_shown(self.analysis)
            traced = self.shown[:TRACED]
            most_work = max(LEAST_WORK, WORK_AN_ANSWER * min(len(log), SAMPLE))
        else:
            self.shown = self._places(students)
            traced = self.shown
            most_work = sys.maxsize
        self._weakest = estimates.weakest(knowledge)
        self.trajectories = trajectory.trajectories(probed, traced, self._weakest, most_work)
        sources = self._difficulties(skills)
        self.tables = {
            "trajectories": trajectory.frame(self.trajectories),
            "difficulty": sources,
            "correlations": difficulty.correlations(sources),
            "skills": tracer.skills(),
            "items": tracer.items(),
            "consistency": consistency.consistency(probed, checked),
            "calibration": accuracy.calibration(logit, self.correct),
            "accuracy_by_skill": accuracy.by_skill(probed, answers, logit),
            "accuracy_by_history": accuracy.by_history(log, answers, logit),
            "calibration_by_kind": accuracy.by_kind(log, answers, logit),
            "students": self.analysis.students,
            "knowledge": knowledge,
            "item_analysis": self.analysis.items,
            "skill_analysis": self.analysis.skills,
            "learning_curves": self.analysis.learning_curves,
        }

    def _places(self, students: Iterable[Any]) -> np.ndarray:
        return pd.Index(self.log.students).get_indexer(self.log.only(students).students)

    def _difficulties(self, skills: Iterable[Any] | None) -> pd.DataFrame:
        sample = self.log.select(self.log.student_of(_thinned(Part.of(self.log)).start))
        table = difficulty.by_source(self.tracer.ensemble, sample)
        if skills is None:
            return table
        wanted = self._labels([skills] if isinstance(skills, str) else skills)
        return table[table["skills"].map(wanted.intersection).astype(bool)]

    def _labels(self, skills: Iterable[Any]) -> set[str]:
        """The names of skills that are given by id or by name."""
        vocabulary = self.tracer.ensemble.vocabulary
        known = {vocabulary.label(skill) for skill in vocabulary.skills}
        wanted = {vocabulary.label(str(skill)) for skill in skills}
        unknown = wanted - known
        if unknown:
            hint = f"Its skills look like {min(known)!r}." if known else "It has none."
            raise DeepIRTError(f"The model has no skill {min(unknown)!r}. {hint}")
        return wanted

    def trajectory(self, student: Any) -> Figure:
        """The figure for one student's id, whether or not they are on the page."""
        (found,) = trajectory.trajectories(self.probed, self._places([student]), self._weakest)
        return figures.trajectory(found)

    @cached_property
    def featured(self) -> int:
        """Which of the trajectories is drawn as a figure: one with much to show."""
        interest = [each.practised.sum() + min(len(each.skills), 5) for each in self.trajectories]
        return int(np.argmax(interest))

    @cached_property
    def figures(self) -> dict[str, Figure]:
        return {
            "trajectory": figures.trajectory(self.trajectories[self.featured]),
            "difficulty": figures.pairs(self.tables["difficulty"]),
            "calibration": figures.calibration(self.tables["calibration"]),
            "accuracy_by_history": figures.history(self.tables["accuracy_by_history"]),
        }

    def save(self, folder: str | PathLike[str], formats: Iterable[str] = ()) -> Path:
        """Writes report.html, with each table as CSV, and returns the page's path.

        Args:
            folder: where they go. They replace our earlier report there, and never another file.
            formats: any of png, svg and pdf, in which to save the figures too.
        """
        folder = Path(folder).expanduser()
        formats = [formats] if isinstance(formats, str) else list(formats)
        for format in formats:
            check_choice("A figure's format", format, FORMATS)
        with outputs.report(folder, input_files(self.tracer.data, self.log)) as staged:
            for format in formats:
                for name, figure in self.figures.items():
                    files.write(staged / f"{name}.{format}", figures.render(figure, format))
            self.write(staged)
        return folder / PAGE

    def write(self, staged: Path, template: str = "explain.html", **more: Any) -> None:
        """The page and its tables. A `template` that extends explain.html may need `more`."""
        for name in TABLES:
            write_csv(self.tables[name], staged / f"{name}.csv")
        write_page(staged / PAGE, template, **report_page.values(self), **more)


def input_files(data: dict[str, Any], log: Log) -> list[Path]:
    """The files that a log was read from, and those that a run's `data` record names."""
    named = [file["path"] for file in data.get("files", {}).values() if "path" in file]
    return [Path(path) for path in named + [report.source for report in log.reports]]


def _thinned(part: Part) -> Part:
    return part.sample(max(1, len(part) * SAMPLE // part.size))
