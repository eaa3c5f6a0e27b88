"""Figure 4 of the paper: a student's estimates, skill by skill, as their answers come in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.knowledge import Probes

STEPS = 60  # a student's latest answers
SKILLS = 8  # the skills that they practised most in those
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

    def frame(self) -> pd.DataFrame:
        """A row for each skill and step. `correct` is blank where another skill was practised."""
        skill, step = np.indices(self.practised.shape).reshape(2, -1)
        correct = pd.array(self.correct[step], dtype="Int8")
        correct[~self.practised.ravel()] = pd.NA
        columns = {
            "student": self.student,
            "skill": np.array(self.skills, object)[skill],
            "step": self.first + step,
            "correct": correct,
        }
        for name, panel in self.panels.items():
            columns[name] = panel.ravel()
        return pd.DataFrame(columns)


def trajectories(ensemble: Ensemble, log: Log) -> list[Trajectory]:
    """One for each student in the log, with the estimates just after each answer."""
    whole = Part.of(log)
    latest = Part(whole.start, np.maximum(whole.start, whole.stop - STEPS), whole.stop)
    data = ensemble.encode(log)
    every = Probes(ensemble)
    practises = every.membership(log)  # [questions, skills]

    found = []
    for chunk in latest.chunks(1 << 16, min(50, ensemble.students_at_once)):
        between_students = (chunk.stop - chunk.scored).cumsum()[:-1]
        practice = practises[log.question[chunk.answers()]].toarray().astype(bool)
        practice_of = np.split(practice, between_students)  # [steps, skills] each
        skills_of = [_most_practised(own) for own in practice_of]

        # Each student is asked only about their own skills, repeated to fill SKILLS places.
        asked = np.unique(np.concatenate(skills_of))
        places = np.array([asked.searchsorted(np.resize(own, SKILLS)) for own in skills_of])
        probes = Probes(ensemble, [every.skills[k] for k in asked])
        traced = probes.trace(data, chunk, places)  # [answers, SKILLS] each
        panels_of = {
            name: np.split(traced[name], between_students) for name in TITLES if name in traced
        }

        for n, student in enumerate(log.student_of(chunk.start)):
            skills = skills_of[n]
            found.append(
                Trajectory(
                    student=log.students[student],
                    first=int(chunk.scored[n] - chunk.start[n]) + 1,
                    correct=log.correct[chunk.scored[n] : chunk.stop[n]],
                    skills=[every.vocabulary.label(every.skills[k]) for k in skills],
                    practised=practice_of[n][:, skills].T,
                    panels={name: own[n][:, : len(skills)].T for name, own in panels_of.items()},
                )
            )
    return found


def _most_practised(practice: ndarray) -> ndarray:
    """In the order the student met them; the first skill stands in if they met no known one."""
    met = np.count_nonzero(practice.any(0))
    top = np.argsort(-practice.sum(0), kind="stable")[: np.clip(met, 1, SKILLS)]
    first_met = practice[:, top].argmax(0)
    return top[first_met.argsort(kind="stable")]
