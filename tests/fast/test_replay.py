"""`Replay` without a GPU, on a stand-in for a CUDA graph that is as strict about memory."""

import copy
from contextlib import contextmanager
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from deepirt.data.batches import owners
from deepirt.data.examples import example_log
from deepirt.data.parts import Part
from deepirt.fast import padding, proof
from deepirt.fast.replay import Replay
from deepirt.inference.checks import random_model
from deepirt.models.contract import Model, Prediction, inputs_of, sequences_for
from deepirt.models.layers import TagEmbedding, by_bag
from deepirt.ops.adam.optimizer_gpu import GpuAdam


class Graph(TorchDispatchMode):
    """Repeats operations on the very tensors they were recorded with. Recording changes none."""

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        self.calls, self.before = [], []

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        if function.namespace != "aten":
            return function(*args, **kwargs)
        for formal, given in zip(function._schema.arguments, args, strict=False):
            if formal.alias_info and formal.alias_info.is_write:
                self.before += [(x, x.clone()) for x in tree_leaves(given)]
        self.calls.append((function, args, kwargs, result := function(*args, **kwargs)))
        return result

    @contextmanager
    def recording(self, **_):
        with self:
            yield
        for tensor, value in reversed(self.before):
            tensor.data.copy_(value)

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            again = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if torch.is_tensor(old) and not (old.is_sparse or function.is_view):
                    old.copy_(new)


class Plain(Model):
    """Uses every field of a batch, in torch's own operations."""

    inputs = {"time": "before", "effort": "before"}
    item_inputs = ("text",)

    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.keys, self.values = (TagEmbedding(n * vocabulary.size, 3) for n in (1, 2))

    def forward(self, batch, state=None):
        def embedded(table, bags):
            return by_bag(table.rows(bags.tag) * (bags.share + bags.own)[:, None], bags)

        values = embedded(self.values, batch.answers).index_select(0, batch.answer)
        before = values.cumsum(0) - values
        start = batch.offsets[owners(batch.offsets, len(values))]
        keys = embedded(self.keys, batch.questions).index_select(0, batch.question)
        keys = keys + batch.inputs["text"].index_select(0, batch.question)
        keys = keys * (batch.inputs["time"].sin().float() + batch.inputs["effort"])[:, None] / 9
        return Prediction(((before - before.index_select(0, start) + 1) * keys).sum(1), ())


@pytest.fixture
def graphs(monkeypatch):
    """Counts the recordings."""
    made = MagicMock(side_effect=Graph)
    empty = torch.empty
    for name in "Stream", "Event", "stream", "synchronize":
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    for name in "get_sync_debug_mode", "set_sync_debug_mode":
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", made)
    monkeypatch.setattr(torch.cuda, "graph", Graph.recording)
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))
    return made


@pytest.mark.parametrize("lazy", [False, True])
def test_replayed_steps_equal_plain_ones_as_batches_and_the_rate_change(lazy, graphs):
    model = random_model(Plain, "both").train()
    model.keys.sparse = model.values.sparse = lazy
    other = copy.deepcopy(model)
    log = example_log(model.vocabulary, inputs_of(model))
    data = sequences_for(model, log)
    students = Part.of(log)
    options = {"lr": 0.01, "betas": (0.9, 0.99), "eps": 1e-3, "weight_decay": 0.1}
    optimizer = GpuAdam(model.parameters(), **options)
    replay = Replay(other, GpuAdam(other.parameters(), **options), data)
    rng = np.random.default_rng(0)
    sizes = np.repeat([1, len(students), 2], 8)
    for step, size in enumerate(sizes):
        for each in optimizer, replay.optimizer:
            each.param_groups[0]["lr"] = 0.01 if step < 20 else 0.03
        part = students[rng.permutation(len(students))[:size]]
        optimizer.zero_grad()
        loss = model.loss(data.batch(part))
        loss.backward()
        optimizer.step()
        (replayed,) = replay.take([part])
        assert replayed.item() == pytest.approx(loss.item(), rel=1e-4)
    assert 4 <= graphs.call_count < len(sizes) / 3
    for got, want in zip(other.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(got[1:], want[1:], rtol=0, atol=1e-4)  # row 0 pads


class CountsPadding(Plain):
    def loss(self, batch):
        return self(batch).logit.square().mean()


class ReadsOnTheHost(Plain):
    """A recording holds the value that its own batch had."""

    def loss(self, batch):
        return super().loss(batch) * (1 + batch.mean(batch.correct).item())


def problem_with_replaying(cls):
    model = random_model(cls, "both")
    log = example_log(model.vocabulary, inputs_of(model))
    return proof.problem_with(lambda: Replay.prove(model, sequences_for(model, log), Part.of(log)))


def test_a_replay_proves_itself(graphs):
    assert problem_with_replaying(Plain) is None


@pytest.mark.parametrize("cls", [CountsPadding, ReadsOnTheHost])
def test_a_model_that_a_replay_would_change_fails_the_proof(cls, graphs):
    assert "the loss differs" in problem_with_replaying(cls)


def test_broken_padding_fails_the_proof(graphs, monkeypatch):
    monkeypatch.setattr(padding.Padded, "mean", lambda self, values: values.mean())
    assert "differs" in problem_with_replaying(Plain)
