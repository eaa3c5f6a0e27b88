"""Simulated students who learn from practice and forget with time."""

import numpy as np

from deepirt.data.log import Log, Question, Report
from deepirt.errors import check_count, check_number

DAY = 86_400.0  # seconds
START = 1_700_000_000.0
BREAK_CHANCE = 0.1  # before each answer
GAIN = 0.5  # logits that an attempt adds to its skill's strength, right or wrong
MOST_STRENGTH = 3.0


def simulate(
    students: int = 500,
    items: int = 40,
    skills: int = 4,
    answers: int = 100,
    half_life_days: float = 7.0,
    seed: int = 0,
) -> Log:
    """p = σ(ability + strength − difficulty), with ability ~ N(−1, 1) and difficulty ~ N(0, 1).

    A skill's strength starts at 0, rises with each attempt and halves every `half_life_days`.
    Answers come about half a minute apart, with breaks that last from an hour to 60 days.
    """
    sizes = {"students": students, "items": items, "skills": skills, "answers": answers}
    for name, size in sizes.items():
        check_count(f"data.{name}", size)
    check_count("data.students × answers", students * answers, most=50_000_000)
    check_number("data.half_life_days", half_life_days, 1e-6)
    rng = np.random.default_rng(seed)
    shape = (students, answers)
    ability = rng.normal(-1, 1, students)
    difficulty = rng.standard_normal(items)
    question = rng.integers(items, size=shape, dtype=np.int32)
    breaks = np.exp(rng.uniform(np.log(3600), np.log(60 * DAY), shape))
    gap = np.where(rng.random(shape) < BREAK_CHANCE, breaks, rng.uniform(10, 50, shape)).round()

    strength = np.zeros((students, skills))
    correct = np.empty(shape, np.int8)
    for t in range(answers):
        strength *= 0.5 ** (gap[:, t, None] / (half_life_days * DAY))
        practised = (np.arange(students), question[:, t] % skills)
        logit = ability + strength[practised] - difficulty[question[:, t]]
        correct[:, t] = rng.random(students) < 1 / (1 + np.exp(-logit))
        strength[practised] = np.minimum(strength[practised] + GAIN, MOST_STRENGTH)

    return Log(
        students=[f"s{s + 1}" for s in range(students)],
        offsets=np.arange(students + 1) * answers,
        questions=[Question(f"q{q + 1}", (f"skill {q % skills + 1}",)) for q in range(items)],
        question=question.ravel(),
        correct=correct.ravel(),
        row=np.arange(correct.size, dtype=np.int32),
        extras={"time": START + gap.cumsum(1).ravel()},
        reports=[Report("simulated students", "simulated", correct.size)],
    )
