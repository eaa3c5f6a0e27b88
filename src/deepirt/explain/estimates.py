"""A model's estimate for each student on each skill that they practised."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, Question, offsets_of
from deepirt.data.parts import Part
from deepirt.data.vocabulary import NO_SKILL
from deepirt.errors import DeepIRTError
from deepirt.explain.analysis.result import Analysis
from deepirt.explain.probed import Probed
from deepirt.inference.ensemble import STEPS, States

PAIRS = 1_000_000  # students × questions held at once


def with_model_skills(probed: Probed) -> Log:
    """The log with its skills as the model names them. Another course's log is refused."""
    log = probed.log
    probes = probed.probes
    vocabulary = probes.vocabulary
    if not probed.practises[np.unique(log.question)].count_nonzero():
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


def knowledge(probed: Probed, analysis: Analysis) -> pd.DataFrame:
    """The analysis's table, with the model's `p_correct` on every skill that the model knows."""
    ensemble = probed.ensemble
    table = analysis.knowledge
    student = pd.Index(probed.log.students).get_indexer(table["student"])
    skill = pd.Index(probed.probes.skills).get_indexer(table["skill"])
    rows = np.flatnonzero(skill >= 0)
    rows = rows[student[rows].argsort(kind="stable")]
    asked, counts = np.unique(student[rows], return_counts=True)
    bounds = offsets_of(counts)  # of each asked student's rows

    chance = table["p_correct"].to_numpy(copy=True)
    most = min(max(1, PAIRS // probed.probes.size), ensemble.students_at_once)
    done = 0
    for part in Part.of(probed.log)[asked].chunks(STEPS, most):
        own_bounds = bounds[done : done + len(part) + 1]
        own_rows = rows[own_bounds[0] : own_bounds[-1]]
        states = ensemble.advance(probed.data, part, ensemble.fresh()).states
        chance[own_rows] = _chances(probed, states, skill[own_rows], np.diff(own_bounds))
        done += len(part)
    return table.assign(p_correct=chance)


def _chances(probed: Probed, states: States, skills: ndarray, counts: ndarray) -> ndarray:
    """For each of `skills`, of which each student in turn has `counts`."""
    student = np.arange(len(counts)).repeat(counts)
    # The skill with the fewest questions fills the places that a student leaves.
    is_own = np.arange(counts.max()) < counts[:, None]
    own = np.full(is_own.shape, probed.questions.argmin())
    own[is_own] = skills
    if not probed.asks_each or probed.questions[own].sum(1).max() >= probed.probes.size:
        return probed.probes.ask(states)["p_correct"][student, skills]
    return probed.probes.ask_each(states, own)["p_correct"][is_own]


def weakest(knowledge: pd.DataFrame) -> dict[str, str]:
    """Each student's weakest practised skill."""
    tagged = knowledge[knowledge["skill"] != NO_SKILL]
    lowest = tagged.loc[tagged.groupby("student")["p_correct"].idxmin()]
    return dict(zip(lowest["student"], lowest["skill"], strict=True))
