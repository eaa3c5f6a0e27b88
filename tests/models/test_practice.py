"""Practice IRT and the boosted trees: the guarantee, honest time, and what they learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import deepirt
from deepirt.cli import config
from deepirt.data import forgetting
from deepirt.data.examples import example_log, example_vocabulary
from deepirt.data.parts import Part
from deepirt.data.simulate import simulate, true_difficulties
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.fast import proof
from deepirt.fast.asking import Asker
from deepirt.fast.practice_stepper import PracticeStepper
from deepirt.fast.steppers import PlainStepper, stepper_for
from deepirt.models import history, rasch
from deepirt.models.contract import inputs_of, sequences_for
from deepirt.models.practice_irt import PracticeIRT
from deepirt.ops.history import layout
from support import quick

DAY = forgetting.DAY
MODELS = {
    "monotone": {"model": "practice_irt", "trainer__max_epochs": 8},
    "freed": {"model": "practice_irt", "trainer__max_epochs": 8, "model__monotone": False},
    "gbm": {"model": "gbm", "model__fit__rounds": 60, "model__fit__rate": 0.15},
}


@pytest.fixture(scope="module")
def forgetful():
    return forgetting.simulate(students=300, answers=80).frame()


@pytest.fixture(scope="module", params=MODELS)
def tracer(request, forgetful):
    return quick(forgetful, **MODELS[request.param])


def largest_fall(seed, monotone):
    """Of any later logit, when any one wrong answer is made right, under random weights."""
    torch.manual_seed(seed)
    vocabulary = example_vocabulary(["both", "item", "skill"][seed % 3])
    model = proof.shaken(PracticeIRT(vocabulary, monotone=monotone), [0.1, 0.5][seed % 2], seed)
    model.usual.normal_(0, 2)[..., layout.ANSWERS].abs_()
    model.center.normal_()
    model.scale.uniform_(0, 2)
    one = example_log(vocabulary, inputs_of(model), [50], seed)
    # Student 0 is as drawn, and student t + 1 has answer t right.
    log = replace(
        one,
        students=list(map(str, range(51))),
        offsets=np.arange(52) * 50,
        question=np.tile(one.question, 51),
        correct=(one.correct | np.eye(51, 50, -1, np.int8)).ravel(),
        extras={name: np.tile(values, 51) for name, values in one.extras.items()},
    )
    with torch.no_grad():
        logit = model(sequences_for(model, log).batch(Part.of(log))).logit.view(51, 50)
    assert (logit - logit[0]).max() > 0.01
    return (logit[0] - logit).max().item()


def test_making_an_answer_right_never_lowers_a_later_prediction():
    assert max(largest_fall(seed, monotone=True) for seed in range(30)) < 1e-4  # float32's rounding
    assert max(largest_fall(seed, monotone=False) for seed in range(6)) > 0.1


@pytest.mark.slow
def test_a_trained_model_keeps_the_contract_and_beats_the_items_rates(tracer):
    deepirt.check_model(tracer)
    assert tracer.metrics["test"]["auc"] > tracer.metrics["baseline"]["auc"] + 0.08


@pytest.mark.slow
def test_practice_teaches_and_a_long_gap_makes_a_student_forget(tracer):
    student = tracer.student()
    now = forgetting.START
    for n in range(24):
        now += 30
        student.update(item=f"q{n + 1}", correct=n % 3 > 0, time=now)
    items = [f"q{n}" for n in range(25, 41)]
    soon = student.predict_many(items, time=now + 30)
    later = student.predict_many(items, time=now + 45 * DAY)
    assert (soon > later).all()
    assert (soon - later).mean() > 0.05
    assert np.array_equal(student.predict_many(items), soon)

    # The same results, on the skill that is asked and on another.
    chances = []
    for first in 1, 2:
        student = tracer.student()
        for n in range(6):
            student.update(item=f"q{first + 4 * n}", correct=n % 2 == 1, time=now + 30 * n)
        chances.append(student.predict(item="q37"))
    assert chances[0] > chances[1] + 0.1


@pytest.mark.slow
def test_a_saved_run_and_student_predict_the_same(tracer, forgetful, tmp_path):
    tracer.save(tmp_path / "run")
    loaded = deepirt.load(tmp_path / "run")
    student = tracer.student(history=forgetful[:30], fallback=True)
    restored = loaded.student(state=student.to_bytes(), fallback=True)
    for each in student, restored:
        each.update(item="new", skills="skill 1", correct=True, duration=4)
    assert restored.predict(item="new") == student.predict(item="new")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_coin_flips_stamped_on_submission_score_chance(name):
    rng = np.random.default_rng(0)
    correct = rng.integers(2, size=(200, 60))
    duration = rng.uniform(5, 15, correct.shape) + 60 * (1 - correct)
    pause = rng.choice([2, 600, 3600, DAY], correct.shape, p=[0.7, 0.1, 0.1, 0.1])
    columns = {
        "student": np.arange(200).repeat(60),
        "item": rng.integers(20, size=correct.size),
        "correct": correct.ravel(),
        "time": forgetting.START + (pause + duration).cumsum(1).ravel(),
        "duration": duration.ravel(),
    }
    fitted = quick(pd.DataFrame(columns), **MODELS[name])
    assert fitted.metrics["test"]["auc"] == pytest.approx(0.5, abs=0.03)


def estimated(log):
    vocabulary = Vocabulary.learn(log, Part.of(log), "both")
    data = sequences_for(PracticeIRT(vocabulary), log)
    return vocabulary, rasch.estimate(data, Part.of(log))


def test_difficulties_allow_for_who_answered():
    """Able students get the harder items, which makes those look easy by their rates."""
    rng = np.random.default_rng(0)
    truth = np.linspace(-2, 2, 40)
    ability = rng.standard_normal((600, 1))
    item = np.abs(truth - ability - rng.normal(0, 2, (600, 40))).argsort(1)[:, :20]
    correct = rng.logistic(size=item.shape) < ability - truth[item]
    log = simulate(600, items=40, skills=1, answers=20)
    log = replace(log, question=item.ravel().astype(np.int32), correct=correct.ravel().view("i1"))
    vocabulary, estimates = estimated(log)
    tags = [vocabulary.item_tags[f"q{n + 1}"] for n in range(40)]
    found = estimates.usual[0, tags, layout.DIFFICULTY]
    rate = np.bincount(log.question, log.correct) / np.bincount(log.question)
    assert np.corrcoef(found, truth)[0, 1] > 0.98
    assert np.abs(found - truth).mean() < 0.8 * np.abs(np.log(1 / rate - 1) - truth).mean()


def test_a_training_student_gets_difficulties_that_leave_their_answers_out():
    log = simulate(200, items=400, skills=2, answers=20, guess=0, spread=1)
    flipped = log.correct.copy()
    flipped[:20] ^= 1
    before = estimated(log)[1]
    after = estimated(replace(log, correct=flipped))[1]
    change = np.abs(after.usual - before.usual)[..., layout.DIFFICULTY].max(1)
    assert change[before.fold[0]] < 0.1 * change[0]  # a little comes back by others' abilities


def test_a_large_log_trains_on_the_features_that_a_small_one_keeps(monkeypatch):
    log = forgetting.simulate(students=30, answers=20)
    whole = Part.of(log)
    model = PracticeIRT(Vocabulary.learn(log, whole, "both"))
    data = sequences_for(model, log)
    kept = model.prepare(data, whole)
    assert model.training_window == history.WINDOW
    monkeypatch.setattr(history, "KEPT", 100)
    lean = model.prepare(data, whole)
    assert model.training_window is None  # or else its features would miss the earlier answers
    assert sum(column.nbytes for column in lean.values()) == len(log)
    logits = [model(data.with_columns(x).batch(whole[5:])).logit for x in (kept, lean, {})]
    assert torch.equal(logits[0], logits[1])
    assert not torch.allclose(logits[0], logits[2], atol=0.01)


@pytest.mark.slow
def test_items_show_the_difficulty_in_the_prediction_and_it_is_true():
    log = simulate(600, skills=1, guess=0, spread=1).frame()
    fitted = quick(log, "practice_irt")
    difficulty = fitted.items().set_index("item")["difficulty"]
    truth = pd.Series(true_difficulties(50, 1, 0), [f"q{n + 1}" for n in range(50)])
    assert difficulty.corr(truth) > 0.98
    rows = fitted.predict(log[:200])
    np.testing.assert_allclose(rows["difficulty"], difficulty[rows["item"]], atol=1e-6)
    logit = np.log(rows["p_correct"] / (1 - rows["p_correct"]))
    np.testing.assert_allclose(logit, rows["ability"] - rows["difficulty"], atol=1e-4)


@pytest.mark.slow
def test_in_a_class_of_25_a_weak_pupil_is_seen_to_be_weak():
    fitted = quick(simulate(25, 30, 1, guess=0, spread=1).frame(), "practice_irt")
    student = fitted.student()
    items = [f"q{n + 1}" for n in range(30)]
    for n, item in enumerate(items):
        student.update(item=item, correct=n % 10 == 0)
    assert student.predict_many(items).mean() < 0.25


def test_a_state_grows_with_the_items_met_and_not_with_the_bank():
    def state_bytes(bank, met):
        items = dict.fromkeys(map(str, range(bank)), 1)
        model = PracticeIRT(Vocabulary("item", items, {}, {}))
        log = simulate(1, items=met, skills=1)
        state = model(sequences_for(model, log).batch(Part.of(log))).state
        return sum(part.nbytes for part in state)

    assert state_bytes(bank=20_000, met=10) == state_bytes(bank=20, met=10) < 4000
    assert state_bytes(bank=20, met=110) - state_bytes(bank=20, met=10) == 100 * 152


def test_live_steps_follow_an_edit_of_the_model(caplog):
    class Edited(PracticeIRT):
        def forward(self, batch, state=None):
            prediction = super().forward(batch, state)
            return prediction._replace(logit=1.7 * prediction.logit)

    for cls, kind in (PracticeIRT, PracticeStepper), (Edited, PlainStepper):
        model = proof.shaken(cls(example_vocabulary("both"))).eval()
        assert type(stepper_for(model, Asker(model))) is kind
    assert "The live kernel is not used" in caplog.text


def test_a_memory_is_refused_where_it_would_do_nothing():
    with pytest.raises(DeepIRTError, match="monotone=false"):
        PracticeIRT(example_vocabulary("both"), memory=8)


@pytest.mark.slow
def test_trees_refit_for_their_best_rounds_and_say_when_they_saw_a_sample(forgetful):
    fitted = quick(forgetful, **MODELS["gbm"], refit=True, model__fit__max_answers=4000)
    assert fitted.ensemble.models[0].booster.num_trees() == fitted.metrics["best_epoch"]
    assert "50 of 210 training students" in fitted.metrics["caveat"]


def test_another_optimizer_takes_none_of_the_models_own_settings():
    assert config.compose(["model=practice_irt"])["optimizer"]["betas"] == [0.8, 0.99]
    chosen = config.compose(["model=practice_irt", "optimizer=sgd"])["optimizer"]
    assert chosen == config.compose(["optimizer=sgd"])["optimizer"]


def test_the_freed_model_with_slots_keeps_the_contract():
    deepirt.check_model("practice_irt", monotone=False, slots=5)
