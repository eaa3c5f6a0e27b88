"""What templates/class.html is filled with: who needs help, on what, and which items are bad."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy.special import expit

from deepirt.data.log import offsets_of
from deepirt.data.vocabulary import NO_SKILL
from deepirt.explain import page_data
from deepirt.explain.analysis.items import LEAST_STUDENTS
from deepirt.explain.page_data import packed, percent
from deepirt.explain.ranking import leading

if TYPE_CHECKING:
    from deepirt.explain.analysis.result import Analysis

# The CSV files hold all; the page holds this much.
MOST_STUDENTS = 5_000
MOST_ROWS = 20_000  # items, and skills
MOST_CELLS = 4_000_000  # pairs of a student and a skill that they practised

NAMED = 5  # in each list of the summary
SOLID = 10  # students, for a skill to be named there
WEAK = 50  # percent
STRETCHES = 12  # into which a student's history is cut
STRETCH = 5  # answers in one, at least
_WORST_FIRST = [
    "likely wrong key",
    "harder for one group",
    "tells nothing",
    "fits another skill better",
    "everyone gets it right",
    "rushing",
    "may be guessing",
]


class Flagged(NamedTuple):
    """Those with one kind of flag."""

    kind: str
    named: list[tuple[str, str]]  # an id and the evidence
    total: int


def students_shown(analysis: Analysis) -> ndarray:
    """Places in the log, as many as fit: the flagged, and then the weakest."""
    students = analysis.students
    neediest = np.lexsort([students["ability_high"], ~students["flags"].astype(bool)])
    cells = analysis.knowledge["student"].value_counts()[students["student"]].to_numpy()
    fitting = np.count_nonzero(cells[neediest].cumsum() <= MOST_CELLS)
    return neediest[: np.clip(fitting, 1, MOST_STUDENTS)]


def values(analysis: Analysis, knowledge: pd.DataFrame, shown: ndarray) -> dict[str, Any]:
    """`knowledge` is as the analysis's own, perhaps with a model's `p_correct`."""
    answers = analysis.answers
    skills = _skills(analysis, knowledge)
    students = _students(analysis.students.iloc[shown])
    items = _items(analysis, skills)
    ranked = students.sort_values("ability", kind="stable")
    weak = ranked[ranked["below"]]
    solid = skills[skills["students"] >= min(SOLID, skills["students"].max())]
    solid = solid[solid["id"] != NO_SKILL]
    counts = {
        "students": (len(students), len(analysis.students)),
        "items": (len(items), len(analysis.items)),
        "skills": (len(skills), len(analysis.skills)),
    }
    return {
        "title": f"Class report: {Path(analysis.log.reports[0].source).name}",
        "analysis": analysis,
        "has_skills": answers.has_skills,
        "unit": "skill" if answers.has_skills else "question",
        "left_out": {name: sizes for name, sizes in counts.items() if sizes[0] < sizes[1]},
        "below_average": len(weak),
        "weakest_students": leading(weak, "ability", NAMED),
        "flagged_students": _by_kind(ranked["student"], ranked["flags"]),
        "weakest_skills": leading(solid, "average", NAMED) if len(solid) > 1 else [],
        "solid": min(SOLID, skills["students"].max()),
        "stuck_skills": _by_kind(skills["skill"], skills["flags"]),
        "flagged_items": _by_kind(analysis.items["item"], analysis.items["flags"]),
        "least_students": LEAST_STUDENTS,
        "unjudged_items": (analysis.items["students"] < LEAST_STUDENTS).sum(),
        "libraries": page_data.libraries(),
        "class_data": {
            "hasSkills": answers.has_skills,
            "students": page_data.rows(students),
            "skills": page_data.rows(skills.drop(columns="id")),
            "items": page_data.rows(items),
            "curves": _curves(analysis, skills),
            "cells": _cells(knowledge, students, skills),
            "history": _history(analysis, shown),
        },
    }


def _students(students: pd.DataFrame) -> pd.DataFrame:
    table = students.round(2).reset_index(drop=True)
    table["share_right"] = percent(students["share_right"])
    table["below"] = table["ability_high"] < 0
    return table


def _skills(analysis: Analysis, knowledge: pd.DataFrame) -> pd.DataFrame:
    """Weakest first, but those that few practised come last."""
    skills = most_important(analysis.skills).set_index("skill")
    by_skill = knowledge.assign(weak=percent(knowledge["p_correct"]) < WEAK).groupby("skill")
    table = skills[["answers", "students", "flags"]].assign(
        skill=[analysis.answers.label(skill) for skill in skills.index],
        average=percent(by_skill["p_correct"].mean()[skills.index]),
        weak=by_skill["weak"].sum(),
        untagged=skills.index == NO_SKILL,
    )
    for name in "gain", "gain_low", "gain_high":
        table[name] = (100 * skills[name]).round(1)
    is_rare = table["students"] < min(SOLID, table["students"].max())
    return table.iloc[np.lexsort([table["average"], is_rare])].reset_index(names="id")


def _items(analysis: Analysis, skills: pd.DataFrame) -> pd.DataFrame:
    """The worst flags first, and then those least often right."""
    items = most_important(analysis.items).drop(columns="answers")
    place = {skill: n for n, skill in enumerate(skills["id"])}
    table = items.round(2)
    table["share_right"] = percent(items["share_right"])
    table["skills"] = [
        [place[k] for k in own or [NO_SKILL] if k in place] for own in items["skills"]
    ]
    worst = [min(map(_severity, flags), default=len(_WORST_FIRST)) for flags in items["flags"]]
    return table.iloc[np.lexsort([items["share_right"], worst])]


def most_important(table: pd.DataFrame) -> pd.DataFrame:
    """As many as fit: the flagged, and then those with most answers."""
    is_flagged = table["flags"].astype(bool) if "flags" in table else np.zeros(len(table), bool)
    order = np.lexsort([-table["answers"], ~is_flagged])
    return table.iloc[np.sort(order[:MOST_ROWS])]


def _severity(flag: str) -> int:
    kind = flag.partition(":")[0]
    return _WORST_FIRST.index(kind) if kind in _WORST_FIRST else 0


def _by_kind(names: pd.Series, flags: pd.Series) -> list[Flagged]:
    found: dict[str, list[tuple[str, str]]] = {}
    for name, own in zip(names, flags, strict=True):
        for flag in own:
            kind, _, evidence = flag.partition(": ")
            found.setdefault(kind, []).append((name, evidence))
    kinds = sorted(found, key=_severity)
    return [Flagged(kind, found[kind][:NAMED], len(dict(found[kind]))) for kind in kinds]


def _curves(analysis: Analysis, skills: pd.DataFrame) -> dict[str, Any]:
    """Each skill's points, end to end."""
    curves = analysis.learning_curves
    skill = pd.Index(skills["id"]).get_indexer(curves["skill"])
    order = np.argsort(skill, kind="stable")[np.count_nonzero(skill < 0) :]
    return {
        "offsets": packed(offsets_of(np.bincount(skill[order], minlength=len(skills))), "Uint32"),
        "students": packed(curves["students"].to_numpy()[order], "Uint32"),
        "right": packed(percent(curves["share_right"])[order], "Uint8"),
    }


