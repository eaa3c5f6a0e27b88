import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data import own_files
from deepirt.data.readers import read_log
from deepirt.data.splits import split
from support import MODELS, quick


def students(log, part):
    return {log.students[s] for s in log.student_of(part.start)}


@pytest.fixture
def timed(answers):
    return answers.assign(
        time=answers.groupby("student").cumcount() * 100 + np.arange(len(answers)) % 97
    )


@pytest.mark.slow
def test_folds_share_out_the_training_students_and_never_move_the_test(answers):
    log = read_log(answers)
    folds = [split(log, fold=fold) for fold in range(5)]
    test = students(log, folds[0].test)
    assert len(test) == 18
    for parts in folds:
        assert students(log, parts.test) == test
        found = np.concatenate([part.answers() for part in (parts.train, parts.val, parts.test)])
        assert sorted(found) == list(range(len(log)))
        assert not students(log, parts.train) & (students(log, parts.val) | test)
    assert sorted(s for f in folds for s in students(log, f.val)) == sorted(
        set(log.students) - test
    )
    assert students(log, split(log, seed=1).test) != test


def test_the_order_of_rows_changes_nothing(timed):
    first, second = (quick(log) for log in (timed, timed.sample(frac=1, random_state=0)))
    assert first.data == second.data
    assert first.metrics["test"] == pytest.approx(second.metrics["test"], abs=1e-6)


def test_by_time_only_later_answers_count_with_the_earlier_as_history(timed):
    tracer = quick(timed, data__split="time", data__cut=2000)
    log = read_log(timed)
    parts, time = split(log, "time", cut=2000), log.extras["time"]
    assert time[parts.train.answers()].max() < time[parts.val.answers()].min()
    assert time[parts.val.answers()].max() < 2000 <= time[parts.test.answers()].min()
    late = tracer.predict(timed).query("time >= 2000")
    loss = -np.log(np.where(late["correct"], late["p_correct"], 1 - late["p_correct"])).mean()
    assert (tracer.metrics["test"]["answers"], tracer.metrics["test"]["loss"]) == (
        len(late),
        pytest.approx(loss),
    )


def test_a_student_in_both_own_files_brings_their_history(timed):
    early, late = timed.query("time < 2000"), timed.query("time >= 2000")
    tracer = quick(early, data__test_path=late)
    scored = tracer.predict(timed).query("time >= 2000")
    error = (scored["p_correct"] - scored["correct"]).pow(2).mean() ** 0.5
    assert tracer.metrics["test"]["rmse"] == pytest.approx(error)


def test_own_files_that_overlap_are_refused(timed, answers):
    with pytest.raises(deepirt.DeepIRTError, match="future would leak"):
        own_files.load(timed[::2], timed[1::2])
    with pytest.raises(deepirt.DeepIRTError, match="future would leak"):
        own_files.load(answers, answers[:100])
    with pytest.raises(deepirt.DeepIRTError, match="the very answers"):
        own_files.load(answers, answers)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["deep_irt", "best_lr", "ibkt"])
def test_test_students_choose_nothing(model, answers):
    log = read_log(answers)
    other, held = answers.copy(), answers["student"].isin(students(log, split(log).test))
    other.loc[held, "correct"] ^= 1
    other.loc[held, "item"] = "new " + other["item"]
    first, second = quick(answers, model, refit=True), quick(other, model, refit=True)
    assert first.metrics["val"] == second.metrics["val"]
    pd.testing.assert_frame_equal(first.predict(answers), second.predict(answers))


def test_a_model_to_deploy_has_no_test_students(answers):
    tracer = quick(answers, data__test_fraction=0)
    assert "test" not in tracer.metrics
    assert tracer.data["split"]["train"]["students"] == 48


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_coin_flips_saved_one_row_per_skill_score_chance(model):
    rng, size = np.random.default_rng(0), 9000
    item = rng.integers(30, size=size)
    flips = pd.DataFrame(
        {"student": np.arange(size) // 30, "item": item, "correct": rng.integers(2, size=size)}
    )
    rows = flips.assign(skill=[[q % 3, 3 + q % 2, 5] for q in item]).explode("skill")
    tracer = quick(rows, model, data__tag="skill", trainer__max_epochs=4)
    assert tracer.metrics["test"]["answers"] == 2700
    assert tracer.metrics["test"]["auc"] == pytest.approx(0.5, abs=0.04)


def test_the_same_rows_do_leak_when_they_are_not_merged():
    rng = np.random.default_rng(0)
    flips = pd.DataFrame({"student": np.arange(9000) // 30, "correct": rng.integers(2, size=9000)})
    rows = flips.assign(skill=[[0, 1, 2]] * 9000).explode("skill")
    kept = quick(rows, "dkt", trainer__max_epochs=4, data__repeats="keep")
    assert kept.metrics["test"]["auc"] > 0.8
