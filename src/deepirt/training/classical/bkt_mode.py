"""Fits BKT and iBKT at the posterior's mode: maximum likelihood, with Gaussian priors on logits."""

import time
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray

from deepirt.errors import DeepIRTError, check_number
from deepirt.models.bkt import BKT
from deepirt.ops import bkt
from deepirt.ops.bkt import NAMES
from deepirt.ops.bkt.chains import ChainSet
from deepirt.training.classical.solver import Minimum, minimize
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task

# For the logits of init, learn, guess, slip and forget:
CENTRE = np.array([0.0, -1.5, -0.7, -1.2, -2.5])  # where each skill starts, and its prior mean
INFORMATION = np.array([0.06, 0.08, 0.08, 0.1, 0.05])  # the typical curvature that a chain adds
TOLERANCE = 1e-6


class Mode(NamedTuple):
    offset: ndarray  # [skills + 1, 5]
    parts: ndarray  # [students, P], in units of `student_sd`; P is 0 in standard BKT
    minimum: Minimum


def check(model: BKT, settings: Settings, skill_sd: float, student_sd: float = 1.0) -> None:
    check_number("model.fit.skill_sd", skill_sd, 1e-3)
    check_number("model.fit.student_sd", student_sd, 1e-3)
    if model.groups > 1:
        raise DeepIRTError("A mixture of students has to be sampled. Use model=ibkt_w2g.")


def fit(model: BKT, task: Task, skill_sd: float, student_sd: float = 1.0) -> Outcome:
    """The two sds are those of the priors on the skills' logits and on the students' parts."""
    start = time.perf_counter()
    chains = chains_of(model, task)
    mode = find_mode(model, chains, float(skill_sd), float(student_sd))
    model.offset.copy_(torch.from_numpy(mode.offset))
    model.slope.fill_(student_sd)
    seconds = time.perf_counter() - start
    save_students(model, task, mode.parts)
    loss = mode.minimum.value / len(chains.sign)
    details = mode.minimum.details | skill_details(model)
    return task.solved(seconds, loss, details=details, caveat=mode.minimum.caveat)


def chains_of(model: BKT, task: Task) -> ChainSet:
    return ChainSet(task.data.arrays(task.train), model.vocabulary.size)


def find_mode(model: BKT, chains: ChainSet, skill_sd: float, student_sd: float) -> Mode:
    """Fits the standard model, and then from there, any student parts together with it."""
    shape = chains.tags + 1, len(NAMES)
    slope = np.full(shape, student_sd)
    free = slice(model.free)
    chains_a_skill = np.bincount(chains.skill, minlength=shape[0])
    skill_curvature = chains_a_skill[:, None] * INFORMATION[free] + skill_sd**-2
    size = skill_curvature.size  # a point holds the skills' logits, and then the students' parts

    def solve(first: ndarray, layout: bkt.Chains, individual: list[int], students: int) -> Mode:
        offset = first.copy()
        parts = np.zeros((students, max(individual, default=-1) + 1))

        def move_to(point: ndarray) -> None:
            offset[:, free] = point[:size].reshape(shape[0], model.free)
            parts[:, individual] = point[size:].reshape(students, len(individual))

        def objective(point: ndarray) -> tuple[float, ndarray]:
            """Minus the log posterior, and its gradient."""
            move_to(point)
            likelihood, d_offset, _, d_parts = bkt.likelihood(
                offset, slope, parts, model.bounds, layout
            )
            skill_z = (offset[:, free] - CENTRE[free]).ravel() / skill_sd
            student_z = point[size:]
            prior = 0.5 * (skill_z @ skill_z + student_z @ student_z)
            by_skills = skill_z / skill_sd - d_offset[:, free].ravel()
            by_students = student_z - d_parts[:, individual].ravel()
            return prior - likelihood, np.concatenate([by_skills, by_students])

        chains_a_student = np.bincount(layout.student, minlength=students)
        student_curvature = chains_a_student[:, None] * INFORMATION[individual] * student_sd**2 + 1
        start = np.concatenate([offset[:, free].ravel(), np.zeros(student_curvature.size)])
        curvature = np.concatenate([skill_curvature.ravel(), student_curvature.ravel()])
        minimum = minimize(objective, start, curvature, TOLERANCE)
        move_to(minimum.x)
        return Mode(offset, parts, minimum)

    standard = solve(np.tile(CENTRE, (shape[0], 1)), chains.pooled(), individual=[], students=1)
    if not model.individual:
        return standard
    return solve(standard.offset, chains.by_student(), model.individual, chains.students)


def save_students(model: BKT, task: Task, parts: ndarray, **more: ndarray) -> None:
    """Each student's parts as fitted, and what they add to the average skill's logit."""
    if not model.individual:
        return
    slope = model.slope[1:].mean(0).numpy()
    columns = {NAMES[p]: parts[:, p] * slope[p] for p in model.individual}
    columns |= {f"{NAMES[p]}_part": parts[:, p] for p in model.individual}
    task.save_students(columns | more)


def skill_names(model: BKT) -> list[str]:
    """What each row of the parameters after the first stands for."""
    return [*model.vocabulary.item_tags, *model.vocabulary.skill_tags]


def skill_details(model: BKT) -> dict[str, Any]:
    """For metrics.json: the skills whose fit deserves a second look."""
    values = model.tag_values()
    at_bound = {}
    tells_nothing = []
    for row, skill in enumerate(skill_names(model), 1):
        if values["at_bound"][row]:
            at_bound[skill] = values["at_bound"][row]
        if values["tells_nothing"][row]:
            tells_nothing.append(skill)
    return {"at_bound": at_bound, "tells_nothing": tells_nothing}
