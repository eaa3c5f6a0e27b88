"""One test of a difference between two models, from which its p-value and interval both follow.

A difference in a score is uncertain for two reasons.

1. Runs vary, by seed or by fold. A t-test measures that: a paired one where the two models share
   their folds, and otherwise an independent one.
2. Other students might have been held out. Where each run was scored on students of its own, as on
   validation folds, the t-test has seen that too. Where runs share their students, it is blind to
   whatever all of them get alike, which a bootstrap over the students measures.

Each gives a margin of error, and the margins add in squares (Banerjee 1961). With the first alone,
this is exactly the t-test. With both, a difference is never surer than the t-test says.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import optimize, special

LEVEL = 0.05
_LEAST_P = 1e-12


class Noise(NamedTuple):
    """One source of it."""

    variance: float  # of the difference
    freedom: float  # the degrees of freedom of that estimate


class Gap(NamedTuple):
    """The first model's score minus the second's."""

    value: float
    runs: Noise | None  # None if each model has one run
    students: Noise | None  # what `runs` leaves out; None if it leaves out nothing

    def margin(self, level: float) -> float:
        """Half the width of the interval that misses the truth in `level` of cases."""
        squares = [
            noise.variance * special.stdtrit(noise.freedom, level / 2) ** 2
            for noise in (self.runs, self.students)
            if noise is not None
        ]
        return float(np.sqrt(sum(squares))) if squares else np.nan

    def p_value(self) -> float:
        """The level at which the interval just reaches zero."""
        size = abs(self.value)
        if np.isnan(size + self.margin(LEVEL)):
            return np.nan
        if size <= self.margin(1.0):
            return 1.0
        if size >= self.margin(_LEAST_P):
            return _LEAST_P

        def excess(log_level: float) -> float:
            return self.margin(np.exp(log_level)) - size

        return float(np.exp(optimize.brentq(excess, np.log(_LEAST_P), 0)))

    def t_test(self) -> float:
        """The p-value from the runs alone."""
        return Gap(self.value, self.runs, None).p_value()


class Sample(NamedTuple):
    """One model's score in each of its runs, or for a paired test, in each of its folds."""

    scores: ndarray  # [runs]
    drawn: ndarray | None  # [runs, draws], under the resamplings; None if no runs share students


class Judged(NamedTuple):
    """A gap among several that were tested together."""

    value: float
    low: float
    high: float
    p: float  # after Holm's correction; below LEVEL just when the interval excludes zero

    @property
    def differs(self) -> bool:
        return bool(self.p < LEVEL)


def paired(first: Sample, second: Sample, students: int) -> Gap:
    """For two models with the same two or more folds, in the same order."""
    gaps = first.scores - second.scores
    runs = Noise(gaps.var(ddof=1) / len(gaps), len(gaps) - 1)
    if first.drawn is None or second.drawn is None:
        return Gap(gaps.mean(), runs, None)
    drawn = first.drawn - second.drawn
    return Gap(gaps.mean(), runs, _shared_noise(drawn.mean(0), [drawn], students))


def independent(first: Sample, second: Sample, students: int) -> Gap:
    """For two models whose runs were all scored on the same answers."""
    assert first.drawn is not None and second.drawn is not None
    repeated = [sample.scores for sample in (first, second) if len(sample.scores) > 1]
    runs = None
    if repeated:
        freedom = sum(len(scores) - 1 for scores in repeated)
        pooled = sum(len(scores) * scores.var() for scores in repeated) / freedom
        # A lone run is taken to vary as the other model's runs do.
        runs = Noise(pooled * (1 / len(first.scores) + 1 / len(second.scores)), freedom)
    drawn_gap = first.drawn.mean(0) - second.drawn.mean(0)
    shared = _shared_noise(drawn_gap, [first.drawn, second.drawn], students, runs is not None)
    return Gap(first.scores.mean() - second.scores.mean(), runs, shared)


def _shared_noise(
    drawn_gap: ndarray, samples: list[ndarray], students: int, has_t_test: bool = True
) -> Noise | None:
    """The bootstrap's variance, less the part that differs from run to run.

    The t-test has counted that part already. `samples` are [runs, draws].
    """
    defined = np.isfinite(drawn_gap)  # a resampling of a few students may have no AUC
    if students < 2 or defined.sum() < 2:
        return Noise(np.nan, 1)
    variance = drawn_gap[defined].var()
    if has_t_test:
        repeated = [drawn[:, defined] for drawn in samples if len(drawn) > 1]
        of_one_run = np.mean([_between_runs(drawn) for drawn in repeated])
        variance -= of_one_run * sum(1 / len(drawn) for drawn in samples)
    return Noise(max(variance, 0) * students / (students - 1), students - 1)


def _between_runs(drawn: ndarray) -> float:
    """How unlike the runs move when the students are resampled."""
    moves = drawn - drawn.mean(1, keepdims=True)
    return moves.var(0, ddof=1).mean()


def holm(p_values: ndarray) -> ndarray:
    """Holm's adjusted p-values. A NaN stays one, and counts as no test."""
    tested = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tested]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(tested, 0, -1))
    return np.minimum(adjusted, 1)


def judge(gaps: list[Gap]) -> list[Judged]:
    """Tests the gaps together. Each interval is at the level that Holm's steps held it to."""
    raw = np.array([gap.p_value() for gap in gaps])
    adjusted = holm(raw)
    tested = int(np.count_nonzero(~np.isnan(raw)))
    rejected = int(np.count_nonzero(adjusted < LEVEL))
    judged = []
    for gap, own, p in zip(gaps, raw, adjusted, strict=True):
        # The steps end at the first gap that passes for noise, and its level holds for the rest.
        step = min(int(np.count_nonzero(raw < own)), rejected)
        margin = gap.margin(LEVEL / max(tested - step, 1))
        judged.append(Judged(gap.value, gap.value - margin, gap.value + margin, p))
    return judged
