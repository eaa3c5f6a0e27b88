"""The leaderboard, and how sure the chosen model's test score is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.experiments.auto.choice import SCORES, Scores, Validated
from deepirt.experiments.compare import bootstrap
from deepirt.inference.tracer import Tracer

FILE = "leaderboard.csv"
BASELINE = "items' mean rates"
FEWEST_RESAMPLED = 5  # with fewer students, resampling them says nothing
_HEADINGS = {"val": "validation", "auc": "AUC"}


def table(ranked: Sequence[Validated], tested: Tracer) -> pd.DataFrame:
    """The chosen model first, and the baseline last. Only those two met the test answers."""
    rows = []
    for candidate in ranked:
        is_chosen = candidate is ranked[0]
        test = tested.metrics["test"] if is_chosen else {}
        row = _row(candidate.name, is_chosen, candidate.scores, test)
        rows.append(row | {"seconds": round(candidate.seconds, 1)})
    rows.append(_row(BASELINE, False, ranked[0].baseline, tested.metrics["baseline"]))
    return pd.DataFrame(rows)


def _row(name: str, is_chosen: bool, validation: Scores, test: Scores) -> dict[str, Any]:
    row: dict[str, Any] = {"model": name, "chosen": is_chosen}
    for part, scores in ("val", validation), ("test", test):
        for score in SCORES:
            value = scores.get(score)
            row[f"{part}_{score}"] = np.nan if value is None else value
    return row


def shown(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """For people: headings in words, and enough decimals to tell close models apart."""
    names = leaderboard["model"].mask(leaderboard["chosen"], leaderboard["model"] + " (chosen)")
    columns = {"model": names}
    for column in leaderboard.columns.drop(["model", "chosen"]):
        heading = " ".join(_HEADINGS.get(word, word) for word in column.split("_"))
        spell = "{:.1f}" if column == "seconds" else "{:.4f}"
        columns[heading] = leaderboard[column].map(spell.format, na_action="ignore").fillna("–")
    return pd.DataFrame(columns)


def auc_interval(tested: Tracer, log: Log, test: Part) -> tuple[float, float] | None:
    """The central 95% of its AUC over resamplings of the test students."""
    if len(test) < FEWEST_RESAMPLED or tested.metrics["test"]["auc"] is None:
        return None
    answers = test.answers()
    predictions = pd.DataFrame(
        {
            "student": log.student_of(answers),
            "correct": log.correct[answers],
            "logit": tested.logits(log, test),
        }
    )
    students = pd.Index(log.student_of(test.start))
    auc, _, _ = bootstrap.scores(predictions, students, bootstrap.resample(len(students)))
    low, high = np.nanquantile(auc, [0.025, 0.975])
    return low, high
