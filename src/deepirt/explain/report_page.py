"""What templates/explain.html is filled with."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from deepirt.data.parts import evenly
from deepirt.data.vocabulary import NO_SKILL, Vocabulary
from deepirt.explain import consistency, difficulty, figures
from deepirt.explain.trajectory import TITLES, Trajectory

if TYPE_CHECKING:
    from deepirt.explain.report import Report

# The CSV files hold all; the page holds this much.
PAGE_ROWS = 300  # of each table
POINTS = 5000  # of the pairs plot
SOLID = 30  # training answers, for a skill to be named in the summary
_HEADINGS = {"p_new": "chance for a new student", "auc": "AUC", "observed": "share right"}


class NamedChance(NamedTuple):
    name: str
    chance: float


def values(report: Report) -> dict[str, Any]:
    vocabulary = report.tracer.ensemble.vocabulary
    tables = report.tables
    return {
        "title": f"What {report.tracer.name} makes of {Path(report.log.reports[0].source).name}",
        "report": report,
        "shown": {name: _shown(name, table, vocabulary) for name, table in tables.items()},
        "images": {
            "calibration": figures.embedded(figures.calibration(tables["calibration"])),
            "history": figures.embedded(figures.history(tables["accuracy_by_history"])),
        },
        "page_rows": PAGE_ROWS,
        "sample": consistency,
        "data": _script_data(report),
        **_summary(report, vocabulary),
    }


def _shown(name: str, table: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
    """A table's first rows, under headings in words."""
    if name == "skills":
        table = _hardest_first(table).drop(columns="name", errors="ignore")
        table["skill"] = table["skill"].map(vocabulary.label)
    elif name == "items":
        table = _hardest_first(table)
        table["skills"] = ["; ".join(map(vocabulary.label, own)) for own in table["skills"]]
    if name in ("skills", "items"):
        # On the page, the model's partial term would be read as a second difficulty.
        table = table.drop(columns="difficulty_term", errors="ignore")
    if "tells_nothing" in table:
        table["tells_nothing"] = np.where(table["tells_nothing"], "yes", "")
    headings = {column: _HEADINGS.get(column, column.replace("_", " ")) for column in table}
    return table[:PAGE_ROWS].rename(columns=headings)


def _hardest_first(table: pd.DataFrame) -> pd.DataFrame:
    commonest = table.sort_values("answers", ascending=False, kind="stable")[:PAGE_ROWS]
    return commonest.sort_values("p_new")


def _summary(report: Report, vocabulary: Vocabulary) -> dict[str, Any]:
    skills = report.tables["skills"]
    solid = skills[(skills["answers"] >= SOLID) & (skills["skill"] != NO_SKILL)]
    solid = solid.dropna(subset="p_new")
    ranked = [
        NamedChance(vocabulary.label(row.skill), row.p_new)
        for row in solid.sort_values("p_new").itertuples()
    ]
    silent = skills[skills["tells_nothing"]] if "tells_nothing" in skills else skills[:0]
    named = min(3, len(ranked) // 2)
    with_model = report.tables["correlations"].set_index("source")["model"]
    share_right = report.correct.mean()
    notes = [report.tracer.metrics.get("caveat"), report.tracer.unseen(report.log)]
    return {
        "unit": "skill" if vocabulary.skills else "item",
        "hardest": ranked[:named],
        "easiest": ranked[::-1][:named],
        "tell_nothing": [vocabulary.label(skill) for skill in silent["skill"]],
        "majority": max(share_right, 1 - share_right),
        "agreement": with_model.get("IRT", np.nan),
        "wrong_way": report.tables["consistency"]["wrong_way"].iloc[0],
        "notes": [note for note in notes if note],
    }


def _script_data(report: Report) -> dict[str, Any]:
    """What templates/explain.js draws: the students' trajectories, and the pairs plot."""
    table = report.tables["difficulty"]
    table = table.iloc[evenly(len(table), POINTS)]
    sources = [name for name in difficulty.SOURCES if name in table]
    points = table[sources].astype(float).round(3)
    skills = sorted({skill for own in table["skills"] for skill in own})
    place = {skill: n for n, skill in enumerate(skills)}
    return {
        "students": [_script_student(student) for student in report.trajectories],
        "first": report.featured,
        "titles": TITLES,
        "sources": sources,
        "skills": skills,
        "points": points.astype(object).where(points.notna(), None).to_numpy().tolist(),
        "pointSkills": [[place[skill] for skill in own] for own in table["skills"]],
    }


def _script_student(student: Trajectory) -> dict[str, Any]:
    hundredths = {name: (100 * panel).round().astype(int) for name, panel in student.panels.items()}
    return {
        "id": student.student,
        "first": student.first,
        "correct": student.correct.tolist(),
        "skills": student.skills,
        "practised": [np.flatnonzero(steps).tolist() for steps in student.practised],
        "panels": [[name, panel.tolist()] for name, panel in hundredths.items()],
    }
