"""Faults planted in a real log, and clean simulated logs, for checking `deepirt.analyze`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

ITEM_FAULTS = [
    "likely wrong key",
    "tells nothing",
    "everyone gets it right",
    "fits another skill better",
    "harder for one group",
]
STUDENT_FAULT = "rushing"


class Planted(NamedTuple):
    log: pd.DataFrame
    where: dict[str, str]  # the flag that is due -> the item or student


class Simulated(NamedTuple):
    log: pd.DataFrame
    ability: np.ndarray
    difficulty: np.ndarray
    discrimination: np.ndarray


def plant(log: pd.DataFrame, seed: int) -> Planted:
    """Six faults, at random among the items that 50% to 90% get right."""
    rng = np.random.default_rng(seed)
    log = log.copy()
    student, students = pd.factorize(log["student"])
    log["group"] = rng.choice(["A", "B", "C"], len(students))[student]
    share = log.groupby("item")["correct"].mean()
    items = rng.choice(share.index[share.between(0.5, 0.9)], len(ITEM_FAULTS), replace=False)
    key, coin, easy, mistagged, biased = (log["item"] == item for item in items)

    log.loc[key, "correct"] = 1 - log.loc[key, "correct"]
    log.loc[coin, "correct"] = rng.integers(2, size=coin.sum())
    log.loc[easy, "correct"] = 1
    # The class loses half of its right answers.
    log.loc[biased & (log["group"] == "B") & (rng.random(len(log)) < 0.5), "correct"] = 0

    skills = log.drop_duplicates("item").set_index("item")["skills"]
    sizes = skills.explode().value_counts()
    others = [skill for skill in sizes.index[sizes >= 5] if skill not in skills[items[3]]]
    skills[items[3]] = (str(rng.choice(others)),)
    log["skills"] = log["skills"].where(~mistagged, log["item"].map(skills))

    lengths = log.groupby("student").size()
    guesser = rng.choice(lengths.index[lengths >= 50])
    own = log["student"] == guesser
    log.loc[own & ~easy, "correct"] = (rng.random((own & ~easy).sum()) < 0.25).astype(int)
    log.loc[own, "time"] = log.loc[own, "time"].min() + np.arange(own.sum())
    return Planted(log, dict(zip(ITEM_FAULTS, items, strict=True)) | {STUDENT_FAULT: guesser})


def clean(students: int, items: int, seed: int, skill_sd: float = 0.0) -> Simulated:
    """Two-parameter IRT, with five skills, three classes of unequal ability, and durations."""
    rng = np.random.default_rng(seed)
    group = np.arange(students) % 3
    ability = 0.4 * (group - 1) + 0.945 * rng.standard_normal(students)
    difficulty = rng.standard_normal(items)
    discrimination = rng.lognormal(0.1, 0.3, items)
    student = np.arange(students).repeat(items)
    item = rng.permuted(np.tile(np.arange(items), (students, 1)), axis=1).ravel()
    strength = ability[student] + rng.normal(0, skill_sd, (students, 5))[student, item % 5]
    chance = expit(discrimination[item] * (strength - difficulty[item]))
    pace = rng.normal(3, 0.4, students)[student] + rng.normal(0, 0.4, items)[item]
    columns = {
        "student": np.char.add("s", student.astype(str)),
        "item": np.char.add("q", item.astype(str)),
        "skill": np.char.add("skill ", (item % 5).astype(str)),
        "correct": (rng.random(len(item)) < chance).astype(int),
        "duration": rng.lognormal(pace, 0.5),
        "group": np.array(["A", "B", "C"])[group[student]],
    }
    return Simulated(pd.DataFrame(columns), ability, difficulty, discrimination)


def kinds(flags: tuple[str, ...]) -> list[str]:
    return [flag.partition(":")[0] for flag in flags]
