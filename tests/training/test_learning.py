"""Every neural model learns what only a student's history can tell."""

import pandas as pd
import pytest

import deepirt
from support import quick


@pytest.fixture(scope="module")
def log():
    return deepirt.dataset(students=400, items=10, skills=2, answers=30, guess=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "deep_irt",
        "dkvmn",
        "monotone_irt",
        "dkt",
        "dkt_plus",
        "dkt_irt",
        "akt",
        "sakt",
        "simplekt",
        "rekt",
    ],
)
def test_it_beats_the_items_mean_rates(model, log):
    metrics = quick(log, model, trainer__max_epochs=8, data__batch_size=8).metrics
    assert metrics["test"]["auc"] > metrics["baseline"]["auc"] + 0.05


def test_the_baseline_is_each_items_rate_in_training(log):
    from sklearn.metrics import roc_auc_score

    tracer = quick(log, "irt", "run", refit=True)
    tested = log["student"].isin(pd.read_parquet("run/split.parquet").query("test > 0")["student"])
    rates = log[~tested].groupby("item")["correct"].mean()
    expected = roc_auc_score(log["correct"][tested], log["item"][tested].map(rates))
    assert tracer.metrics["baseline"]["auc"] == pytest.approx(expected)
    assert tracer.metrics["baseline"]["answers"] == tracer.metrics["test"]["answers"]