def _cells(knowledge: pd.DataFrame, students: pd.DataFrame, skills: pd.DataFrame) -> dict[str, Any]:
    """Each student's practised skills, end to end. Steps between skills compress best."""
    student = pd.Index(students["student"]).get_indexer(knowledge["student"])
    skill = pd.Index(skills["id"]).get_indexer(knowledge["skill"])
    kept = np.flatnonzero((student >= 0) & (skill >= 0))
    kept = kept[np.argsort(student[kept] * len(skills) + skill[kept])]
    student = student[kept]
    return {
        "offsets": packed(offsets_of(np.bincount(student, minlength=len(students))), "Uint32"),
        "step": packed(np.diff(skill[kept], prepend=0) % len(skills), "Uint16"),
        "chance": packed(percent(knowledge["p_correct"])[kept], "Uint8"),
        "answers": packed(knowledge["answers"].to_numpy()[kept], "Uint16"),
        "right": packed(knowledge["right"].to_numpy()[kept], "Uint16"),
    }


def _history(analysis: Analysis, shown: ndarray) -> dict[str, Any]:
    """Each student's share right in stretches of their answers, beside an average student's."""
    offsets = analysis.log.offsets
    lengths = np.diff(offsets)[shown]
    counts = np.clip(lengths // STRETCH, 1, STRETCHES)
    student = np.arange(len(shown)).repeat(counts)
    bounds = offsets_of(counts)
    stretch = np.arange(len(student)) - bounds[student]
    before = lengths[student] * stretch // counts[student]
    last = lengths[student] * (stretch + 1) // counts[student]
    start = offsets[shown][student]

    def means(by_answer: ndarray) -> dict[str, str]:
        total = np.concatenate([[0], by_answer.cumsum()])
        mean = (total[start + last] - total[start + before]) / (last - before)
        return packed(percent(mean), "Uint8")

    every = analysis.answers.all
    usual = expit(analysis.curves.intercept)[every.item]
    return {
        "offsets": packed(bounds, "Uint32"),
        "last": packed(last, "Uint32"),
        "right": means(every.correct),
        "usual": means(usual),
    }
