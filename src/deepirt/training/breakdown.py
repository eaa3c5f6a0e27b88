"""Held-out scores by the length of the student's history, and on items that training never met."""

from typing import Any

import numpy as np

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference import scores

HISTORY = {"0": 0, "1-9": 1, "10-49": 10, "50-199": 50, "200+": 200}  # earlier answers, at least


def of(log: Log, part: Part, logit: np.ndarray, vocabulary: Vocabulary) -> dict[str, Any]:
    """A group without answers is left out."""
    correct = part.take(log.correct)
    groups = np.concatenate([_history_groups(log, chunk) for chunk in part.chunks(1 << 20)])
    history = {}
    for number, label in enumerate(HISTORY):
        own = groups == number
        if own.any():
            history[label] = scores.score(logit[own], correct[own])
    found: dict[str, Any] = {"history": history}
    is_unseen = np.array([bool(q.item) and q.item not in vocabulary.items for q in log.questions])
    unseen = is_unseen[part.take(log.question)]
    if unseen.any():
        found["unseen_items"] = scores.score(logit[unseen], correct[unseen])
    return found


def _history_groups(log: Log, part: Part) -> np.ndarray:
    student_start = log.offsets[log.student_of(part.start)]
    earlier = part.answers() - student_start.repeat(part.sizes)
    return (np.searchsorted(list(HISTORY.values()), earlier, side="right") - 1).astype(np.int8)
