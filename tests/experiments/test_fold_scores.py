"""Which sweeps score test students, and which refuse to."""

from pathlib import Path

import pandas as pd
import pytest

SWEEP = ["train", "-m", "model=pfa", "data.students=60", "logger=csv", "hydra.sweep.dir=sweep"]
PYKT = [*SWEEP, "experiment=pykt", "data.fold=0,1"]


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


@pytest.mark.parametrize(
    ("setting", "mend"),
    [
        ("score_test=true", "Set score_test=false"),
        ("experiment=pykt", "Set score_test=false"),
        ("experiment=leaderboard", "Set refit=false"),
        ("refit_epochs=3", "Set refit_epochs=null"),
    ],
)
def test_a_search_refuses_what_its_trials_would_override(setting, mend, refused):
    assert mend in refused(*SWEEP, "model.fit.l2=1,2", setting)
    assert not Path("sweep").exists()


@pytest.mark.slow
def test_the_mend_searches_on_validation_folds_only(cli):
    cli(*PYKT, "model.fit.l2=1,2", "score_test=false")
    assert len(jobs()) == 4
    assert "test_auc" not in jobs()
