"""A map of each search: the lowest validation loss over its first two keys."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deepirt.experiments.runs import read_sweep_table
from deepirt.experiments.sweep import directory
from deepirt.experiments.sweep.jobs import FINAL
from deepirt.experiments.sweep.plan import role


class Cell(NamedTuple):
    text: str
    depth: float  # 1 for the best loss, and 0 for the worst or for none


class HeatMap(NamedTuple):
    title: str
    corner: str  # names the rows' key and the columns'
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def heat_maps(path: Path) -> list[HeatMap]:
    """One for each study in `path` that varied something; none if it is not a sweep."""
    if not directory.is_sweep(path):
        return []
    trials = read_sweep_table(path / directory.TRIALS)
    varied = trials.columns[2 : trials.columns.get_loc("state")]  # after `study` and `trial`
    keys = [key for key in varied if role(key) == "choice"]
    keys.sort(key=lambda key: (key != "model.N", key != "model.d"))  # the paper's two come first
    searched = trials[(trials["state"] == "complete") & (trials["trial"] != FINAL)]
    maps = []
    for study, own in searched.groupby("study", sort=False):
        axes = [key for key in keys if own[key].nunique() > 1][:2]
        if axes:
            maps.append(_heat_map(study, own, axes))
    return maps


def _heat_map(study: str, trials: pd.DataFrame, axes: list[str]) -> HeatMap:
    losses = trials.groupby(axes)["val_loss_mean"].min()
    table = losses.unstack() if len(axes) == 2 else losses.to_frame("loss").T
    worst = losses.max()
    span = worst - losses.min() or 1
    rows = []
    for name, row in table.iterrows():
        cells = [
            Cell("", 0) if np.isnan(loss) else Cell(f"{loss:.4f}", (worst - loss) / span)
            for loss in row
        ]
        rows.append((_tick(name), cells))
    return HeatMap(study, " \\ ".join(axes), [_tick(name) for name in table.columns], rows)


def _tick(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
