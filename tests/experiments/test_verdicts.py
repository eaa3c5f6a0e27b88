"""The comparison's statistics and words, on simulated predictions. Nothing is trained."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import deepirt
from deepirt.experiments.compare import bootstrap, searches, statistics
from deepirt.experiments.compare.statistics import Gap, Noise, Sample
from deepirt.inference import scores

STUDENTS = 40
ANSWERS = 20
STUDENT = np.arange(STUDENTS).repeat(ANSWERS)


def answers_and_truth(rng):
    truth = rng.normal(size=STUDENTS)[STUDENT] + rng.normal(size=len(STUDENT))
    correct = rng.random(len(STUDENT)) < scores.sigmoid(truth)
    return correct.astype(np.int8), truth


def write_run(model, error, part="test", fold=0, seed=0, data="log", **more_metrics):
    """A run whose logits are the true ones, plus noise with the sd `error`."""
    own_fold = fold if part == "val" else 9
    correct, truth = answers_and_truth(np.random.default_rng([own_fold, *data.encode()]))
    noise = np.random.default_rng([seed, fold, *model.encode()]).normal(size=len(truth))
    logit = (truth + error * noise).astype(np.float32)
    folder = Path(f"{data}-{model}-{part}-{fold}-{seed}")
    folder.mkdir()
    predictions = {
        "part": part,
        "student": (STUDENT + STUDENTS * own_fold).astype(str),
        "step": np.arange(len(STUDENT)) % ANSWERS,
        "correct": correct,
        "logit": logit,
    }
    pd.DataFrame(predictions).to_parquet(folder / "predictions.parquet")
    config = {
        "seed": seed,
        "model": {"name": model},
        "data": {"_target_": "own.load", "fold": fold, "seed": 0},
    }
    metrics = {part: scores.score(logit, correct), "parameters": 1, "best_epoch": 1}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "data.json").write_text(json.dumps({"name": data, "checksum": data}))
    (folder / "metrics.json").write_text(json.dumps(metrics | more_metrics))
    return folder


def auc(runs, part):
    return [json.loads((run / "metrics.json").read_text())[part]["auc"] for run in runs]


def test_shared_folds_get_scipys_paired_test_and_its_interval():
    worse = [write_run("worse", 0.6, "val", fold) for fold in range(5)]
    better = [write_run("better", 0.1, "val", fold) for fold in (3, 1, 4, 0, 2)]
    before = set(Path().iterdir())
    found = deepirt.compare(worse + better)
    expected = stats.ttest_rel(auc(sorted(better), "val"), auc(worse, "val"))
    gap = found.tables["differences"].iloc[0]
    assert gap["auc_p"] == pytest.approx(expected.pvalue)
    assert (gap["auc_low"], gap["auc_high"]) == pytest.approx(expected.confidence_interval())
    assert found.tables["t_tests"]["auc_p"].item() == pytest.approx(expected.pvalue)
    assert found.tables["scores"]["model"].tolist() == ["better", "worse"]
    assert found.verdict.startswith("On log, better is best (validation AUC ")
    assert set(Path().iterdir()) == before


def test_seeds_keep_the_papers_t_test_and_the_verdict_is_never_surer():
    first = [write_run("first", 0.3, seed=seed) for seed in range(4)]
    second = [write_run("second", 0.5, seed=seed) for seed in range(3)]
    found = deepirt.compare(first + second)
    expected = stats.ttest_ind(auc(first, "test"), auc(second, "test")).pvalue
    assert found.tables["t_tests"]["auc_p"].item() == pytest.approx(expected)
    assert found.tables["differences"]["auc_p"].item() >= expected * (1 - 1e-9)


def test_holms_worked_example():
    adjusted = statistics.holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])


def test_an_interval_excludes_zero_just_when_its_corrected_p_is_small():
    rng = np.random.default_rng(0)
    calls = []
    for _ in range(100):
        gaps = [
            Gap(rng.normal(0, 5), Noise(rng.random(), 4), Noise(rng.random(), 50))
            for _ in range(rng.integers(1, 8))
        ]
        for gap in statistics.judge(gaps):
            assert gap.differs == (gap.low > 0 or gap.high < 0)
            calls.append(gap.differs)
    assert 0.2 < np.mean(calls) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "runs", "own_errors", "seed_errors"),
    [
        (statistics.independent, 1, 0.5, 0.0),
        (statistics.independent, 3, 0.5, 0.1),  # here the t-test alone is wrong most of the time
        (statistics.paired, 4, 0.0, 0.5),
        (statistics.paired, 4, 0.3, 0.5),
    ],
)
def test_equal_models_are_called_different_about_one_time_in_twenty(
    test, runs, own_errors, seed_errors
):
    rng = np.random.default_rng(0)
    counts = np.ascontiguousarray(bootstrap.resample(STUDENTS)[:, :100])
    students = pd.RangeIndex(STUDENTS)

    def model(correct, truth):
        """Its errors are partly its own, in every run, and partly each run's."""
        lasting = truth + own_errors * rng.normal(size=len(truth))
        found = []
        drawn = []
        for _ in range(runs):
            logit = lasting + seed_errors * rng.normal(size=len(truth))
            frame = pd.DataFrame({"student": STUDENT, "correct": correct, "logit": logit})
            found.append(scores.auc(logit, correct))
            drawn.append(bootstrap.scores(frame, students, counts)[0])
        return Sample(np.array(found), np.array(drawn))

    calls = []
    for _ in range(200):
        log = answers_and_truth(rng)
        calls.append(test(model(*log), model(*log), STUDENTS).p_value() < 0.05)
    assert 0.01 <= np.mean(calls) <= 0.09


