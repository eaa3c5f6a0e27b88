"""The history features as they are defined: each step looks back over all earlier answers."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.ops.history import Questions, Steps, layout
from deepirt.ops.history.layout import LONGEST_PACE, MEDIUM_RATE


class Answer(NamedTuple):
    step: int
    item_key: int
    skills: list[int]
    usual: dict[str, float]  # what training found of its question
    is_new: bool  # whether its item had not been met
    correct: float
    stamp: float
    duration: float


def defined_features(steps: Steps, questions: Questions, usual: ndarray, items: int) -> ndarray:
    """`follow`'s features [steps, F], for students who start with no history."""
    rows = []
    for start, stop in pairwise(steps.offsets):
        earlier: list[Answer] = []
        for t in range(start, stop):
            question = steps.question[t]
            bag = slice(questions.offsets[question], questions.offsets[question + 1])
            tags = questions.tag[bag][questions.own[bag]].tolist()
            key = questions.item_key[question]
            answer = Answer(
                step=len(earlier),
                item_key=key,
                skills=[tag for tag in tags if tag > items],
                usual=_usual(tags, usual[steps.fold[t]], items),
                is_new=not key or all(other.item_key != key for other in earlier),
                correct=float(steps.correct[t]),
                stamp=steps.stamp[t],
                duration=float(steps.duration[t]),
            )
            found = _features(earlier, key, answer.skills, answer.usual, steps.time[t])
            rows.append([found.get(name, 0.0) for name in layout.FEATURES])
            earlier.append(answer)
    plain = np.array(rows, np.float64)
    return np.where(layout.IS_LOGGED, np.sign(plain) * np.log1p(np.abs(plain)), plain)


def _usual(tags: list[int], usual: ndarray, items: int) -> dict[str, float]:
    skills = [tag for tag in tags if tag > items] or [0]
    of_skills = float(usual[skills, layout.DIFFICULTY].mean())
    found = {"difficulty": of_skills, "skill_difficulty": of_skills, "answers": 0.0}
    for tag in tags:
        if tag <= items:
            found["difficulty"] = float(usual[tag, layout.DIFFICULTY])
            found["answers"] = min(usual[tag, layout.ANSWERS], layout.MANY_ANSWERS)
            found["crowd"] = usual[tag, layout.CROWD]
    return found


def _features(
    earlier: list[Answer], item_key: int, skills: list[int], usual: dict[str, float], time: float
) -> dict[str, float]:
    """A feature that is left out is 0."""
    found = usual | _of_student(earlier, time)
    traces = {
        "item": [[answer for answer in earlier if item_key and answer.item_key == item_key]],
        "skill": [[answer for answer in earlier if skill in answer.skills] for skill in skills],
        "overall": [earlier],
    }
    for scope, group in traces.items():
        for answers in filter(None, group):
            for name, value in (_evidence(answers) | _context(answers, len(earlier), time)).items():
                feature = f"{scope}_{name}"
                found[feature] = found.get(feature, 0.0) + value / len(group)
    for run, name in enumerate(["second_try", "third_try", "fourth_try"], 1):
        found[name] = found.get("item_run") == run
    return found


def _evidence(answers: list[Answer]) -> dict[str, float]:
    signs = [2 * answer.correct - 1 for answer in answers]
    chances = [_sigmoid(-answer.usual["difficulty"]) for answer in answers]
    residuals = [answer.correct - chance for answer, chance in zip(answers, chances, strict=True)]
    at_first_sight = [x for x, answer in zip(residuals, answers, strict=True) if answer.is_new]
    rating = 0.0
    information = 0.0
    for answer, chance in zip(answers, chances, strict=True):
        information += layout.INFORMATION_SHARE * chance * (1 - chance)
        expected = _sigmoid(rating - answer.usual["difficulty"])
        rating += (answer.correct - expected) / (1 + information)
    return {
        "last": signs[-1],
        "second_last": signs[-2] if len(signs) > 1 else 0,
        "fast": _moving(residuals, layout.FAST_RATE),
        "medium": _moving(residuals, MEDIUM_RATE),
        "slow": _moving(residuals, layout.SLOW_RATE),
        "first_sights": _moving(at_first_sight, MEDIUM_RATE),
        "rating": rating,
        "wins": signs.count(1),
        "fails": -signs.count(-1),
        "streak": sum(takewhile(signs[-1].__eq__, reversed(signs))),
    }


def _context(answers: list[Answer], step: int, time: float) -> dict[str, float]:
    ages = [step - answer.step for answer in reversed(answers)]
    difficulties = [answer.usual["difficulty"] for answer in answers]
    return {
        "attempts": len(answers),
        "seen": 1,
        "steps_since": ages[0] - 1,
        "seconds_since": np.maximum(time - answers[-1].stamp, 0),
        "run": sum(age == place for place, age in enumerate(ages, 1)),
        "density": sum(layout.DENSITY_DECAY**age for age in ages),
        "last_difficulty": difficulties[-1],
        "mean_difficulty": _recent_mean(difficulties),
    }


def _of_student(earlier: list[Answer], time: float) -> dict[str, float]:
    if not earlier:
        return dict.fromkeys(layout.STUDENT_CONTEXT[:5], math.nan)
    gaps = np.maximum(np.diff([answer.stamp for answer in earlier], prepend=np.nan), 0)
    durations = np.maximum([answer.duration for answer in earlier], 0)
    session_start = max(np.flatnonzero(gaps >= LONGEST_PACE), default=0)
    is_back = time - earlier[-1].stamp >= LONGEST_PACE
    return {
        "last_gap": gaps[-1],
        "second_last_gap": gaps[-2] if len(gaps) > 1 else math.nan,
        "pace": _recent_mean(np.log1p(np.minimum(gaps, LONGEST_PACE))),
        "last_duration": durations[-1],
        "mean_duration": _recent_mean(np.log1p(np.minimum(durations, LONGEST_PACE))),
        "novelty": _recent_mean(answer.is_new for answer in earlier),
        "last_answers": earlier[-1].usual["answers"],
        "session": 0 if is_back else len(earlier) - session_start,
        "age": np.maximum(time - earlier[0].stamp, 0),
    }


def _moving(values: Sequence[float], rate: float) -> float:
    return sum(rate * (1 - rate) ** age * value for age, value in enumerate(reversed(values)))


def _recent_mean(values: Iterable[float]) -> float:
    """Plain for the first values and then moving. It passes over those that are unknown."""
    mean = math.nan
    for count, value in enumerate(values, 1):
        if math.isnan(mean):
            mean = float(value)
        elif not math.isnan(value):
            mean += max(1 / count, MEDIUM_RATE) * (value - mean)
    return mean


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))
