"""Training on a GPU. Its padding, its optimizer and its reads on the host are checked anywhere."""

import copy
import math
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import deepirt
from deepirt.data.batches import Sequences
from deepirt.data.examples import example_log
from deepirt.data.parts import Part
from deepirt.fast import padding
from deepirt.inference.checks import random_model
from deepirt.models.akt import AKT
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.dkt import DKT
from deepirt.models.dkt_irt import DKTIRT
from deepirt.models.dkvmn import DKVMN
from deepirt.models.layers import TagEmbedding
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.ops.adam import optimizer as adam
from deepirt.ops.adam.optimizer_gpu import GpuAdam
from deepirt.training.lightning import module
from support import GPU, quick

needs_gpu = pytest.mark.skipif(not GPU, reason="no GPU")
PENALTIES = {"reconstruction": 0.1, "waviness_l1": 0.3, "waviness_l2": 3.0}
CASES = [(MonotoneIRT, {}), (DeepIRT, PENALTIES), (DKT, PENALTIES | {"dropout": 0})]
CASES += [(cls, {"dropout": 0}) for cls in (DeepIRT, DKVMN, DKT, DKTIRT, AKT)]
NEURAL = ["deep_irt", "dkvmn", "monotone_irt", "dkt", "dkt_irt", "akt"]


