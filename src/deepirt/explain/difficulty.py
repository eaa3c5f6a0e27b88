"""Section 5.1 of the paper: the model's difficulties beside those from other sources.

A unit is what the model tells apart: an item, or for a model of skills, a skill.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.batches import Sequences
from deepirt.data.log import Log, Question, offsets_of, spans
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference import fitted
from deepirt.inference.ensemble import Ensemble
from deepirt.models.logistic import Logistic
from deepirt.training.classical import convex

MIN_STUDENTS = 10
# In the order of Figure 3. The last is what a model subtracts from its ability, such as Deep-IRT's
# β, where that is only a part of what sets the units apart.
SOURCES = ["publisher", "item analysis", "IRT", "PFA", "model", "difficulty term"]


def by_source(ensemble: Ensemble, log: Log) -> pd.DataFrame:
    """A row for each unit that enough students tried, and a column for each source."""
    vocabulary = ensemble.vocabulary
    unit = "item" if vocabulary.item_tags else "skill"
    of_model = _own_view(ensemble, unit)

    questions = []  # the log's, as the model sees them
    units_of = []  # for each question, its units that the model knows
    for question in log.questions:
        skills = vocabulary.skills_of(question)
        questions.append(Question(question.item if unit == "item" else "", skills))
        named = [question.item] if unit == "item" else skills
        units_of.append([name for name in named if name in of_model.index])
    if not any(units_of[question] for question in np.unique(log.question)):
        return pd.DataFrame(columns=[unit, "skills", "students", "model"])

    first = _first_attempts(log, units_of)
    names = [question.item for question in first.questions]
    table = pd.DataFrame(index=pd.Index(names, name=unit))
    skills_of = [vocabulary.item_skills.get(n, ()) if unit == "item" else [n] for n in names]
    labels = [tuple(map(vocabulary.label, own)) for own in skills_of]
    table["skills"] = pd.Series(labels, table.index)
    table["students"] = np.bincount(first.question, minlength=len(names))
    if log.publisher_difficulty:
        table["publisher"] = _publisher_ratings(log, units_of)
    right = np.bincount(first.question, first.correct, len(names))
    table["item analysis"] = 1 - right / table["students"]
    irt = _fit_logistic(first, "item", student_sd=1.0)
    table["IRT"] = _own_view(irt, "item")["difficulty"]
    # PFA with an intercept for each unit, over whole histories.
    seen = replace(log, questions=questions)
    pfa = _fit_logistic(seen, "both", per_tag=["wins", "fails"], log_counts=True)
    table["PFA"] = _own_view(pfa, unit)["difficulty"]
    table["model"] = of_model["difficulty"]
    if "difficulty_term" in of_model:
        table["difficulty term"] = of_model["difficulty_term"]
    return table[table["students"] >= MIN_STUDENTS].sort_index().reset_index()


def correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between the sources."""
    sources = table[[name for name in SOURCES if name in table]].astype(float)
    return sources.corr(min_periods=3).rename_axis("source").reset_index()


def _own_view(ensemble: Ensemble, unit: str) -> pd.DataFrame:
    if unit == "item":
        return fitted.own_view_of_items(ensemble)
    return fitted.skills(ensemble, analysis={}).set_index("skill")


def _fit_logistic(log: Log, prefer: str, **arguments: Any) -> Ensemble:
    everyone = Part.of(log)
    model = Logistic(Vocabulary.learn(log, everyone, prefer=prefer), **arguments)
    convex.solve(model, Sequences(log, model.vocabulary), everyone, l2=1.0)
    return Ensemble([model])


def _publisher_ratings(log: Log, units_of: list[list[str]]) -> pd.Series:
    """For each unit, the mean over its questions."""
    ratings = [log.publisher_difficulty.get(question.item) for question in log.questions]
    rated = pd.DataFrame({"unit": units_of, "rating": pd.Series(ratings, dtype=float)})
    return rated.explode("unit").groupby("unit")["rating"].mean()


def _first_attempts(log: Log, units_of: list[list[str]]) -> Log:
    """Each student's first answer on each unit, as a log whose items are those units."""
    codes, names = pd.factorize(pd.Series([name for own in units_of for name in own]))
    bounds = offsets_of([len(own) for own in units_of])

    # An entry for each answer and each of its units.
    starts = bounds[log.question]
    stops = bounds[log.question + 1]
    unit = codes[spans(starts, stops)]
    answer = np.arange(len(log)).repeat(stops - starts)
    student = log.student_of(answer)

    is_first = ~pd.Series(student * len(names) + unit).duplicated().to_numpy()
    present, lengths = np.unique(student[is_first], return_counts=True)
    return Log(
        students=[log.students[s] for s in present],
        offsets=offsets_of(lengths),
        questions=[Question(name, ()) for name in names],
        question=unit[is_first].astype(np.int32),
        correct=log.correct[answer[is_first]],
        row=answer[is_first],
    )
