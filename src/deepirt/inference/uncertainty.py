"""How sure a student's chance on a skill is, and when the skill counts as mastered.

A student's true chance on a skill strays from the usual one by a part that all their skills share,
and by a part of the skill's own. Their answers narrow both down, as Gaussians. Every variance here
is a share of p (1 − p), which makes it a plain variance on the scale of 2 arcsin √p. The interval
is laid around the model's chance on that scale, so it needs nothing else of the model.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.errors import check_number
from deepirt.inference.scores import sigmoid

Z = 1.645  # standard deviations, for 90%
THRESHOLD = 0.7  # the true chance that mastery stands for, unless the caller names another
LEAST_RIGHT = 3  # answers, for mastery; as many questions must be tried, if the skill has them
# What no number of answers removes, as students go on changing and models are not exact. It was
# chosen on simulated students.
LEAST_VARIANCE = 0.013
REPEAT_VARIANCE = 0.5  # of an answer's, the share that answering the same item again leaves
HALF_LIFE = 90 * 86_400.0  # seconds, after which a skill's answers count half

SAMPLE = 100_000  # answers from which a `Spread` is measured
PRIOR_PAIRS = 200  # what the default counts for in it


class Spread(NamedTuple):
    """How much students differ, and the model errs. The defaults serve a run that has none."""

    general: float = 0.1
    skill: float = 0.1
    noise: float = 0.7  # of one answer
    misfit: float = 0.0  # the model's error on a skill that further answers do not mend


class Evidence(NamedTuple):
    """A student's own answers on each skill: [skills], or [moments, skills]."""

    answers: ndarray
    right: ndarray
    questions: ndarray  # how many were different
    age: ndarray  # seconds since the last; NaN without one, or without times


class Interval(NamedTuple):
    low: ndarray
    high: ndarray


def check_threshold(threshold: float) -> None:
    check_number("threshold", threshold, below=1)


def variance(spread: Spread, evidence: Evidence, items: ndarray) -> ndarray:
    """What the evidence leaves unknown of each skill, which has so many `items`."""
    answers = evidence.answers.clip(1)
    questions = evidence.questions.clip(1)
    # Repeats say little about the items that were not tried.
    untried = (1 - questions / items).clip(0)
    worth = 1 / (1 / answers + REPEAT_VARIANCE * untried * (1 / questions - 1 / answers))
    fading = np.exp2(-np.fmax(evidence.age, 0) / HALF_LIFE)
    precision = (evidence.answers > 0) * worth * fading / spread.noise

    on_general = precision / (1 + spread.skill * precision)
    from_others = on_general.sum(-1, keepdims=True) - on_general
    prior = spread.skill + 1 / (1 / spread.general + from_others)
    return 1 / (1 / prior + precision) + spread.misfit + LEAST_VARIANCE


def is_placed(spread: Spread, variance: ndarray, is_narrow: ndarray) -> ndarray:
    """Whether the answers outweigh the prior, and the interval is narrow or can narrow little."""
    least = spread.misfit + LEAST_VARIANCE
    left = variance - least
    enough = max((spread.general + spread.skill) / 2, LEAST_VARIANCE)  # if students hardly differ
    return (left <= enough) & (is_narrow | (left < least / 2))


def interval(chance: ndarray, variance: ndarray) -> Interval:
    """Holds the true chance nine times in ten."""
    angle = np.arcsin(np.sqrt(chance.clip(0, 1)))
    reach = Z * np.sqrt(variance) / 2
    low = np.sin((angle - reach).clip(0)) ** 2
    high = np.sin((angle + reach).clip(max=np.pi / 2)) ** 2
    return Interval(low, high)


def is_mastered(low: ndarray, evidence: Evidence, items: ndarray, threshold: float) -> ndarray:
    """The whole interval reaches the threshold, and the skill's own answers are part of why."""
    is_broad = evidence.questions >= np.minimum(items, LEAST_RIGHT)
    return (low >= threshold) & (evidence.right >= LEAST_RIGHT) & is_broad


def measure(log: Log, train: Part, checked: Part, logit: ndarray) -> Spread:
    """From how alike a student's neighbouring answers are, beyond what was expected of them.

    Args:
        log: The answers.
        train: Those that show how students differ, against the items' rates.
        checked: Those that show the model's misfit, against its `logit` for each.
    """
    answers = train.sample(max(1, len(train) * SAMPLE // train.size)).answers()
    pairs = _Pairs(log, answers)
    correct = log.correct[answers].astype(np.float64)
    usual = _rate_of_others(correct, pairs.skill, np.full(len(correct), correct.mean()))
    unit = np.sqrt(max(np.mean(usual * (1 - usual)), 1e-3))
    residual = (correct - _rate_of_others(correct, log.question[answers], usual)) / unit

    default = Spread()
    both = _mean(pairs.on_one_skill(residual), default.general + default.skill)
    general = _mean(pairs.on_two_skills(residual), min(default.general, both))
    noise = float(np.mean(residual**2)) - both
    least = 1 / np.sqrt(len(answers))  # a smaller figure cannot be told from luck
    found = [max(x, least) for x in (general, both - general, noise)]

    # If a model makes too little of an answer, or too much, its next error goes with that one.
    answers = checked.chunks(SAMPLE)[0].answers()
    errors = (log.correct[answers] - sigmoid(logit[: len(answers)])) / unit
    products = _Pairs(log, answers).on_one_skill(errors)
    by_luck = 1 / np.sqrt(len(products) + PRIOR_PAIRS)
    misfit = max(abs(_mean(products, 0)) - by_luck, 0)
    return Spread._make(np.round([*found, misfit], 4).tolist())


class _Pairs:
    """Products of a value at some answers with its value at the same student's next."""

    def __init__(self, log: Log, answers: ndarray) -> None:
        self.student = log.student_of(answers)
        self.question = log.question[answers]
        skills = pd.Series([question.skills or question.item for question in log.questions])
        self.skill = pd.factorize(skills)[0][self.question]
        self.is_part = np.array([bool(q.item and q.skills) for q in log.questions])  # of a skill

    def on_two_skills(self, values: ndarray) -> ndarray:
        is_pair = (np.diff(self.student) == 0) & (np.diff(self.skill) != 0)
        return (values[:-1] * values[1:])[is_pair]

    def on_one_skill(self, values: ndarray) -> ndarray:
        """Retries are left out: they are like the first try for reasons of the item's own."""
        order = np.lexsort([self.skill, self.student])
        question = self.question[order]
        is_retry = (np.diff(question) == 0) & self.is_part[question[1:]]
        is_pair = (np.diff(self.student[order]) == 0) & (np.diff(self.skill[order]) == 0)
        return (values[order[:-1]] * values[order[1:]])[is_pair & ~is_retry]


def _mean(products: ndarray, prior: float) -> float:
    return float(products.sum() + PRIOR_PAIRS * prior) / (len(products) + PRIOR_PAIRS)


def _rate_of_others(correct: ndarray, group: ndarray, prior: ndarray) -> ndarray:
    """For each answer, the share right among the rest of its group and four more at `prior`."""
    others = np.bincount(group)[group] - 1
    right = np.bincount(group, correct)[group] - correct
    return (right + 4 * prior) / (others + 4)
