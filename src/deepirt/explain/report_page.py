"""What templates/explain.html adds to the class's page: the model, and how far to trust it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deepirt.data.parts import evenly
from deepirt.data.vocabulary import NO_SKILL, Vocabulary
from deepirt.explain import class_page, consistency, difficulty, next_steps, page_data
from deepirt.explain.page_data import packed, percent
from deepirt.explain.ranking import leading
from deepirt.explain.trajectory import TITLES, Trajectory

if TYPE_CHECKING:
    from deepirt.explain.report import Report

POINTS = 3000  # of the pairs plot
SOLID = 30  # training answers, for a skill to be named among the hardest
# The summary names a kind of answer that is off by this much more than all are, beyond luck.
NOTABLY_WORSE = 0.03
LUCK = 1.5  # divided by the root of the number of answers
_HEADINGS = {"p_new": "chance for a new student", "auc": "AUC", "observed": "share right"}
_PERCENTS = ("p_new", "share_right", "observed", "predicted", "accuracy")


def values(report: Report) -> dict[str, Any]:
    vocabulary = report.tracer.ensemble.vocabulary
    tables = report.tables
    skills = tables["skills"][tables["skills"]["skill"].isin(report.analysis.skills["skill"])]
    listings = {name: tables[name] for name in ("accuracy_by_skill", "accuracy_by_history")}
    if vocabulary.skills:
        listings["skills"] = skills
    if len(tables["items"]):
        listings["items"] = tables["items"]
    return {
        **class_page.values(report.analysis, tables["knowledge"], report.shown),
        **_summary(report, skills, vocabulary),
        "title": f"What {report.tracer.name} makes of {Path(report.log.reports[0].source).name}",
        "report": report,
        "next_steps": next_steps.values(report.tracer, report.probed, report.shown),
        "kinds": _kinds(tables["calibration_by_kind"]),
        "moves": _moves(tables["consistency"]),
        "sample": consistency,
        "data": {
            "listings": {name: _listing(table, vocabulary) for name, table in listings.items()},
            "calibration": page_data.rows(tables["calibration"].round(3)),
            "trajectories": _trajectories(report.trajectories),
            **_pairs(tables["difficulty"]),
        },
    }


def _with_headings(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))


def _moves(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each measure, which fits a phone."""
    by_measure = _with_headings(table).astype(object).set_index("prediction for").T
    return by_measure.reset_index(names="prediction for")


def _kinds(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.assign(off_by=(100 * table["off_by"]).map("{:.1f}".format))
    for name in "observed", "predicted":
        shown[name] = table[name].map("{:.0%}".format)
    return _with_headings(shown)


def _listing(table: pd.DataFrame, vocabulary: Vocabulary) -> dict[str, Any]:
    """A table for explain.js, with the way to show each column."""
    # On the page, the model's partial term would be read as a second difficulty.
    shown = class_page.most_important(table).drop(
        columns=["name", "difficulty_term"], errors="ignore"
    )
    if "p_new" in shown:
        shown = shown.sort_values("p_new", kind="stable")
        if "skills" in shown:
            shown["skills"] = ["; ".join(map(vocabulary.label, own)) for own in shown["skills"]]
        else:
            shown["skill"] = shown["skill"].map(vocabulary.label)
    if not vocabulary.skills:
        shown = shown.drop(columns="skills", errors="ignore")
    if "tells_nothing" in shown:
        shown["tells_nothing"] = np.where(shown["tells_nothing"], "yes", "")

    styles = []
    for name in shown:
        if name in _PERCENTS:
            shown[name] = percent(shown[name])
            styles.append("percent")
        else:
            styles.append({"i": "count", "f": "number"}.get(shown[name].dtype.kind, "words"))
    rows = page_data.rows(_with_headings(shown.round(2)))
    titles = list(rows)
    return {
        "rows": rows,
        "titles": titles,
        "styles": styles,
        "kept": len(shown),
        "total": len(table),
    }


def _summary(report: Report, skills: pd.DataFrame, vocabulary: Vocabulary) -> dict[str, Any]:
    solid = skills[(skills["answers"] >= SOLID) & (skills["skill"] != NO_SKILL)]
    solid = solid.assign(skill=solid["skill"].map(vocabulary.label), p_new=percent(solid["p_new"]))
    named = min(3, len(solid) // 2)
    silent = skills[skills["tells_nothing"]] if "tells_nothing" in skills else skills[:0]
    with_model = report.tables["correlations"].set_index("source")["model"]
    share_right = report.correct.mean()
    notes = [report.tracer.metrics.get("caveat"), report.tracer.unseen(report.log)]

    kinds = report.tables["calibration_by_kind"]
    notable = np.maximum(report.calibration_error + NOTABLY_WORSE, LUCK / np.sqrt(kinds["answers"]))
    worst_kinds = kinds[kinds["off_by"] > notable].sort_values("off_by", ascending=False)
    return {
        "hardest": leading(solid, "p_new", named),
        "easiest": leading(solid, "p_new", named, lowest=False),
        "solid_answers": SOLID,
        "unknown_skills": len(report.analysis.skills) - len(skills),
        "tell_nothing": [vocabulary.label(skill) for skill in silent["skill"]],
        "majority": max(share_right, 1 - share_right),
        "worst_kinds": worst_kinds.to_dict("records"),
        "agreement": with_model.get("IRT", np.nan),
        "reversals": report.tables["consistency"]["reversed"].iloc[0],
        "notes": [note for note in notes if note],
    }


def _pairs(table: pd.DataFrame) -> dict[str, Any]:
    table = table.iloc[evenly(len(table), POINTS)]
    sources = [name for name in difficulty.SOURCES if name in table]
    points = table[sources].astype(float).round(3)
    skills = sorted({skill for own in table["skills"] for skill in own})
    place = {skill: n for n, skill in enumerate(skills)}
    return {
        "sources": sources,
        "skills": skills,
        "points": points.astype(object).where(points.notna(), None).to_numpy().tolist(),
        "pointNames": table.iloc[:, 0].tolist(),
        "pointSkills": [[place[skill] for skill in own] for own in table["skills"]],
    }


def _trajectories(students: list[Trajectory]) -> dict[str, Any]:
    """The arrays hold each student's [skills, steps], end to end."""
    place: dict[str, int] = {}
    marks = [each.practised * (1 + each.correct) for each in students]  # none, wrong or right
    arrays = {"marks": packed(np.concatenate(marks, axis=None), "Uint8")}
    for name in students[0].panels:
        panel = np.concatenate([each.panels[name] for each in students], axis=None)
        if name == "ability":
            arrays[name] = packed((10 * panel).round(), "Int8")
        else:
            arrays[name] = packed(percent(panel), "Uint8")
    return {
        "students": {
            "id": [each.student for each in students],
            "first": [each.first for each in students],
            "steps": [len(each.correct) for each in students],
            "skills": [[place.setdefault(k, len(place)) for k in each.skills] for each in students],
        },
        "skills": list(place),
        "panels": [[name, TITLES[name]] for name in reversed(students[0].panels)],
        "arrays": arrays,
    }
