"""A skill's figure is the mean of its items."""

import numpy as np
import pytest

import deepirt
from deepirt.inference import knowledge
from support import quick


@pytest.fixture(scope="module")
def log():
    """Three skills of about 30 items, and some items have two."""
    log = deepirt.dataset(students=40, items=80, skills=3, answers=40)
    has_two = log["item"].str.endswith("7")
    log["skills"] = [
        ("skill 1", "skill 2") if two else own
        for two, own in zip(has_two, log["skills"], strict=True)
    ]
    return log


def means_of_items(tracer, student):
    items = tracer.items()
    items["p_correct"] = student.predict_many(items["item"])
    return items.explode("skills").groupby("skills")[["p_correct", "p_new", "difficulty"]].mean()


@pytest.mark.parametrize("model", ["deep_irt", "practice_irt"])
def test_live_and_in_batch(model, log):
    tracer = quick(log, model, data__tag="both")
    own = log[log["student"] == "s1"]
    student = tracer.student(own)
    expected = means_of_items(tracer, student)
    for found in student.knowledge(), tracer.knowledge(own), tracer.knowledge(own, every_step=True):
        np.testing.assert_allclose(found["p_correct"][-3:], expected["p_correct"], atol=1e-5)
    figures = ["p_new", "difficulty"]
    np.testing.assert_allclose(tracer.skills()[figures], expected[figures])


def test_a_large_bank_is_stood_for_by_items_of_every_difficulty(log, monkeypatch):
    monkeypatch.setattr(knowledge, "MOST_ITEMS", 50)
    tracer = quick(log, "irt", data__tag="item")
    assert knowledge.Probes(tracer.ensemble).size == 48
    own = log[log["student"] == "s1"]
    student = tracer.student(own)
    live = student.knowledge()["p_correct"]
    np.testing.assert_allclose(live, tracer.knowledge(own)["p_correct"], atol=1e-5)
    np.testing.assert_allclose(live, means_of_items(tracer, student)["p_correct"], atol=0.02)
