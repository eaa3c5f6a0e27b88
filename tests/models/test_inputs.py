"""Times, a user's own columns and items' vectors reach a model, and none before it is known."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import deepirt
from deepirt.data import inputs
from support import quick


class Linear(deepirt.Model):
    """A weight on each input that is known, and on the last answer's duration."""

    inputs = {"time": "before", "stamp": "after", "duration": "after", "ease": "before"}
    item_inputs = ("text",)

    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.weights = torch.nn.Parameter(torch.zeros(3 + vocabulary.width("text")))

    def gap(self, batch, last_stamp):
        return batch.inputs["time"] - last_stamp

    def last_duration(self, batch, earlier):
        return earlier

    def forward(self, batch, state=None):
        after = torch.stack([batch.inputs["stamp"], batch.inputs["duration"].double()], 1)
        earlier = after.roll(1, 0)
        earlier[batch.offsets[:-1]] = state[0] if state else torch.nan
        known = [
            self.gap(batch, earlier[:, 0]).log1p(),
            self.last_duration(batch, earlier[:, 1]) / 60,
            batch.inputs["ease"],
        ]
        x = torch.stack(known, 1).float().nan_to_num()
        x = torch.cat([x, batch.inputs["text"][batch.question]], 1)
        return deepirt.Prediction(x @ self.weights, (after[batch.offsets[1:] - 1],))


def coin_flips(students=150, length=20, seed=0):
    """Wrong answers take longer, and each is stamped on submission. Lessons are a day apart."""
    rng = np.random.default_rng(seed)
    correct = rng.integers(2, size=(students, length))
    duration = np.where(correct, 10.0, 200.0) + rng.integers(9, size=correct.shape)
    pause = 86_400 * (np.arange(length) % 5 == 4)
    stamp = 1_700_000_000 + (duration + pause).cumsum(1)
    return pd.DataFrame(
        {
            "student": np.arange(students).repeat(length),
            "item": rng.integers(8, size=correct.size),
            "correct": correct.ravel(),
            "time": pd.to_datetime(stamp.ravel(), unit="s"),
            "duration": duration.ravel(),
            "ease": rng.normal(size=correct.size),
        }
    )


def fit(log, run_dir=None, **settings):
    return quick(log, Linear, run_dir, optimizer__lr=0.1, trainer__max_epochs=5, **settings)


def test_a_model_with_every_kind_of_input_keeps_the_contract():
    deepirt.check_model(Linear)


class UsesItsOwnDuration(Linear):
    def last_duration(self, batch, earlier):
        return batch.inputs["duration"]


class UsesItsOwnStamp(Linear):
    def gap(self, batch, last_stamp):
        return batch.inputs["stamp"] - last_stamp


class UsesTheNextEase(Linear):
    def last_duration(self, batch, earlier):
        return batch.inputs["ease"].roll(-1)


class NeedsEase(Linear):
    def forward(self, batch, state=None):
        found = super().forward(batch, state)
        return found._replace(logit=found.logit + batch.inputs["ease"])


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (UsesItsOwnDuration, "its own answer's duration"),
        (UsesItsOwnStamp, "its own answer's stamp"),
        (UsesTheNextEase, "a later answer's ease"),
        (NeedsEase, "NaN for a log without ease"),
    ],
)
def test_an_input_that_is_used_too_early_or_is_required_is_caught(model, fault):
    with pytest.raises(AssertionError, match=fault):
        deepirt.check_model(model)


def test_a_duration_cannot_be_declared_as_known_before(answers):
    early = type("Early", (Linear,), {"inputs": {"duration": "before"}})
    with pytest.raises(deepirt.DeepIRTError, match="known after its answer"):
        quick(answers, early)


