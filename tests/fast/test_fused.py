"""The fused training step against autograd over the plain references, in float64."""

import copy

import numpy as np
import pytest
import torch

from deepirt.data.batches import Sequences
from deepirt.data.examples import example_log
from deepirt.data.parts import Part
from deepirt.fast.fused import FusedMemory, FusedMonotone, layout
from deepirt.inference.checks import random_model
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.dkvmn import DKVMN
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.ops.runtime import launch

CASES = [
    (MonotoneIRT, {}),
    (MonotoneIRT, {"N": 3, "d": 21, "d_k": 5, "features": 7}),
    (DeepIRT, {"N": 1, "d": 7, "features": 3}),
    (DeepIRT, {"N": 20, "d": 50}),
    (DeepIRT, {"N": 5, "d_k": 9, "d_v": 33, "features": 16, "ability_tanh": False}),
    (DKVMN, {"N": 17, "d": 16}),
]


def fuse(model):
    return FusedMonotone(model) if isinstance(model, MonotoneIRT) else FusedMemory(model)


def double(batch):
    bags = {n: getattr(batch, n) for n in ("questions", "answers")}
    bags = {name: bag._replace(share=bag.share.double()) for name, bag in bags.items()}
    return batch._replace(correct=batch.correct.double(), **bags)


@pytest.mark.parametrize(("cls", "arguments"), CASES)
@pytest.mark.parametrize("tag", ["item", "both"])
@pytest.mark.parametrize("work", [1, 10**12], ids=["parallel", "serial"])
def test_loss_and_every_gradient(cls, arguments, tag, work, monkeypatch):
    monkeypatch.setattr(launch, "WORK_PER_PART", work)
    model = random_model(cls, tag, **arguments)
    log = example_log(model.vocabulary)
    reference = copy.deepcopy(model).double()
    data = Sequences(log, model.vocabulary)
    fused = fuse(model)
    expected = reference.loss(double(data.batch(Part.of(log))))
    expected.backward()

    fused.load()
    small, whole = fused.batches(data, [Part.of(log)[[3, 0]], Part.of(log)])
    fused.gradients(small)  # leaves its scratch dirty, and too small
    loss, gradients = fused.gradients(whole)
    assert loss == pytest.approx(expected.item(), abs=1e-5)
    for weight, gradient, rows in gradients:  # each weight becomes its own gradient
        values = weight.detach().numpy()
        values[:] = 0
        values[slice(None) if rows is None else rows] = gradient[:, : values.shape[1]]
        assert np.square(values).sum() == pytest.approx(np.square(gradient).sum(), rel=1e-4)
    fused.store()
    for found, (name, want) in zip(model.parameters(), reference.named_parameters(), strict=True):
        largest = want.grad.abs().max().item()
        allowed = 2e-4 * largest if largest else 1e-9  # with one slot, attention has no gradient
        np.testing.assert_allclose(found.detach(), want.grad, rtol=0, atol=allowed, err_msg=name)
    squares = sum(weight.square().sum() for weight in fused.parameters())
    assert torch.isclose(squares, sum(weight.square().sum() for weight in model.parameters()))


@pytest.mark.parametrize(("cls", "arguments"), CASES)
def test_a_checkpoints_layout_is_the_same_on_every_cpu(cls, arguments, monkeypatch):
    model = random_model(cls, "item", **arguments)
    found = []
    for lanes in 8, 16:
        monkeypatch.setattr(layout, "LANES", lanes)
        fused = fuse(model)
        fused.load()
        found.append(fused.flat)
    assert torch.equal(*found)


@pytest.mark.parametrize("group", [1, 10**6])
def test_batches_come_in_order_however_they_are_grouped(group, monkeypatch):
    monkeypatch.setattr(layout, "GROUP", group)
    model = random_model(DeepIRT, "both")
    log = example_log(model.vocabulary)
    fused = fuse(model)
    data = Sequences(log, model.vocabulary)
    parts = [Part.of(log)[[s]] for s in (2, 0, 3, 1)]
    fused.load()
    losses = [fused.gradients(batch)[0] for batch in fused.batches(data, parts)]
    assert losses == pytest.approx([model.loss(data.batch(p)).item() for p in parts], abs=1e-5)
