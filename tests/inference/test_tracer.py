import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from support import MODELS, ROOT, quick, run


@pytest.fixture(scope="module")
def tracer(answers):
    return quick(answers)


def replay(student, log):
    found = []
    for row in log.itertuples():
        found.append(student.predict(item=row.item, skills=row.skills))
        student.update(item=row.item, skills=row.skills, correct=row.correct)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_live_equals_batch_across_a_save_and_a_load(model, answers):
    tracer, log = quick(answers, model), answers[:40].assign(student="one")
    log.loc[[3, 30], "item"] = "never seen"
    log["skills"] = [(*k, "skill 3") if t % 7 == 0 else k for t, k in enumerate(log["skills"])]
    expected, student = tracer.predict(log)["p_correct"], tracer.student()
    found = replay(student, log[:20])
    student.save("student")
    tracer.save("run")
    loaded = deepirt.load("run")
    restored = loaded.student(state="student")
    assert restored.answers == 20
    np.testing.assert_allclose(found + replay(restored, log[20:]), expected, atol=1e-5)
    caught_up = loaded.student(history=log[:20])
    many = caught_up.predict_many(log["item"], log["skills"])
    np.testing.assert_allclose(
        many, [student.predict(*q) for q in zip(log["item"], log["skills"], strict=True)], atol=1e-5
    )


def test_a_state_is_small_and_belongs_to_its_model(tracer, answers):
    state = tracer.student(history=answers.assign(student="one")).to_bytes()
    assert len(state) < 20 * 50 * 4 + 100
    assert tracer.student(state=tracer.student().to_bytes()).predict(
        "q1"
    ) == tracer.student().predict("q1")
    with pytest.raises(deepirt.DeepIRTError, match="another model"):
        quick(answers, seed=1).student(state=state)
    with pytest.raises(deepirt.DeepIRTError, match="format 3"):
        tracer.student(state=state[:16] + b"\3" + state[17:])
    for damaged in state[:-3], state[:60] + bytes(9) + state[69:], b"", pickle.dumps(print):
        with pytest.raises(deepirt.DeepIRTError, match="not a whole student state"):
            tracer.student(state=damaged)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["deep_irt", "dkt", "ibkt"])
def test_students_on_different_threads(model, answers):
    tracer, logs = quick(answers, model), [own for _, own in answers.groupby("student", sort=False)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda own: replay(tracer.student(), own), logs))
    np.testing.assert_allclose(
        np.concatenate(found), tracer.predict(answers)["p_correct"], atol=1e-5
    )


def test_live_input_is_checked(tracer, answers):
    student = tracer.student(history=answers[:0])
    with pytest.raises(deepirt.DeepIRTError, match="pass True or False"):
        student.update("q1", correct=0.5)
    with pytest.raises(deepirt.DeepIRTError, match="an item or skills"):
        student.predict()
    with pytest.raises(deepirt.DeepIRTError, match="60 students"):
        tracer.student(history=answers)
    assert student.answers == 0


def test_predictions_keep_the_users_order_and_index(tracer, answers):
    timed = answers.assign(time=np.arange(len(answers))).set_axis(answers.index * 2 + 5)
    mixed = timed.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        tracer.predict(mixed), tracer.predict(timed).loc[mixed.index], atol=1e-6
    )
    assert pickle.loads(pickle.dumps(tracer)).score(answers) == tracer.score(answers)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["deep_irt", "pfa", "ibkt"])
def test_knowledge_is_the_next_prediction_for_each_skill(model, answers):
    tracer, log = quick(answers, model, data__tag="skill"), answers[10:70]
    steps = tracer.knowledge(log, every_step=True)
    assert len(steps) == 60 * 3
    asked = tracer.predict(log).assign(
        skill=log["skills"].str[0], step=log.groupby("student").cumcount()
    )
    asked["practised"] = asked.groupby(["student", "skill"]).cumcount()
    both = asked.merge(steps, on=["student", "step", "skill"])
    assert len(both) == 57
    np.testing.assert_allclose(both["p_correct_x"], both["p_correct_y"], atol=1e-5)
    assert both["practised"].equals(both["answers"])
    last = steps.groupby(["student", "skill"], sort=False).tail(1).reset_index(drop=True)
    pd.testing.assert_frame_equal(tracer.knowledge(log), last, atol=1e-5, check_dtype=False)
    live = tracer.student(history=log[log["student"] == "s2"]).knowledge()
    np.testing.assert_allclose(
        live["p_correct"], tracer.knowledge(log, students=["s2"])["p_correct"], atol=1e-5
    )
    with pytest.raises(deepirt.DeepIRTError, match="no student 'nobody'"):
        tracer.knowledge(log, students=["nobody"])


@pytest.mark.slow
def test_an_item_models_skill_is_the_mean_over_its_items(tracer, answers):
    student = tracer.student(history=answers[:25])
    expected = student.predict_many(["q1", "q4", "q7", "q10"]).mean()
    assert student.knowledge()["p_correct"][0] == pytest.approx(expected, abs=1e-6)


