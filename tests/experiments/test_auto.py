from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.experiments.auto import choice
from deepirt.experiments.auto import run as auto
from support import browser, quick


@pytest.fixture
def two_candidates(monkeypatch):
    monkeypatch.setattr(auto, "CANDIDATES", ["pfa", "irt"])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_class_gets_a_model_a_leaderboard_and_a_page(cli):
    log = deepirt.dataset(students=25, items=30, skills=3, answers=30)
    log.rename(columns={"student": "who"}).to_csv("class.csv", index=False)
    cli("auto", "class.csv", "-o", "out", "data.columns.student=who")

    board = pd.read_csv("out/leaderboard.csv")
    models = board[:-1]
    assert set(models["model"]) == set(auto.CANDIDATES)
    assert board["chosen"].tolist() == [True] + [False] * len(models)
    assert models["val_loss"].is_monotonic_increasing
    assert board["test_auc"].notna().tolist() == [True] + [False] * (len(models) - 1) + [True]

    tracer = deepirt.load("out/model")
    assert tracer.items()["answers"].sum() == len(log)
    assert {"val", "test"}.isdisjoint(tracer.metrics)
    assert len(tracer.knowledge()) == 25 * 3
    with browser("out/report.html") as page:
        assert "5 folds of students, with 510 answers" in page.inner_text("#choice")
        assert f"{board['test_auc'][0]:.3f}" in page.inner_text("#choice")
        assert "Checked on 240 answers" in page.inner_text("#summary")


@pytest.mark.slow
@pytest.mark.usefixtures("two_candidates")
@pytest.mark.parametrize(("enough", "folds"), [(200, 5), (18, 2), (9, 1)])
def test_its_scores_are_those_of_ordinary_runs(enough, folds, answers, monkeypatch):
    monkeypatch.setattr(choice, "ENOUGH_STUDENTS", enough)
    found = deepirt.auto(answers, "out")
    board = found.leaderboard.set_index("model")
    for model in "pfa", "irt":
        scores = [quick(answers, model, data__fold=fold).metrics["val"] for fold in range(folds)]
        scores = pd.DataFrame(scores)
        expected = np.average(scores["loss"], weights=scores["answers"])
        assert board["val_loss"][model] == pytest.approx(expected)

    tested = quick(answers, found.tracer.name, refit=folds > 1)
    assert board["test_auc"].dropna().tolist() == pytest.approx(
        [tested.metrics["test"]["auc"], tested.metrics["baseline"]["auc"]]
    )
    # The page's accuracy is the tested model's, and not the final one's on answers it has seen.
    calibration = deepirt.report(tested, answers).tables["calibration"]
    pd.testing.assert_frame_equal(pd.read_csv("out/calibration.csv"), calibration)


@pytest.mark.slow
@pytest.mark.usefixtures("two_candidates")
def test_a_test_file_chooses_nothing_and_is_then_trained_on(answers, refused):
    train = answers[:1000]
    test = answers[1000:]
    train.to_csv("train.csv")
    test.to_csv("test.csv")
    found = deepirt.auto("train.csv", "out", {"data.test_path": "test.csv"})
    flipped = test.assign(correct=1 - test["correct"])
    other = deepirt.auto(train, "other", {"data.test_path": flipped})
    chose = ["model", "chosen", "val_loss", "val_auc"]
    pd.testing.assert_frame_equal(found.leaderboard[chose], other.leaderboard[chose])
    assert other.leaderboard["test_auc"][0] < 0.5 < found.leaderboard["test_auc"][0]

    assert found.tracer.items()["answers"].sum() == len(answers)
    assert "trained on all of its log" in refused("evaluate", "out/model")
    assert deepirt.report("out/model").trained_on


@pytest.mark.slow
@pytest.mark.usefixtures("two_candidates")
def test_a_logs_own_folds_choose_and_test_and_are_then_all_trained_on(answers):
    fold = answers["student"].str[1:].astype(int) % 4 - 1
    found = deepirt.auto(answers.assign(part=fold), "out", {"data.columns.fold": "part"})
    assert "3 folds of students, with 1,125 answers" in found.page.read_text()
    assert found.tracer.items()["answers"].sum() == len(answers)


@pytest.mark.slow
@pytest.mark.usefixtures("two_candidates")
def test_a_split_by_time_has_one_validation_period(answers):
    log = answers.assign(time=1.7e9 + 3600 * answers.groupby("student").cumcount())
    found = deepirt.auto(log, "out", {"data.split": "time"})
    assert "before the test period" in found.page.read_text()
    assert found.tracer.items()["answers"].sum() == len(log)


@pytest.mark.slow
def test_a_second_run_replaces_the_first_and_nothing_else(answers, monkeypatch):
    monkeypatch.setattr(auto, "CANDIDATES", ["irt"])
    deepirt.auto(answers, "out")
    assert Path("out/model/students.parquet").exists()
    Path("out/model/notes.txt").write_text("mine")
    deepirt.report("out/model", answers).save("out/model")

    monkeypatch.setattr(auto, "CANDIDATES", ["pfa"])
    deepirt.auto(answers, "out")
    assert deepirt.load("out/model").name == "pfa"
    assert len(list(Path("out/model").glob("*.safetensors"))) == 1
    assert not Path("out/model/students.parquet").exists()
    assert Path("out/model/notes.txt").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("taken", ["leaderboard.csv", "items.csv", "a run", "a link"])
def test_what_it_did_not_write_is_refused_before_any_training(taken, answers, monkeypatch):
    Path("out").mkdir()
    if taken == "a run":
        quick(answers, "pfa", "out/model")
    elif taken == "a link":
        Path("out/model").symlink_to("..")
    else:
        Path("out", taken).write_text("mine")
    before = contents("out")
    monkeypatch.delattr(choice, "validate")
    with pytest.raises(deepirt.DeepIRTError, match="already has a"):
        deepirt.auto(answers, "out")
    assert contents("out") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model=dkt", "auto sets model itself"),
        ("data.fold=1", "auto sets data.fold itself"),
        ("data.test_fraction=0", "above 0"),
        ("data.pass_marc=5", "Did you mean data.pass_mark"),
    ],
)
def test_a_setting_that_it_cannot_honour_is_refused(setting, message, answers, refused):
    answers.to_csv("log.csv")
    assert message in refused("auto", "log.csv", "-o", "out", setting)
    assert not Path("out").exists()
