"""What each student on the page should practise next, as `student.recommend` says."""

from typing import Any

import pandas as pd
from numpy import ndarray

from deepirt.explain import page_data
from deepirt.explain.probed import A_CLASS, Probed
from deepirt.inference.tracer import Tracer

MOST_STUDENTS = 500
MOST_WORK = 2_000_000  # see `Probed.work`


def values(tracer: Tracer, probed: Probed, shown: ndarray) -> dict[str, Any]:
    """For the first of the students at the places `shown`, on the skills that the log has."""
    log = probed.log
    every = probed.probes
    in_log = probed.practises[pd.unique(log.question)].sum(0).nonzero()[0]
    candidates = every.only(in_log).means.questions
    items = [question.item for question in candidates]
    # Where the model tells only skills apart, those are the candidates.
    skills = None if all(items) else [question.skills for question in candidates]
    most = max(A_CLASS, min(MOST_STUDENTS, MOST_WORK // probed.work(len(candidates), steps=0)))
    students = tracer.students(log.select(shown[:most]), fallback=True)

    found = {name: each.recommend(items=items, skills=skills) for name, each in students.items()}
    rows = pd.concat(found)
    rows["student"] = rows.index.get_level_values(0)
    rows["p_correct"] = page_data.percent(rows["p_correct"])
    return {"students": list(students), "rows": page_data.rows(rows.drop(columns="skill"))}
