"""Figures, as Matplotlib objects that need no display."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, wraps
from textwrap import shorten
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure

from deepirt.explain.difficulty import SOURCES
from deepirt.explain.trajectory import TITLES, Trajectory

BLUE, ORANGE, GREY = "#2166ac", "#d6604d", "#7b8794"
_OTHER_SCRIPTS = [
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Arial Unicode MS",
]


@cache
def _style() -> Any:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "text.parse_math": False,  # a skill named $x$ is text
        "font.family": [
            "DejaVu Sans",
            *(name for name in _OTHER_SCRIPTS if name in installed),
            "sans-serif",
        ],
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.use_mathtext": False,
        "figure.constrained_layout.use": True,
    }


def styled(draw: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(draw)
    def wrapped(*args: Any) -> Any:
        with (
            mpl.rc_context(_style()),
            warnings.catch_warnings(action="ignore", category=UserWarning),
        ):
            return draw(*args)

    return wrapped


@styled
def render(figure: Figure, format: str) -> bytes:
    figure.savefig(data := io.BytesIO(), format=format, dpi=150)
    return data.getvalue()


def embedded(figure: Figure, format: str = "svg") -> str:
    kind = "svg+xml" if format == "svg" else format
    return f"data:image/{kind};base64,{base64.b64encode(render(figure, format)).decode()}"


@styled
def trajectory(found: Trajectory) -> Figure:
    rows, steps = found.practised.shape
    figure = Figure((11, 0.6 + len(found.panels) * (0.8 + 0.3 * rows)))
    axes = figure.subplots(len(found.panels), sharex=True, squeeze=False)[:, 0]
    skill, step = found.practised.nonzero()
    for ax, (name, values) in zip(axes, found.panels.items(), strict=True):
        low, high = (-3, 3) if name == "ability" else (0, 1)
        x = found.first + np.arange(steps + 1) - 0.5
        cells = ax.pcolormesh(
            x, np.arange(rows + 1) - 0.5, values, cmap="RdBu", vmin=low, vmax=high
        )
        fill = np.where(found.correct[step], "black", "white")
        ax.scatter(
            found.first + step,
            skill,
            c=fill,
            edgecolors=np.where(found.correct[step], "white", "black"),
            s=36,
        )
        ax.set_yticks(range(rows), [k if len(k) < 40 else k[:38] + "…" for k in found.skills])
        ax.set(title=TITLES[name], ylim=(rows - 0.5, -0.5))
        figure.colorbar(cells, ax=ax, aspect=10, pad=0.01)
    axes[-1].set_xlabel(f"Answers of {shorten(found.student, 60)} (filled: right, hollow: wrong)")
    return figure


@styled
def pairs(table: pd.DataFrame) -> Figure:
    names = [name for name in SOURCES if name in table]
    figure, r = Figure((1.9 * len(names), 1.9 * len(names))), table[names].astype(float).corr()
    axes = figure.subplots(len(names), len(names), squeeze=False)
    for (i, j), ax in np.ndenumerate(axes):
        if i == j:
            ax.hist(table[names[i]].dropna(), 15, color=GREY)
            ax.set(title=names[i], yticks=[])
        elif i < j:
            ax.scatter(
                table[names[j]], table[names[i]], s=6, alpha=0.5, color=BLUE, rasterized=True
            )
        else:
            ax.axis("off")
            ax.text(0.5, 0.5, f"r = {r.iloc[i, j]:.2f}", ha="center", va="center", size=14)
    return figure


@styled
def calibration(table: pd.DataFrame) -> Figure:
    ax = Figure((4.6, 4.2)).subplots()
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    size = 15 + 200 * table["answers"] / table["answers"].max()
    ax.scatter(table["predicted"], table["observed"], s=size, color=BLUE, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted chance", ylabel="Share answered right")
    return ax.figure  # type: ignore[return-value]


@styled
def history(table: pd.DataFrame) -> Figure:
    ax = Figure((7.5, 3.2)).subplots()
    ax.plot(table["earlier answers"], table["accuracy"], "o-", color=BLUE, label="Accuracy")
    ax.plot(table["earlier answers"], table["auc"], "s-", color=ORANGE, label="AUC")
    ax.set_xlabel("Earlier answers by the student")
    ax.tick_params(axis="x", labelsize=8)
    ax.legend(frameon=False)
    return ax.figure  # type: ignore[return-value]


@styled
def students(panels: dict[str, pd.DataFrame]) -> Figure:
    """Slides 12 and 15: each student's init against their learn, on the scale of probability."""
    figure = Figure((2.9 * len(panels), 3.3))
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for ax, (name, own) in zip(axes, panels.items(), strict=True):
        x, y = (1 / (1 + np.exp(-own[part])) for part in ("init", "learn"))
        colour = np.where(own["upper"] > 0.5, BLUE, ORANGE) if "upper" in own else GREY
        ax.scatter(x, y, s=7, alpha=0.6, c=colour, linewidths=0)
        ax.set(title=name, xlabel="Init", xlim=(0, 1), ylim=(0, 1))
    axes[0].set_ylabel("Learn")
    return figure
