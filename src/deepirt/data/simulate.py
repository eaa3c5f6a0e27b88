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
    difficulty = true_difficulties(items, spread, seed)
    skill = np.arange(items) % skills
    rng = np.random.default_rng([seed, 1])
    question = np.empty((students, length), np.int32)
    correct = np.empty((students, length), np.int8)
    step = max(1, 1_000_000 // length)  # students at a time, to bound the memory
    for start in range(0, students, step):
        asked = question[start : start + step]
        asked[:] = np.arange(items) if answers is None else rng.integers(items, size=asked.shape)
        ability = spread * rng.standard_normal((len(asked), skills))
        logit = np.take_along_axis(ability, skill[asked], 1) - difficulty[asked]
        chance = guess + (1 - guess) / (1 + np.exp(-logit))
        correct[start : start + step] = rng.random(asked.shape) < chance
    questions = [Question(f"q{q + 1}", (f"skill {k + 1}",)) for q, k in enumerate(skill)]
    return _log(np.arange(students + 1) * length, questions, question.ravel(), correct.ravel())


def true_difficulties(items: int, spread: float, seed: int) -> ndarray:
    """The difficulties behind `simulate`, for q1, q2, ..."""
    return spread * np.random.default_rng([seed, 0]).standard_normal(items)


def simulate_bkt(
    students: int = 336,
    skills: int = 30,
    answers: int = 66_307,
    student_sd: float = 1.0,
    skill_sd: float = 0.7,
    gap: float = 0.0,
    seed: int = 0,
) -> Log:
    """Students who learn as individualized BKT says; the default sizes are Yudelson's (2016).

    Students' and skills' parts of init and learn have these sds on the logit scale. With a `gap`,
    half of the students lie that far above the rest.
    """
    for name, value in {"students": students, "skills": skills}.items():
        check_count(f"data.{name}", value)
    check_count("data.answers", answers, students, 2**31 - 1)
    for name, size in {"student_sd": student_sd, "skill_sd": skill_sd, "gap": gap}.items():
        check_number(f"data.{name}", size)
    logits, parts = true_bkt(students, skills, student_sd, skill_sd, gap, seed)
    rng = np.random.default_rng([seed, 1])
    offsets = np.arange(students + 1) * answers // students
    question = rng.integers(skills, size=answers, dtype=np.int32)
    correct = np.empty(answers, np.int8)
    init, learn, guess, slip = np.moveaxis(1 / (1 + np.exp(-logits - parts[:, None])), 2, 0)
    known = rng.random(init.shape) < init
    for time in range(np.diff(offsets).max()):
        active = np.flatnonzero(offsets[:-1] + time < offsets[1:])
        at = active, question[offsets[active] + time]
        chance = np.where(known[at], 1 - slip[at], guess[at])
        correct[offsets[active] + time] = rng.random(len(active)) < chance
        known[at] |= rng.random(len(active)) < learn[at]
    questions = [Question("", (f"skill {k + 1}",)) for k in range(skills)]
    return _log(offsets, questions, question, correct)


def true_bkt(
    students: int, skills: int, student_sd: float, skill_sd: float, gap: float, seed: int
) -> tuple[ndarray, ndarray]:
    """The logits of init, learn, guess and slip behind `simulate_bkt`: skills' and students'."""
    rng = np.random.default_rng([seed, 0])
    logits = rng.normal([-0.3, -1.5, -1.2, -2.2], [skill_sd, skill_sd, 0.3, 0.3], (skills, 4))
    parts = student_sd * rng.standard_normal((students, 4))
    parts += gap * (np.arange(students)[:, None] % 2 - 0.5)
    return logits, parts * [1, 1, 0, 0]


def _log(offsets: ndarray, questions: list[Question], question: ndarray, correct: ndarray) -> Log:
    students = [f"s{s}" for s in range(1, len(offsets))]
    rows = np.arange(len(correct), dtype=np.int32)
    report = Report("simulated students", "simulated", len(correct))
    return Log(students, offsets, questions, question, correct, rows, reports=[report])
