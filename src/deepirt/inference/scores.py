"""The figures in metrics.json."""

from typing import Any

import numpy as np
from numpy import ndarray

BLOCK = 1 << 20  # float64 copies are made of this many answers at a time


def sigmoid(logit: Any) -> Any:
    return np.exp(-np.logaddexp(0, -np.asarray(logit, np.float64)))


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


def score(logit: ndarray, correct: ndarray) -> dict[str, Any]:
    hits = loss = squares = 0.0
    for z, y in zip(blocks(logit), blocks(correct), strict=True):
        surprise = np.logaddexp(0, np.where(y == 1, -z, z).astype(np.float64))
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
