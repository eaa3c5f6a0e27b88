"""`deepirt analyze`, against simulated truth, planted faults and another IRT package."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import deepirt
import planted
from deepirt.explain import class_page
from deepirt.explain.ranking import leading
from support import DATA, ROOT, needs_data, run

GROUP = {"group": "group"}
QUIZ = ROOT / "tests/data/cases/27_forms_quiz.csv"


def flagged(table):
    """The kinds of flag on each row that has any."""
    return {row[0]: planted.kinds(row.flags) for row in table.itertuples(index=False) if row.flags}


@needs_data
def test_six_faults_planted_in_a_real_log_are_flagged():
    log, where = planted.plant(deepirt.read(DATA / "timed/dbe_kt22.csv.gz"), seed=0)
    analysis = deepirt.analyze(log, columns=GROUP)
    items = flagged(analysis.items)
    for kind in planted.ITEM_FAULTS:
        assert items[where[kind]] == [kind]
    assert flagged(analysis.students)[where["rushing"]] == ["rushing", "may be guessing"]
    assert len(items) < 0.1 * len(analysis.items)


def test_faults_in_a_simulated_log_are_flagged_and_no_others():
    rng = np.random.default_rng(0)
    log = planted.clean(students=900, items=50, seed=0, skill_sd=1.0).log
    key, coin, easy, mistagged, biased = (log["item"] == f"q{n}" for n in range(5))
    log.loc[key, "correct"] ^= 1
    log.loc[coin, "correct"] = rng.integers(2, size=900)
    log.loc[easy, "correct"] = 1
    log.loc[mistagged, "skill"] = "skill 0"
    log.loc[biased & (log["group"] == "C") & (rng.random(len(log)) < 0.5), "correct"] = 0
    log.loc[log["student"] == "s7", "duration"] = 1.0
    analysis = deepirt.analyze(log, columns=GROUP)
    assert flagged(analysis.items) == {f"q{n}": [k] for n, k in enumerate(planted.ITEM_FAULTS)}
    reasons = analysis.items.set_index("item")["flags"]
    assert "“skill 3”" in reasons["q3"][0]
    assert "“C”" in reasons["q4"][0]
    assert "rushing" in flagged(analysis.students)["s7"]


@pytest.mark.parametrize(("students", "items"), [(30, 30), (200, 40), (1000, 60)])
def test_clean_logs_get_few_flags(students, items):
    logs = [planted.clean(students, items, seed, skill_sd=0.3 * seed).log for seed in range(4)]
    found = [deepirt.analyze(log, columns=GROUP) for log in logs]
    assert sum(len(flagged(analysis.items)) for analysis in found) <= 0.02 * 4 * items
    assert sum(len(flagged(analysis.students)) for analysis in found) <= 0.02 * 4 * students


def test_an_item_is_out_of_place_only_in_a_course_of_blocks():
    log = planted.clean(students=60, items=100, seed=0).log
    number = log["item"].str[1:].astype(int)
    log["skill"] = (number // 5).astype(str)
    shuffled = log.iloc[
        np.lexsort([np.random.default_rng(0).permutation(100)[number], log["student"]])
    ]
    in_blocks = log.iloc[np.lexsort([number, log["student"]])]
    mistagged = in_blocks.assign(skill=in_blocks["skill"].mask(in_blocks["item"] == "q2", "15"))
    for course, expected in (shuffled, []), (in_blocks, []), (mistagged, ["q2"]):
        found = flagged(deepirt.analyze(course).items)
        assert [item for item in found if "fits another skill better" in found[item]] == expected


def test_unrelated_skills_and_lucky_guesses_are_no_fault():
    analysis = deepirt.analyze(deepirt.dataset("simulated"))
    assert len(flagged(analysis.items)) <= 0.02 * 50
    assert len(flagged(analysis.students)) <= 0.02 * 2000


def test_figures_agree_with_another_package_and_intervals_hold_the_truth():
    import girth

    truth = planted.clean(students=1000, items=40, seed=1)
    analysis = deepirt.analyze(truth.log)
    names = [f"q{n}" for n in range(40)]
    items = analysis.items.set_index("item").loc[names]
    matrix = truth.log.pivot(index="item", columns="student", values="correct").loc[names]
    other = girth.twopl_mml(matrix.to_numpy())
    for name in "difficulty", "discrimination":
        assert np.corrcoef(items[name], other[name.capitalize()])[0, 1] >= 0.98
        assert np.abs(items[name] - other[name.capitalize()]).mean() < 0.05

    students = analysis.students.set_index("student").loc[[f"s{n}" for n in range(1000)]]
    for table, name in (items, "difficulty"), (items, "discrimination"), (students, "ability"):
        true = getattr(truth, name)
        assert ((table[f"{name}_low"] < true) & (true < table[f"{name}_high"])).mean() >= 0.85
        error = (table[f"{name}_high"] - table[name]) / 1.96
        assert 0.7 < np.std((table[name] - true) / error) < 1.3


def test_a_gain_from_practice_is_told_from_hard_items_that_come_late():
    rng = np.random.default_rng(0)
    rows = []
    for student in range(600):
        ability = rng.normal()
        for skill, gain in ("learned", 0.5), ("stuck", 0.0):
            items = np.argsort(
                np.arange(12) + rng.normal(0, 4, 12)
            )  # the hard ones tend to be late
            chance = expit(ability + 1 - 0.3 * items + gain * np.log2(np.arange(1, 13)))
            for item, correct in zip(items, rng.random(12) < chance, strict=True):
                rows.append((student, f"{skill} {item}", skill, correct))
    log = pd.DataFrame(rows, columns=["student", "item", "skill", "correct"])
    analysis = deepirt.analyze(log)
    assert flagged(analysis.skills) == {"stuck": ["no gain from practice"]}
    assert analysis.skills["gain"].tolist() == pytest.approx([0.1, 0], abs=0.025)
    opportunity = log.groupby(["student", "skill"]).cumcount()
    expected = log.groupby(["skill", opportunity])["correct"].mean()
    np.testing.assert_allclose(analysis.learning_curves["share_right"], expected)

    in_one_order = deepirt.analyze(log.sort_values(["student", "item"]))
    assert in_one_order.skills["gain"].isna().all()


def test_a_quiz_gives_equal_marks_equal_abilities_and_shows_a_wrong_key():
    log = deepirt.read(QUIZ)
    analysis = deepirt.analyze(log)
    assert not flagged(analysis.items)
    assert (analysis.students.round(6).groupby("share_right")["ability"].nunique() == 1).all()
    best = analysis.items.set_index("item")["discrimination"].idxmax()
    log.loc[log["item"] == best, "correct"] ^= 1
    assert flagged(deepirt.analyze(log).items) == {best: ["likely wrong key"]}


@pytest.mark.parametrize("shape", ["one answer", "all right", "no items", "some untagged"])
def test_odd_logs_get_finite_figures_and_a_page(shape, answers):
    log = {
        "one answer": answers[:1],
        "all right": answers.drop_duplicates(["student", "item"]).assign(correct=1),
        "no items": answers.drop(columns="item"),
        "some untagged": answers.assign(
            skills=[() if "1" in k[0] else k for k in answers["skills"]]
        ),
    }[shape]
    with np.errstate(divide="raise"):
        analysis = deepirt.analyze(log)
    assert np.isfinite(analysis.students.select_dtypes("number")).all(axis=None)
    assert np.isfinite(analysis.items.select_dtypes("number")).all(axis=None)
    assert analysis.knowledge["answers"].sum() == len(log)
    assert "Who needs help" in analysis.save("out").read_text()


def test_a_tie_is_never_cut():
    table = pd.DataFrame({"name": list("abcdefghijk"), "value": [1] + [2] * 9 + [3]})
    places = leading(table, "value", 3)
    assert [(place.value, len(place.rows), place.unnamed) for place in places] == [
        (1, 1, 0),
        (2, 6, 3),
    ]


def test_past_its_size_the_page_says_what_it_left_out(answers, monkeypatch):
    monkeypatch.setattr(class_page, "MOST_STUDENTS", 10)
    monkeypatch.setattr(class_page, "MOST_ROWS", 2)
    page = deepirt.analyze(answers).save("out").read_text()
    for kept, name, size in (10, "students", 60), (2, "items", 12), (2, "skills", 3):
        assert f"holds {kept} of the {size} {name}" in page
        assert len(pd.read_csv(f"out/{name}.csv")) == size


def test_the_command_replaces_only_its_own_files(cli, refused):
    assert "0 of 30 items, 0 of 25 students flagged" in cli("analyze", QUIZ, "-o", "out")
    cli("analyze", QUIZ, "-o", "out")
    Path("out/items.csv").write_text("mine")
    assert "already has a items.csv" in refused("analyze", QUIZ, "-o", "out")
    assert Path("out/items.csv").read_text() == "mine"


@pytest.mark.slow
def test_it_loads_nothing_of_training():
    script = f"import deepirt, sys; deepirt.analyze({str(QUIZ)!r}).save('out'); print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).split()
    assert {"torch", "pytorch_lightning", "hydra", "wandb", "matplotlib"}.isdisjoint(loaded)
