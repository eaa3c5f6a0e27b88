"""Items that go on learning, intervals, recommendations, and students rebuilt or pickled."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pandas as pd
import pytest

import deepirt
import tutoring
from deepirt import DeepIRTError
from deepirt.data.examples import example_log
from deepirt.data.inputs import Inputs
from deepirt.fast import practice_ranker
from deepirt.inference import live_model
from deepirt.inference.checks import random_model
from deepirt.inference.ensemble import Ensemble
from deepirt.models.bkt import BKT
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.elo import Elo
from deepirt.models.gbm import GBM
from deepirt.models.practice_irt import PracticeIRT
from deepirt.models.sakt import SAKT
from support import quick
from tutoring import DAY, START

KINDS = {
    "practice_irt": [(PracticeIRT, "both", {})],
    "deep_irt": [(DeepIRT, "item", {"N": 3, "d": 4})],
    "sakt": [(SAKT, "both", {"d": 8, "window": 6})],
    "ensemble": [(BKT, "skill", {}), (Elo, "both", {}), (GBM, "both", {})],
}
WORLD = tutoring.WORLDS["forgetting"]


@pytest.fixture(params=KINDS)
def untrained(request):
    models = [random_model(cls, tag, **given) for cls, tag, given in KINDS[request.param]]
    return deepirt.Tracer(Ensemble(models, [1 / len(models)] * len(models)), "untrained")


@pytest.fixture
def log(untrained):
    """Every kind of question, an unseen item and an unseen skill among them."""
    clock = Inputs({"time": "before"})
    return example_log(untrained.ensemble.vocabulary, clock, lengths=[14, 1, 25])


@pytest.fixture(scope="module")
def trained():
    return quick(tutoring.simulate(WORLD, 400).log, "practice_irt", trainer__max_epochs=15)


@pytest.fixture
def tracer(trained):
    return pickle.loads(pickle.dumps(trained))


def answer(student, items, correct=True, time=START):
    for item in items:
        student.update(item, correct=correct, time=time)


def test_observing_a_log_equals_observing_live_and_is_saved(untrained, log):
    live = pickle.loads(pickle.dumps(untrained))
    students = {name: live.student(fallback=True) for name in log.students}
    for row in log.frame().sort_values("time", kind="stable").itertuples():
        item = None if pd.isna(row.item) else row.item
        students[row.student].update(item, row.skills, row.correct, row.time, observe=True)
    before = untrained.predict(log)
    untrained.observe(log)
    after = untrained.predict(log)
    assert (before["p_correct"] != after["p_correct"]).all()
    assert before["unknown"].equals(before["item"] == "another")
    assert not after["unknown"].any()
    pd.testing.assert_frame_equal(live.predict(log), after, atol=1e-5)

    untrained.save("run")
    loaded = deepirt.load("run")
    pd.testing.assert_frame_equal(loaded.predict(log), after)
    pd.testing.assert_frame_equal(deepirt.ensemble([loaded, loaded]).predict(log), after)
    assert "an unseen skill" in loaded.skills()["skill"].tolist()
    assert loaded.items()["new_answers"].sum() == after["item"].count()

    # A new item keeps its skills, and a state from before the observing is still good.
    student = loaded.student(state=students["0"].to_bytes())
    chance = student.predict("an unseen item", ["k0", "k1"])
    assert student.predict("an unseen item") == chance
    assert student.predict_many(["an unseen item"])[0] == pytest.approx(chance, abs=1e-5)


def test_rebuilt_and_pickled_students_equal_the_batch_tables(untrained, log):
    untrained.observe(log)
    later = log.extras["time"].max() + 30 * DAY
    batch = untrained.knowledge(log, time=later)
    students = pickle.loads(ForkingPickler.dumps(untrained.students(log)))
    for name, student in students.items():
        own = batch[batch["student"] == name].drop(columns=["student", "step"])
        pd.testing.assert_frame_equal(
            student.knowledge(later), own.reset_index(drop=True), atol=1e-5
        )
        alone = untrained.student(log.only([name]))
        for goal in "practice", "test", "review":
            found = [x.recommend(goal=goal, time=later, threshold=0.1) for x in (student, alone)]
            pd.testing.assert_series_equal(*(x["p_correct"] for x in found), atol=1e-5)

    students = untrained.students(log)
    before = students[2].predict("q1")
    answer(students[0], ["q1", "q2"], time=later)
    assert students[2].predict("q1") == before  # though their states were cut from one batch
    restored = untrained.student(state=students[0].to_bytes())
    alone = untrained.student(log.only([0]))
    answer(alone, ["q1", "q2"], time=later)
    assert restored.predict("q1") == pytest.approx(alone.predict("q1"), abs=1e-5)


def test_a_ranked_list_equals_single_predictions(monkeypatch, caplog):
    monkeypatch.setattr(practice_ranker, "LEAST_QUESTIONS", 1)
    monkeypatch.setattr(live_model, "LEAST_QUESTIONS", 1)
    model = random_model(PracticeIRT, "both", hidden=13, mixes=9)
    tracer = deepirt.Tracer(Ensemble([model]))
    log = example_log(model.vocabulary, tracer.ensemble.inputs, lengths=[9])
    items, skills = zip(*log.questions, ("q1", ("k3",)), strict=True)
    for student in tracer.student(fallback=True), tracer.student(log, fallback=True):
        singly = [student.predict(*asked, 2e9) for asked in zip(items, skills, strict=True)]
        np.testing.assert_allclose(student.predict_many(items, skills, 2e9), singly, atol=1e-6)
    # A list of known items is taken out of the whole bank, and any other is laid out on its own.
    some = ["q7", "q1", "q4", "q1"]
    out_of_bank = student.recommend(4, items=some)
    on_its_own = student.recommend(4, items=some, skills=[None] * 4)
    pd.testing.assert_frame_equal(out_of_bank, on_its_own, atol=1e-6)
    np.testing.assert_allclose(
        student.predict_many(some), list(map(student.predict, some)), atol=1e-6
    )
    assert len(out_of_bank) == 3
    assert tracer.ensemble.rankers[0]
    assert not caplog.text


@pytest.mark.parametrize("item", ["new", "q0"])
def test_an_item_that_everyone_fails_gets_hard_and_its_skill_does_not(tracer, item):
    student = tracer.student()
    others = student.predict_many(["q4", "q8", "q1"])
    tracer.observe(pd.DataFrame({"student": range(500), "item": item, "skill": "k0", "correct": 0}))
    assert student.predict(item) < 0.03
    assert student.predict_many(["q4", "q8", "q1"]) == pytest.approx(others, abs=0.1)


def test_a_history_keeps_strong_students_from_making_an_item_easy(tracer):
    log = tutoring.simulate(WORLD, 40, first_seed=900).log
    is_last = ~log["student"].duplicated(keep="last")
    expected = tracer.predict(log)["p_correct"][is_last]
    with pytest.raises(DeepIRTError, match="goes on past"):
        tracer.observe(log[~is_last], history=log[is_last])
    assert not tracer.ensemble.learned

    # Each is an item's first answer, which moves it against that answer's surprise.
    new = log[is_last].drop_duplicates("item")
    tracer.observe(new, history=log[~is_last])
    shift = tracer.items().set_index("item")["shift"][new["item"]]
    assert np.corrcoef(shift, expected[new.index] - new["correct"])[0, 1] > 0.98


def test_observing_from_threads_loses_no_answer(tracer):
    def work(n):
        student = tracer.student()
        for k in range(40):
            student.update(f"new {k}", "k0", k % 2 == 0, observe=True)
        tracer.observe(pd.DataFrame({"student": [n], "item": "q1", "skill": "k1", "correct": 1}))
        return student.recommend(1)

    with ThreadPoolExecutor(6) as pool:
        assert all(len(rows) == 1 for rows in pool.map(work, range(6)))
    observed = tracer.items().query("new_answers > 0")
    assert observed["new_answers"].tolist() == [6] * 41


def test_online_scores_gain_on_new_items_and_not_on_coin_flips():
    rng = np.random.default_rng(0)
    time = np.arange(6000)
    item = time // 300 * 5 + rng.integers(5, size=6000)  # five new ones every 300 answers
    log = pd.DataFrame({"student": rng.integers(100, size=6000), "item": item, "time": time})
    chances = {"real": rng.choice([0.1, 0.9], 100)[item], "coin": 0.5}
    found = {}
    for name, chance in chances.items():
        flips = log.assign(correct=rng.random(6000) < chance, skill="k")
        found[name] = quick(flips, "elo", data__split="time").metrics
    assert found["real"]["test"]["auc"] < 0.6 < 0.85 < found["real"]["test_online"]["auc"]
    assert found["coin"]["test_online"]["auc"] == pytest.approx(0.5, abs=0.04)
    assert found["coin"]["test_online"]["answers"] == found["coin"]["test"]["answers"]


def test_observing_its_test_answers_does_not_flatter_a_run(answers):
    answers.to_csv("log.csv", index=False)
    tracer = quick("log.csv", "elo")
    tracer.observe(answers)
    assert tracer.score() == tracer.metrics["test"]


def test_intervals_cover_the_truth_and_mastery_is_seldom_false(trained):
    students = tutoring.simulate(WORLD, 300, first_seed=10_000)
    covered, calls, false = tutoring.judge_intervals(trained, students)
    assert 0.85 <= covered <= 0.95
    assert calls > 200
    assert false < 0.05


def test_mastery_needs_broad_evidence_on_the_skill_itself(trained):
    student = trained.student()
    assert not student.knowledge(threshold=0)["mastered"].any()
    answer(student, ["q0"] * 30)
    answer(student, ["q1", "q5", "q9"], correct=False)
    narrow = student.knowledge(threshold=0)
    assert narrow["answers"].tolist() == [30, 3, 0, 0]
    assert not narrow["mastered"].any()
    answer(student, [f"q{4 * n}" for n in range(1, 15)])
    assert student.knowledge()["mastered"].tolist() == [True, False, False, False]
    assert "k0" not in student.recommend(20)["skill"].tolist()
    assert student.recommend(items=["q0", "q80"]).empty


def test_knowledge_at_a_time_has_only_the_answers_given_by_then(trained):
    log = tutoring.simulate(WORLD, 5).log
    time = log["time"].median()
    expected = trained.knowledge(log[log["time"] <= time], time=time)
    pd.testing.assert_frame_equal(trained.knowledge(log, time=time), expected)


def test_practice_repeats_nothing_while_there_are_other_questions(trained):
    student = trained.student()
    items = [f"q{n}" for n in range(8)]
    asked = []
    for _ in range(9):
        (row,) = student.recommend(1, items=items).itertuples()
        assert row.p_correct == pytest.approx(student.predict(row.item), abs=1e-5)
        asked.append(row.item)
        answer(student, [row.item])
    assert sorted(asked[:8]) == items
    assert row.reason.endswith("last answered right")
    assert asked[8] not in asked[3:8]


def test_a_test_stops_once_every_interval_is_narrow(trained):
    pupil = tutoring.Pupil(WORLD, 0)
    student = trained.student()
    asked = []
    while len(rows := student.recommend(1, "test")):
        asked.append(rows["item"][0])
        student.update(**pupil.answer(asked[-1]))
    assert 4 <= len(set(asked)) == len(asked) <= 50
    assert student.knowledge().eval("high - low").max() <= 0.4


def test_recommended_questions_beat_random_ones():
    world = tutoring.WORLDS["wide, with guessing"]
    tracer = quick(tutoring.simulate(world, 400).log, "practice_irt", trainer__max_epochs=15)
    tested = tutoring.placement_error(tracer, world, 80, answers=20, adaptive=True)
    at_random = tutoring.placement_error(tracer, world, 80, answers=30, adaptive=False)
    assert tested < 1.06 * at_random  # so few students leave that much to luck
    learners = world._replace(gain=0.3, skill_sd=1)
    practised = tutoring.answers_to_mastery(tracer, learners, 20, adaptive=True)
    assert practised < tutoring.answers_to_mastery(tracer, learners, 20, adaptive=False)


@pytest.mark.parametrize("dropped", ["item", "skills"])
def test_a_log_with_one_kind_of_id_is_tested_observed_and_explained(dropped):
    world = tutoring.World(general_sd=0.5, skill_sd=0)  # even a new student's interval is narrow
    log = deepirt.read(tutoring.simulate(world, 80).log).drop(columns=dropped)
    tracer = quick(log, "bkt" if dropped == "item" else "elo")
    student = tracer.student()
    while len(rows := student.recommend(1, "test")) and student.answers < 100:
        student.update(rows["item"][0], rows["skill"][0], student.answers % 2 == 0)
    assert 5 < student.answers < 100, tracer.ensemble.spread

    kept = "skills" if dropped == "item" else "item"
    tracer.observe(pd.DataFrame({"student": range(30), kept: "new", "correct": 0}))
    assert student.predict("new") < 0.3
    assert student.knowledge()["skill"].iloc[-1] == "new"
    assert "What to practise next" in deepirt.report(tracer, log[:300]).save("out").read_text()


def test_a_review_is_of_what_was_known_and_has_been_left(trained):
    student = trained.student()
    answer(student, ["q1"], correct=False)
    answer(student, [f"q{4 * n}" for n in range(3)])
    assert student.recommend(goal="review", time=START + 60).empty
    rows = student.recommend(goal="review", time=START + 20 * DAY)
    assert rows["skill"].tolist() == ["k0"] * 3
    assert "last practised 20 days ago" in rows["reason"][0]

    timeless = trained.student()
    answer(timeless, ["q0"], time=None)
    with pytest.raises(DeepIRTError, match="Pass time="):
        timeless.recommend(goal="review")


def test_an_unknown_id_is_an_error_unless_the_fallback_is_asked_for(trained):
    student = trained.student()
    calls = [
        lambda each: each.predict("Q150"),
        lambda each: each.predict_many(["q1", "Q150"], [None, "nothing"])[1],
        lambda each: each.recommend(items=["Q150"])["p_correct"][0],
    ]
    for call in calls:
        with pytest.raises(DeepIRTError, match=r"no item 'Q150'\. Did you mean 'q150'"):
            call(student)
    found = [call(trained.student(fallback=True)) for call in calls]
    assert found == pytest.approx([found[0]] * 3, abs=1e-5)
    with pytest.raises(DeepIRTError, match=r"no skill 'kk2'\. Did you mean 'k2'"):
        student.predict(skills="kk2")
    assert 0 < student.predict("Q150", "k2") < 1


def test_a_bad_call_changes_nothing(tracer):
    student = tracer.student()
    answer(student, ["q1"])
    before = student.to_bytes()
    good = {"item": "q1", "correct": True, "observe": True}
    for bad, cause in [
        ({"item": "Q1"}, "Did you mean"),
        ({"correct": None}, "True or False"),
        ({"time": START - DAY}, "86,400 seconds before"),
        ({"time": float("nan")}, "pass a datetime"),
        ({"time": True}, "pass a datetime"),
        ({"duration": -1}, "0 or more"),
    ]:
        with pytest.raises(DeepIRTError, match=cause):
            student.update(**good | bad)
    for bad in {"n": 0}, {"goal": "learn"}, {"target": 70}, {"threshold": 85}, {"items": "q1"}:
        with pytest.raises(DeepIRTError):
            student.recommend(**bad)
    with pytest.raises(DeepIRTError, match="bytes or a path"):
        tracer.student(state=student)
    with pytest.raises(DeepIRTError, match="not a whole student state"):
        tracer.student(state=before[:34] + b"\7" + before[35:])  # the count of answers
    with pytest.raises(DeepIRTError):
        tracer.observe(pd.DataFrame({"student": [1, 1], "item": "q1", "correct": [1, "maybe"]}))
    assert student.to_bytes() == before
    assert not tracer.ensemble.learned
