"""Fits BKT and iBKT at the posterior's mode: maximum likelihood, with Gaussian priors on logits."""

import time
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from deepirt.errors import DeepIRTError, check_number
from deepirt.models.bkt import BKT
from deepirt.ops import bkt
from deepirt.ops.bkt.chains import ChainSet
from deepirt.training.classical.solver import Minimum, minimize
from deepirt.training.task import Outcome, Task

CENTRE = np.array([0.0, -1.5, -0.7, -1.2, -2.5])  # where each skill starts, and its prior mean
INFORMATION = np.array([0.06, 0.08, 0.08, 0.1, 0.05])  # a chain's typical curvature by each logit
TOLERANCE = 1e-6


def check(model: BKT, config: dict[str, Any], skill_sd: float, student_sd: float = 1.0) -> None:
    check_number("model.fit.skill_sd", skill_sd, 1e-3)
    check_number("model.fit.student_sd", student_sd, 1e-3)
    if model.groups > 1:
        raise DeepIRTError("A mixture of students has to be sampled. Use model=ibkt_w2g.")


def chains_of(model: BKT, task: Task) -> ChainSet:
    return ChainSet(task.data.arrays(task.train), model.vocabulary.size)


def find_mode(
    model: BKT, chains: ChainSet, skill_sd: float, student_sd: float
) -> tuple[ndarray, ndarray, Minimum]:
    """Skills' logits [tags + 1, 5], and students' parts [students, 5] in units of `student_sd`."""
    offset, slope = np.tile(CENTRE, (chains.tags + 1, 1)), np.full((chains.tags + 1, 5), student_sd)
    skills, by_skill = offset[:, : model.free], np.bincount(chains.skill, minlength=len(offset))
    curvature = (by_skill[:, None] * INFORMATION + skill_sd**-2)[:, : model.free].ravel()

    def solve(layout: bkt.Chains, own: list[int], students: int) -> tuple[ndarray, Minimum]:
        parts = np.zeros((students, 5))

        def objective(x: ndarray) -> tuple[float, ndarray]:
            skills[:], mine = x[: skills.size].reshape(skills.shape), x[skills.size :]
            parts[:, own] = mine.reshape(students, len(own))
            value, d_offset, _, d_parts = bkt.likelihood(offset, slope, parts, model.bounds, layout)
            away = (skills - CENTRE[: model.free]).ravel() / skill_sd
            gradient = [
                away / skill_sd - d_offset[:, : model.free].ravel(),
                mine - d_parts[:, own].ravel(),
            ]
            return 0.5 * (away @ away + mine @ mine) - value, np.concatenate(gradient)

        by_student = np.bincount(layout.student, minlength=students)[:, None]
        extra = (by_student * INFORMATION[own] * student_sd**2 + 1).ravel()
        start = np.concatenate([skills.ravel(), np.zeros(len(extra))])
        found = minimize(objective, start, np.concatenate([curvature, extra]), TOLERANCE)
        objective(found.x)
        return parts, found

    parts, found = solve(chains.pooled(), [], 1)
    if model.individual:  # from the standard model's fit
        parts, found = solve(chains.by_student(), model.individual, chains.students)
    return offset, parts, found


def fit(model: BKT, task: Task, skill_sd: float, student_sd: float = 1.0) -> Outcome:
    start = time.perf_counter()
    chains = chains_of(model, task)
    offset, parts, found = find_mode(model, chains, float(skill_sd), float(student_sd))
    model.offset.copy_(torch.from_numpy(offset))
    model.slope.fill_(student_sd)
    seconds = time.perf_counter() - start
    save_students(model, task, parts)
    details = found.details | at_bounds(model)
    return task.solved(
        seconds, found.value / len(chains.sign), details=details, caveat=found.caveat
    )


def save_students(model: BKT, task: Task, parts: ndarray, **more: ndarray) -> None:
    """Each student's parts as fitted, and what they add to the average skill's logit."""
    if model.individual:
        effects = parts * model.slope[1:].mean(0).numpy()
        named = {bkt.NAMES[p]: effects[:, p] for p in model.individual}
        task.save_students(
            named | {f"{bkt.NAMES[p]}_part": parts[:, p] for p in model.individual} | more
        )


def at_bounds(model: BKT) -> dict[str, Any]:
    names = [*model.vocabulary.item_tags, *model.vocabulary.skill_tags]
    stuck = zip(names, model.tag_values()["at_bound"][1:], strict=True)
    return {"at_bound": {name: which for name, which in stuck if which}}
