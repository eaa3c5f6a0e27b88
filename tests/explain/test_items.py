"""What is shown as an item's difficulty is true of that item."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import deepirt
from deepirt.data.parts import Part
from deepirt.data.readers import read_log
from deepirt.inference.item_analysis import analyze
from support import quick

ITEMS = [f"q{n:02}" for n in range(24)]
TRUTH = np.random.default_rng(1).permutation(np.linspace(-2.5, 2.5, len(ITEMS)))


def simulate(students=300, shift=0.0):
    """Each student takes every item once. An item's skill says nothing of its difficulty."""
    rng = np.random.default_rng(0)
    chance = expit(rng.normal(size=(students, 1)) - TRUTH - shift)
    return pd.DataFrame(
        {
            "student": np.arange(students).repeat(len(ITEMS)),
            "item": ITEMS * students,
            "skill": np.resize(["a", "b", "c"], chance.size),
            "correct": (rng.random(chance.shape) < chance).ravel(),
        }
    )


@pytest.mark.parametrize(
    ("model", "tag"),
    [
        ("deep_irt", "item"),
        ("deep_irt", "skill"),
        ("dkt", "item"),
        ("irt", "skill"),
        ("irt", "item"),
        ("pfa", "auto"),
        ("bkt", "auto"),
        ("elo", "auto"),
    ],
)
def test_difficulties_follow_the_truth(model, tag):
    items = quick(simulate(), model, data__tag=tag).items()
    assert np.corrcoef(items["difficulty"], TRUTH)[0, 1] > 0.98
    assert np.abs(items["p_new"] - expit(-TRUTH)).max() < 0.15
    assert ("difficulty_term" in items) == (model == "deep_irt" and tag == "item")


def test_the_report_and_an_ensemble_show_the_same():
    log = simulate()
    tracer = deepirt.ensemble([quick(log, "irt"), quick(log, "pfa")])
    deepirt.report(tracer, log).save("out")
    items = pd.read_csv("out/items.csv")
    assert np.abs(items["difficulty"] - TRUTH).mean() < 0.2


def test_without_skills_the_table_of_skills_is_as_true():
    skills = quick(simulate().drop(columns="skill"), "dkt_irt").skills()
    assert np.abs(skills["difficulty"] - TRUTH).mean() < 0.2


def test_the_papers_beta_is_the_term_that_predictions_subtract():
    log = simulate()
    tracer = quick(log, "deep_irt")
    predicted = tracer.predict(log[: len(ITEMS)])
    np.testing.assert_allclose(
        tracer.items()["difficulty_term"], predicted["difficulty"], atol=1e-6
    )
    chance = expit(predicted["ability"] - predicted["difficulty"])
    np.testing.assert_allclose(predicted["p_correct"], chance, atol=1e-6)


@pytest.mark.parametrize("shift", [0, -3, 3])
def test_the_analysis_allows_for_who_answered(shift):
    """Only students who did well on the first half of the items go on to the second."""
    log = simulate(4000, shift)
    is_early = log["item"] < ITEMS[12]
    early_score = log["correct"].where(is_early).groupby(log["student"]).transform("mean")
    log = log[is_early | (early_score >= early_score.median())]
    read = read_log(log)
    found = pd.DataFrame(analyze(read, Part.of(read)))
    shares = log.groupby("item")["correct"].mean()
    np.testing.assert_allclose(found["share_right"], shares, atol=1e-4)
    error = found["difficulty"].to_numpy() - TRUTH - shift
    error_of_shares = np.log(1 / shares.to_numpy() - 1) - TRUTH - shift
    assert np.abs(error).mean() < min(0.25, np.abs(error_of_shares).mean())
    assert abs(error[12:].mean() - error[:12].mean()) < 0.2


def test_test_students_have_no_part_in_it():
    log = simulate()
    tracer = quick(log, "pfa", "run")
    trained = pd.read_parquet("run/split.parquet").query("train > 0")["student"].astype(int)
    expected = log[log["student"].isin(trained)].groupby("item")["correct"].mean()
    np.testing.assert_allclose(tracer.items()["share_right"], expected, atol=1e-4)


def test_a_run_that_stored_no_analysis_makes_one_or_shows_none():
    simulate().to_csv("log.csv", index=False)
    expected = quick("log.csv", "pfa", "run").items()
    manifest = json.loads(Path("run/model.json").read_text())
    del manifest["item_analysis"]
    Path("run/model.json").write_text(json.dumps(manifest))
    pd.testing.assert_frame_equal(deepirt.load("run").items(), expected)

    Path("log.csv").rename("moved.csv")
    assert deepirt.load("run").items()[["difficulty", "p_new"]].isna().all(axis=None)
    assert "Train it again" in deepirt.report("run", "moved.csv").save("out").read_text()
