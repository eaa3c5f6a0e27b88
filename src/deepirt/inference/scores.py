"""The figures in metrics.json."""

from typing import Any

import numpy as np
from numpy import ndarray

BLOCK = 1 << 20  # float64 copies are made of this many answers at a time


def sigmoid(logit: Any) -> Any:
    return 1 / (1 + np.exp(-np.asarray(logit, np.float64).clip(min=-700)))


def blocks(values: ndarray) -> list[ndarray]:
    return np.array_split(values, len(values) // BLOCK + 1)


def auc(logit: ndarray, correct: ndarray) -> float | None:
    """The chance that a right answer outranks a wrong one, ties counting half. Exact."""
    right, wrong = np.sort(logit[correct == 1]), np.sort(logit[correct == 0])
    if not len(right) or not len(wrong):
        return None
    below = sum(
        int(wrong.searchsorted(block, "left").sum() + wrong.searchsorted(block, "right").sum())
        for block in blocks(right)
    )
    return below / (2 * len(right) * len(wrong))


def calibration(
    logit: ndarray, correct: ndarray, bins: int = 10
) -> tuple[ndarray, ndarray, ndarray]:
    """Count, mean forecast and right rate, for each bin of probability that holds answers."""
    chance = sigmoid(logit)
    which = np.minimum((chance * bins).astype(int), bins - 1)
    count, forecast, right = (np.bincount(which, x, bins) for x in (None, chance, correct))
    used = count > 0
    return count[used], forecast[used] / count[used], right[used] / count[used]


def calibration_error(logit: ndarray, correct: ndarray) -> float:
    count, forecast, right = calibration(logit, correct)
    return float(np.average(abs(forecast - right), weights=count))


def score(logit: ndarray, correct: ndarray) -> dict[str, Any]:
    hits = loss = squares = 0.0
    for z, y in zip(blocks(logit), blocks(correct), strict=True):
        against = (z * (1 - 2 * y)).astype(np.float64)
        surprise = against.clip(0) + np.log1p(np.exp(-abs(against)))
        hits += np.count_nonzero((z > 0) == y)
        loss += surprise.sum()
        squares += np.square(np.expm1(-surprise)).sum()
    return {
        "auc": auc(logit, correct),
        "accuracy": float(hits / len(logit)),
        "loss": float(loss / len(logit)),
        "rmse": float(np.sqrt(squares / len(logit))),
        "answers": len(logit),
    }


def in_words(scores: dict[str, Any]) -> str:
    shown = "undefined" if scores["auc"] is None else f"{scores['auc']:.4f}"
    rest = "accuracy {accuracy:.4f}  loss {loss:.4f}  RMSE {rmse:.4f}  ({answers:,} answers)"
    return f"AUC {shown}  {rest.format(**scores)}"