def padded(batch, more, device="cpu"):
    frame = padding.Frame(padding.needs(batch) + more, batch)
    block = torch.full((frame.size,), 255, dtype=torch.uint8)  # NaN wherever `fill` misses
    frame.fill(batch, frame.batch(block))
    return frame.batch(block.to(device))


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "arguments"), CASES)
@pytest.mark.parametrize("tag", ["item", "both"])
@pytest.mark.parametrize("more", [0, 37])
def test_padding_changes_neither_loss_nor_gradient(cls, arguments, tag, more, monkeypatch):
    model = random_model(cls, tag, **arguments).train()
    other = copy.deepcopy(model).to(device := "cuda" if GPU else "cpu")
    log = example_log(model.vocabulary)
    data = Sequences(log, model.vocabulary)
    monkeypatch.setattr(
        torch, "randint", lambda _, size, device: 7 * torch.arange(*size).to(device)
    )
    expected = model.loss(data.batch(Part.of(log)))
    found = other.loss(padded(data.batch(Part.of(log)), more, device))
    expected.backward(), found.backward()
    assert model.replayable()
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    for got, (name, want) in zip(other.parameters(), model.named_parameters(), strict=True):
        np.testing.assert_allclose(got.grad.cpu(), want.grad, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(("cls", "arguments"), CASES)
def test_a_step_never_reads_a_value_on_the_host(cls, arguments, monkeypatch):
    """Tensors on the meta device have shapes and no values, so any such read raises."""
    pytest.importorskip("triton")
    kernel = MagicMock()
    for op in "memory", "lstm", "attention":
        monkeypatch.setattr(f"deepirt.ops.{op}.has_triton", lambda tensor: True)
        monkeypatch.setattr(f"deepirt.ops.{op}.triton.forward_kernel", kernel)
        monkeypatch.setattr(f"deepirt.ops.{op}.triton.backward_kernel", kernel)
    model = random_model(cls, "both", **arguments).train().to("meta")
    log = example_log(model.vocabulary)
    batch = Sequences(log, model.vocabulary).batch(Part.of(log))
    model.loss(padded(batch, 3, "meta")).backward()
    scans = 3 if cls is AKT else 2 if (cls, arguments) == (DeepIRT, PENALTIES) else 1
    assert kernel.__getitem__.call_count == 2 * scans


@pytest.mark.parametrize("max_norm", [math.inf, 0.5])
def test_the_optimizer_equals_the_cpus(max_norm):
    """The long table is lazy, and its gradients name rows twice."""
    torch.manual_seed(0)
    start = [torch.randn(adam.LAZY_ROWS + 1, 3), torch.randn(5, 7), torch.randn(4)]
    options = {"lr": 0.1, "betas": (0.9, 0.99), "eps": 1e-3, "weight_decay": 0.1}
    results = []
    for cls, device in (adam.Adam, "cpu"), (GpuAdam, "cuda" if GPU else "cpu"):
        table, *small = weights = [torch.nn.Parameter(x.clone().to(device)) for x in start]
        optimizer, rng = cls(weights, **options), np.random.default_rng(0)
        optimizer.max_norm = max_norm
        for _ in range(6):
            rows = torch.from_numpy(rng.integers(20, size=15)).to(device)
            used = torch.nn.functional.embedding(rows, table, sparse=True)
            optimizer.zero_grad()
            sum(x.sin().sum() for x in (used, *small)).backward()
            optimizer.step()
        results.append([weight.detach().cpu() for weight in weights])
    torch.testing.assert_close(*results)
    assert torch.equal(results[1][0][20:], start[0][20:])


@pytest.mark.parametrize("whole", [False, True])
def test_a_sparse_table_gathers_the_gradients_of_all_its_uses(whole):
    table, tags = TagEmbedding(4, 3), [torch.tensor([1, 3, 1]), torch.tensor([3, 4])]
    found = []
    for table.sparse in False, True:
        table.zero_grad()
        for _ in range(2):
            used = [*map(table.rows, tags), *[table.weight] * whole]
            sum(x.sin().sum() for x in used).backward()
        found.append(table.weight.grad)
    assert whole or found[1]._nnz() == 10
    torch.testing.assert_close(found[1].to_dense(), found[0])


@pytest.mark.parametrize("first", [adam.Adam, GpuAdam, torch.optim.AdamW])
@pytest.mark.parametrize("second", [adam.Adam, GpuAdam, torch.optim.AdamW])
def test_each_devices_optimizer_goes_on_from_anothers_state(first, second):
    options = {"lr": 0.1, "betas": (0.9, 0.99), "eps": 1e-8, "weight_decay": 0.1}
    if first is torch.optim.AdamW:
        options["fused"] = True

    def descend(weight, optimizer):
        for _ in range(2):
            weight.grad = weight.detach().cos()
            optimizer.step()

    unbroken = torch.nn.Parameter(torch.arange(5.0))
    before = first([unbroken], **options)
    descend(unbroken, before)
    moved = torch.nn.Parameter(unbroken.detach().clone())
    after = second([moved], **options)
    after.load_state_dict(copy.deepcopy(before.state_dict()))
    descend(unbroken, before)
    descend(moved, after)
    torch.testing.assert_close(moved, unbroken)


@needs_gpu
@pytest.mark.parametrize("model", NEURAL)
@pytest.mark.parametrize("lazy", [False, True])
def test_replayed_steps_equal_lightnings_and_the_cpus(model, lazy, monkeypatch):
    """Students differ in length, so that batches outgrow the recording."""
    monkeypatch.setattr(adam, "LAZY_ROWS", 5 if lazy else 10_000)
    log = deepirt.dataset(students=90, items=300, skills=6, answers=60)
    log = log[log.groupby("student").cumcount() <= log["student"].factorize()[0] % 60]
    same = {"data.batch_size": 4} | ({} if model == "monotone_irt" else {"model.dropout": 0})
    trainers = {"trainer": "gpu"}, {"trainer": "gpu", "fast": False}, {"trainer": "cpu"}
    replayed, *others = (quick(log, model, **same, **trainer).metrics for trainer in trainers)
    assert replayed["path"] == "cuda-graph"
    for metrics in others:
        assert replayed["test"]["loss"] == pytest.approx(metrics["test"]["loss"], abs=5e-4)


@needs_gpu
@pytest.mark.parametrize("model", ["monotone_irt", "dkt_plus", "akt"])
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision(model, precision, answers):
    settings = {}, {"+trainer.precision": precision}
    whole, mixed = (quick(answers, model, trainer="gpu", **s).metrics["test"] for s in settings)
    assert mixed["loss"] == pytest.approx(whole["loss"], abs=0.02)


@pytest.mark.parametrize("model", ["deep_irt", "monotone_irt", "dkt_plus", "akt"])
def test_a_deterministic_trainer_repeats_every_bit(model, answers):
    settings = {"+trainer.deterministic": True}
    first, second = (quick(answers, model, **settings).predict(answers) for _ in range(2))
    assert first.equals(second)
    assert not torch.are_deterministic_algorithms_enabled()


@needs_gpu
@pytest.mark.parametrize("model", ["monotone_irt", "dkt_plus"])
def test_a_stopped_run_resumes(model, answers, monkeypatch):
    settings = {"trainer": "gpu", "trainer.max_epochs": 4, "data.batch_size": 8}
    unbroken, start = quick(answers, model, **settings), module.TracingModule.on_train_epoch_start

    def stop(self):
        if self.current_epoch == 2:
            raise KeyboardInterrupt
        start(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module.TracingModule, "on_train_epoch_start", stop)
        quick(answers, model, "run", **settings)
    resumed = quick(answers, model, "run", **settings)
    within = 1e-4 if model == "monotone_irt" else 0.01  # dropout's masks follow the padding
    assert resumed.metrics["test"]["loss"] == pytest.approx(
        unbroken.metrics["test"]["loss"], abs=within
    )
