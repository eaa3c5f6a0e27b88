"""`Replay` without a GPU, on a stand-in for a CUDA graph that is as strict about memory."""

import copy
from contextlib import contextmanager
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from deepirt.data.batches import Sequences, owners
from deepirt.data.splits import Part
from deepirt.fast.replay import Replay
from deepirt.inference.checks import random_log, random_model
from deepirt.models.contract import Model, Prediction
from deepirt.models.layers import TagEmbedding, by_bag
from deepirt.training.adam_gpu import GpuAdam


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
        return Prediction(((before - before.index_select(0, start) + 1) * keys).sum(1), ())


@pytest.mark.parametrize("lazy", [False, True])
def test_replayed_steps_equal_plain_ones_as_batches_outgrow_the_recording(lazy, monkeypatch):
    graphs, empty = MagicMock(side_effect=Graph), torch.empty
    for name in "Stream", "Event", "stream", "synchronize":
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", graphs)
    monkeypatch.setattr(torch.cuda, "graph", Graph.recording)
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))

    model = random_model(Plain, "both").train()
    model.keys.sparse = model.values.sparse = lazy
    other, log = copy.deepcopy(model), random_log(model.vocabulary)
    data, students = Sequences.of(log, model.vocabulary), Part.of(log)
    options = {"lr": 0.01, "betas": (0.9, 0.99), "eps": 1e-3, "weight_decay": 0.1}
    optimizer = GpuAdam(model.parameters(), **options)
    replay = Replay(other, GpuAdam(other.parameters(), **options))
    replay.load_kernels(data.batch(students[:2]))
    rng, sizes = np.random.default_rng(0), np.repeat([1, len(students), 2], 8)
    for size in sizes:
        part = students[rng.permutation(len(students))[:size]]
        optimizer.zero_grad()
        (loss := model.loss(data.batch(part))).backward()
        optimizer.step()
        assert replay.step(data.arrays(part)).item() == pytest.approx(loss.item(), rel=1e-4)
    assert 3 <= graphs.call_count < len(sizes) / 3
    for got, want in zip(other.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(got[1:], want[1:], rtol=0, atol=1e-4)  # row 0 pads
