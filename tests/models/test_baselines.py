"""SAKT, simpleKT and ReKT, against their equations written out for one step at a time."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from deepirt.data.batches import Sequences
from deepirt.data.examples import example_log
from deepirt.data.parts import Part
from deepirt.fast.asking import Asker
from deepirt.inference.checks import random_model
from deepirt.models.rekt import DIFFICULTY_SCALE, ReKT
from deepirt.models.sakt import SAKT
from deepirt.models.simplekt import SimpleKT


def affine(layer, x):
    return layer.weight @ x + layer.bias


def normalised(layer, x):
    return layer.weight * (x - x.mean()) / (x.var(correction=0) + layer.eps).sqrt() + layer.bias


def mean_row(table, rows):
    return torch.stack([table.weight[row] for row in rows]).mean(0)


def attend(block, to_query, x, keys, values):
    """One step of a Transformer's layer, over the earlier steps' keys and values."""
    query = affine(to_query, x)
    size = len(x) // block.heads
    read = torch.zeros(len(x))
    for first in range(0, len(x) if keys else 0, size):
        head = slice(first, first + size)
        scores = torch.stack([query[head] @ affine(block.key, key)[head] for key in keys])
        for weight, value in zip((scores / math.sqrt(size)).softmax(0), values, strict=True):
            read[head] += weight * affine(block.value, value)[head]
    x = normalised(block.norm, x + affine(block.out, read))
    fed = affine(block.feed[2], affine(block.feed[0], x).relu())
    return normalised(block.feed_norm, x + fed)


def sakt(model, steps):
    interactions = []
    for t, (item, skills, correct) in enumerate(steps):
        x = mean_row(model.exercise, skills)
        if item:
            x = x + model.item.weight[item]
        for block in model.blocks:
            x = attend(block, block.query, x, interactions, interactions)
        yield affine(model.predict, x)
        answered = [skill + model.n_skills * correct for skill in skills]
        interactions.append(mean_row(model.interaction, answered) + model.position.weight[1 + t])


def simplekt(model, steps):
    keys = [[] for _ in model.blocks]
    values = []
    for t, (item, skills, correct) in enumerate(steps):
        z = mean_row(model.concept, skills)
        x = z + model.difficulty.weight[item] * mean_row(model.variation, skills) if item else z
        angles = [t / 10_000 ** (i / len(z)) for i in range(0, len(z), 2)]
        position = torch.tensor([wave(a) for a in angles for wave in (math.sin, math.cos)])
        h = x + position
        for block, earlier in zip(model.blocks, keys, strict=True):
            earlier.append(h)
            h = attend(block, block.key, h, earlier[:-1], values)
        first, _, _, second, _, last = model.predict
        yield affine(last, affine(second, affine(first, torch.cat([h, x])).relu()).relu())
        values.append(z + model.result.weight[1 + correct] + position)


def rekt(model, steps):
    known = {}  # by level and tag: the state, and when it was last updated
    for t, (item, skills, correct) in enumerate(steps):
        e, variation = mean_row(model.concept, skills).chunk(2)
        if item:
            question = model.question.weight[item]
            e = e + question[:-1] + DIFFICULTY_SCALE * question[-1] * variation
        x = e + model.result[correct]
        responses = []
        for unit, tags in zip(model.units, [[0], skills, [item]], strict=False):
            w_1 = torch.cat([unit.from_state[0], unit.from_interval.weight])
            w_2 = torch.cat([unit.from_state[1], unit.from_answer.weight])
            own = []
            for tag in tags:
                z, last = known.get((unit, tag), (torch.zeros(len(e)), t))
                interval = model.intervals[min(t - last, len(model.intervals) - 1)]
                response = z * F.sigmoid(torch.cat([z, interval]) @ w_1 + unit.from_interval.bias)
                added = F.tanh(torch.cat([response, x]) @ w_2 + unit.from_answer.bias)
                known[unit, tag] = response + added, t
                own.append(response)
            responses.append(torch.stack(own).mean(0))
        _, hidden, _, _, out = model.predict
        features = (torch.cat([*responses, e]) @ hidden.weight + hidden.bias).relu()
        yield features @ out.weight + out.bias


@pytest.mark.slow
@pytest.mark.parametrize("tag", ["skill", "both"])
@pytest.mark.parametrize(
    ("cls", "plainly", "sizes"),
    [
        (SAKT, sakt, {"heads": 2, "blocks": 2}),
        (SimpleKT, simplekt, {"heads": 2, "blocks": 2, "d_ff": 5}),
        (ReKT, rekt, {"intervals": 5}),
    ],
)
@torch.no_grad()
def test_it_follows_its_equations(cls, plainly, sizes, tag):
    model = random_model(cls, tag, d=8, **sizes)
    items = list(model.vocabulary.items)
    skills = list(model.vocabulary.skills)
    log = example_log(model.vocabulary, lengths=[3, 20, 1])
    log.question[:] %= len(items)  # the known items, of which several have two skills
    steps = []  # the item, its skills and the result, with tags from 1 as in the tables
    for question, correct in zip(log.question, log.correct, strict=True):
        item, own = log.questions[question]
        item_row = items.index(item) + 1 if tag == "both" else None
        steps.append((item_row, [skills.index(skill) + 1 for skill in own], int(correct)))
    expected = []
    for student in np.split(np.arange(len(log)), log.offsets[1:-1]):
        expected += plainly(model, [steps[at] for at in student])
    found = model(Sequences(log, model.vocabulary).batch(Part.of(log))).logit
    torch.testing.assert_close(found, torch.cat(expected), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("cls", [SAKT, SimpleKT])
def test_candidates_equal_forward_past_the_window(cls, monkeypatch):
    monkeypatch.setattr("deepirt.models.padded_windows.MOST_STEPS", 30)
    model = random_model(cls, "both", d=8, heads=2, blocks=2, window=6)
    assert Asker(model).problem is None
