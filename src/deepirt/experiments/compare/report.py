"""The paper's Tables 2, 3 and 4 for any runs, with a bootstrap and a map of each search."""

import warnings
from collections.abc import Sequence
from itertools import combinations, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from deepirt import files
from deepirt.experiments.compare import bootstrap
from deepirt.experiments.runs import Group, brief, different_answers, find_groups, read_csv
from deepirt.experiments.sweep.plan import role
from deepirt.explain import tables
from deepirt.explain.page import write_page

# Each score's title, scale and decimals.
SCORES = {"auc": ("AUC", 100, 2), "accuracy": ("accuracy", 100, 2), "loss": ("loss", 1, 4)}
Row = dict[str, Any]


def compare(paths: Sequence[Path], folder: Path) -> tuple[list[Group], dict[str, pd.DataFrame]]:
    """Writes the page and its tables, and returns the tables as they are shown."""
    groups = find_groups(paths)
    rows: dict[str, list[tuple[Row, Row]]] = {  # each row as figures, and as it is shown
        "scores": list(map(_scores, groups)),
        "settings": [(row, row) for row in map(_settings, groups)],
    }
    for _, alike in groupby(groups, lambda group: (group.data, group.part)):
        if len(members := list(alike)) > 1:
            for pair, gaps in _pairs(members):
                rows.setdefault("t_tests", []).append(_t_tests(*pair))
                rows.setdefault("differences", []).append(_differences(*pair, gaps))
    shown = {name: pd.DataFrame([row for _, row in found]) for name, found in rows.items()}
    caveats = {run.metrics.get("caveat") for group in groups for run in group.runs} - {None}
    for name, found in rows.items():
        tables.write_csv(pd.DataFrame([row for row, _ in found]), folder / f"{name}.csv")
        files.write(folder / f"{name}.md", tables.markdown(shown[name]))
        files.write(folder / f"{name}.tex", tables.latex(shown[name]))
    write_page(
        folder / "report.html",
        "compare.html",
        title="Model comparison",
        tables=shown,
        caveats=sorted(caveats),
        draws=bootstrap.DRAWS,
        heat_maps=[found for path in paths for found in _heat_maps(path)],
    )
    return groups, shown


def _values(group: Group, name: str) -> np.ndarray:
    return np.array([run.metrics[group.part][name] for run in group.runs], float)


def _data(group: Group) -> Row:
    marked = " (repeats answers)" if "caveat" in group.runs[0].metrics else ""
    return {"data": group.data + marked, "on": {"val": "validation", "test": "test"}[group.part]}


def _scores(group: Group) -> tuple[Row, Row]:
    figures = _data(group) | {"model": group.label, "runs": len(group.runs)}
    shown = dict(figures)
    for name, (title, scale, places) in SCORES.items():
        values = pd.Series(_values(group, name))
        figures |= {f"{name}_mean": values.mean(), f"{name}_sd": values.std()}
        spread = f" ± {scale * values.std():.{places}f}" if len(values) > 1 else ""
        shown[title] = f"{scale * values.mean():.{places}f}{spread}"
    return figures, shown


def _settings(group: Group) -> Row:
    own = {k: v for k, v in brief(group.runs[0].settings).items() if k.startswith("model.")}
    listed = [f"{k[6:]}={v}" for k, v in own.items() if not k.endswith(("_target_", ".name"))]
    means = {
        title: round(float(np.mean([run.metrics[name] for run in group.runs])))
        for title, name in {"parameters": "parameters", "epochs": "best_epoch"}.items()
    }
    return _data(group) | {"model": group.label, "settings": ", ".join(listed)} | means


def _pairs(groups: list[Group]) -> list[tuple[tuple[Group, Group], np.ndarray]]:
    answers = [{run.answers: run for run in group.runs} for group in groups]
    for other in answers[1:]:
        for one, two in (answers[0], other), (other, answers[0]):
            if alone := one.keys() - two.keys():
                raise different_answers(one[min(alone)], next(iter(two.values())))
    ids = pd.concat([run.predictions["student"] for run in answers[0].values()])
    students = pd.Index(ids.unique()).sort_values()
    counts = bootstrap.resample(len(students))
    drawn = [
        np.mean([bootstrap.scores(run.predictions, students, counts) for run in group.runs], 0)
        for group in groups
    ]
    pairs = combinations(range(len(groups)), 2)
    return [((groups[a], groups[b]), drawn[a] - drawn[b]) for a, b in pairs]


def _t_tests(first: Group, second: Group) -> tuple[Row, Row]:
    figures = _data(first) | {"first": first.label, "second": second.label}
    shown = dict(figures)
    for name, (title, _, _) in SCORES.items():
        with warnings.catch_warnings(action="ignore"):  # runs that agree exactly have no variance
            p = stats.ttest_ind(_values(first, name), _values(second, name)).pvalue
        figures[f"{name}_p"] = p = p if min(len(first.runs), len(second.runs)) > 1 else np.nan
        shown[title] = "–" if np.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.4f}"
    return figures, shown


def _differences(first: Group, second: Group, gaps: np.ndarray) -> tuple[Row, Row]:
    figures = _data(first) | {"first": first.label, "second": second.label}
    shown = dict(figures)
    for (name, (title, scale, places)), drawn in zip(SCORES.items(), gaps, strict=True):
        gap = _values(first, name).mean() - _values(second, name).mean()
        low, high = pd.Series(drawn).quantile([0.025, 0.975])
        figures |= {f"{name}_difference": gap, f"{name}_low": low, f"{name}_high": high}
        shown[title] = "{} ({} to {})".format(
            *(f"{scale * x:+.{places}f}" for x in (gap, low, high))
        )
    return figures, shown


def _heat_maps(path: Path) -> list[Row]:
    """For each search, the lowest loss over its first two keys; N and d come first."""
    if not (path / "trials.csv").exists():
        return []
    trials, maps = read_csv(path / "trials.csv"), []
    keys = [
        key for key in trials.columns[2 : trials.columns.get_loc("state")] if role(key) == "choice"
    ]
    keys.sort(key=lambda key: (key != "model.N", key != "model.d"))
    searched = trials[(trials["state"] == "complete") & (trials["trial"] != "final")]
    for study, found in searched.groupby("study", sort=False):
        if not (varied := [key for key in keys if found[key].nunique() > 1][:2]):
            continue
        losses = found.groupby(varied)["val_loss_mean"].min()
        table = losses.unstack() if len(varied) == 2 else losses.to_frame("loss").T
        depth = ((losses.max() - table) / (losses.max() - losses.min() or 1)).fillna(0)
        texts = table.map(lambda loss: "" if np.isnan(loss) else f"{loss:.4f}")
        maps.append(
            {
                "title": study,
                "corner": " \\ ".join(varied),
                "columns": list(map(_tick, table.columns)),
                "rows": [
                    (_tick(name), list(zip(texts.loc[name], depth.loc[name], strict=True)))
                    for name in table.index
                ],
            }
        )
    return maps


def _tick(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