def test_the_time_of_a_question_does_not_hold_its_duration():
    log = coin_flips()
    stamp = inputs.seconds(log["time"].to_numpy()).reshape(150, 20)
    gap = inputs.shown_at(stamp[:, 1:], stamp[:, :-1]) - stamp[:, :-1]
    assert (gap == gap[0]).all()
    assert set(gap[0]) == {0, 86_250}
    assert fit(log).metrics["test"]["auc"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("scale", [1, 1e3, 1e6, 1e9])
def test_a_count_since_1970_is_read_as_seconds(scale):
    moment = datetime.datetime(2024, 3, 1, 12)
    expected = moment.replace(tzinfo=datetime.UTC).timestamp()
    assert inputs.seconds(np.array([int(expected * scale)])) == expected
    assert inputs.second_of(expected * scale) == inputs.second_of(moment) == expected


def test_a_users_column_and_item_vectors_train_and_are_saved():
    rng = np.random.default_rng(1)
    log = coin_flips().assign(item=rng.integers(2000, size=3000))
    text = rng.normal(size=(2001, 2))
    log["correct"] = (log["ease"] + text[log["item"], 0] + 0.3 * rng.logistic(size=3000)) > 0
    log.to_csv("log.csv", index=False)
    table = pd.DataFrame({"item": range(2001), "text_0": text[:, 0], "text_1": text[:, 1]})
    table.to_csv("items.csv", index=False)
    tracer = fit("log.csv", "run", data__item_table="items.csv")
    assert tracer.metrics["test"]["auc"] > 0.9
    assert deepirt.load("run").score() == tracer.metrics["test"]

    tracer.save("shared")
    Path("items.csv").unlink()
    shared = deepirt.load("shared")
    own = log[log["student"] == 0].assign(item=[2000, *range(19)])
    assert shared.predict(own)["p_correct"].std() > 0.2
    weight = shared.ensemble.models[0].weights.detach().numpy()
    chance = shared.student().predict(2000, ease=0.5)
    assert np.log(chance / (1 - chance)) == pytest.approx(
        0.5 * weight[2] + text[2000] @ weight[3:], abs=1e-4
    )


@pytest.mark.slow
def test_live_equals_batch_with_times_across_a_saved_state():
    log = coin_flips()
    tracer = fit(log)
    with torch.no_grad():
        tracer.ensemble.models[0].weights[:] = torch.tensor([0.1, 0.3, 0.5])
    own = log[:20]
    expected = tracer.predict(own)["p_correct"]
    student = tracer.student(history=own[:3])
    for row in own[3:].itertuples():
        if row.Index == 9:
            student = tracer.student(state=student.to_bytes())
        chance = student.predict(row.item, time=row.time, ease=row.ease)
        assert chance == pytest.approx(expected[row.Index], abs=1e-5)
        student.update(row.item, None, row.correct, row.time, duration=row.duration, ease=row.ease)

    in_two = tracer.student(state=tracer.student(history=own[:4]).to_bytes(), history=own[4:])
    later = own["time"].max() + datetime.timedelta(days=3)
    assert in_two.predict(1, time=later) == pytest.approx(student.predict(1, time=later))
    assert student.predict(1, time=later) > student.predict(1) + 0.05
    assert student.knowledge(time=later)["p_correct"][0] == pytest.approx(
        student.predict(0, time=later), abs=1e-6
    )
    np.testing.assert_allclose(
        tracer.knowledge(own)["p_correct"], student.knowledge()["p_correct"], atol=1e-6
    )


def test_a_log_without_the_inputs_works(answers):
    tracer = fit(answers)
    assert tracer.student(history=answers[:5]).predict("q1") == 0.5
    assert len(deepirt.report(tracer, answers).tables["trajectories"])


def test_a_bad_live_input_changes_nothing():
    student = fit(coin_flips()).student()
    for given, fault in [
        ({"time": "noon"}, "pass a datetime"),
        ({"duration": "long"}, "pass a number"),
        ({"mood": 1}, "no input 'mood'"),
    ]:
        with pytest.raises(deepirt.DeepIRTError, match=fault):
            student.update(1, correct=True, **given)
    with pytest.raises(deepirt.DeepIRTError, match="only after the answer"):
        student.predict(1, duration=3)
    assert student.answers == 0
