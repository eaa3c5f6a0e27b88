"""A model's estimate for each student on each skill that they practised."""

from dataclasses import replace

import numpy as np
import pandas as pd

from deepirt.data.log import Log, Question
from deepirt.data.vocabulary import NO_SKILL
from deepirt.errors import DeepIRTError
from deepirt.explain.analysis.result import Analysis
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.knowledge import Probes, tables


def with_model_skills(ensemble: Ensemble, log: Log) -> Log:
    """The log with its skills as the model names them. Another course's log is refused."""
    vocabulary = ensemble.vocabulary
    probes = Probes(ensemble)
    if not probes.membership(log)[np.unique(log.question)].count_nonzero():
        kind = "skills" if vocabulary.skills else "items"
        raise DeepIRTError(
            f"The model knows none of the {kind} in this log; its own look like "
            f"{vocabulary.label(probes.skills[-1])!r}. Train a model on this log, or use "
            "`deepirt analyze`, which needs none."
        )
    questions = []
    for question in log.questions:
        skills = vocabulary.skills_of(question) if vocabulary.skills else ()
        questions.append(Question(question.item, () if skills == (NO_SKILL,) else skills))
    return replace(log, questions=questions, skill_names=log.skill_names | vocabulary.skill_names)


def knowledge(ensemble: Ensemble, log: Log, analysis: Analysis) -> pd.DataFrame:
    """The analysis's table, with the model's `p_correct` on every skill that the model knows."""
    keys = ["student", "skill"]
    practised = [
        table.loc[table["answers"] > 0, [*keys, "p_correct"]]
        for table in tables(ensemble, log, every_step=False)
    ]
    found = analysis.knowledge[keys].merge(pd.concat(practised), how="left", on=keys)
    return analysis.knowledge.assign(
        p_correct=found["p_correct"].fillna(analysis.knowledge["p_correct"])
    )


def weakest(knowledge: pd.DataFrame) -> dict[str, str]:
    """Each student's weakest practised skill."""
    tagged = knowledge[knowledge["skill"] != NO_SKILL]
    lowest = tagged.loc[tagged.groupby("student")["p_correct"].idxmin()]
    return dict(zip(lowest["student"], lowest["skill"], strict=True))
