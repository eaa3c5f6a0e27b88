from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

import deepirt
from deepirt.data import catalog
from deepirt.experiments.compare import bootstrap
from support import SMOKE, browser, quick


@pytest.mark.slow
def test_tables_and_page(cli):
    cli(*SMOKE, "-m", "model=deep_irt,dkt", "seed=0,1,2", "hydra.sweep.dir=seeds")
    cli(*SMOKE, "-m", "model.N=2,3", "model.d=4,8", "data.fold=0,1", "hydra.sweep.dir=search")
    cli("compare", "seeds", "search", "-o", "out")
    auc = pd.read_csv("seeds/jobs.csv").groupby("model")["test_auc"].agg(list)
    ranked = sorted(auc, key=np.mean, reverse=True)
    scores = pd.read_csv("out/scores.csv")
    assert scores["on"].tolist() == ["test"] * 2 + ["validation"] * 4
    assert scores["auc_sd"][:2].tolist() == pytest.approx([np.std(x, ddof=1) for x in ranked])
    assert sorted(scores["loss_mean"][2:]) == pytest.approx(
        sorted(pd.read_csv("search/trials.csv")["val_loss_mean"])
    )
    t_tests = pd.read_csv("out/t_tests.csv")
    assert t_tests["test"].tolist() == ["independent"] + ["paired"] * 6
    assert t_tests["auc_p"][0] == pytest.approx(stats.ttest_ind(*auc).pvalue)
    gap = pd.read_csv("out/differences.csv").iloc[0]
    assert gap["auc_low"] < gap["auc_difference"] < gap["auc_high"]
    assert gap["auc_difference"] == pytest.approx(np.mean(ranked[0]) - np.mean(ranked[1]))
    assert r"deep\_irt" in Path("out/settings.tex").read_text()
    with browser("out/report.html") as page:
        assert page.inner_text("#verdict").startswith(f"On simulated, {scores['model'][0]} ")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("table.heat td").count() == 4
        assert page.locator("table.heat th").first.inner_text() == "model.N \\ model.d"


@pytest.mark.slow
@pytest.mark.parametrize("change", ["data.seed=1", "data.test_fraction=0.5"])
def test_runs_on_different_answers_are_not_paired(change, cli, refused):
    cli(*SMOKE, "model=pfa", "hydra.run.dir=a")
    cli(*SMOKE, "model=bkt", change, "hydra.run.dir=b")
    assert "different answers" in refused("compare", "a", "b", "-o", "out")
    assert not Path("out").exists()


@pytest.mark.slow
def test_draws_of_one_simulation_are_repeats(cli):
    cli(*SMOKE, "-m", "model=pfa", "data.seed=0,1", "data.students=60,61", "hydra.sweep.dir=s")
    cli("compare", "s", "-o", "out")
    assert pd.read_csv("out/scores.csv")["runs"].tolist() == [2, 2]


@pytest.mark.slow
def test_data_sets_are_told_apart_by_their_answers_and_not_their_names(cli, answers):
    for path, log in ("A/answers", answers), ("B/answers", answers[25:]), ("C/copy", answers):
        Path(path).parent.mkdir()
        log.to_csv(f"{path}.csv")
    quick("A/answers.csv", "pfa", "a")
    quick("B/answers.csv", "pfa", "b")
    quick("C/copy.csv", "bkt", "c")
    cli("compare", "a", "b", "c", "-o", "out")
    rows = pd.read_csv("out/scores.csv")[["data", "model", "runs"]].to_numpy().tolist()
    assert sorted(rows) == [
        ["A/answers", "bkt", 1],
        ["A/answers", "pfa", 1],
        ["B/answers", "pfa", 1],
    ]
    assert pd.read_csv("out/differences.csv")["data"].tolist() == ["A/answers"]

    quick(answers[50:], "pfa", "d")
    quick(answers[75:], "pfa", "e")
    cli("compare", "d", "e", "-o", "out")
    assert pd.read_csv("out/scores.csv")["data"].nunique() == 2


def test_each_caveat_is_marked_as_what_it_is(cli, answers, monkeypatch):
    repeating = answers[25:].copy()
    repeating.attrs["caveat"] = catalog.REPEATS
    quick(repeating, "pfa", "repeats")
    quick(answers, "pfa", "sound")
    monkeypatch.setattr("deepirt.training.classical.solver.MAX_ITERATIONS", 2)
    quick(answers, "irt", "stopped")
    printed = cli("compare", "repeats", "sound", "stopped", "-o", "out")
    scores = pd.read_csv("out/scores.csv")
    assert scores["data"].str.endswith("(repeats answers)").tolist() == [True, False, False]
    assert sorted(scores["model"]) == ["irt (not converged)", "pfa", "pfa"]
    assert "NOT CONVERGED: the solver stopped" in printed


