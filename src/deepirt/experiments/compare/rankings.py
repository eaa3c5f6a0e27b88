"""Ranks the models that were scored on the same answers, and tests each pair of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from deepirt.experiments.compare import bootstrap, statistics
from deepirt.experiments.compare.groups import Group
from deepirt.experiments.compare.measures import AUC, LOSS, SCORES, Score
from deepirt.experiments.compare.statistics import Gap, Judged, Sample


class Pair(NamedTuple):
    first: Group  # the one that ranks higher
    second: Group
    is_paired: bool  # whether its t-test goes fold by fold
    gaps: dict[Score, Gap]
    judged: dict[Score, Judged]


@dataclass
class Ranking:
    """The models on one data set that were scored on just the same answers, the best first."""

    groups: list[Group]
    score: Score  # that they are ranked by
    pairs: list[Pair]
    detail: str = ""  # what sets it apart, if its data set has another ranking on the same part

    @property
    def data(self) -> str:
        return self.groups[0].data

    @property
    def part(self) -> str:
        return self.groups[0].part

    @property
    def on(self) -> str:
        part = "validation" if self.part == "val" else "test"
        return f"{part} ({self.detail})" if self.detail else part


def rank(groups: Sequence[Group]) -> list[Ranking]:
    """For each data set, test comes before validation, and the largest ranking of each first."""
    by_part: dict[tuple[str, str], dict[frozenset[str], list[Group]]] = defaultdict(dict)
    for group in groups:
        answers = frozenset(run.answers for run in group.runs)
        by_part[group.data, group.part].setdefault(answers, []).append(group)
    rankings = []
    for by_answers in by_part.values():
        sets = sorted(by_answers.values(), key=len, reverse=True)
        own = [_ranking(members) for members in sets]
        if len(own) > 1:
            _tell_apart(own)
        rankings += own
    return rankings


def _tell_apart(rankings: list[Ranking]) -> None:
    splits = [ranking.groups[0].split for ranking in rankings]
    for number, (ranking, split) in enumerate(zip(rankings, splits, strict=True), 1):
        differing = [key for key in split if any(split[key] != other[key] for other in splits)]
        ranking.detail = " ".join(f"{key.removeprefix('data.')}={split[key]}" for key in differing)
        if splits.count(split) > 1:
            ranking.detail = f"{ranking.detail} answers {number}".strip()


def _ranking(groups: list[Group]) -> Ranking:
    has_auc = all(np.isfinite(group.mean(AUC.name)) for group in groups)
    score = AUC if has_auc else LOSS
    ranked = sorted(groups, key=lambda group: -score.sign * group.mean(score.name))
    return Ranking(ranked, score, _pairs(ranked) if len(ranked) > 1 else [])


def _pairs(groups: list[Group]) -> list[Pair]:
    # Every group has the same sets of answers, so the first tells who was scored.
    by_answers = {run.answers: run.predictions["student"] for run in groups[0].runs}
    scored = pd.concat([pd.Series(ids.unique()) for ids in by_answers.values()])
    students = pd.Index(scored.unique()).sort_values()
    are_disjoint = groups[0].part == "val" and len(by_answers) > 1 and scored.is_unique
    drawn: list[np.ndarray | None] = [None] * len(groups)
    if not are_disjoint:
        counts = bootstrap.resample(len(students))
        drawn = [_resampled(group, students, counts) for group in groups]

    pairs = []
    for a, b in combinations(range(len(groups)), 2):
        folds = _shared_folds(groups[a], groups[b])
        test = statistics.paired if folds else statistics.independent
        gaps = {}
        for score in SCORES:
            first = _sample(groups[a], drawn[a], score, folds[0] if folds else None)
            second = _sample(groups[b], drawn[b], score, folds[1] if folds else None)
            gaps[score] = test(first, second, len(students))
        pairs.append(Pair(groups[a], groups[b], bool(folds), gaps, {}))
    for score in SCORES:
        judged = statistics.judge([pair.gaps[score] for pair in pairs])
        for pair, own in zip(pairs, judged, strict=True):
            pair.judged[score] = own
    return pairs


def _resampled(group: Group, students: pd.Index, counts: np.ndarray) -> np.ndarray:
    """[scores, runs, draws]"""
    return np.stack([bootstrap.scores(run.predictions, students, counts) for run in group.runs], 1)


def _shared_folds(first: Group, second: Group) -> list[list[list[int]]]:
    """For each of the two, its runs in each fold. Empty unless they share several folds."""
    if len(first.folds) > 1 and first.folds.keys() == second.folds.keys():
        return [list(first.folds.values()), list(second.folds.values())]
    if len(first.by_answers) > 1:  # several splits of the students, with unlike folds in them
        return [list(first.by_answers.values()), list(second.by_answers.values())]
    return []


def _sample(
    group: Group, drawn: np.ndarray | None, score: Score, folds: list[list[int]] | None
) -> Sample:
    """Run by run, or with `folds`, the mean over the seeds in each."""
    units = folds or [[run] for run in range(len(group.runs))]
    scores = group.scores(score.name)
    means = np.array([scores[runs].mean() for runs in units])
    if drawn is None:
        return Sample(means, None)
    own = drawn[SCORES.index(score)]
    return Sample(means, np.array([own[runs].mean(0) for runs in units]))
