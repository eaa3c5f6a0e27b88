"""Simulated students, whose true abilities and difficulties are known."""

import numpy as np
from numpy import ndarray

from deepirt.data.log import Log, Question, Report
from deepirt.errors import check_count, check_number


def simulate(
    students: int = 2000,
    items: int = 50,
    skills: int = 5,
    answers: int | None = None,
    guess: float = 0.25,
    spread: float = 2.0,
    seed: int = 0,
) -> Log:
    """The paper's Synthetic process (section 4.1): p = guess + (1 - guess) σ(θ - β).

    Each item has one skill and a difficulty, each student an ability for each skill, all drawn from
    N(0, spread²). Students answer all items in one order, or `answers` items drawn at random.
    """
    for name, value in {"students": students, "items": items, "skills": skills}.items():
        check_count(f"data.{name}", value)
    length = items if answers is None else answers
    check_count("data.answers", length)
    check_count("data.students × answers", students * length, most=2**31 - 1)
    check_number("data.guess", guess, below=1)
    check_number("data.spread", spread)
    difficulty, skill = true_difficulties(items, spread, seed), np.arange(items) % skills
    rng = np.random.default_rng([seed, 1])
    question = np.empty((students, length), np.int32)
    correct = np.empty((students, length), np.int8)
    for start in range(0, students, step := max(1, 1_000_000 // length)):
        asked = question[start : start + step]
        asked[:] = np.arange(items) if answers is None else rng.integers(items, size=asked.shape)
        ability = spread * rng.standard_normal((len(asked), skills))
        logit = np.take_along_axis(ability, skill[asked], 1) - difficulty[asked]
        chance = guess + (1 - guess) / (1 + np.exp(-logit))
        correct[start : start + step] = rng.random(asked.shape) < chance
    return Log(
        [f"s{s + 1}" for s in range(students)],
        np.arange(students + 1) * length,
        [Question(f"q{q + 1}", (f"skill {k + 1}",)) for q, k in enumerate(skill)],
        question.ravel(),
        correct.ravel(),
        np.arange(question.size, dtype=np.int32),
        reports=[Report("simulated students", "simulated", question.size)],
    )


def true_difficulties(items: int, spread: float, seed: int) -> ndarray:
    """The difficulties behind `simulate`, for q1, q2, ..."""
    return spread * np.random.default_rng([seed, 0]).standard_normal(items)
