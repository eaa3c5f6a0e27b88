"""A model's explanation: tables, figures and one page."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepirt import files
from deepirt.data.log import Log
from deepirt.data.splits import Part, evenly
from deepirt.errors import DeepIRTError, check_choice
from deepirt.explain import accuracy, consistency, difficulty, figures, trajectory
from deepirt.explain.page import write_page
from deepirt.explain.tables import write_csv
from deepirt.inference import scores
from deepirt.inference.knowledge import Probes
from deepirt.inference.tracer import Tracer

PICKER = 200  # students on the page
SAMPLE = 3_000_000  # a longer log is explained from a sample of its students
PAGE_ROWS, POINTS = 300, 5000  # of a table and of the pairs plot; the CSV files hold all
FORMATS = ("png", "svg", "pdf")


def _thin(part: Part) -> Part:
    return part.sample(max(1, len(part) * SAMPLE // part.size))


class Report:
    """`tables` and `figures` by name; `save` writes them with report.html."""

    def __init__(
        self, tracer: Tracer, log: Log, students: Iterable[Any] | None, skills: Iterable[Any] | None
    ) -> None:
        self.tracer, self.log, committee = tracer, log, tracer.committee
        held_out, whole = tracer.held_out(log), Part.of(log)
        self.own = log.checksum == tracer.data.get("checksum")
        self.trained_on, self.part = held_out is None, _thin(held_out or whole)
        chosen = (
            log.only(students)
            if students is not None
            else log.select(log.by_id[evenly(len(whole), PICKER)])
        )
        self.trajectories = trajectory.trajectories(committee, chosen)
        answers, logit = self.part.answers(), tracer.logits(log, self.part)
        self.correct = log.correct[answers]
        self.scores = scores.score(logit, self.correct)
        self.calibration_error = scores.calibration_error(logit, self.correct)
        sources = difficulty.by_source(committee, log.select(log.student_of(_thin(whole).start)))
        if skills is not None:
            sources = sources[sources["skills"].map(self._labels(skills).intersection).astype(bool)]
        self.tables = {
            "trajectories": pd.concat(
                [found.frame() for found in self.trajectories], ignore_index=True
            ),
            "difficulty": sources,
            "correlations": difficulty.correlations(sources),
            "skills": tracer.skills(),
            "items": tracer.items(),
            "consistency": consistency.consistency(committee, log, self.part),
            "calibration": accuracy.calibration(logit, self.correct),
            "accuracy_by_skill": accuracy.by_skill(Probes(committee), log, answers, logit),
            "accuracy_by_history": accuracy.by_history(log, answers, logit),
        }

    def _labels(self, skills: Iterable[Any]) -> set[str]:
        vocabulary = self.tracer.committee.vocabulary
        known = set(map(vocabulary.label, vocabulary.skills))
        wanted = {
            vocabulary.label(str(k)) for k in ([skills] if isinstance(skills, str) else skills)
        }
        if unknown := wanted - known:
            hint = f"Its skills look like {min(known)!r}." if known else "It has none."
            raise DeepIRTError(f"The model has no skill {min(unknown)!r}. {hint}")
        return wanted

    def trajectory(self, student: Any) -> Any:
        """The figure for any student in the log."""
        (found,) = trajectory.trajectories(self.tracer.committee, self.log.only([student]))
        return figures.trajectory(found)

    @cached_property
    def _first(self) -> int:
        """The student shown first: one with much to show."""
        return int(
            np.argmax([t.practised.sum() + min(len(t.skills), 5) for t in self.trajectories])
        )

    @cached_property
    def figures(self) -> dict[str, Any]:
        return {
            "trajectory": figures.trajectory(self.trajectories[self._first]),
            "difficulty": figures.pairs(self.tables["difficulty"]),
            "calibration": figures.calibration(self.tables["calibration"]),
            "accuracy_by_history": figures.history(self.tables["accuracy_by_history"]),
        }

    def save(self, folder: str | PathLike[str], formats: Iterable[str] = ()) -> Path:
        """Returns the page's path. With `formats` (png, svg, pdf), figures are also saved alone."""
        folder, formats = (
            Path(folder).expanduser(),
            [formats] if isinstance(formats, str) else list(formats),
        )
        for format in formats:
            check_choice("A figure's format", format, FORMATS)
            for name, figure in self.figures.items():
                files.write(folder / f"{name}.{format}", figures.render(figure, format))
        for name, table in self.tables.items():
            write_csv(table, folder / f"{name}.csv")
        images = {
            "calibration": figures.calibration(self.tables["calibration"]),
            "history": figures.history(self.tables["accuracy_by_history"]),
        }
        write_page(
            folder / "report.html",
            "explain.html",
            title=f"What {self.tracer.name} makes of {Path(self.log.reports[0].source).name}",
            report=self,
            shown={name: self._shown(table) for name, table in self.tables.items()},
            images={name: figures.embedded(figure) for name, figure in images.items()},
            page_rows=PAGE_ROWS,
            sample=consistency,
            data=self._page_data(),
            **self._summary(),
        )
        return folder / "report.html"

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        label = self.tracer.committee.vocabulary.label
        if "difficulty" in table and "answers" in table:
            common = table.sort_values("answers", ascending=False, kind="stable")[:PAGE_ROWS]
            table = common.sort_values("p_new").drop(columns="name", errors="ignore")
            if "skill" in table:
                table = table.assign(skill=table["skill"].map(label))
            else:
                table = table.assign(skills=table["skills"].map(lambda k: "; ".join(map(label, k))))
        names = {"p_new": "chance for a new student", "auc": "AUC", "observed": "share right"}
        return table[:PAGE_ROWS].rename(
            columns=lambda name: names.get(name, name.replace("_", " "))
        )

    def _summary(self) -> dict[str, Any]:
        skills, vocabulary = self.tables["skills"], self.tracer.committee.vocabulary
        solid = skills[(skills["answers"] >= 30) & (skills["skill"] != "")].sort_values("p_new")
        ranked = [
            (vocabulary.label(k), p) for k, p in zip(solid["skill"], solid["p_new"], strict=True)
        ]
        size, unseen = min(3, len(ranked) // 2), self.tracer.unseen(self.log)
        return {
            "unit": "skill" if vocabulary.skills else "item",
            "hardest": ranked[:size],
            "easiest": ranked[::-1][:size],
            "majority": max(self.correct.mean(), 1 - self.correct.mean()),
            "agreement": self.tables["correlations"]["model"]
            .set_axis(self.tables["correlations"]["source"])
            .get("IRT", np.nan),
            "wrong_way": self.tables["consistency"]["wrong_way"].iloc[0],
            "notes": [note for note in (self.tracer.metrics.get("caveat"), unseen) if note],
        }

    def _page_data(self) -> dict[str, Any]:
        table = self.tables["difficulty"]
        table = table.iloc[evenly(len(table), POINTS)]
        sources = [name for name in difficulty.SOURCES if name in table]
        skills = sorted({skill for own in table["skills"] for skill in own})
        place, values = {k: n for n, k in enumerate(skills)}, table[sources].astype(float).round(3)
        students = [
            {
                "id": found.student,
                "first": found.first,
                "correct": found.correct.tolist(),
                "skills": found.skills,
                "practised": [row.nonzero()[0].tolist() for row in found.practised],
                "panels": [
                    [name, (100 * x).round().astype(int).tolist()]
                    for name, x in found.panels.items()
                ],
            }
            for found in self.trajectories
        ]
        return {
            "students": students,
            "first": self._first,
            "titles": trajectory.TITLES,
            "sources": sources,
            "skills": skills,
            "points": values.astype(object).where(values.notna(), None).to_numpy().tolist(),
            "pointSkills": [[place[skill] for skill in own] for own in table["skills"]],
        }
