"""Figure 4 of the paper: a student's estimates, skill by skill, as their answers come in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import offsets_of, spans, texts
from deepirt.data.parts import Part
from deepirt.explain.probed import A_CLASS, Probed
from deepirt.inference.knowledge import Probes

STEPS = 60  # a student's latest answers
SKILLS = 8  # their weakest skill, and those that they practised most in those answers
FEW_QUESTIONS = 300  # beyond these, a student is asked alone rather than asked the others' too
Panels = dict[str, ndarray]  # each [steps, skills]
TITLES = {
    "ability": "Ability",
    "mastery": "Chance of mastery",
    "p_correct": "Chance of a right answer",
}


@dataclass
class Trajectory:
    student: str
    first: int  # the number of the first answer shown, from 1
    correct: ndarray  # [steps]
    skills: list[str]
    practised: ndarray  # [skills, steps], bool
    panels: dict[str, ndarray]  # [skills, steps] for each of TITLES that the model has


def frame(students: list[Trajectory]) -> pd.DataFrame:
    """A row for each student, skill and step. `correct` is blank on the skills not practised."""
    steps = np.array([len(each.correct) for each in students])
    skills = np.array([len(each.skills) for each in students])
    first = np.array([each.first for each in students])
    correct = np.concatenate([np.tile(each.correct, len(each.skills)) for each in students])
    practised = np.concatenate([each.practised.ravel() for each in students])
    columns = {
        "student": texts([each.student for each in students]).repeat(steps * skills),
        "skill": texts([k for each in students for k in each.skills]).repeat(steps.repeat(skills)),
        "step": spans(first.repeat(skills), (first + steps).repeat(skills)),
        "correct": pd.arrays.IntegerArray(correct, ~practised),
    }
    for name in students[0].panels:
        columns[name] = np.concatenate([each.panels[name].ravel() for each in students])
    return pd.DataFrame(columns)


def trajectories(
    probed: Probed, students: ndarray, weakest: Mapping[str, str], most_work: float = math.inf
) -> list[Trajectory]:
    """For the students at these places, with the estimates just after each answer.

    Each shows the skill that `weakest` has under the student's id, however long ago they tried it.
    After A_CLASS of them, the list ends where it would take more than `most_work`.
    """
    log = probed.log
    every = probed.probes
    whole = Part.of(log)[students]
    latest = Part(whole.start, np.maximum(whole.start, whole.stop - STEPS), whole.stop)

    skills_of = []
    practised_of = []
    work = 0
    for n, student in enumerate(students):
        practice = probed.practises[log.question[latest.scored[n] : latest.stop[n]]]
        name = log.students[student]
        always = every.place.get(weakest[name], -1) if name in weakest else -1
        skills = _most_practised(practice, always)
        questions = probed.questions[skills].sum()
        if not probed.asks_each:
            questions = min(questions + FEW_QUESTIONS, every.size)
        work += practice.shape[0] * probed.work(questions)
        if n >= A_CLASS and work > most_work:
            break
        skills_of.append(skills)
        practised_of.append(practice[:, skills].toarray().T > 0)

    latest = latest[: len(skills_of)]
    panels_of: list[Panels] = []
    for chunk in latest.chunks(1 << 16, min(50, probed.ensemble.students_at_once)):
        done = len(panels_of)
        panels_of += _panels(probed, chunk, skills_of[done : done + len(chunk)])
    return [
        Trajectory(
            student=log.students[students[n]],
            first=int(latest.scored[n] - latest.start[n]) + 1,
            correct=log.correct[latest.scored[n] : latest.stop[n]],
            skills=[every.vocabulary.label(every.skills[k]) for k in skills_of[n]],
            practised=practised_of[n],
            panels={name: panels[name].T for name in TITLES if name in panels},
        )
        for n, panels in enumerate(panels_of)
    ]


def _panels(probed: Probed, part: Part, skills_of: list[ndarray]) -> list[Panels]:
    every = probed.probes
    data = probed.data
    asked = np.unique(np.concatenate(skills_of))
    probes = every.only(asked)
    if not probed.asks_each and probes.size > FEW_QUESTIONS:
        return [_alone(every.only(own), data, part[n : n + 1]) for n, own in enumerate(skills_of)]

    # Each student's own skills are repeated to fill as many places as the most.
    most = max(map(len, skills_of))
    places = np.array([asked.searchsorted(np.resize(own, most)) for own in skills_of])
    traced = probes.trace(data, part, places)  # [answers, most] each
    bounds = offsets_of(part.sizes)
    return [
        {name: values[bounds[n] : bounds[n + 1], : len(own)] for name, values in traced.items()}
        for n, own in enumerate(skills_of)
    ]


def _alone(probes: Probes, data: Any, student: Part) -> Panels:
    """One student's moments as a batch: each goes on from the first to its own last answer."""
    ensemble = probes.ensemble
    stops = student.answers() + 1
    starts = student.scored.repeat(len(stops))
    states = ensemble.fresh()
    if student.scored[0] > student.start[0]:
        earlier = Part(student.start, student.start, student.scored)
        states = ensemble.advance(data, earlier, states).states.at(np.zeros(len(stops), int))
    return probes.ask(ensemble.advance(data, Part(starts, starts, stops), states).states)


def _most_practised(practice: Any, always: int) -> ndarray:
    """In the order the student met them. `practice` is sparse: [steps, skills]."""
    met, first_met, counts = np.unique(practice.indices, return_index=True, return_counts=True)
    is_older = always >= 0 and always not in met
    top = np.lexsort([-counts, met != always])[: SKILLS - is_older]
    skills = met[top[first_met[top].argsort()]]
    if is_older:
        return np.append(always, skills)
    return skills if len(skills) else np.zeros(1, int)  # the first stands in if none is known
