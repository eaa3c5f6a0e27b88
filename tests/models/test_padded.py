"""PaddedModel, against windows that are cut by hand."""

import difflib
import inspect

import numpy as np
import pytest
import torch
from torch import nn

import deepirt
from deepirt.data.batches import Sequences
from deepirt.data.examples import example_log, example_vocabulary
from deepirt.data.log import Log, Question
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.inference.checks import random_model
from deepirt.models import padded_windows
from support import quick


class PlainSakt(nn.Module):
    def __init__(self, skills, d=8):
        super().__init__()
        self.skills = skills
        self.exercise = nn.Embedding(skills, d)
        self.interaction = nn.Embedding(2 * skills, d)
        self.position = nn.Embedding(200, d)
        self.attention = nn.MultiheadAttention(d, 2, batch_first=True)
        self.predict = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, d), nn.ReLU(), nn.Linear(d, 1))

    def forward(self, skill, correct):
        T = skill.shape[1] - 1
        past = self.interaction(skill + self.skills * correct)[:, :-1] + self.position.weight[:T]
        query = self.exercise(skill[:, 1:])
        later = torch.ones(T, T, dtype=torch.bool).triu(1)
        read, _ = self.attention(query, past, past, attn_mask=later)
        logit = self.predict(query + read)[..., 0]
        return logit


class PortedSakt(deepirt.PaddedModel):
    def __init__(self, vocabulary, *, d=8):
        super().__init__(vocabulary)
        skills = self.n_skills
        self.skills = skills
        self.exercise = nn.Embedding(skills, d)
        self.interaction = nn.Embedding(2 * skills, d)
        self.position = nn.Embedding(200, d)
        self.attention = nn.MultiheadAttention(d, 2, batch_first=True)
        self.predict = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, d), nn.ReLU(), nn.Linear(d, 1))

    def forward(self, batch):
        skill = batch.skill
        correct = batch.correct
        T = skill.shape[1] - 1
        past = self.interaction(skill + self.skills * correct)[:, :-1] + self.position.weight[:T]
        query = self.exercise(skill[:, 1:])
        later = torch.ones(T, T, dtype=torch.bool).triu(1)
        read, _ = self.attention(query, past, past, attn_mask=later)
        logit = self.predict(query + read)[..., 0]
        return nn.functional.pad(logit, (1, 0))


class Sums(deepirt.PaddedModel):
    """Reads every field, and gives an ability and a difficulty."""

    inputs = {"time": "before", "duration": "after"}
    item_inputs = ("embedding",)

    def __init__(self, vocabulary, **windows):
        super().__init__(vocabulary, **windows)
        self.gain = nn.Embedding(self.n_skills, 1)
        self.difficulty = nn.Embedding(self.n_items, 1)

    def forward(self, batch):
        duration = batch.inputs["duration"].nan_to_num() / 60
        gain = batch.mean_of_skills(self.gain)[..., 0] * (batch.correct - duration)
        ability = nn.functional.pad(gain[:, :-1].cumsum(1), (1, 0))
        elapsed = (batch.inputs["time"] - batch.inputs["time"][:, :1]).nan_to_num().float() / 1e6
        difficulty = self.difficulty(batch.item)[..., 0] * ~batch.unseen
        difficulty = difficulty + batch.inputs["embedding"].sum(2) + elapsed
        return deepirt.Prediction(ability - difficulty, (), ability, difficulty)


class Counts(deepirt.PaddedModel):
    """Its logit is the number of right answers that it sees. It keeps what it was given."""

    def forward(self, batch):
        self.given = batch
        return (batch.correct.cumsum(1) - batch.correct).float()


def whole(model, log):
    return model.eval()(Sequences(log, model.vocabulary).batch(Part.of(log)))


def test_a_plain_sakt_passes_with_ten_lines_changed():
    before = inspect.getsource(PlainSakt).splitlines()
    after = inspect.getsource(PortedSakt).splitlines()
    added = [line for line in difflib.ndiff(before, after) if line.startswith("+")]
    assert len(added) <= 10
    deepirt.check_model(PortedSakt)


