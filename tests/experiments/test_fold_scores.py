"""Which sweeps score test students, and which refuse to."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

import deepirt

SWEEP = [
    "train",
    "-m",
    "model=pfa",
    "data.students=60",
    "data.items=10",
    "logger=csv",
    "hydra.sweep.dir=sweep",
]


def jobs():
    return pd.read_csv("sweep/jobs.csv")


@pytest.mark.slow
def test_the_pykt_experiment_scores_each_of_five_folds_on_test(cli):
    shown = cli(*SWEEP, "experiment=pykt")
    auc = jobs()["test_auc"]
    assert jobs()["data.fold"].tolist() == [0, 1, 2, 3, 4]
    assert auc.nunique() == 5
    assert f"test AUC {auc.mean():.4f} ± {auc.std():.4f}" in shown


@pytest.mark.slow
def test_folds_are_scored_on_test_only_if_asked(cli, refused):
    cli(*SWEEP, "data.fold=0,1")
    assert "test_auc" not in jobs()
    assert "score_test=true" in refused(*SWEEP, "data.fold=0,1", "score_test=true")
    cli(*SWEEP[:-1], "hydra.sweep.dir=asked", "data.fold=0,1", "score_test=true")
    assert pd.read_csv("asked/jobs.csv")["test_auc"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["score_test=true", "refit=true", "refit_epochs=3"])
def test_a_search_refuses_what_its_trials_would_override(setting, refused):
    assert setting in refused(*SWEEP, "model.fit.l2=1,2", setting)
    assert not Path("sweep").exists()


@pytest.mark.slow
def test_a_search_sees_no_test_students_and_prints_the_command_that_does(cli):
    shown = cli(*SWEEP, "experiment=pykt", "data.fold=0", "model.fit.l2=0.1,100")
    assert "test_auc" not in jobs()
    cli(*shlex.split(shown.splitlines()[-1])[1:], "hydra.run.dir=best")
    best = yaml.safe_load(Path("sweep/best.yaml").read_text())["simulated pfa"]
    refit = deepirt.load("best")
    assert refit.config["model"]["fit"]["l2"] == best["settings"]["model.fit.l2"]
    assert "test" in refit.metrics
    assert "val" not in refit.metrics

    scores = deepirt.compare(["sweep", "best"]).tables["scores"]
    assert scores["on"].tolist() == ["test", "validation", "validation"]
    assert set(scores["model"]) == {"pfa", "pfa fit.l2=0.1", "pfa fit.l2=100"}


@pytest.mark.slow
def test_values_that_are_wrong_only_together_are_refused_before_any_job(refused):
    grid = "model.bounds.guess=[0.6,0.7],[0,0.1]", "model.bounds.slip=[0,0.1],[0.45,0.5]"
    message = refused(*SWEEP, "model=bkt", *grid)
    assert "At model.bounds.guess=[0.6, 0.7] model.bounds.slip=[0.45, 0.5]: Guess" in message
    assert not Path("sweep").exists()


@pytest.mark.slow
def test_a_logs_own_folds_are_all_used(cli, answers):
    answers.assign(part=pd.factorize(answers["student"])[0] % 3).to_csv("log.csv")
    own = "data=file", "data.path=log.csv", "data.columns.fold=part"
    cli("train", "experiment=pykt", "model=pfa", "logger=csv", "hydra.sweep.dir=sweep", *own)
    assert jobs()["data.fold"].tolist() == [0, 1, 2]