def test_commands_read_new_files_as_the_runs_own(cli, refused, answers):
    own = answers.rename(columns={"student": "Élève (id)"}).assign(
        correct=answers["correct"] * 60 + 20
    )
    own.to_csv("log.csv", index=False)
    cli(
        "train",
        "data=file",
        "data.path=log.csv",
        "data.columns.student=Élève (id)",
        "data.pass_mark=50",
        "model=irt",
        "hydra.run.dir=run",
    )
    tracer = deepirt.load("run")
    answers.to_csv("plain.csv")
    for name in "log.csv", "plain.csv":
        assert json.loads(cli("evaluate", "run", name, "--json")) == tracer.score(answers)
    assert json.loads(cli("evaluate", "run", "--json")) == tracer.metrics["test"]
    for name, read in ("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet):
        cli("predict", "run", "log.csv", "-o", name)
        columns = ["student", "item", "correct", "p_correct", "ability", "difficulty"]
        pd.testing.assert_frame_equal(read(name)[columns], tracer.predict(answers)[columns])
        pd.testing.assert_frame_equal(deepirt.read(name), answers)
    cli("knowledge", "run", "-o", "k.csv", "--students", "s1", "s2", "--every-step")
    assert len(pd.read_csv("k.csv")) == 150
    cli("knowledge", "run", "-o", "k.csv", "--threshold", "0.05")
    expected = tracer.knowledge(threshold=0.05)["mastered"]
    assert pd.read_csv("k.csv")["mastered"].tolist() == expected.tolist()
    assert expected.sum() > tracer.knowledge()["mastered"].sum()
    assert "whose times vary" in refused("knowledge", "run", "-o", "k.csv", "--time", "2026-09-01")
    assert "the log itself" in refused("predict", "run", "log.csv", "-o", "log.csv")
    assert ".csv or .parquet" in refused("predict", "run", "log.csv", "-o", "out.txt")
    own[1:].to_csv("log.csv", index=False)
    assert "has changed since training" in refused("explain", "run", "-o", "out")


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", ["no manifest", "cut manifest", "no weights", "bad weights", "newer", "not a model"]
)
def test_a_damaged_run_gets_a_clear_error(damage, tracer):
    tracer.save("run")
    manifest, (weights,) = Path("run/model.json"), Path("run").glob("*.safetensors")
    text = manifest.read_text()
    act, message = {
        "no manifest": (manifest.unlink, "not a finished run"),
        "cut manifest": (lambda: manifest.write_text(text[:200]), "damaged"),
        "no weights": (weights.unlink, "damaged"),
        "bad weights": (
            lambda: weights.write_bytes(weights.read_bytes()[:-4] + b"oops"),
            "checksum",
        ),
        "newer": (
            lambda: manifest.write_text(text.replace('"format": 1', '"format": 2')),
            "Upgrade",
        ),
        "not a model": (
            lambda: manifest.write_text(
                text.replace("deepirt.models.deep_irt.DeepIRT", "deepirt.models.layers.Dense")
            ),
            "not a subclass",
        ),
    }[damage]
    act()
    with pytest.raises(deepirt.DeepIRTError, match=message):
        deepirt.load("run")


@pytest.mark.slow
def test_nothing_heavy_is_imported_before_it_is_needed(tracer, answers):
    tracer.save("run")
    answers.to_csv("log.csv")
    code = """
import contextlib, sys
import deepirt
from deepirt.cli.main import run
with contextlib.suppress(SystemExit):
    run(["--help"])
print("loaded", {"numpy", "pandas", "torch", "hydra"} & set(sys.modules))
run(["inspect", "log.csv"])
print("loaded", {"torch", "numba", "hydra"} & set(sys.modules))
run(["predict", "run", "log.csv", "-o", "out.csv"])
deepirt.load("run").student().predict("q1")
heavy = {"pytorch_lightning", "torchmetrics", "hydra", "omegaconf", "wandb"}
print("loaded", heavy & set(sys.modules))
"""
    assert run(sys.executable, "-c", code).count("loaded set()") == 3


def test_a_run_records_what_trained_it_and_shows_itself_in_a_notebook(answers):
    import torch

    answers.to_csv("<b>.csv")
    quick("<b>.csv", "irt", "run")
    tracer = deepirt.load("run")
    versions = tracer.provenance["versions"]
    assert (versions["deepirt"], versions["torch"]) == (deepirt.__version__, torch.__version__)
    if (ROOT / ".git").exists():
        assert tracer.provenance["commit"][:40] == run("git", "-C", ROOT, "rev-parse", "HEAD")[:40]
    assert "irt on &lt;b&gt;" in tracer._repr_html_()
    assert f"{tracer.metrics['test']['auc']:.4f}" in tracer._repr_html_()
