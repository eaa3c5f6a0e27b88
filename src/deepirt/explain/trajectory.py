"""Figure 4 of the paper: a student's estimates, skill by skill, as their answers come in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.data.splits import Part
from deepirt.inference.committee import Committee
from deepirt.inference.knowledge import Probes

STEPS, SKILLS = 60, 8  # a student's latest answers, and the skills they practised most in them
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
    practised: ndarray  # [skills, steps]
    panels: dict[str, ndarray]  # [skills, steps], after each answer

    def frame(self) -> pd.DataFrame:
        skill, step = (x.ravel() for x in np.indices(self.practised.shape))
        answer = pd.array(self.correct[step], dtype="Int8")
        answer[~self.practised.ravel()] = pd.NA
        names = {"student": self.student, "skill": np.array(self.skills, object)[skill]}
        values = {name: x.ravel() for name, x in self.panels.items()}
        return pd.DataFrame(names | {"step": self.first + step, "correct": answer} | values)


def trajectories(committee: Committee, log: Log) -> list[Trajectory]:
    part, data, every = Part.of(log), committee.encode(log), Probes(committee)
    part = Part(part.start, np.maximum(part.start, part.stop - STEPS), part.stop)
    member, found = every.membership(log), []
    for chunk in part.chunks(1 << 16, min(50, committee.students_at_once)):
        cuts = (chunk.stop - chunk.scored).cumsum()[:-1]
        practice = np.split(member[log.question[chunk.answers()]].toarray().astype(bool), cuts)
        shown = list(map(_most_practised, practice))
        union = np.unique(np.concatenate(shown))
        places = np.array([union.searchsorted(np.resize(own, SKILLS)) for own in shown])
        traced = Probes(committee, [every.skills[k] for k in union]).trace(data, chunk, places)
        split = {name: np.split(traced[name], cuts) for name in TITLES if name in traced}
        for n, (s, own) in enumerate(zip(log.student_of(chunk.start), shown, strict=True)):
            found.append(
                Trajectory(
                    log.students[s],
                    int(chunk.scored[n] - chunk.start[n]) + 1,
                    log.correct[chunk.scored[n] : chunk.stop[n]],
                    [every.vocabulary.label(every.skills[k]) for k in own],
                    practice[n][:, own].T,
                    {name: x[n][:, : len(own)].T for name, x in split.items()},
                )
            )
    return found


def _most_practised(practice: ndarray) -> ndarray:
    """In the order the student met them; the first skill stands in if they met no known one."""
    top = np.argsort(-practice.sum(0), kind="stable")[: max(1, min(SKILLS, practice.any(0).sum()))]
    return top[practice[:, top].argmax(0).argsort(kind="stable")]
