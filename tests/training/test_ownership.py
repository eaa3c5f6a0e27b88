"""No command destroys a user's file, or returns another run's result."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from support import quick, run

OWN_MODEL = """
import pathlib
from deepirt.models.dkt import DKT

pathlib.Path("imported").touch()


class Mine(DKT):
    pass
"""


def snapshot():
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".deepirt.lock"}


@pytest.fixture
def trained(answers):
    answers.to_csv("a.csv", index=False)
    answers[:50].to_csv("new.csv", index=False)
    return quick("a.csv", "pfa", "run")


@pytest.mark.parametrize("command", [["knowledge", "run"], ["predict", "run", "new.csv"]])
@pytest.mark.parametrize("output", ["a.csv", "link.csv", "mine.csv", "run/predictions.parquet"])
def test_a_table_replaces_only_our_own(command, output, trained, cli, refused):
    Path("link.csv").symlink_to("a.csv")
    Path("mine.csv").write_text("mine")
    before = snapshot()
    refused(*command, "-o", output)
    assert snapshot() == before
    for _ in range(2):
        assert "Wrote" in cli(*command, "-o", "ours.csv")


@pytest.mark.parametrize(
    "name",
    ["history.csv", "predictions.parquet", "students.parquet", "split.parquet", "data.json"],
)
def test_training_keeps_out_of_a_folder_with_a_users_file(name, answers):
    Path("p").mkdir()
    answers.to_csv(Path("p", name), index=False)
    before = snapshot()
    with pytest.raises(deepirt.DeepIRTError, match=f"already has a {name}"):
        quick(Path("p", name) if name.endswith("csv") else answers, "irt", "p")
    assert snapshot() == before


def test_training_keeps_a_users_other_files(answers):
    Path("p").mkdir()
    for name in ".lock", "notes.txt", ".my.partial.csv":
        Path("p", name).write_text("mine")
    before = snapshot()
    quick(answers, "irt", "p")
    assert before.items() <= snapshot().items()


def test_saving_replaces_a_saved_model_and_nothing_else(trained, answers):
    other = quick(answers, "irt")
    Path("mine").mkdir()
    Path("mine/metrics.json").write_text("{}")
    before = snapshot()
    with pytest.raises(deepirt.DeepIRTError, match="holds another run"):
        other.save("run")
    with pytest.raises(deepirt.DeepIRTError, match=r"already has a metrics\.json"):
        other.save("mine")
    with pytest.raises(deepirt.DeepIRTError, match=r"already has a a\.csv"):
        other.student().save("a.csv")
    assert snapshot() == before

    trained.save("run")
    for tracer in trained, other:
        tracer.save("saved")
        tracer.student().save("student")
    assert deepirt.load("saved").name == "irt"
    assert len(list(Path("saved").iterdir())) == 3


def test_a_run_that_a_release_saved_over_is_not_returned(trained, answers):
    quick(answers, "irt").write(Path("run"))
    with pytest.raises(deepirt.DeepIRTError, match="saved over"):
        quick("a.csv", "pfa", "run")


def test_other_times_are_other_data(answers, cli, refused):
    step = answers.groupby("student").cumcount()
    number = pd.factorize(answers["student"])[0]
    first = answers.assign(time=step * 60 + number)
    second = answers.assign(time=step * 60 + number * 20)
    tracer = quick(first, "pfa", "run", data__split="time")
    with pytest.raises(deepirt.DeepIRTError, match="its data differ"):
        quick(second, "pfa", "run", data__split="time")
    assert tracer.held_out(tracer.read(first)).size == tracer.metrics["test"]["answers"]
    assert tracer.held_out(tracer.read(second)) is None

    sweep = ["train", "-m", "data=file", "data.path=t.csv", "data.split=time", "model=pfa"]
    sweep += ["logger=csv", "hydra.sweep.dir=sweep"]
    first.to_csv("t.csv", index=False)
    cli(*sweep)
    second.to_csv("t.csv", index=False)
    assert "the data's times" in refused(*sweep)


def test_an_edited_model_is_another_run(answers, monkeypatch):
    Path("edited_model.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(Path.cwd())
    from edited_model import Mine

    quick(answers, Mine, "run")
    Path("edited_model.py").write_text(OWN_MODEL.replace("pass", "prefers = 'skill'"))
    with pytest.raises(deepirt.DeepIRTError, match=r"edited_model\.Mine has been edited"):
        quick(answers, Mine, "run")


def test_loading_imports_only_what_the_caller_names(answers, monkeypatch):
    quick(answers, "dkt").save("run")
    answers.to_csv("a.csv", index=False)
    manifest = Path("run/model.json")
    manifest.write_text(manifest.read_text().replace("deepirt.models.dkt.DKT", "strangers.Mine"))
    Path("strangers.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(deepirt.DeepIRTError, match="--import 'strangers'"):
        deepirt.load("run")
    assert not Path("imported").exists()


def test_the_import_option_loads_a_users_model(answers, cli):
    quick(answers, "dkt").save("run")
    answers.to_csv("a.csv", index=False)
    manifest = Path("run/model.json")
    manifest.write_text(manifest.read_text().replace("deepirt.models.dkt.DKT", "trusted.Mine"))
    Path("trusted.py").write_text(OWN_MODEL)
    assert "AUC" in cli("evaluate", "run", "a.csv", "--import", "trusted")


def test_a_shared_model_holds_no_path_and_keeps_its_q_matrix(answers, tmp_path):
    answers.to_csv("a.csv", index=False)
    items = answers["item"].unique()
    pd.DataFrame({"item": items, "skill": np.arange(len(items)) % 2}).to_csv("q.csv", index=False)
    tracer = quick(tmp_path / "a.csv", "pfa", "run", data__q_matrix=tmp_path / "q.csv")
    tracer.save("shared")
    for path in *Path("shared").iterdir(), Path("run/model.json"):
        assert str(tmp_path).encode() not in path.read_bytes()
    assert deepirt.load("run").score() == tracer.metrics["test"]
    assert deepirt.load("shared").score("a.csv") == tracer.score("a.csv")
    with pytest.raises(deepirt.DeepIRTError, match="Name the log"):
        deepirt.load("shared").score()


@pytest.mark.slow
def test_a_sweep_over_a_setting_that_nothing_reads_is_refused(refused):
    assert "Nothing reads" in refused("train", "-m", "experiment=smoke", "+data.share=0.1,1.0")


@pytest.mark.slow
def test_the_package_leaves_the_environment_alone(answers):
    answers.to_csv("a.csv", index=False)
    code = """
import os
before = dict(os.environ)
import deepirt
assert dict(os.environ) == before
deepirt.fit("a.csv", "pfa")
print([name for name in os.environ if name.startswith(("GOMP", "WANDB", "HYDRA", "NUMBA"))])
"""
    env = {key: x for key, x in os.environ.items() if not key.startswith(("WANDB", "OMP", "GOMP"))}
    assert run(sys.executable, "-c", code, env=env).strip() == "[]"
