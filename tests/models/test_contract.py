from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import deepirt
from deepirt.cli import config
from deepirt.data.batches import Sequences
from deepirt.data.examples import example_log
from deepirt.data.log import Question
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference.checks import random_model
from deepirt.inference.ensemble import Ensemble
from deepirt.models.akt import AKT
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.dkt import DKT
from deepirt.models.layers import Dropout
from deepirt.training.settings import ModelSettings
from support import MODELS, quick


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_keeps_the_contract(name):
    deepirt.check_model(name)


class Peeks(DeepIRT):
    def forward(self, batch, state=None):
        found = super().forward(batch, state)
        return found._replace(logit=found.logit + 0.01 * batch.correct)


class PeeksAhead(DeepIRT):
    def forward(self, batch, state=None):
        found = super().forward(batch, state)
        return found._replace(ability=found.ability + batch.correct.roll(-3))


class MixesStudents(DeepIRT):
    def forward(self, batch, state=None):
        found = super().forward(batch, state)
        return found._replace(logit=found.logit + 0.01 * batch.students)


class Forgets(DeepIRT):
    def forward(self, batch, state=None):
        return super().forward(batch)


class ReturnsNoState(DeepIRT):
    def forward(self, batch, state=None):
        return super().forward(batch, state)._replace(state=())


class MasksOffByOne(deepirt.Model):
    """Sums a gain for each answer up to and including the present one."""

    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.gain = torch.nn.Parameter(torch.zeros(1))

    def forward(self, batch, state=None):
        own = (self.gain * batch.correct).split(batch.offsets.diff().tolist())
        return deepirt.Prediction(torch.cat([gains.cumsum(0) for gains in own]), ())


class ReturnsAMatrix(DeepIRT):
    def forward(self, batch, state=None):
        found = super().forward(batch, state)
        return found._replace(logit=found.logit[:, None])


class HidesAWeight(DeepIRT):
    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.head.scale = 1 + torch.rand(()).item()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (Peeks, "its own answer"),
        (PeeksAhead, "a later answer"),
        (MixesStudents, "the rest of the batch"),
        (Forgets, "the state does not carry the history"),
        (ReturnsNoState, "returns no state"),
        (MasksOffByOne, "its own answer"),
        (ReturnsAMatrix, r"its logit has the shape \[287, 1\]"),
        (HidesAWeight, "saving and loading"),
    ],
)
def test_a_faulty_model_is_caught_and_does_not_train(model, fault, answers):
    with pytest.raises(AssertionError, match=fault):
        deepirt.check_model(model)
    with pytest.raises(deepirt.DeepIRTError, match=fault):
        quick(answers, model, "run")
    assert not Path("run").exists()


def test_a_leak_that_is_edited_into_one_of_our_models_does_not_train(answers, monkeypatch):
    forward = DeepIRT.forward

    def peeking(self, batch, state=None):
        found = forward(self, batch, state)
        return found._replace(logit=found.logit + batch.correct)

    monkeypatch.setattr(DeepIRT, "forward", peeking)
    with pytest.raises(deepirt.DeepIRTError, match="its own answer"):
        quick(answers)


TABLE_3 = {  # tags, then the parameters of DKT, DKVMN and Deep-IRT
    "assist2009_paper": (110, 140_011, 27_801, 67_602),
    "assist2015": (100, 341_901, 35_301, 27_352),
    "statics2011": (1223, 1_142_824, 836_701, 398_502),
    "synthetic": (50, 251_851, 55_501, 19_852),
    "fsai": (2266, 2_082_567, 712_301, 350_752),
}


@pytest.mark.slow
@pytest.mark.parametrize("data", TABLE_3)
def test_parameter_counts_are_the_papers(data):
    tags, *counts = TABLE_3[data]
    vocabulary = Vocabulary("item", dict.fromkeys(map(str, range(tags)), 1), {}, {})
    for name, count in zip(["dkt", "dkvmn", "deep_irt"], counts, strict=True):
        model = ModelSettings.parse(config.compose([f"experiment=table3/{data}_{name}"])["model"])
        assert model.cls(vocabulary, **model.arguments).count_parameters() == count


