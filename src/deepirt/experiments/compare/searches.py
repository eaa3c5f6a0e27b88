"""Pictures of a sweep: a heat map of a grid, and for any other search a plot for each setting."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deepirt.experiments.runs import read_sweep_table
from deepirt.experiments.sweep import directory
from deepirt.experiments.sweep.jobs import FINAL
from deepirt.experiments.sweep.plan import role
from deepirt.run_files import RunFiles

LOSS = "val_loss_mean"
MOST_TICKS = 5


class Cell(NamedTuple):
    text: str
    depth: float  # 1 for the best loss, and 0 for the worst or for none


class HeatMap(NamedTuple):
    corner: str  # names the rows' key and the columns'
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


class Tick(NamedTuple):
    at: float  # from 0 to 1 along its axis
    text: str


class Dot(NamedTuple):
    x: float  # from 0 to 1
    y: float  # 0 for the least loss
    kind: str  # "best", "complete" or "pruned"
    text: str


class Plot(NamedTuple):
    """Each trial's loss against one setting."""

    key: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    dots: list[Dot]


class Axis(NamedTuple):
    places: np.ndarray  # of each value, from 0 to 1
    ticks: list[Tick]


class Search(NamedTuple):
    title: str
    heat_map: HeatMap | None
    plots: list[Plot]


def searches(path: Path) -> list[Search]:
    """One for each study in `path` that varied something; none if it is not a sweep."""
    if not directory.is_sweep(path):
        return []
    trials = read_sweep_table(path / directory.TRIALS)
    varied = trials.columns[2 : trials.columns.get_loc("state")]  # after `study` and `trial`
    keys = [key for key in varied if role(key) == "choice"]
    keys.sort(key=lambda key: (key != "model.N", key != "model.d"))  # the paper's two come first
    scored = trials[trials["state"].isin(["complete", "pruned"]) & (trials["trial"] != FINAL)]
    grids = directory.grids(path)
    found = []
    for study, own in scored.groupby("study", sort=False):
        axes = [key for key in keys if own[key].nunique(dropna=False) > 1]
        if not axes:
            continue
        title = _title(path, study)
        if study in grids and len(axes) <= 2:
            found.append(Search(title, _heat_map(own[own["state"] == "complete"], axes), []))
        else:
            found.append(Search(title, None, [_plot(own, key) for key in axes]))
    return found


def _title(path: Path, study: str) -> str:
    """A study's name starts with its data's group, which for any file of the user's is "file"."""
    jobs = read_sweep_table(path / directory.JOBS)
    finished = jobs[(jobs["study"] == study) & (jobs["state"] == "complete")]
    data = json.loads(RunFiles(path / finished["directory"].iloc[0]).data.read_bytes())
    model = study.removeprefix(f"{data['name']} ").removeprefix("file ")
    return f"{model} on {data['name']}"


def _heat_map(trials: pd.DataFrame, axes: list[str]) -> HeatMap:
    losses = trials.groupby(axes, dropna=False)[LOSS].min()
    table = losses.unstack() if len(axes) == 2 else losses.to_frame("loss").T
    worst = losses.max()
    span = worst - losses.min() or 1
    rows = []
    for name, row in table.iterrows():
        cells = [
            Cell("", 0) if np.isnan(loss) else Cell(f"{loss:.4f}", (worst - loss) / span)
            for loss in row
        ]
        rows.append((_text(name), cells))
    return HeatMap(" \\ ".join(axes), [_text(name) for name in table.columns], rows)


def _plot(trials: pd.DataFrame, key: str) -> Plot:
    losses = trials[LOSS].to_numpy()
    least = losses.min()
    # One trial that blew up would flatten the rest, so those far above sit on the top edge.
    top = min(losses.max(), least + 3 * (np.quantile(losses, 0.75) - least)) or losses.max()
    heights = ((losses - least) / (top - least or 1)).clip(max=1)
    top_text = f"{top:.4f}" if top == losses.max() else f"≥ {top:.4f}"
    y_ticks = [Tick(0, f"{least:.4f}"), Tick(1, top_text)]

    across = _axis(trials[key])
    best = trials[LOSS].where(trials["state"] == "complete").idxmin()
    dots = []
    for (row, trial), x, y in zip(trials.iterrows(), across.places, heights, strict=True):
        text = f"trial {trial['trial']}: {key}={_text(trial[key])}, loss {trial[LOSS]:.4f}"
        dots.append(Dot(x, y, "best" if row == best else trial["state"], text))
    dots.sort(key=lambda dot: dot.kind == "best")  # drawn last, so that nothing covers it
    return Plot(key, across.ticks, y_ticks, dots)


def _axis(values: pd.Series) -> Axis:
    """Evenly spaced if the values are few or are not numbers, and on a log scale if wide."""
    codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    is_numeric = pd.api.types.is_numeric_dtype(values) and values.notna().all()
    if len(distinct) <= MOST_TICKS or not is_numeric:
        places = np.linspace(0, 1, len(distinct))
        ticks = [Tick(at, _text(value)) for at, value in zip(places, distinct, strict=True)]
        return Axis(places[codes], ticks)
    is_wide = values.min() > 0 and values.max() > 30 * values.min()
    scaled = np.log(values.to_numpy()) if is_wide else values.to_numpy()
    marks = (np.geomspace if is_wide else np.linspace)(values.min(), values.max(), 3)
    ticks = [Tick(at / 2, f"{mark:.3g}") for at, mark in enumerate(marks)]
    return Axis((scaled - scaled.min()) / np.ptp(scaled), ticks)


def _text(value: Any) -> str:
    if pd.isna(value):
        return "null"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
