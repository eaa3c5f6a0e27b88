"""A comparison's tables. `scores`, `settings` and `t_tests` are the paper's Tables 2, 3 and 4."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deepirt.data.catalog import REPEATS as REPEATS_CAVEAT
from deepirt.experiments.compare.across import Across
from deepirt.experiments.compare.groups import Group, brief
from deepirt.experiments.compare.measures import SCORES, p_text
from deepirt.experiments.compare.rankings import Pair, Ranking


class Row(NamedTuple):
    figures: dict[str, Any]  # for the CSV file
    shown: dict[str, Any]  # for people


class Table(NamedTuple):
    figures: pd.DataFrame
    shown: pd.DataFrame


def make_tables(rankings: Sequence[Ranking], across: Across | None) -> dict[str, Table]:
    """A table that would have no rows is left out."""
    groups = [(ranking, group) for ranking in rankings for group in ranking.groups]
    pairs = [(ranking, pair) for ranking in rankings for pair in ranking.pairs]
    rows = {
        "scores": [_scores(ranking, group) for ranking, group in groups],
        "settings": [_settings(ranking, group) for ranking, group in groups],
        "differences": [_differences(ranking, pair) for ranking, pair in pairs],
        "t_tests": [_t_tests(ranking, pair) for ranking, pair in pairs],
        "breakdown": [row for ranking, group in groups for row in _breakdown(ranking, group)],
        "ranks": _ranks(across) if across else [],
    }
    return {
        name: Table(
            figures=pd.DataFrame([row.figures for row in own]),
            shown=pd.DataFrame([row.shown for row in own]),
        )
        for name, own in rows.items()
        if own
    }


def data_cells(ranking: Ranking) -> dict[str, Any]:
    """The first two cells of each of a ranking's rows."""
    caveats = [caveat for group in ranking.groups for caveat in group.caveats]
    repeats = any(REPEATS_CAVEAT in caveat for caveat in caveats)
    data = f"{ranking.data} (repeats answers)" if repeats else ranking.data
    return {"data": data, "on": ranking.on}


def _row(ranking: Ranking, **cells: Any) -> Row:
    return Row(data_cells(ranking) | cells, data_cells(ranking) | cells)


def _scores(ranking: Ranking, group: Group) -> Row:
    rank = ranking.groups.index(group) + 1
    row = _row(ranking, rank=rank, model=group.marked, runs=len(group.runs))
    for score in SCORES:
        mean = group.mean(score.name)
        sd = pd.Series(group.scores(score.name)).std()
        row.figures[f"{score.name}_mean"] = mean
        row.figures[f"{score.name}_sd"] = sd
        spread = f" ± {score.text(sd)}" if len(group.runs) > 1 else ""
        row.shown[score.title] = score.text(mean) + spread
    if group.caveats:
        row.figures["note"] = " ".join(group.caveats)
    return row


def _settings(ranking: Ranking, group: Group) -> Row:
    listed = [
        f"{key.removeprefix('model.')}={value}"
        for key, value in brief(group.runs[0].settings).items()
        if key.startswith("model.") and not key.endswith(("_target_", ".name"))
    ]
    sizes = {}
    for title, metric in ("parameters", "parameters"), ("epochs", "best_epoch"):
        sizes[title] = round(float(np.mean([run.metrics[metric] for run in group.runs])))
    return _row(ranking, model=group.marked, settings=", ".join(listed), **sizes)


def _differences(ranking: Ranking, pair: Pair) -> Row:
    row = _row(ranking, first=pair.first.marked, second=pair.second.marked)
    for score in SCORES:
        gap = pair.judged[score]
        row.figures[f"{score.name}_difference"] = gap.value
        row.figures[f"{score.name}_low"] = gap.low
        row.figures[f"{score.name}_high"] = gap.high
        row.figures[f"{score.name}_p"] = gap.p
        interval = f"{score.gap_text(gap.low)} to {score.gap_text(gap.high)}"
        row.shown[score.title] = f"{score.gap_text(gap.value)} ({interval})"
        row.shown[f"{score.title} p"] = p_text(gap.p)
    return row


def _t_tests(ranking: Ranking, pair: Pair) -> Row:
    kind = "paired" if pair.is_paired else "independent"
    row = _row(ranking, first=pair.first.marked, second=pair.second.marked, test=kind)
    for score in SCORES:
        p = pair.gaps[score].t_test()
        row.figures[f"{score.name}_p"] = p
        row.shown[score.title] = p_text(p)
    return row


def _breakdown(ranking: Ranking, group: Group) -> list[Row]:
    """A row for each kind of answer, with the mean over the runs that have any."""
    by_kind: dict[str, list[dict[str, Any]]] = {}
    for run in group.runs:
        found = run.metrics.get("breakdown", {})
        for label, scores in found.get("history", {}).items():
            by_kind.setdefault(f"{label} earlier answers", []).append(scores)
        if "unseen_items" in found:
            by_kind.setdefault("unseen items", []).append(found["unseen_items"])
    rows = []
    for kind, of_runs in by_kind.items():
        means = pd.DataFrame(of_runs, dtype=float).mean()
        row = _row(ranking, model=group.marked, kind=kind, answers=round(means["answers"]))
        for score in SCORES:
            row.figures[f"{score.name}_mean"] = means[score.name]
            row.shown[score.title] = score.text(means[score.name])
        rows.append(row)
    return rows


def _ranks(across: Across) -> list[Row]:
    rows = []
    for model, ranks in across.ranks.iterrows():
        p = across.p_values.get(str(model), np.nan)
        figures = {"model": model, "on": across.on, "mean_rank": ranks.mean(), "p": p}
        shown = {"model": model, "mean rank": f"{ranks.mean():.2f}", "p": p_text(p)}
        for data, rank in ranks.items():
            figures[f"rank on {data}"] = rank
            shown[f"on {data}"] = f"{rank:g}"
        rows.append(Row(figures, shown))
    return rows
