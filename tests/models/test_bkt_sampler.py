"""The sampler's coordinates, its rounds, and a study that goes on drawing."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import deepirt
from deepirt.training.classical import bkt_jumps, bkt_nuts, bkt_progress, bkt_sampler
from deepirt.training.classical.bkt_coordinates import Coordinates
from deepirt.training.classical.bkt_posterior import Sizes
from support import quick

SIZES = Sizes(skills=2, parameters=4, students=3, hyperparameters=5)
VALUES = 14


def standard_normal(point):
    return -point @ point / 2, -point


def test_the_coordinates_change_the_density_by_their_jacobian():
    rng = np.random.default_rng(0)
    coordinates = Coordinates(SIZES, rng.random(VALUES))
    density = coordinates.density(standard_normal)
    position = rng.normal(size=VALUES + 5)
    point = coordinates.point(position)
    jacobian = optimize.approx_fprime(position, coordinates.point)
    value, gradient = density(position)
    assert value == pytest.approx(
        standard_normal(point)[0] + np.linalg.slogdet(jacobian).logabsdet, abs=1e-4
    )
    expected = optimize.approx_fprime(position, lambda at: density(at)[0])
    np.testing.assert_allclose(gradient, expected, atol=1e-4)
    np.testing.assert_allclose(coordinates.position(point), position)


def test_chains_stuck_in_two_modes_come_to_share_them_rightly():
    """Half of the chains start in each mode, though one has four fifths of the mass."""

    def two_modes(x):
        near = np.log(0.8) - x @ x / 2
        far = np.log(0.2) - (x - 12) @ (x - 12) / 2
        return np.logaddexp(near, far)

    rng = np.random.default_rng(0)
    stuck = rng.normal(size=(4, 150, 2)) + np.array([0, 0, 12, 12])[:, None, None]
    is_far = bkt_jumps.evolve(two_modes, stuck, rng)[:, :, 0] > 6
    np.testing.assert_allclose(is_far.mean(1), 0.2, atol=0.11)
    assert is_far.mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.slow
def test_a_round_keeps_the_right_draws_of_the_right_distribution():
    coordinates = Coordinates(SIZES, np.full(VALUES, 0.8))
    plan = bkt_nuts.Plan(100, range(1, 301), 1, 0.8, 5, 0)
    starts = np.ones((2, VALUES + 5))
    every = bkt_nuts.run(standard_normal, coordinates, starts, plan, threads=2)
    assert every.points.mean() == pytest.approx(0, abs=0.05)
    assert every.points.std() == pytest.approx(1, abs=0.05)
    thinned = bkt_nuts.run(standard_normal, coordinates, starts[:1], plan._replace(thinning=4), 1)
    np.testing.assert_array_equal(thinned.points[0], every.points[0, 3::4])


@pytest.mark.slow
def test_sampling_goes_on_until_the_checks_pass_and_then_stops(monkeypatch):
    import arviz

    monkeypatch.setattr(bkt_sampler, "FIRST_DRAWS", 20)
    monkeypatch.setattr(bkt_progress, "MOST_KEPT", 50)
    log = deepirt.dataset("simulated_bkt", students=100, skills=1, answers=1500)
    metrics = quick(log, "bkt_hbm", "run", model__fit__draws=5000, model__fit__chains=4).metrics
    assert metrics["converged"]
    assert 20 < metrics["draws"] < 5000
    assert 25 < arviz.from_netcdf("run/posterior.nc").posterior.sizes["draw"] <= 50


@pytest.mark.slow
def test_a_study_marks_what_has_not_converged_and_goes_on_with_more_draws(cli, refused):
    import arviz

    def draws_of_w0():
        with arviz.rc_context({"data.load": "eager"}):
            return arviz.from_netcdf("out/ibkt_w/posterior.nc").posterior["W0"].to_numpy()

    deepirt.dataset("simulated_bkt", students=8, skills=2, answers=100).to_csv("log.csv")
    study = "study", "log.csv", "-o", "out", "model.fit.chains=2"
    assert "No verdict" in cli(*study, "model.fit.draws=10", "model.fit.tune=10")
    page = Path("out/report.html").read_text()
    assert page.count("<td>ibkt_w (not converged)</td>") == 1 + 3 + 4 + 1
    assert page.count("Not converged: what this section says") == 2
    first = draws_of_w0()

    cli(*study, "model.fit.draws=16")
    assert json.loads(Path("out/ibkt_w/metrics.json").read_text())["draws"] == 16
    assert draws_of_w0().shape == (2, 16)
    np.testing.assert_array_equal(draws_of_w0()[:, :10], first)
    assert "chains was 2" in refused(*study, "model.fit.draws=20", "model.fit.chains=3")
    assert Path("out/bkt_hbm/metrics.json").exists()
