"""Section 5.1 of the paper: the model's difficulties beside those from other sources."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.batches import Sequences
from deepirt.data.log import Log, Question, offsets_of, spans
from deepirt.data.splits import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference import fitted
from deepirt.inference.committee import Committee
from deepirt.models.logistic import Logistic
from deepirt.training.classical import convex
from deepirt.training.task import Task

MIN_STUDENTS = 10
SOURCES = ["publisher", "item analysis", "IRT", "PFA", "model"]  # in the order of Figure 3


def _difficulties(committee: Committee, unit: str) -> pd.Series:
    table = fitted.items(committee) if unit == "item" else fitted.skills(committee)
    return table.set_index(unit)["difficulty"]


def _fit(log: Log, prefer: str, **arguments: Any) -> Committee:
    part = Part.of(log)
    model = Logistic(Vocabulary.learn(log, part, prefer=prefer), **arguments)
    data = Sequences.of(log, model.vocabulary)
    convex.fit(model, Task(log, data, part, None, None, {}, lambda rows: None, None), l2=1.0)
    return Committee([model])


def _first_attempts(log: Log, units: list[list[str]]) -> Log:
    """Each student's first answer on each unit, as a log whose items are those units."""
    flat, names = pd.factorize(pd.Series([name for own in units for name in own]))
    bounds = offsets_of(list(map(len, units)))
    starts, stops = bounds[log.question], bounds[log.question + 1]
    unit, answer = flat[spans(starts, stops)], np.arange(len(log)).repeat(stops - starts)
    student = log.student_of(answer)
    first = ~pd.Series(student * len(names) + unit).duplicated().to_numpy()
    present, lengths = np.unique(student[first], return_counts=True)
    students, questions = [log.students[s] for s in present], [Question(name, ()) for name in names]
    unit, answer = unit[first].astype(np.int32), answer[first]
    return Log(students, offsets_of(lengths), questions, unit, log.correct[answer], answer)


def by_source(committee: Committee, log: Log) -> pd.DataFrame:
    """A row for each item that enough students tried, or each skill for a model of skills."""
    vocabulary = committee.vocabulary
    unit = "item" if vocabulary.item_tags else "skill"
    model = _difficulties(committee, unit)
    known = [Question(q.item * (unit == "item"), vocabulary.skills_of(q)) for q in log.questions]
    named = ([q.item] if unit == "item" else q.skills for q in known)
    units = [[name for name in names if name in model.index] for names in named]
    if not any(units[q] for q in np.unique(log.question)):
        return pd.DataFrame(columns=[unit, "skills", "students", "model"])

    first = _first_attempts(log, units)
    names = [question.item for question in first.questions]
    skills = [vocabulary.item_skills.get(name, ()) if unit == "item" else [name] for name in names]
    table = pd.DataFrame(index=pd.Index(names, name=unit))
    table["skills"] = pd.Series([tuple(map(vocabulary.label, own)) for own in skills], table.index)
    table["students"] = np.bincount(first.question, minlength=len(names))
    if ratings := log.publisher_difficulty:
        rated = pd.DataFrame(
            {"unit": units, "rating": [ratings.get(q.item) for q in log.questions]}
        )
        table["publisher"] = (
            rated.explode("unit").astype({"rating": float}).groupby("unit")["rating"].mean()
        )
    table["item analysis"] = (
        1 - np.bincount(first.question, first.correct, len(names)) / table["students"]
    )
    table["IRT"] = _difficulties(_fit(first, "item", student_sd=1.0), "item")
    # PFA with an intercept for each unit, over whole histories.
    pfa = _fit(replace(log, questions=known), "both", per_tag=["wins", "fails"], log_counts=True)
    table["PFA"], table["model"] = _difficulties(pfa, unit), model
    return table[table["students"] >= MIN_STUDENTS].sort_index().reset_index()


def correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between the sources."""
    sources = table[[name for name in SOURCES if name in table]].astype(float)
    return sources.corr(min_periods=3).rename_axis("source").reset_index()