def test_a_model_without_some_folds_or_test_scores_is_named_with_the_mend():
    runs = [write_run(model, 0.5, "val", fold) for model in "ab" for fold in range(3)]
    runs += [write_run("short", 0.1, "val"), write_run("a", 0.5)]
    found = deepirt.compare(runs)
    assert len(found.tables["differences"]) == 1
    assert "short" not in found.verdict
    assert found.notes[0].startswith("short on log: left out of the pairing with a and b")
    assert found.notes[0].endswith("train with data.fold=0,1,2.")
    assert found.notes[1].startswith("b and short on log: left out of the pairing on test")


def test_models_are_ranked_over_data_sets():
    names = [f"log{number}" for number in range(6)]
    good = [write_run("good", 0.1, data=name) for name in names]
    poor = [write_run("poor", 1.5, data=name) for name in names]
    found = deepirt.compare([*poor, *good, write_run("rare", 0.5, data="log0")])
    ranks = found.tables["ranks"]
    assert ranks["mean_rank"].tolist() == [1, 2]
    expected = stats.wilcoxon(auc(good, "test"), auc(poor, "test")).pvalue
    assert ranks["p"][1] == pytest.approx(expected)
    assert found.verdict.startswith("Over 6 data sets, by test AUC, good is best")
    assert found.notes[0].startswith("rare is left out of the ranks")
    assert "do not show that it would beat poor" in deepirt.compare(good[:3] + poor[:3]).verdict


def test_breakdowns_are_shown_and_names_stay_text():
    some = {"auc": 0.6, "accuracy": 0.7, "loss": 0.5, "answers": 9}
    breakdown = {"history": {"0": some | {"auc": None}, "1-9": some}, "unseen_items": some}
    runs = [write_run("a&b", 0.5, breakdown=breakdown), write_run("c", 0.5)]
    found = deepirt.compare(runs)
    kinds = ["0 earlier answers", "1-9 earlier answers", "unseen items"]
    assert found.tables["breakdown"]["kind"].tolist() == kinds
    assert "a&b" not in found._repr_html_()
    found.save("out")
    assert "unseen items" in Path("out/report.html").read_text()


def test_a_search_over_a_range_gets_a_dot_for_each_trial():
    trials = pd.DataFrame({"lr": np.geomspace(1e-4, 0.1, 7), "state": "complete"})
    trials["trial"] = range(7)
    trials["val_loss_mean"] = [0.6, 0.58, 0.55, 0.56, 0.57, 0.59, 9.0]
    dots = searches._plot(trials, "lr").dots
    assert sorted(dot.x for dot in dots) == pytest.approx(np.linspace(0, 1, 7))
    assert (dots[-1].kind, dots[-1].y) == ("best", 0)
    assert sorted(dot.y for dot in dots)[1] > 0.05  # the wild trial has not flattened the rest


def test_a_tracer_is_refused_with_the_mend():
    with pytest.raises(deepirt.DeepIRTError, match="run_dir"):
        deepirt.compare([object()])
