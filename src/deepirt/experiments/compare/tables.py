"""The paper's Tables 2, 3 and 4 for any runs, and a paired bootstrap of their differences."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from deepirt.data.catalog import REPEATS as REPEATS_CAVEAT
from deepirt.experiments.compare import bootstrap
from deepirt.experiments.compare.groups import Group, brief, different_answers


class Score(NamedTuple):
    name: str  # in metrics.json
    title: str
    scale: int
    decimals: int

    def text(self, value: float, sign: str = "") -> str:
        return f"{self.scale * value:{sign}.{self.decimals}f}"


SCORES = [  # in the order of `bootstrap.scores`
    Score("auc", "AUC", 100, 2),
    Score("accuracy", "accuracy", 100, 2),
    Score("loss", "loss", 1, 4),
]


class Row(NamedTuple):
    figures: dict[str, Any]  # for the CSV file
    shown: dict[str, Any]  # for people


class Table(NamedTuple):
    figures: pd.DataFrame
    shown: pd.DataFrame


def make_tables(groups: Sequence[Group]) -> dict[str, Table]:
    """`scores` and `settings`, and where models can be paired, `t_tests` and `differences`."""
    rows = defaultdict(list)
    pairable = defaultdict(list)
    for group in groups:
        rows["scores"].append(_scores(group))
        rows["settings"].append(_settings(group))
        pairable[group.data, group.part].append(group)
    for members in pairable.values():
        if len(members) < 2:
            continue
        drawn = _resampled_scores(members)
        for a, b in combinations(range(len(members)), 2):
            rows["t_tests"].append(_t_tests(members[a], members[b]))
            rows["differences"].append(_differences(members[a], members[b], drawn[a] - drawn[b]))
    return {
        name: Table(
            figures=pd.DataFrame([row.figures for row in own]),
            shown=pd.DataFrame([row.shown for row in own]),
        )
        for name, own in rows.items()
    }


def _data_cells(group: Group) -> dict[str, Any]:
    repeats = any(REPEATS_CAVEAT in caveat for caveat in group.caveats)
    return {
        "data": f"{group.data} (repeats answers)" if repeats else group.data,
        "on": "validation" if group.part == "val" else "test",
    }


def _model_cell(group: Group) -> str:
    """Its label, marked if there is more to say of its scores than that the log repeats answers."""
    if any(run.metrics.get("converged") is False for run in group.runs):
        return f"{group.label} (not converged)"
    if any(caveat != REPEATS_CAVEAT for caveat in group.caveats):
        return f"{group.label} (see note)"
    return group.label


def _scores(group: Group) -> Row:
    names = _data_cells(group) | {"model": _model_cell(group), "runs": len(group.runs)}
    row = Row(dict(names), dict(names))
    for score in SCORES:
        values = pd.Series(group.scores(score.name))
        row.figures[f"{score.name}_mean"] = values.mean()
        row.figures[f"{score.name}_sd"] = values.std()
        spread = f" ± {score.text(values.std())}" if len(values) > 1 else ""
        row.shown[score.title] = score.text(values.mean()) + spread
    if group.caveats:
        row.figures["note"] = " ".join(group.caveats)
    return row


def _settings(group: Group) -> Row:
    listed = [
        f"{key.removeprefix('model.')}={value}"
        for key, value in brief(group.runs[0].settings).items()
        if key.startswith("model.") and not key.endswith(("_target_", ".name"))
    ]
    cells = _data_cells(group) | {"model": _model_cell(group), "settings": ", ".join(listed)}
    for title, metric in ("parameters", "parameters"), ("epochs", "best_epoch"):
        cells[title] = round(float(np.mean([run.metrics[metric] for run in group.runs])))
    return Row(cells, cells)


def _pair_row(first: Group, second: Group) -> Row:
    names = _data_cells(first) | {"first": _model_cell(first), "second": _model_cell(second)}
    return Row(dict(names), dict(names))


def _t_tests(first: Group, second: Group) -> Row:
    row = _pair_row(first, second)
    for score in SCORES:
        p = np.nan
        if len(first.runs) > 1 and len(second.runs) > 1:
            with warnings.catch_warnings(action="ignore"):  # runs that agree have no variance
                p = stats.ttest_ind(first.scores(score.name), second.scores(score.name)).pvalue
        row.figures[f"{score.name}_p"] = p
        row.shown[score.title] = _p_text(p)
    return row


def _p_text(p: float) -> str:
    if np.isnan(p):
        return "–"
    return "< 0.0001" if p < 1e-4 else f"{p:.4f}"


def _differences(first: Group, second: Group, drawn_gaps: np.ndarray) -> Row:
    """`drawn_gaps` [scores, draws] is first minus second under each resampling."""
    row = _pair_row(first, second)
    for score, drawn in zip(SCORES, drawn_gaps, strict=True):
        gap = first.scores(score.name).mean() - second.scores(score.name).mean()
        low, high = pd.Series(drawn).quantile([0.025, 0.975])
        row.figures[f"{score.name}_difference"] = gap
        row.figures[f"{score.name}_low"] = low
        row.figures[f"{score.name}_high"] = high
        interval = f"{score.text(low, '+')} to {score.text(high, '+')}"
        row.shown[score.title] = f"{score.text(gap, '+')} ({interval})"
    return row


def _resampled_scores(groups: Sequence[Group]) -> list[np.ndarray]:
    """Each group's mean scores [scores, draws], under the same resamplings of the students."""
    for other in groups[1:]:
        _check_covered(groups[0], other)
        _check_covered(other, groups[0])
    ids = pd.concat([run.predictions["student"] for run in groups[0].runs])
    students = pd.Index(ids.unique()).sort_values()
    counts = bootstrap.resample(len(students))
    return [
        np.mean([bootstrap.scores(run.predictions, students, counts) for run in group.runs], 0)
        for group in groups
    ]


def _check_covered(group: Group, other: Group) -> None:
    """Each of `group`'s runs must have a partner in `other` that scored the same answers."""
    covered = {run.answers for run in other.runs}
    for run in group.runs:
        if run.answers not in covered:
            raise different_answers(run, other.runs[0])
