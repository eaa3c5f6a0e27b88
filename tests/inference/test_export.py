"""The exported graph against the tracer, through the client that docs/serving.md shows."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import deepirt
from deepirt.data.parts import Part
from deepirt.data.readers import read_log
from deepirt.data.vocabulary import Vocabulary
from deepirt.fast.proof import shaken
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.export import proof
from deepirt.models.contract import sequences_for
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.dkt import DKT
from deepirt.models.gbm import GBM
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.models.practice_irt import PracticeIRT
from deepirt.models.sakt import SAKT
from support import ROOT

PAGE = (ROOT / "docs" / "serving.md").read_text()
FILES = dict(re.findall(r"^```python\n# (\w+\.py)\n(.*?)^```", PAGE, re.S | re.M))
WITHOUT_TORCH = (
    "import runpy, sys; sys.modules.update(torch=None, deepirt=None, numba=None, pandas=None); "
    "runpy.run_path('serve.py', run_name='__main__')"
)


@pytest.fixture(autouse=True)
def short_proof(monkeypatch):
    """These tests make their own comparisons."""
    monkeypatch.setattr(proof, "WALKS", [proof.Walk(25, 0.5, 0.9)])


@pytest.fixture(scope="module")
def client():
    names = {}
    exec(FILES["exported_student.py"], names)
    return SimpleNamespace(**names)


def made_up(size, items, seed):
    """One student's answers. An item's skills vary, and some answers are repeats or have none."""
    rng = np.random.default_rng(seed)
    item = rng.integers(items, size=size).repeat(rng.choice([1, 1, 3], size))[:size]
    skills = [{f"k{n % 4}", f"k{n % rng.choice([3, 3, 5])}"} for n in item]
    columns = {
        "student": "s",
        "item": [f"q{n}" for n in item],
        "skills": [tuple(sorted(each)) for each in skills],
        "correct": rng.integers(2, size=size),
        "time": 1.7e9 + rng.choice([4, 50, 700, 1300, 90_000], size).cumsum(),
        "duration": rng.choice([np.nan, 3, 40, 2000], size),
    }
    return pd.DataFrame(columns)


def built(cls, tag="both", lacking=None, **arguments):
    """With the statistics of a log, and noise on every weight."""
    frame = made_up(900, 30, seed=0).assign(student=np.arange(900) // 45)
    if lacking:
        frame[lacking] = [() if lacking == "skills" else ""] * len(frame)
    log = read_log(frame)
    torch.manual_seed(0)
    model = cls(Vocabulary.learn(log, Part.of(log), tag), **arguments)
    model.prepare(sequences_for(model, log), Part.of(log))
    return shaken(model).eval()


def tracer_of(*models):
    return deepirt.Tracer(Ensemble(models, [1 / len(models)] * len(models)), "mine")


def chances_from(student, frame):
    found = []
    for row in frame.itertuples():
        found.append(student.predict(row.item, row.skills, row.time))
        student.update(row.item, row.skills, row.correct, row.time, row.duration)
    return np.array(found)


def assert_equal_to_batch(tracer, client, size=1000):
    """A quarter of the items are new to the model."""
    frame = made_up(size, 40, seed=1)
    expected = tracer.predict(frame)["p_correct"]
    folder = deepirt.export(tracer, "exported").parent
    found = chances_from(client.Student(client.Model(folder)), frame)
    assert expected.std() > 0.005
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("cls", "tag", "arguments"),
    [
        (PracticeIRT, "both", {}),
        (PracticeIRT, "skill", {"monotone": False, "slots": 4}),
        (MonotoneIRT, "both", {}),
        (DeepIRT, "item", {}),
        (DKT, "skill", {"d": 16}),
    ],
)
def test_the_graph_equals_the_tracer(client, cls, tag, arguments):
    assert_equal_to_batch(tracer_of(built(cls, tag, **arguments)), client)


class Bolder(DeepIRT):
    def forward(self, batch, state=None):
        prediction = super().forward(batch, state)
        return prediction._replace(logit=2 * prediction.logit)


def test_an_ensemble_with_a_subclass_exports_as_it_predicts(client):
    assert_equal_to_batch(tracer_of(built(Bolder, "skill"), built(DKT, "item", d=8)), client, 60)


@pytest.mark.parametrize("lacking", [None, "item", "skills"])
def test_what_was_observed_is_exported_and_states_stay_valid(client, lacking):
    tracer = tracer_of(built(DKT, "auto", lacking, d=4))
    exported = client.Student(client.Model(deepirt.export(tracer, "exported").parent))
    live = tracer.student()
    for student in live, exported:
        student.update("q1", ["k1"], True)
    before = live.predict("q1", ["k1"])

    new = made_up(300, 40, seed=2).assign(correct=np.arange(300) % 5 // 4)
    new["skills"] = [(*skills, "new") for skills in new["skills"]]
    tracer.observe(new)
    exported.model = client.Model(deepirt.export(tracer, "exported").parent)
    assert live.predict("q1", ["k1"]) < before - 0.05
    for item, skills in [("q1", ()), ("q39", ()), ("q39", ["k0", "x", "y"]), ("q1", ["new"])]:
        assert exported.predict(item, skills) == pytest.approx(live.predict(item, skills), abs=1e-5)
        for student in live, exported:
            student.update(item, skills, False)


class Branching(DKT):
    def forward(self, batch, state=None):
        if state and state[0].max() > 1e6:  # which no proof would reach
            state = None
        return super().forward(batch, state)


class Counting(DKT):
    def forward(self, batch, state=None):
        prediction = super().forward(batch, state)
        return prediction._replace(logit=prediction.logit + len(batch.questions.tag))


@pytest.mark.parametrize(
    ("cls", "cause"),
    [
        (SAKT, "its state grows"),
        (GBM, "outside torch"),
        (Branching, "outside torch"),
        (Counting, "differs from the tracer"),
    ],
)
def test_a_model_that_would_not_be_equal_is_refused(cls, cause):
    model = built(cls)
    if cls is GBM:
        model.booster = SimpleNamespace(predict=None)
    with pytest.raises(deepirt.DeepIRTError, match=f"Cannot export mine, as .*{cause}"):
        deepirt.export(tracer_of(model), "exported")
    assert not Path("exported").exists()


def test_the_graph_refuses_bad_inputs(client):
    model = client.Model(deepirt.export(tracer_of(built(DKT, d=4)), "exported").parent)
    other = client.Model(deepirt.export(tracer_of(built(DKT, "item", d=4)), "other").parent)
    _, state = model.step(b"", "q1", (), True, 0, 1)
    _, foreign = other.step(b"", "q1", (), True, 0, 1)
    good = {
        "state": np.frombuffer(state),
        "item": [1],
        "item_key": [1],
        "skills": [1],
        "correct": [1],
        "time": [0.0],
        "duration": [1.0],
    }
    model.session.run(None, good)
    for name, value, rule in [
        ("state", np.frombuffer(foreign), "state_must_come_from_this_model"),
        ("state", good["state"][:-1], "state_must_be_whole"),
        ("correct", [2], "correct_must_be_0_or_1"),
        ("time", [1.7e12], "time_must_be_in_seconds"),
        ("item", [-1], "ids_must_be_from_the_vocabulary"),
        ("skills", [99], "ids_must_be_from_the_vocabulary"),
    ]:
        with pytest.raises(Exception, match=rule):
            model.session.run(None, good | {name: value})


def test_it_replaces_only_its_own_files():
    tracer = tracer_of(built(DKT, d=4))
    deepirt.export(tracer, "exported")
    deepirt.export(tracer, "exported")
    Path("exported/vocabulary.json").write_text("mine")
    with pytest.raises(deepirt.DeepIRTError, match=r"already has a vocabulary\.json"):
        deepirt.export(tracer, "exported")
    assert Path("exported/vocabulary.json").read_text() == "mine"


@pytest.mark.slow
def test_the_page_serves_without_torch(cli):
    for line in re.search(r"^```sh\n(.*?)^```", PAGE, re.S | re.M)[1].splitlines():
        cli(*shlex.split(line)[1:])
    for name, text in FILES.items():
        Path(name).write_text(text)
    update, predict = map(json.loads, re.findall(r"-d '(.*)'", PAGE))
    student = deepirt.load("run").student()
    student.update(update["item"], correct=update["correct"], time=update["time"])
    expected = student.predict(predict["item"], time=predict["time"])

    command = [sys.executable, "-c", WITHOUT_TORCH, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])

            def post(path, body):
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("POST", path, json.dumps(body))
                    return json.load(connection.getresponse())

            assert post("/update", update) == {}
            assert "Q1" in post("/update", update | {"item": "Q1"})["error"]
            assert post("/predict", predict)["p_correct"] == pytest.approx(expected, abs=1e-5)
        finally:
            server.terminate()
