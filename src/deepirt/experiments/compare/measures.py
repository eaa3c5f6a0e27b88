"""The scores that runs are compared on, and how each is written."""

from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    name: str  # in metrics.json
    title: str
    scale: int
    decimals: int
    sign: int  # 1 if higher is better

    def text(self, value: float) -> str:
        return "–" if np.isnan(value) else f"{self.scale * value:.{self.decimals}f}"

    def gap_text(self, value: float, sign: str = "+") -> str:
        """With more decimals where it would round to zero, and so hide which side it is on."""
        if np.isnan(value):
            return "–"
        shown = self.scale * value
        decimals = self.decimals
        while decimals < 8 and shown and not round(shown, decimals):
            decimals += 1
        return f"{shown:{sign}.{decimals}f}"


AUC = Score("auc", "AUC", 100, 2, 1)
LOSS = Score("loss", "loss", 1, 4, -1)
SCORES = [AUC, Score("accuracy", "accuracy", 100, 2, 1), LOSS]  # as `bootstrap.scores` has them


def p_text(p: float) -> str:
    """Rounded down, so that 0.04996 is not shown as 0.05."""
    if np.isnan(p):
        return "–"
    return "< 0.0001" if p < 1e-4 else f"{np.floor(p * 1e4) / 1e4:.4f}"


def p_clause(p: float) -> str:
    return f"p {p_text(p)}" if p < 1e-4 else f"p = {p_text(p)}"


def listed(names: list[str], most: int = 4) -> str:
    """As in "a, b and c"; the names past `most` are only counted."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"