@pytest.mark.slow
@pytest.mark.parametrize(("window", "stride"), [(2, None), (10, 3)])
def test_the_contract_holds_past_the_window_and_with_inputs(window, stride):
    deepirt.check_model(Sums, window=window, stride=stride)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("window", "stride"), [(6, None), (6, 1), (7, 5), (200, None)])
def test_a_full_window_moves_on_by_its_stride(window, stride, full, monkeypatch):
    monkeypatch.setattr(Counts, "full_windows", full)
    monkeypatch.setattr(padded_windows, "MOST_STEPS", 300)
    model = Counts(example_vocabulary("both"), window=window, stride=stride)
    log = example_log(model.vocabulary, lengths=[1, 450, 6, 7, 2, 3, 230])
    expected = []
    for results in np.split(log.correct, log.offsets[1:-1]):
        start = 0
        for t in range(len(results)):
            if t - start == window:
                start += stride or window // 2
            expected.append(results[start:t].sum())
    assert whole(model, log).logit.tolist() == expected
    assert model.given.mask.numel() <= 300
    assert not full or model.given.mask.shape[1] == window


def test_questions_become_ids():
    item_skills = {"a": ("x",), "b": ("x", "y"), "c": ("y",), "d": ("z",)}
    items = {"a": 5, "b": 2, "c": 3, "d": 9}
    vocabulary = Vocabulary("both", items, {"x": 7, "y": 8, "z": 9}, item_skills)
    questions = [
        Question("a", ()),
        Question("b", ("x", "y")),
        Question("new", ("y",)),
        Question("newer", ("unknown",)),
    ]
    steps = np.array([0, 1, 2, 3, 1], np.int32)
    log = Log(["s", "t"], np.array([0, 4, 5]), questions, steps, np.ones(5, np.int8), steps)
    model = Counts(vocabulary)
    whole(model, log)
    batch = model.given
    assert batch.item.tolist() == [[0, 1, 2, 3], [1, 0, 0, 0]]
    assert batch.unseen[0].tolist() == [False, False, True, True]
    assert batch.skill[0].tolist() == [0, 1, 1, 2]
    assert batch.skills[0].tolist() == [[0, 0], [1, 0], [1, 0], [2, 0]]
    assert batch.shares[0].tolist() == [[1, 0], [0.5, 0.5], [1, 0], [1, 0]]
    assert batch.mask.tolist() == [[True] * 4, [True, False, False, False]]
    assert batch.correct.tolist() == [[1] * 4, [1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda batch: batch.correct.float(), "depends on its own answer"),
        (lambda batch: batch.mask.sum(1, True) * batch.mask.float(), "step by step differs"),
        (lambda batch: batch.correct[:, 1:].float(), "one number for each step, the first"),
        (lambda batch: (batch.mask.float(), 0), "returns a tuple"),
    ],
)
def test_a_faulty_forward_is_named(forward, message, monkeypatch):
    monkeypatch.setattr(Counts, "forward", staticmethod(forward))
    with pytest.raises((AssertionError, deepirt.DeepIRTError), match=message):
        deepirt.check_model(Counts)


def test_a_stride_of_a_whole_window_is_refused():
    with pytest.raises(deepirt.DeepIRTError, match=r"model\.stride is 8.*from 1 to 7"):
        random_model(Sums, "both", window=8, stride=8)


@pytest.mark.slow
def test_a_student_is_stored_and_goes_on_past_the_window():
    log = deepirt.dataset(students=20, items=6, skills=2, answers=12)
    tracer = quick(log, "sakt", model__d=8, model__window=4, trainer__max_epochs=1)
    own = log[log["student"] == log["student"].iloc[0]]
    student = tracer.student()
    chances = []
    for item, correct in zip(own["item"], own["correct"], strict=True):
        chances.append(student.predict(item))
        student.update(item, correct=bool(correct))
        student = tracer.student(state=student.to_bytes())
    assert chances == pytest.approx(tracer.predict(own)["p_correct"].tolist(), abs=1e-5)
