"""Simulated students whom a tutor can question, and whose true chances are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DAY = 86_400.0
START = 1_700_000_000.0
THRESHOLD = 0.7


class World(NamedTuple):
    """chance = guess + (1 − guess) σ(ability on the skill + strength − difficulty)."""

    skills: int = 4
    items_a_skill: int = 40
    mean: float = 0.0
    general_sd: float = 1.0  # of the ability that a student's skills share
    skill_sd: float = 0.7
    difficulty_sd: float = 1.0
    guess: float = 0.0
    gain: float = 0.0  # strength from each attempt, up to 3
    half_life_days: float = np.inf  # of strength

    @property
    def items(self):
        return [f"q{n}" for n in range(self.skills * self.items_a_skill)]


WORLDS = {
    "steady": World(),
    "wide, with guessing": World(general_sd=0, skill_sd=2, difficulty_sd=2, guess=0.25),
    "learning": World(mean=-0.5, general_sd=0.7, skill_sd=1, gain=0.15),
    "forgetting": World(mean=-1, skill_sd=0.3, gain=0.5, half_life_days=7),
}
ONE_SKILL = World(skills=1, items_a_skill=200, general_sd=1.5, skill_sd=0, difficulty_sd=2)


class Pupil:
    def __init__(self, world, seed):
        self.world = world
        self.rng = np.random.default_rng([seed, 1])
        self.skill = np.arange(len(world.items)) % world.skills
        self.difficulty = np.random.default_rng(0).normal(0, world.difficulty_sd, len(self.skill))
        general = self.rng.normal(world.mean, world.general_sd)
        self.ability = self.rng.normal(general, world.skill_sd, world.skills)
        self.strength = np.zeros(world.skills)
        self.time = START

    def chances(self, items=slice(None)):
        logit = (self.ability + self.strength)[self.skill[items]] - self.difficulty[items]
        return self.world.guess + (1 - self.world.guess) / (1 + np.exp(-logit))

    def truth(self):
        """The mean chance on each skill's items."""
        return np.bincount(self.skill, self.chances()) / self.world.items_a_skill

    def wait(self, seconds):
        self.time += seconds
        self.strength *= 0.5 ** (seconds / DAY / self.world.half_life_days)

    def any_item(self):
        return f"q{self.rng.integers(len(self.skill))}"

    def answer(self, item):
        n = int(item[1:])
        self.wait(30)
        correct = bool(self.rng.random() < self.chances(n))
        self.strength[self.skill[n]] = min(self.strength[self.skill[n]] + self.world.gain, 3)
        return {"item": item, "correct": correct, "time": self.time}


class Simulated(NamedTuple):
    log: pd.DataFrame
    truth: np.ndarray  # [students, skills], after their last answers


def simulate(world, students, first_seed=0, most_answers=100):
    """Each student answers up to `most_answers` items at random, with breaks of hours or weeks."""
    rows = []
    truth = []
    for seed in range(first_seed, first_seed + students):
        pupil = Pupil(world, seed)
        for _ in range(pupil.rng.integers(1, most_answers + 1)):
            if pupil.rng.random() < 0.05:
                pupil.wait(np.exp(pupil.rng.uniform(np.log(3600), np.log(30 * DAY))))
            row = pupil.answer(pupil.any_item())
            rows.append(row | {"student": seed, "skill": f"k{int(row['item'][1:]) % world.skills}"})
        truth.append(pupil.truth())
    return Simulated(pd.DataFrame(rows), np.array(truth))


class Judged(NamedTuple):
    covered: float  # the share of intervals that hold the truth
    calls: int  # of "mastered"
    false: float  # the share of those calls


def judge_intervals(tracer, students):
    table = tracer.knowledge(students.log)
    truth = students.truth.ravel()
    mastered = table["mastered"].to_numpy()
    return Judged(
        covered=((table["low"] <= truth) & (truth <= table["high"])).mean(),
        calls=mastered.sum(),
        false=(truth[mastered] < THRESHOLD).sum() / max(mastered.sum(), 1),
    )


def placement_error(tracer, world, students, answers, adaptive, first_seed=10_000):
    """The root mean square error of `p_correct` after so many answers, none of them repeated."""
    errors = []
    for seed in range(first_seed, first_seed + students):
        pupil = Pupil(world, seed)
        student = tracer.student()
        # Both kinds of test would get the same answer to an item.
        results = dict(
            zip(world.items, pupil.rng.random(len(world.items)) < pupil.chances(), strict=True)
        )
        for item in pupil.rng.permutation(world.items)[:answers]:
            if adaptive:
                item = student.recommend(1, "test", margin=0)["item"][0]
            student.update(item, correct=results[item], time=START + 30 * student.answers)
        errors.append(student.knowledge()["p_correct"] - pupil.truth())
    return np.sqrt(np.mean(np.square(errors)))


def answers_to_mastery(tracer, world, students, adaptive, most=150, first_seed=10_000):
    """The mean count until every true chance reaches the threshold, with `most` for never."""
    counts = []
    for seed in range(first_seed, first_seed + students):
        pupil = Pupil(world, seed)
        student = tracer.student()
        while pupil.truth().min() < THRESHOLD and student.answers < most:
            chosen = student.recommend(1)["item"].tolist() if adaptive else []
            student.update(**pupil.answer(chosen[0] if chosen else pupil.any_item()))
        counts.append(student.answers)
    return np.mean(counts)
