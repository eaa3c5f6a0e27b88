"""Figures, as Matplotlib objects that need no display."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure

from deepirt.explain.difficulty import SOURCES
from deepirt.explain.trajectory import TITLES, Trajectory
from deepirt.inference.scores import sigmoid

BLUE = "#2166ac"
ORANGE = "#d6604d"
GREY = "#7b8794"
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
    fallbacks = [name for name in _OTHER_SCRIPTS if name in installed]
    return {
        "text.parse_math": False,  # a skill named $x$ is text
        "font.family": ["DejaVu Sans", *fallbacks, "sans-serif"],
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.use_mathtext": False,
        "figure.constrained_layout.use": True,
    }


@contextmanager
def _styled() -> Iterator[None]:
    """Our style, without a warning for each letter that the fonts lack."""
    with mpl.rc_context(_style()), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


@_styled()
def render(figure: Figure, format: str) -> bytes:
    """The figure as a png, svg or pdf file."""
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=150)
    return file.getvalue()


def embedded(figure: Figure, format: str = "svg") -> str:
    """The figure as the `src` of an image in a page."""
    kind = "svg+xml" if format == "svg" else format
    return f"data:image/{kind};base64,{base64.b64encode(render(figure, format)).decode()}"


@_styled()
def trajectory(student: Trajectory) -> Figure:
    """Figure 4 of the paper: a heat map for each panel, with a mark for each answer."""
    skills, steps = student.practised.shape
    panels = len(student.panels)
    labels = [textwrap.fill(name, 44) for name in student.skills]
    row_height = 0.13 + 0.17 * min(6, max(1 + label.count("\n") for label in labels))
    figure = Figure((11, 0.6 + panels * (0.8 + row_height * skills)))
    axes = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
    step_edges = student.first + np.arange(steps + 1) - 0.5
    skill_edges = np.arange(skills + 1) - 0.5
    skill, step = student.practised.nonzero()
    fill = np.where(student.correct[step], "black", "white")
    outline = np.where(student.correct[step], "white", "black")
    for ax, (name, values) in zip(axes, student.panels.items(), strict=True):
        low, high = (-3, 3) if name == "ability" else (0, 1)
        cells = ax.pcolormesh(step_edges, skill_edges, values, cmap="RdBu", vmin=low, vmax=high)
        ax.scatter(student.first + step, skill, c=fill, edgecolors=outline, s=36)
        ax.set_yticks(range(skills), labels)
        ax.set(title=TITLES[name], ylim=(skills - 0.5, -0.5))
        figure.colorbar(cells, ax=ax, aspect=10, pad=0.01)
    caption = f"Answers of {student.student} (filled: right, hollow: wrong)"
    axes[-1].set_xlabel(textwrap.fill(caption, 90))
    return figure


@_styled()
def pairs(table: pd.DataFrame) -> Figure:
    """Figure 3 of the paper: each source of difficulties against each other."""
    names = [name for name in SOURCES if name in table]
    r = table[names].astype(float).corr()
    figure = Figure((1.9 * len(names), 1.9 * len(names)))
    axes = figure.subplots(len(names), len(names), squeeze=False)
    for (row, column), ax in np.ndenumerate(axes):
        x = table[names[column]]
        y = table[names[row]]
        if row == column:
            ax.hist(x.dropna(), 15, color=GREY)
            ax.set(title=names[row], yticks=[])
        elif row < column:
            ax.scatter(x, y, s=6, alpha=0.5, color=BLUE, rasterized=True)
        else:
            ax.axis("off")
            ax.text(0.5, 0.5, f"r = {r.iloc[row, column]:.2f}", ha="center", va="center", size=14)
    return figure


@_styled()
def calibration(table: pd.DataFrame) -> Figure:
    """Draws the table of `accuracy.calibration`."""
    figure = Figure((4.6, 4.2))
    ax = figure.subplots()
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    size = 15 + 200 * table["answers"] / table["answers"].max()
    ax.scatter(table["predicted"], table["observed"], s=size, color=BLUE, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted chance", ylabel="Share answered right")
    return figure


@_styled()
def history(table: pd.DataFrame) -> Figure:
    """Draws the table of `accuracy.by_history`."""
    figure = Figure((7.5, 3.2))
    ax = figure.subplots()
    ax.plot(table["earlier answers"], table["accuracy"], "o-", color=BLUE, label="Accuracy")
    ax.plot(table["earlier answers"], table["auc"], "s-", color=ORANGE, label="AUC")
    ax.set_xlabel("Earlier answers by the student")
    ax.tick_params(axis="x", labelsize=8)
    ax.legend(frameon=False)
    return figure


@_styled()
def students(by_model: dict[str, pd.DataFrame]) -> Figure:
    """Slides 12 and 15: each student's init against their learn, on the scale of probability."""
    figure = Figure((2.9 * len(by_model), 3.3))
    axes = figure.subplots(1, len(by_model), sharex=True, sharey=True, squeeze=False)[0]
    for ax, (model, own) in zip(axes, by_model.items(), strict=True):
        colour = np.where(own["upper"] > 0.5, BLUE, ORANGE) if "upper" in own else GREY
        ax.scatter(
            sigmoid(own["init"]), sigmoid(own["learn"]), s=7, alpha=0.6, c=colour, linewidths=0
        )
        ax.set(title=model, xlabel="Init", xlim=(0, 1), ylim=(0, 1))
    axes[0].set_ylabel("Learn")
    return figure