@torch.no_grad()
def test_deep_irt_follows_the_papers_equations():
    model = random_model(DeepIRT, "item", N=3, d=4)
    memory, head, asked, results = model.backbone, model.head, [2, 5, 2, 7], [1, 0, 0, 1]
    value_memory, expected = memory.first[0], []
    for q, y in zip(asked, results, strict=True):
        k, v = model.keys.weight[q + 1], memory.values.weight[q + 1 + 9 * y]
        w = (memory.keys.T @ k).softmax(0)
        f = (
            torch.cat([w @ value_memory, k]) @ torch.cat([head.from_read, head.from_key])
            + head.bias
        ).tanh()
        theta, beta = (
            (f @ head.readout + head.readout_bias).tanh(),
            (k @ head.difficulty_weight + head.difficulty_bias).tanh(),
        )
        expected.append([(3 * theta - beta).sigmoid().item(), 3 * theta.item(), beta.item()])
        e, a = (
            (v @ memory.erase.weight + memory.erase.bias).sigmoid(),
            (v @ memory.add.weight + memory.add.bias).tanh(),
        )
        value_memory = value_memory * (1 - w.outer(e)) + w.outer(a)
    log = pd.DataFrame({"student": "s", "item": [f"q{q}" for q in asked], "correct": results})
    found = deepirt.Tracer(Ensemble([model])).predict(log)
    np.testing.assert_allclose(found[["p_correct", "ability", "difficulty"]], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [DKT, DeepIRT])
def test_penalties_are_those_of_dkt_plus(cls):
    model = random_model(
        cls, "item", d=8, dropout=0, reconstruction=0.7, waviness_l1=2, waviness_l2=30
    ).train()
    log = example_log(model.vocabulary)
    data, part = Sequences(log, model.vocabulary), Part.of(log)[[0]]
    batch, states = data.batch(part), [None]
    with torch.no_grad():
        for t in range(12):
            states.append(model(data.batch(Part(*np.array([[t], [t], [t + 1]]))), states[-1]).state)
        after = torch.cat([model.ask(batch.questions, state).logit for state in states[1:]])
        entropy, change = (
            torch.nn.functional.binary_cross_entropy_with_logits,
            after.sigmoid().diff(dim=0),
        )
        base = entropy(model(batch).logit, batch.correct) + 0.7 * entropy(
            after[range(12), batch.question], batch.correct
        )
        each = base + 2 * change.abs().mean(0) + 30 * change.square().mean(0)  # by the tag watched
        found = torch.stack([model.loss(batch) for _ in range(200)])
    gaps = (found[:, None] - each).abs()
    assert gaps.min(1).values.max() < 1e-5
    assert gaps.min(0).values.max() < 1e-5


def test_dropout_drops_its_rate_and_keeps_the_mean():
    dropped = Dropout(0.75)(torch.ones(400, 501))
    assert (dropped == 0).float().mean() == pytest.approx(0.75, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "tag"), [("deep_irt", "item"), ("dkt", "both"), ("irt", "item")])
def test_an_unseen_item_is_predicted_from_its_skills(model, tag):
    rng = np.random.default_rng(0)
    item = rng.integers(10, size=6000)
    log = pd.DataFrame(
        {
            "student": np.arange(6000) // 20,
            "item": item,
            "skill": np.where(item < 5, "easy", "hard"),
        }
    )
    log["correct"] = rng.random(6000) < np.where(item < 5, 0.9, 0.2)
    tracer = quick(log, model, data__tag=tag, trainer__max_epochs=15)
    student = tracer.student(history=log[:20], fallback=True)
    easy, unknown, hard = (student.predict("new", skills) for skills in ("easy", "neither", "hard"))
    assert easy > unknown + 0.1 > hard + 0.2
    assert [easy, hard] == pytest.approx(
        student.predict_many(range(10)).reshape(2, 5).mean(1), abs=0.03
    )


@torch.no_grad()
def test_akt_asks_many_questions_as_the_general_way_does():
    vocabulary = Vocabulary("item", dict.fromkeys([f"q{n}" for n in range(70)], 1), {}, {})
    model, log = AKT(vocabulary, window=20, blocks=2, d=8, heads=2).eval(), example_log(vocabulary)
    state = model(Sequences(log, vocabulary).batch(Part.of(log))).state
    questions = (
        Ensemble([model]).bags([Question(item, ()) for item in vocabulary.items]).members[0].bags
    )
    torch.testing.assert_close(
        model.ask(questions, state).logit, deepirt.Model.ask(model, questions, state).logit
    )
