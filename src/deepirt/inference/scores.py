"""The figures in metrics.json."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

BLOCK = 1 << 20  # float64 copies are made of this many answers at a time


def sigmoid(logit: Any) -> Any:
    return 1 / (1 + np.exp(-np.asarray(logit, np.float64).clip(min=-700)))


def blocks(values: ndarray) -> list[ndarray]:
    return np.array_split(values, len(values) // BLOCK + 1)


def auc(logit: ndarray, correct: ndarray) -> float | None:
    """The chance that a right answer outranks a wrong one, ties counting half. Exact."""
    right = np.sort(logit[correct == 1])
    wrong = np.sort(logit[correct == 0])
    if not len(right) or not len(wrong):
        return None
    below = sum(
        int(wrong.searchsorted(block, "left").sum() + wrong.searchsorted(block, "right").sum())
        for block in blocks(right)
    )
    return below / (2 * len(right) * len(wrong))


class Calibration(NamedTuple):
    """For each bin of probability that holds answers."""

    answers: ndarray
    forecast: ndarray  # the mean prediction
    observed: ndarray  # the share that was right


def calibration(logit: ndarray, correct: ndarray, bins: int = 10) -> Calibration:
    chance = sigmoid(logit)
    which = np.minimum((chance * bins).astype(int), bins - 1)
    count = np.bincount(which, minlength=bins)
    forecast = np.bincount(which, chance, bins)
    right = np.bincount(which, correct, bins)
    used = count > 0
    return Calibration(count[used], forecast[used] / count[used], right[used] / count[used])


def calibration_error(logit: ndarray, correct: ndarray) -> float:
    count, forecast, right = calibration(logit, correct)
    return float(np.average(abs(forecast - right), weights=count))


def score(logit: ndarray, correct: ndarray) -> dict[str, Any]:
    hits = 0
    loss = 0.0
    squares = 0.0
    for logits, results in zip(blocks(logit), blocks(correct), strict=True):
        against = (logits * (1 - 2 * results)).astype(np.float64)  # the logit of the other result
        surprise = against.clip(0) + np.log1p(np.exp(-abs(against)))  # −log p(the result)
        hits += int(np.count_nonzero((logits > 0) == results))
        loss += surprise.sum()
        squares += np.square(np.expm1(-surprise)).sum()
    return {
        "auc": auc(logit, correct),
        "accuracy": float(hits / len(logit)),
        "loss": float(loss / len(logit)),
        "rmse": float(np.sqrt(squares / len(logit))),
        "answers": len(logit),
    }


def headline(metrics: dict[str, Any]) -> str | None:
    """The part whose scores stand for a run: "test", or failing that "val"."""
    return next((part for part in ("test", "val") if part in metrics), None)


def in_words(scores: dict[str, Any]) -> str:
    shown = "undefined" if scores["auc"] is None else f"{scores['auc']:.4f}"
    rest = "accuracy {accuracy:.4f}  loss {loss:.4f}  RMSE {rmse:.4f}  ({answers:,} answers)"
    return f"AUC {shown}  {rest.format(**scores)}"
