"""Folds of the user's own, pyKT's scoring, learning curves and the split by item."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data import catalog, splits
from support import needs_data, quick


def students_of(part, run="run"):
    return set(pd.read_parquet(f"{run}/split.parquet").query(f"{part} > 0")["student"])


@pytest.fixture
def folded(answers):
    """Ten folds, named 1 to 10, and ten test students."""
    number = pd.factorize(answers["student"])[0]
    return answers.assign(group_of_ten=np.where(number < 50, number % 10 + 1, -1))


@pytest.mark.slow
@pytest.mark.parametrize("fold", [1, 9])
def test_a_fold_column_decides_who_validates_and_who_is_tested(fold, folded):
    quick(folded, "irt", "run", data__columns__fold="group_of_ten", data__fold=fold)
    for part, label in ("val", fold + 1), ("test", -1):
        assert students_of(part) == set(folded["student"][folded["group_of_ten"] == label])
    assert len(students_of("train")) == 45


def test_wrong_folds_are_refused(folded):
    with pytest.raises(deepirt.DeepIRTError, match="there are 10"):
        quick(folded, "irt", data__columns__fold="group_of_ten", data__fold=10)
    folded.loc[3, "group_of_ten"] = 7
    with pytest.raises(deepirt.DeepIRTError, match="'s1' has answers in two folds"):
        quick(folded, "irt", data__columns__fold="group_of_ten")


@pytest.mark.slow
@pytest.mark.parametrize("own_test", [False, True])
def test_a_validation_file_validates(own_test, answers):
    for name, rows in {"train": answers[:1000], "val": answers[1000:1250]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    more = {"data.test_path": answers[1250:]} if own_test else {}
    tracer = quick("train.csv", "irt", "run", data__val_path="val.csv", **more)
    assert students_of("val") == set(answers["student"][1000:1250])
    assert tracer.metrics["test"]["answers"] == (250 if own_test else 12 * 25)
    with pytest.raises(deepirt.DeepIRTError, match="in both"):
        quick("train.csv", "irt", data__val_path=answers[975:1250])


def test_pykts_folder_is_scored_on_its_windows_without_first_answers():
    log = deepirt.dataset(students=12, items=6, skills=3, answers=204)
    rows = pd.DataFrame(
        {
            "fold": [0, 1, 2, 3, 4] * 2 + [-1, -1],
            "uid": range(12),
            "concepts": [",".join(own) for own in log["item"].str[1:].to_numpy().reshape(12, -1)],
            "responses": [
                ",".join(map(str, own)) for own in log["correct"].to_numpy().reshape(12, -1)
            ],
        }
    )
    Path("course").mkdir()
    rows[:10].to_csv("course/train_valid.csv", index=False)
    rows[10:].to_csv("course/test.csv", index=False)
    tracer = quick("course", "pfa", "run", data__scoring="pykt", data__fold=2)
    assert (tracer.data["name"], students_of("val")) == ("course", {"2", "7"})
    assert tracer.data["split"]["test"] == {"students": 2, "answers": 2 * 203}
    assert deepirt.load("run").score() == tracer.metrics["test"]

    found = pd.read_parquet("run/predictions.parquet").query("student == '11'")
    assert found["step"].tolist() == list(range(1, 204))
    own = deepirt.read("course/test.csv").query("student == '11'")
    for step in 1, 199, 200, 203:
        window = own[max(0, step - 199) : step + 1]
        expected = tracer.predict(window)["p_correct"].iloc[-1]
        assert found["p_correct"].iloc[step - 1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@needs_data
def test_assist2015_pykt_has_pykts_folds():
    log = catalog.load("assist2015_pykt")
    parts = [splits.split(log, test_fraction=0, fold=fold) for fold in range(5)]
    assert (len(log.students), len(log), parts[0].test.size) == (19_093, 682_797, 138_458)
    assert [set(log.extras["fold"][part.val.start]) for part in parts] == [{f} for f in "01234"]


@pytest.mark.slow
def test_a_smaller_share_of_students_is_within_a_larger_one(answers):
    for share in 0.25, 0.5, 1:
        quick(answers, "irt", f"run-{share}", data__train_fraction=share)
    trained = [students_of("train", f"run-{share}") for share in (0.25, 0.5, 1)]
    assert list(map(len, trained)) == [9, 17, 33]
    assert trained[0] < trained[1] < trained[2]
    for part in "val", "test":
        assert students_of(part, "run-0.25") == students_of(part, "run-1")


def test_a_split_by_item_scores_only_items_that_training_never_met(answers):
    answers.to_csv("log.csv", index=False)
    tracer = quick("log.csv", "best_lr", "run", data__split="item", refit=True)
    held_out = set(answers["item"]) - set(tracer.items()["item"])
    expected = tracer.predict(answers)
    expected = expected[
        expected["student"].isin(students_of("test")) & expected["item"].isin(held_out)
    ]
    found = pd.read_parquet("run/predictions.parquet").query("part == 'test'")
    assert len(held_out) == 4
    np.testing.assert_allclose(np.sort(found["p_correct"]), np.sort(expected["p_correct"]), 1e-5)
    assert tracer.metrics["breakdown"]["unseen_items"] == tracer.metrics["test"]
    assert deepirt.load("run").score() == tracer.metrics["test"]
    assert deepirt.report("run").scores["answers"] == len(found)


def test_scores_by_history_divide_the_test_answers(answers):
    from sklearn.metrics import roc_auc_score

    by_history = quick(answers, "pfa", "run").metrics["breakdown"]["history"]
    assert {label: x["answers"] for label, x in by_history.items()} == {
        "0": 18,
        "1-9": 162,
        "10-49": 270,
    }
    found = pd.read_parquet("run/predictions.parquet").query("part == 'test' and 1 <= step <= 9")
    assert by_history["1-9"]["auc"] == pytest.approx(
        roc_auc_score(found["correct"], found["logit"])
    )
