"""Each classical model recovers the parameters of simulated students."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import deepirt
from deepirt.data.simulate import true_bkt, true_difficulties
from support import quick


def simulate_logistic(logit_of, student_sd=0.0, students=3000):
    """`logit_of(wins, fails, recent)` gives [students, 3 skills]."""
    rng, rows, who = np.random.default_rng(0), [], np.arange(students)
    theta, (wins, fails, recent) = (
        student_sd * rng.normal(size=students),
        np.zeros((3, students, 3)),
    )
    for _ in range(24):
        k = rng.integers(3, size=students)
        y = rng.random(students) < expit(theta + logit_of(wins, fails, recent)[who, k])
        rows.append(pd.DataFrame({"student": who, "skill": k, "correct": y}))
        wins[who, k] += y
        fails[who, k] += ~y
        recent[who, k] = 0.7 * recent[who, k] + 0.3 * y
    return pd.concat(rows)


BETA, UP, DOWN = np.array([[0.8, 0.0, -0.5], [0.3, 0.1, 0.2], [-0.1, 0.1, -0.2]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "logit_of", "truth", "overrides"),
    [
        (
            "pfa",
            lambda w, f, r: UP * w + DOWN * f - BETA,
            {"wins": UP, "fails": DOWN},
            {"model__log_counts": False},
        ),
        (
            "rpfa",
            lambda w, f, r: 5 * UP * r + DOWN * f - BETA,
            {"recent": 5 * UP, "fails": DOWN},
            {},
        ),
        ("lfa", lambda w, f, r: UP * (w + f) - BETA, {"attempts": UP}, {}),
    ],
)
def test_count_models(model, logit_of, truth, overrides):
    log = simulate_logistic(logit_of, student_sd=model == "lfa")
    skills = quick(log, model, refit=True, data__test_fraction=0, **overrides).skills()
    np.testing.assert_allclose(skills["difficulty"], BETA, atol=0.08)
    for name, values in truth.items():
        np.testing.assert_allclose(skills[f"{name}_weight"], values, atol=0.02, rtol=0.12)


@pytest.mark.slow
def test_irt_recovers_difficulties_and_learns_a_new_student_online():
    tracer = quick(deepirt.dataset(skills=1, guess=0, spread=1), "irt")
    found = tracer.items().set_index("item")["difficulty"][[f"q{n}" for n in range(1, 51)]]
    assert np.abs(found - true_difficulties(50, 1, 0)).mean() < 0.08
    results, grid = np.arange(50) % 4 > 0, np.linspace(-8, 8, 4001)
    history = pd.DataFrame({"student": "new", "item": found.index, "correct": results})
    chance = expit((2 * results - 1) * (grid[:, None] - found.to_numpy()))
    belief = np.exp(-0.5 * grid**2) * chance[:, :49].prod(1)
    last = tracer.predict(history).iloc[-1]
    assert last["ability"] == pytest.approx(np.average(grid, weights=belief), abs=1e-3)
    assert last["p_correct"] == pytest.approx(expit(last["ability"] - last["difficulty"]), abs=1e-6)


def test_best_lr_equals_scikit_learn_on_features_made_by_pandas(answers):
    log, columns = answers.assign(skill=answers["skills"].str[0]), []
    skills = pd.get_dummies(log["skill"]).to_numpy()
    for result in log["correct"], 1 - log["correct"]:
        for keys, spread in (
            (["student", "skill"], skills),
            (["student", "item"], 1),
            (["student"], 1),
        ):
            earlier = result.groupby([log[key] for key in keys]).cumsum() - result
            columns.append(np.log1p(earlier.to_numpy())[:, None] * spread)
    features = np.hstack([pd.get_dummies(log["item"]), skills, *columns])
    expected = (
        LogisticRegression(tol=1e-8, max_iter=5000)
        .fit(features, log["correct"])
        .predict_proba(features)
    )
    found = quick(answers, "best_lr", refit=True, data__test_fraction=0).predict(answers)
    np.testing.assert_allclose(found["p_correct"], expected[:, 1], atol=2e-3)


def fit_bkt(model, **data):
    settings = {"skills": 8, "students": 400, "answers": 48_000} | data
    overrides = {
        "data": "simulated_bkt",
        "refit_epochs": 1,
        "data.test_fraction": 0,
        "logger": "csv",
    }
    tracer = deepirt.fit(
        None, model, overrides | {f"data.{k}": v for k, v in settings.items()}, "run"
    )
    sizes = tracer.config["data"]
    logits, parts = true_bkt(
        *(sizes[k] for k in ("students", "skills", "student_sd", "skill_sd", "gap", "seed"))
    )
    return tracer, logits, parts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "student_sd"), [("bkt", 0), ("bkt_hbm", 0), ("ibkt", 1), ("ibkt_hbm", 1)]
)
def test_bkt_family(model, student_sd):
    tracer, logits, parts = fit_bkt(model, student_sd=student_sd)
    assert tracer.metrics["converged"]
    errors = np.abs(tracer.skills()[["init", "learn", "guess", "slip"]] - expit(logits))
    assert errors.mean().max() < 0.04
    if student_sd:
        students = (
            pd.read_parquet("run/students.parquet")
            .set_index("student")
            .loc[[f"s{n + 1}" for n in range(400)]]
        )
        assert np.corrcoef(students["learn"], parts[:, 1])[0, 1] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(("model", "gap"), [("ibkt_w", 0), ("ibkt_w2g", 2.5)])
def test_weighted_models_recover_each_spread(model, gap):
    import arviz

    tracer, logits, parts = fit_bkt(model, student_sd=0.7, skills=16, gap=gap)
    posterior = arviz.from_netcdf("run/posterior.nc")
    assert tracer.metrics["converged"]
    assert float(posterior.rhat["Wstudent"]) < 1.05 < 100 < float(posterior.ess["Wskill"])
    mean = posterior.posterior.mean()
    for p, name in enumerate(["init", "learn"]):
        assert float(mean[f"spread_student_{name}"]) == pytest.approx(parts[:, p].std(), abs=0.25)
        assert float(mean[f"spread_skill_{name}"]) == pytest.approx(logits[:, p].std(), abs=0.2)
    if gap:
        assert float(mean["gap_learn"]) == pytest.approx(gap, abs=0.5)
        students = pd.read_parquet("run/students.parquet")
        upper = students["student"].str[1:].astype(int) % 2 == 0
        assert ((students["upper"] > 0.5) == upper).mean() > 0.9


@pytest.mark.slow
def test_a_fit_that_did_not_converge_says_so_everywhere(cli):
    short = "model.fit.draws=15", "model.fit.tune=15"
    assert "NOT CONVERGED" in cli(
        "train", "experiment=smoke", "model=ibkt_w", *short, "hydra.run.dir=run"
    )
    assert json.loads(Path("run/metrics.json").read_text())["converged"] is False
    assert "NOT CONVERGED" in repr(deepirt.load("run"))


def test_bounds_hold_and_are_reported():
    log = deepirt.dataset("simulated_bkt", skills=3, answers=60_000)
    tracer = quick(log, "bkt", model__bounds__guess=[0.01, 0.05], model__forget=True)
    skills = tracer.skills()
    assert skills["guess"].between(0.01, 0.05).all()
    assert skills["at_bound"].str.contains("guess").all()
    assert set(tracer.metrics["at_bound"]) == set(skills["skill"])
    with pytest.raises(deepirt.DeepIRTError, match=r"Guess \+ slip"):
        quick(log, "bkt", model__bounds__guess=[0.6, 0.7], model__bounds__slip=[0.45, 0.5])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bkt", "ibkt"])
def test_by_default_a_guess_or_a_slip_is_the_less_likely_outcome(model):
    """Students who do not know an easy skill are right 70% of the time."""
    rng = np.random.default_rng(0)
    knows = np.arange(10) >= rng.geometric(0.2, (300, 1))
    correct = rng.random(knows.shape) < np.where(knows, 0.98, 0.7)
    log = pd.DataFrame(
        {"student": np.arange(300).repeat(10), "skill": "k", "correct": correct.flat}
    )
    assert quick(log, model, model__bounds__guess=[0, 0.9]).skills()["guess"].item() > 0.6
    assert quick(log, model).skills()[["guess", "slip"]].max(axis=None) < 0.5


def test_skills_that_tell_nothing_are_named_everywhere(cli):
    learned = deepirt.dataset("simulated_bkt", students=100, skills=2, answers=3000)
    learned["skill"] = learned.pop("skills").str[0]
    students = learned["student"].unique().repeat(6)
    results = np.resize([1, 1, 1, 0, 0, 0], len(students))
    down = pd.DataFrame({"student": students, "skill": "down", "correct": results})
    pd.concat([learned[down.columns], down]).to_csv("log.csv", index=False)
    printed = cli("train", "data=file", "data.path=log.csv", "model=bkt", "hydra.run.dir=run")
    assert "tell nothing, so do not rely on their mastery: 'down'." in printed
    assert json.loads(Path("run/metrics.json").read_text())["tells_nothing"] == ["down"]
    assert deepirt.load("run").skills().query("tells_nothing")["skill"].tolist() == ["down"]
    page = deepirt.report("run").save("out").read_text()
    assert "On 1 of the skills, answers tell the model next to nothing" in page


def test_bkt_averages_several_skills_and_updates_each(answers):
    student = quick(answers, "bkt").student()
    both = ["skill 1", "skill 2"]
    before = student.predict_many(skills=[*both, "skill 3"])
    assert student.predict(skills=both) == pytest.approx(before[:2].mean())
    student.update(skills=both, correct=True)
    assert (student.predict_many(skills=[*both, "skill 3"]) > before).tolist() == [
        True,
        True,
        False,
    ]
