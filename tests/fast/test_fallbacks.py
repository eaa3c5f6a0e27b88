"""`forward` is the truth: an edited model trains and serves as written, and a broken fast path
is left."""

import numpy as np
import pytest
import torch

import deepirt
from deepirt.fast import fused
from deepirt.models.akt import AKT
from deepirt.models.deep_irt import DeepIRT, IrtHead
from deepirt.models.dkt import DKT
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.ops.memory import live
from support import quick, weights


class Projected(DeepIRT):
    """Its projection starts as the identity, so that only its gradient gives it away."""

    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.projection = torch.nn.Parameter(torch.eye(50))

    def forward(self, batch, state=None):
        key = self.keys(batch.questions) @ self.projection
        read, state = self.backbone(key, batch, state)
        return self.head(read, key, batch.question)._replace(state=state)


def sharpened(cls):
    def forward(self, batch, state=None):
        found = cls.forward(self, batch, state)
        return found._replace(logit=1.7 * found.logit)

    return type(f"Sharpened{cls.__name__}", (cls,), {"forward": forward})


class Decayed(DeepIRT):
    def loss(self, batch):
        return super().loss(batch) + 0.01 * self.head.readout.square().sum()


def assert_live_equals_batch(tracer, answers):
    own = answers[answers["student"] == "s1"]
    expected = tracer.predict(own)["p_correct"]
    student = tracer.student()
    for row, chance in zip(own.itertuples(), expected, strict=True):
        assert student.predict(row.item) == pytest.approx(chance, abs=1e-5)
        assert student.predict_many([row.item])[0] == pytest.approx(chance, abs=1e-5)
        student.update(row.item, correct=row.correct)


def lines(caplog, about):
    return [record.message for record in caplog.records if about in record.message]


@pytest.mark.parametrize("model", ["deep_irt", "dkvmn", "monotone_irt"])
def test_an_unedited_model_takes_every_fast_path(model, answers, caplog):
    tracer = quick(answers, model)
    assert tracer.metrics["path"] == "fused"
    assert_live_equals_batch(tracer, answers)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_scaled_logit_in_the_models_file_trains_and_serves(answers, monkeypatch, caplog):
    before = quick(answers)
    forward = IrtHead.forward

    def scaled(self, *arguments):
        found = forward(self, *arguments)
        return found._replace(logit=1.7 * found.logit)

    monkeypatch.setattr(IrtHead, "forward", scaled)
    edited = quick(answers, refit=True)
    assert edited.metrics["path"] == "plain"
    assert len(lines(caplog, "plain loop")) == 1
    assert torch.equal(weights(edited), weights(quick(answers, refit=True, fast=False)))
    assert not torch.allclose(weights(quick(answers)), weights(before), atol=1e-4)
    assert_live_equals_batch(edited, answers)
    assert len(lines(caplog, "live kernel is not used")) == 1


def test_a_projection_in_a_subclass_trains(answers, caplog):
    deepirt.check_model(Projected)
    tracer = quick(answers, Projected)
    assert "does not know the weight projection" in lines(caplog, "plain loop")[0]
    assert (tracer.ensemble.models[0].projection - torch.eye(50)).abs().max() > 1e-3
    assert_live_equals_batch(tracer, answers)


@pytest.mark.parametrize("cls", [DeepIRT, MonotoneIRT, DKT, AKT])
def test_an_inherited_ask_yields_to_an_edited_forward(cls, answers, caplog):
    tracer = quick(answers, sharpened(cls))
    assert_live_equals_batch(tracer, answers)
    assert len(lines(caplog, ".ask is not used")) == 1
    student = tracer.student(history=answers[answers["student"] == "s1"])
    last = tracer.knowledge(answers, students=["s1"])
    np.testing.assert_allclose(last["p_correct"], student.knowledge()["p_correct"], atol=1e-5)


def test_a_loss_of_ones_own_is_the_one_that_trains(answers):
    assert quick(answers, Decayed).metrics["path"] == "plain"


def test_a_subclass_that_changes_nothing_stays_fused(answers):
    assert quick(answers, type("Same", (DeepIRT,), {})).metrics["path"] == "fused"


@pytest.mark.parametrize("fault", ["a gradient 1% off", "an exception"])
def test_a_broken_fused_step_is_left(fault, answers, monkeypatch, caplog):
    gradients = fused.FusedMemory.gradients

    def broken(self, batch):
        if fault == "an exception":
            raise IndexError("no such row")
        loss, found = gradients(self, batch)
        found[-1].values[:] *= 1.01
        return loss, found

    expected = weights(quick(answers, fast=False))
    monkeypatch.setattr(fused.FusedMemory, "gradients", broken)
    tracer = quick(answers)
    assert tracer.metrics["path"] == "plain"
    assert torch.equal(weights(tracer), expected)
    (line,) = lines(caplog, "plain loop")
    assert ("no such row" if fault == "an exception" else "backbone.values.weight") in line


@pytest.mark.parametrize("kernel", ["unit", "write"])
def test_a_broken_live_kernel_is_left(kernel, answers, monkeypatch, caplog):
    monkeypatch.setattr(live, kernel, lambda *arguments: 0.0)
    assert_live_equals_batch(quick(answers), answers)
    assert len(lines(caplog, "live kernel is not used")) == 1


def test_check_model_refuses_a_wrong_ask_of_the_models_own():
    class Wrong(DeepIRT):
        def ask(self, questions, state=None):
            return super().ask(questions, None if state is None else (0 * state[0],))

    with pytest.raises(AssertionError, match="`ask` is not the next step's prediction"):
        deepirt.check_model(Wrong)
