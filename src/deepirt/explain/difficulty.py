"""Section 5.1 of the paper: the model's difficulties beside those from other sources."""

from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.batches import Sequences
from deepirt.data.log import Log, Question, offsets_of
from deepirt.data.splits import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference import fitted
from deepirt.inference.committee import Committee
from deepirt.models.logistic import Logistic
from deepirt.training import convex
from deepirt.training.task import Task

MIN_STUDENTS = 10
SOURCES = ["publisher", "item analysis", "IRT", "PFA", "model"]  # in the order of Figure 3


def _fit(log: Log, tag: str, **arguments: Any) -> Committee:
    part = Part.of(log)
    model = Logistic(Vocabulary.learn(log, part, tag), **arguments)
    data = Sequences.of(log, model.vocabulary)
    convex.fit(model, Task(log, data, part, None, None, {}, lambda rows: None, None), l2=1.0)
    return Committee([model])


def _first_attempts(log: Log, units: list[tuple[str, ...]]) -> Log:
    """Each student's first answer on each unit, as a log whose items are those units."""
    names = sorted({name for own in units for name in own})
    place = {name: n for n, name in enumerate(names)}
    flat = np.array([place[name] for own in units for name in own], np.int32)
    bounds = offsets_of(list(map(len, units)))
    starts, stops = bounds[log.question], bounds[log.question + 1]
    unit, answer = (
        flat[Part(starts, starts, stops).answers()],
        np.arange(len(log)).repeat(stops - starts),
    )
    student = log.student_of(answer)
    first = ~pd.Series(student * len(names) + unit).duplicated().to_numpy()
    present, lengths = np.unique(student[first], return_counts=True)
    students, questions = [log.students[s] for s in present], [Question(name, ()) for name in names]
    return Log(
        students,
        offsets_of(lengths),
        questions,
        unit[first],
        log.correct[answer[first]],
        answer[first],
    )


def by_source(committee: Committee, log: Log) -> pd.DataFrame:
    """A row for each item that enough students tried, or each skill for a model of skills."""
    vocabulary = committee.vocabulary
    unit = "item" if vocabulary.item_tags else "skill"
    own = getattr(fitted, f"{unit}s")(committee).set_index(unit)
    named = [(q.item,) if unit == "item" else vocabulary.skills_of(q) for q in log.questions]
    units = [tuple(name for name in names if name in own.index) for names in named]
    if not any(units[q] for q in np.unique(log.question)):
        return pd.DataFrame(columns=[unit, "skills", "students", "model"])
    first = _first_attempts(log, units)
    names = pd.Index([question.item for question in first.questions], name=unit)
    students = np.bincount(first.question, minlength=len(names))
    right = np.bincount(first.question, first.correct, len(names))
    skills = own["skills"] if unit == "item" else pd.Series([(k,) for k in own.index], own.index)
    table = pd.DataFrame({"skills": skills.map(lambda k: tuple(map(vocabulary.label, k)))}).loc[
        names
    ]
    table["students"] = students
    rated = [
        (name, log.publisher_difficulty[q.item])
        for q, names_ in zip(log.questions, units, strict=True)
        if q.item in log.publisher_difficulty
        for name in names_
    ]
    if rated:
        table["publisher"] = pd.DataFrame(rated).groupby(0)[1].mean()
    table["item analysis"] = 1 - right / students.clip(1)
    table["IRT"] = fitted.items(_fit(first, "item", student_sd=1.0)).set_index("item")["difficulty"]
    # PFA with an intercept for each unit, over whole histories.
    known = [
        Question(q.item if unit == "item" else "", vocabulary.skills_of(q)) for q in log.questions
    ]
    relabelled = Log(log.students, log.offsets, known, log.question, log.correct, log.row)
    tag = (
        "skill"
        if unit == "skill"
        else "both"
        if vocabulary.skills and any(q.skills != ("",) for q in known)
        else "item"
    )
    pfa = _fit(relabelled, tag, per_tag=["wins", "fails"], log_counts=True)
    table["PFA"] = getattr(fitted, f"{unit}s")(pfa).set_index(unit)["difficulty"]
    table["model"] = own["difficulty"]
    return table[students >= MIN_STUDENTS].reset_index()


def correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between the sources."""
    sources = table[[name for name in SOURCES if name in table]].astype(float)
    return sources.corr(min_periods=3).rename_axis("source").reset_index()
