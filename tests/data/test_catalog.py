import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

import deepirt
from deepirt.data import catalog, summary
from deepirt.data.simulate import simulate, true_difficulties
from support import DATA, needs_data, quick

# Students, answers, correct rate (the paper's Table 1, for its five sets) and test answers.
SIZES = {
    "assist2009_paper": (4151, 325_637, 65.84, 101_419),
    "assist2015": (19_840, 683_801, 73.18, 199_761),
    "statics2011": (333, 189_297, 76.54, 59_113),
    "synthetic": (2000, 100_000, 58.83, 30_000),
    "fsai": (310, 51_283, 46.69, 13_067),
    "assist2009": (4150, 274_561, None, 52_003),
    "assist2017": (1705, 941_502, None, 204_110),
    "gervet_assist09": (3114, 278_336, None, 58_266),
    "gervet_statics": (282, 189_297, None, 33_600),
}


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setenv("DEEPIRT_DATA", str(DATA))
    monkeypatch.setattr(catalog, "HOST", "http://127.0.0.1:9")


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize("name", SIZES)
def test_sizes(name):
    log, (students, answers, rate, tested) = catalog.load(name), SIZES[name]
    found = summary.counts(log)
    assert (found["students"], found["answers"]) == (students, answers)
    assert rate is None or 100 * found["correct_rate"] == pytest.approx(rate, abs=0.01)
    assert (log.offsets[1:] - log.test_from).sum() == tested
    assert bool(log.caveat) == (name == "assist2009_paper")


@pytest.mark.slow
@needs_data
def test_the_headline_result():
    settings = {"data": "statics2011", "model.N": 5, "model.d": 100, "refit": True}
    test = deepirt.fit(None, "deep_irt", settings).metrics["test"]
    assert test["answers"] == 59_113
    assert test["auc"] >= 0.827


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(
    ("data", "model", "least"),
    [
        ("gervet_assist09", "best_lr", 0.767),
        ("gervet_statics", "pfa", 0.686),
        ("gervet_statics", "best_lr", 0.814),
        ("assist2015", "bkt", 0.703),
        ("assist2015", "ibkt", 0.714),
    ],
)
def test_classical_models_reach_the_published_scores(data, model, least):
    assert deepirt.fit(None, model, {"data": data}).metrics["test"]["auc"] >= least


@pytest.mark.slow
@needs_data
def test_a_catalog_model_reads_the_catalogs_own_file():
    tracer = quick(None, "pfa", data="assist2009_paper")
    path = DATA / "DeepIRT/data/assist2009_updated/assist2009_updated_test.csv"
    assert tracer.score(path) == pytest.approx(tracer.metrics["test"])
    assert tracer.student().predict(skills="Rounding") == tracer.student().predict(skills="38")
    assert "inflates" in tracer.metrics["caveat"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("kdd_student_steps", 18_220),
        ("cognitive_tutor_resaved", 16_857),  # one row is there twice
        ("assistments_skill_builder", 10_791),
    ],
)
def test_real_exports_train_with_no_options(name, answers):
    if not (path := DATA / "samples" / f"{name}.csv").exists():
        pytest.skip("DEEPIRT_DATA holds no sample exports")
    tracer = deepirt.fit(path)
    assert tracer.data["answers"] == answers
    assert tracer.metrics["test"]["auc"] > 0.6


def test_download_is_checked_and_kept(tmp_path, monkeypatch):
    name, served = "DeepIRT/data/a.csv", Path("site", catalog.REPOSITORIES["DeepIRT"], "data/a.csv")
    served.parent.mkdir(parents=True)
    served.write_text("changed")
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(catalog, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setitem(catalog.CHECKSUMS, name, hashlib.sha256(b"answers").hexdigest())
    monkeypatch.setenv("DEEPIRT_DATA", "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(deepirt.DeepIRTError, match="a wrong checksum"):
        catalog.fetch(name)
    served.write_text("answers")
    assert catalog.fetch(name).read_text() == "answers"
    server.shutdown()
    server.server_close()
    catalog.fetch(name).write_text("edited")
    with pytest.raises(deepirt.DeepIRTError, match=r"wrong checksum\. Delete it"):
        catalog.fetch(name)
    Path("cache", name).unlink()
    with pytest.raises(deepirt.DeepIRTError, match=r"Cannot download.*DEEPIRT_DATA"):
        catalog.fetch(name)


def test_simulated_students_follow_the_papers_process():
    rates = simulate(students=20_000, items=10).correct.reshape(-1, 10).mean(0)
    ability = 2 * np.random.default_rng(5).standard_normal((100_000, 1))
    expected = 0.25 + 0.75 / (1 + np.exp(true_difficulties(10, 2, 0) - ability))
    np.testing.assert_allclose(rates, expected.mean(0), atol=0.015)
    assert simulate(seed=1).checksum == simulate(seed=1).checksum != simulate(seed=2).checksum


@pytest.mark.slow
@needs_data
def test_pfa_matches_gervets_figure_across_folds():
    settings = {"data": "gervet_assist09", "score_test": False}
    folds = [deepirt.fit(None, "pfa", settings | {"data.fold": fold}) for fold in range(5)]
    assert np.mean([fit.metrics["val"]["auc"] for fit in folds]) == pytest.approx(0.724, abs=0.005)
