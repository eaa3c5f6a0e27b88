from collections import defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import deepirt
from deepirt.data.simulate import true_difficulties
from support import quick

PACES = {"student": (0.5, 0.1), "skill": (0.3, 0.2), "item": (0.9, 0.05)}


class Rating:
    def __init__(self, kind):
        self.step, self.shrink = PACES[kind]
        self.value = 0.0
        self.answers = 0

    def move(self, surprise):
        self.value += self.step / (1 + self.shrink * self.answers) * surprise
        self.answers += 1


def play(rows, base, difficulties, training):
    """One student's predictions, by the equations."""
    overall = Rating("student")
    on = defaultdict(lambda: Rating("skill"))
    predictions = []
    for row in rows.itertuples():
        ratings = [on[name] for name in row.skills or [row.item]]
        item = difficulties[row.item]
        skills = [difficulties[skill] for skill in row.skills]
        ability = overall.value + fmean(rating.value for rating in ratings)
        difficulty = base + item.value + sum(skill.value / len(skills) for skill in skills)
        predictions.append(expit(ability - difficulty))
        surprise = row.correct - predictions[-1]
        for rating in [overall, *ratings]:
            rating.move(surprise)
        for rating in [item, *skills] if training else []:
            rating.move(-surprise)
    return predictions


@pytest.mark.slow
@pytest.mark.parametrize("with_skills", [True, False])
def test_it_equals_a_plain_elo(with_skills, answers):
    log = answers.copy()
    log["skills"] = [tuple("abc"[: int(item[1:]) % 3 + 1] * with_skills) for item in log["item"]]
    settings = {f"model__{kind}_step": pace[0] for kind, pace in PACES.items()}
    settings |= {f"model__{kind}_shrink": pace[1] for kind, pace in PACES.items()}
    tracer = quick(log, "elo", refit_epochs=1, data__test_fraction=0, **settings)

    students = [rows for _, rows in log.groupby("student")]
    base = np.log(((log["correct"] == 0).sum() + 1) / (log["correct"].sum() + 1))
    difficulties = defaultdict(lambda: Rating("item"))
    for n in np.random.default_rng(0).permutation(len(students)):
        play(students[n], base, difficulties, training=True)
    expected = [play(rows, base, difficulties, training=False) for rows in students]
    found = tracer.predict(pd.concat(students))
    np.testing.assert_allclose(found["p_correct"], np.concatenate(expected), atol=1e-5)


def test_it_recovers_difficulties():
    tracer = quick(deepirt.dataset(students=600, skills=1, guess=0, spread=1), "elo")
    found = tracer.items().set_index("item")["difficulty"][[f"q{n}" for n in range(1, 51)]]
    assert np.corrcoef(found, true_difficulties(50, 1, 0))[0, 1] > 0.98


def test_an_unseen_item_moves_the_skill_that_it_names_and_no_difficulty(answers):
    tracer = quick(answers, "elo")
    before = tracer.student().predict_many(["q1", "q2"])
    student = tracer.student()
    student.update("new", skills=["skill 1"], correct=True)
    gain = student.knowledge().set_index("skill")["ability"]
    assert gain.tolist() == pytest.approx([gain["skill 2"] * 0.45 / 0.25, *[gain["skill 2"]] * 2])
    assert gain["skill 2"] > 0
    assert tracer.student().predict_many(["q1", "q2"]).tolist() == before.tolist()
