"""Ranks models over several data sets (Demšar 2006)."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from deepirt.experiments.compare import statistics
from deepirt.experiments.compare.measures import AUC
from deepirt.experiments.compare.rankings import Ranking


class Across(NamedTuple):
    on: str  # "test" or "validation"
    ranks: pd.DataFrame  # [models, data sets], by mean rank
    p_values: dict[str, float]  # of each other model against the first
    beaten: list[str]  # the models that the first is surely better than
    missing: dict[str, list[str]]  # the models left out, with the data sets that they lack


def rank_across(rankings: Sequence[Ranking]) -> Across | None:
    """On test scores, or failing that on validation. None unless two models share two data sets."""
    for part, on in ("test", "test"), ("val", "validation"):
        auc: dict[str, dict[str, float]] = {}
        for ranking in rankings:
            if ranking.part == part and ranking.pairs and ranking.score == AUC:
                own = {group.label: group.mean(AUC.name) for group in ranking.groups}
                auc.setdefault(ranking.data, own)
        table = pd.DataFrame(auc)
        if min(table.dropna().shape) > 1:
            return _across(on, table)
    return None


def _across(on: str, table: pd.DataFrame) -> Across:
    lacking = table[table.isna().any(axis=1)]
    missing = {str(model): list(row.index[row.isna()]) for model, row in lacking.iterrows()}
    auc = table.dropna()
    ranks = auc.rank(ascending=False)
    ranks = ranks.loc[ranks.mean(axis=1).sort_values(kind="stable").index]

    # The first was picked for looking best, so every pair counts towards the correction.
    pairs = list(combinations(ranks.index, 2))
    gaps = [(auc.loc[first] - auc.loc[second]).to_numpy() for first, second in pairs]
    adjusted = statistics.holm(np.array([_signed_rank_p(own) for own in gaps]))
    p_values = {}
    beaten = []
    for (first, second), own, p in zip(pairs, gaps, adjusted, strict=True):
        if first == ranks.index[0]:
            p_values[second] = p
            is_ahead = (np.sign(own) * stats.rankdata(abs(own))).sum() > 0
            if p < statistics.LEVEL and is_ahead:
                beaten.append(second)
    return Across(on, ranks, p_values, beaten, missing)


def _signed_rank_p(gaps: np.ndarray) -> float:
    return stats.wilcoxon(gaps).pvalue if gaps.any() else 1.0
