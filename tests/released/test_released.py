"""What users stored with a release opens whole. `make.py` wrote the archive with that release."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt

ARCHIVE = Path(__file__).with_name("version-1.zip")
EXPECTED = json.loads(zipfile.Path(ARCHIVE, "expected.json").read_text())
COMMANDS = EXPECTED["commands"]


@pytest.fixture(autouse=True)
def unpacked(scratch_directory):
    shutil.unpack_archive(ARCHIVE)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_run_and_its_student_predict_as_they_did(name):
    expected = EXPECTED["runs"][name]
    tracer = deepirt.load(f"runs/{name}")
    assert tracer.metrics == expected["metrics"]
    np.testing.assert_allclose(tracer.predict("new.csv")["p_correct"], expected["batch"], atol=1e-6)
    student = tracer.student(state=f"states/{name}")
    assert student.answers == 9
    assert student.predict("q3") == pytest.approx(expected["live"], abs=1e-6)

    tracer.save("again")
    student = deepirt.load("again").student(state=f"states/{name}")
    assert student.predict("q3") == pytest.approx(expected["live"], abs=1e-6)


def test_a_run_still_knows_its_held_out_answers():
    tracer = deepirt.load("runs/monotone_irt")
    assert tracer.score() == pytest.approx(tracer.metrics["test"], abs=1e-6)
    own = deepirt.load("runs/own_file")
    report = deepirt.report(own, "own.csv")
    assert report.scores["answers"] == own.metrics["test"]["answers"]


@pytest.mark.slow
def test_a_finished_run_is_not_trained_again(cli):
    before = Path("pfa/metrics.json").read_bytes()
    cli("train", *COMMANDS["pfa"])
    assert Path("pfa/metrics.json").read_bytes() == before


@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one(cli):
    cli("train", *COMMANDS["killed"])
    cli("train", *COMMANDS["killed"][:-1], "hydra.run.dir=unbroken")
    resumed = deepirt.load("killed").metrics
    assert resumed["epochs"] == len(pd.read_csv("killed/history.csv")) == 40
    assert resumed["test"] == pytest.approx(deepirt.load("unbroken").metrics["test"], abs=1e-3)


@pytest.mark.slow
def test_a_sweep_is_repeated_compared_and_combined(cli):
    before = pd.read_csv("grid/jobs.csv")
    cli("train", *COMMANDS["grid"])
    pd.testing.assert_frame_equal(pd.read_csv("grid/jobs.csv")[before.columns], before)
    assert "deep_irt" in cli("compare", "grid", "-o", "comparison")
    assert "2 deep_irt" in cli("ensemble", "grid", "-o", "ensemble")


def test_a_search_goes_on(cli):
    before = pd.read_csv("search/trials.csv")
    cli("train", *COMMANDS["search"], "hydra.sweeper.n_trials=3")
    after = pd.read_csv("search/trials.csv")
    assert len(after) == 3
    assert after["val_loss_mean"][:2].tolist() == before["val_loss_mean"].tolist()