def test_each_draw_equals_scoring_the_resampled_students():
    rng = np.random.default_rng(0)
    found = pd.DataFrame(
        {"student": rng.integers(20, size=300), "logit": rng.normal(size=300).round(1)}
    )
    found["correct"], counts = rng.integers(2, size=300), bootstrap.resample(20)
    assert (counts.sum(0) == 20).all()
    drawn = bootstrap.scores(found, pd.Index(range(20)), counts)
    for draw in range(3):
        again = found.loc[found.index.repeat(counts[found["student"], draw])]
        chance, y = 1 / (1 + np.exp(-again["logit"])), again["correct"]
        assert drawn[:, draw] == pytest.approx(
            [roc_auc_score(y, chance), ((chance > 0.5) == y).mean(), log_loss(y, chance)]
        )


def logit(chance):
    return np.log(chance / (1 - chance))


@pytest.mark.slow
def test_an_ensemble_averages_logits_and_acts_like_any_tracer(answers):
    members = [quick(answers, "irt"), quick(answers, "deep_irt", data__tag="skill")]
    deepirt.ensemble(members).save("both")
    tracer = deepirt.load("both")
    found = tracer.predict(answers)
    expected = np.mean([logit(member.predict(answers)["p_correct"]) for member in members], 0)
    np.testing.assert_allclose(logit(found["p_correct"]), expected, atol=1e-5)
    np.testing.assert_allclose(found["ability"] - found["difficulty"], expected, atol=1e-5)
    deepirt.check_model(tracer)
    assert len(deepirt.report(tracer, answers).tables["difficulty"]) == 12


@pytest.mark.slow
def test_the_folds_of_a_trial_combine_and_compare(cli):
    cli(*SMOKE, "-m", "model=best_lr", "data.fold=0,1,2,3,4", "hydra.sweep.dir=folds")
    cli(*SMOKE, "model=irt", "hydra.run.dir=irt")
    assert "ensemble of 5 best_lr, test AUC" in cli("ensemble", "folds", "-o", "five")
    assert deepirt.load("five").ensemble.weights == pytest.approx([0.2] * 5)
    cli("compare", "five", "irt", "-o", "out")
    assert len(pd.read_csv("out/differences.csv")) == 1


def test_weights_are_fitted_only_on_unseen_students():
    log = deepirt.dataset(students=400, items=20, skills=1)
    old, new = log[:4000], log[4000:]
    quick(old, "irt", "good")
    quick(old.assign(correct=1 - old["correct"]), "irt", "bad")
    tracer = deepirt.ensemble(["good", "bad"], weights_from=new)
    assert tracer.ensemble.weights[0] > 0.9
    assert tracer.score(new)["loss"] < deepirt.ensemble(["good", "bad"]).score(new)["loss"]
    with pytest.raises(deepirt.DeepIRTError, match="trained on 140 of these students"):
        deepirt.ensemble(["good", "bad"], weights_from=log)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("student_sd", "skill_sd", "answer"),
    [(1.5, 0.3, "Students matter more"), (0.3, 1.5, "Skills matter more")],
)
def test_the_study_finds_what_truly_varies(student_sd, skill_sd, answer, cli):
    log = deepirt.dataset(
        "simulated_bkt",
        students=80,
        skills=10,
        answers=6400,
        student_sd=student_sd,
        skill_sd=skill_sd,
    )
    log.assign(duration=30).to_csv("log.csv")
    settings = "model.fit.draws=500", "trainer.enable_progress_bar=false"
    assert answer in cli("study", "log.csv", "-o", "out", *settings)
    fit, practice = pd.read_csv("out/fit.csv").set_index("model"), pd.read_csv("out/practice.csv")
    majority = fit.loc["majority class"]
    assert majority["training RMSE"] == pytest.approx((1 - majority["training accuracy"]) ** 0.5)
    assert fit["training RMSE"]["ibkt"] < fit["training RMSE"]["bkt"] < majority["training RMSE"]
    assert practice["minutes a student"].tolist() == pytest.approx(
        (practice["opportunities a student"] / 2).tolist()
    )
    with browser("out/report.html") as page:
        assert page.inner_text("#verdict").startswith(answer)
