"""The BKT kernels against enumeration of every path of the hidden state, in float64."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

from deepirt.ops import bkt
from deepirt.ops.bkt import hierarchy
from deepirt.ops.bkt.chains import ChainSet

BOUNDS = np.array([[0, 1], [0, 1], [0.001, 0.9], [0.001, 0.5], [0, 0.5]], np.float32)


def stretch(z, bounds=BOUNDS):
    low, high = bounds.astype(float).T
    high[3] = min(high[3], 1 - bkt.GAP - low[2] - (high[2] - low[2]) * expit(z[2]))
    return low + (high - low) * expit(z)


def enumerate_paths(results, init, learn, guess, slip, forget):
    """The chance of these results, and of knowing the skill at the next step."""
    total = known = 0
    for path in product([0, 1], repeat=len(results) + 1):
        chance = init if path[0] else 1 - init
        for y, now, following in zip(results, path, path[1:], strict=False):
            right, stays = (1 - slip, 1 - forget) if now else (guess, learn)
            chance *= (right if y else 1 - right) * (stays if following else 1 - stays)
        total += chance
        known += chance * path[-1]
    return total, known / total


def batch(skill, correct, offsets, skills):
    bags = (
        np.arange(1, skills + 1),
        np.ones(skills, "f4"),
        np.ones(skills, bool),
        np.arange(skills + 1),
    )
    return (
        np.asarray(offsets),
        np.asarray(skill),
        np.asarray(skill),
        np.asarray(correct, "f4"),
    ), bags


def follow(arrays, offset, slope, nodes, prior, bounds=BOUNDS):
    (offsets, skill, _, correct), bags = arrays
    size = len(offsets) - 1
    state = np.zeros((size, len(offset), len(prior)), "f4"), np.tile(np.float32(prior), (size, 1))
    tables = (np.ascontiguousarray(x, "f4") for x in (offset, slope, nodes, bounds))
    return bkt.follow(*tables, (offsets, skill, correct), bags, *state, True)


def problem(seed, students=9, skills=3):
    rng = np.random.default_rng(seed)
    offsets = np.concatenate([[0], rng.integers(1, 9, students).cumsum()])
    arrays = batch(
        rng.integers(skills, size=offsets[-1]), rng.integers(2, size=offsets[-1]), offsets, skills
    )
    return arrays, [rng.normal(size=(n, 5)) for n in (skills + 1, skills + 1, students)]


def exact(arrays, offset, slope, parts):
    offsets, skill, _, correct = arrays[0]
    total = 0
    for s, k in product(range(len(offsets) - 1), range(1, len(offset))):
        own = slice(offsets[s], offsets[s + 1])
        results = correct[own][skill[own] == k - 1]
        total += np.log(enumerate_paths(results, *stretch(offset[k] + slope[k] * parts[s]))[0])
    return total


def differences(function, x):
    found = np.zeros(x.shape)
    for at in np.ndindex(x.shape):
        x[at] += 1e-5
        above = function()
        x[at] -= 2e-5
        found[at] = (above - function()) / 2e-5
        x[at] += 1e-5
    return found


@pytest.mark.parametrize("seed", range(3))
def test_likelihood_and_gradient(seed):
    arrays, given = problem(seed)
    value, *gradients = bkt.likelihood(*given, BOUNDS, ChainSet(arrays, 3).by_student())
    assert value == pytest.approx(exact(arrays, *given), abs=1e-4)
    for x, gradient in zip(given, gradients, strict=True):
        np.testing.assert_allclose(
            gradient, differences(lambda: exact(arrays, *given), x), atol=1e-4
        )


def test_each_skill_alone_has_its_own_share_of_the_likelihood():
    arrays, (offset, slope, parts) = problem(0, students=50)
    layout = ChainSet(arrays, 3).by_student()
    whole = bkt.likelihood(offset, slope, parts, BOUNDS, layout)
    alone = [
        bkt.likelihood(offset[[0, k]], slope[[0, k]], parts, BOUNDS, layout.of_skill(k))
        for k in range(4)
    ]
    assert sum(each.value for each in alone) == pytest.approx(whole.value)
    np.testing.assert_allclose([each.d_offset[1] for each in alone], whole.d_offset, atol=1e-5)


def test_with_neutral_students_ibkt_is_bkt():
    arrays, (offset, slope, parts) = problem(0, students=200)
    chains = ChainSet(arrays, 3)
    assert chains.pooled().counts.sum() < len(chains.skill) / 4
    individual = bkt.likelihood(offset, slope, 0 * parts, BOUNDS, chains.by_student())
    standard = bkt.likelihood(offset, slope, np.zeros((1, 5)), BOUNDS, chains.pooled())
    assert individual[0] == pytest.approx(standard[0], rel=1e-6)
    np.testing.assert_allclose(individual[1], standard[1], atol=1e-4)
    neutral = follow(arrays, offset, slope, np.zeros((1, 5, 20)), np.full(20, 0.05))
    np.testing.assert_allclose(
        neutral, follow(arrays, offset, slope, np.zeros((1, 5, 1)), [1]), atol=1e-6
    )


def test_a_new_students_predictions_are_the_exact_posterior_over_candidates():
    rng = np.random.default_rng(0)
    offset, slope = rng.normal(size=(2, 3, 5))
    nodes = rng.normal(size=(5, 19))
    prior = rng.dirichlet(np.ones(19))
    skill = rng.integers(2, size=8)
    correct = rng.integers(2, size=8)
    right, _, mastery = follow(batch(skill, correct, [0, 8], 2), offset, slope, nodes[None], prior)
    for t in range(8):
        values = [
            [stretch(offset[k + 1] + slope[k + 1] * node) for k in range(2)] for node in nodes.T
        ]
        found = np.array(
            [
                [enumerate_paths(correct[:t][skill[:t] == k], *v[k]) for k in range(2)]
                for v in values
            ]
        )
        belief = prior * found[:, :, 0].prod(1)
        known = found[:, skill[t], 1]
        own = np.array(values)[:, skill[t]]
        assert mastery[t] == pytest.approx(np.average(known, weights=belief), abs=1e-5)
        chance = known * (1 - own[:, 3]) + (1 - known) * own[:, 2]
        assert right[t] == pytest.approx(np.average(chance, weights=belief), abs=1e-5)


def fixed(*values):
    return np.array([values, values], "f4").T.copy()


def test_worked_example():
    zeros = np.zeros((2, 5))
    bounds = fixed(0.4, 0.1, 0.2, 0.1, 0)
    right, _, mastery = follow(
        batch([0, 0], [1, 0], [0, 2], 1), zeros, zeros, np.zeros((1, 5, 1)), [1], bounds
    )
    # 0.4 × 0.9 + 0.6 × 0.2 = 0.48; then 0.36 / 0.48 = 0.75 knew it, and a tenth of the rest learn.
    np.testing.assert_allclose(mastery, [0.4, 0.775], rtol=1e-6)
    np.testing.assert_allclose(right, [0.48, 0.775 * 0.9 + 0.225 * 0.2], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("forget", [0, 0.01])
def test_stable_over_ten_thousand_steps(forget):
    correct = np.random.default_rng(0).random(10_000) < np.repeat([0.3, 0.9], [50, 9950])
    with np.errstate(divide="ignore"):
        state = np.log([0.7, 0.3])
        move = np.log([[0.95, 0.05], [forget, 1 - forget]])
    for y in correct:
        state = logsumexp((state + np.log([0.2, 0.9] if y else [0.8, 0.1]))[:, None] + move, 0)
    arrays = batch(np.zeros(10_000, int), correct, [0, 10_000], 1)
    zeros = np.zeros((2, 5))
    bounds = fixed(0.3, 0.05, 0.2, 0.1, forget)
    value, gradient, *_ = bkt.likelihood(zeros, zeros, zeros, bounds, ChainSet(arrays, 1).pooled())
    assert value == pytest.approx(logsumexp(state), rel=1e-5)
    assert np.isfinite(gradient).all()
    right, wrong, _ = follow(arrays, zeros, zeros, np.zeros((1, 5, 1)), [1], bounds)
    assert np.log(np.where(correct, right, wrong)).sum() == pytest.approx(
        logsumexp(state), rel=1e-5
    )


def test_guess_and_slip_never_sum_to_one():
    logits = np.random.default_rng(0).normal(0, 20, (1000, 5)).astype("f4")
    _, _, guess, slip, _ = bkt.parameters(logits, BOUNDS)
    assert (guess + slip).max() < 1
    assert (guess + slip).max() > 0.99


@pytest.mark.parametrize("used", [0, 2, 5, 8])
def test_hierarchical_posterior(used):
    arrays = problem(1, students=4)[0]
    students = 4 * bool(used)
    chains = ChainSet(arrays, 3)
    sizes = (3, 4, students, used)
    layout = chains.by_student() if used else chains.pooled()

    def reference(x):
        skills = np.zeros((4, 5))
        parts = np.zeros((4, 5))
        hyper = np.zeros(8)
        skills[1:, :4] = x[:12].reshape(3, 4)
        hyper[:used] = x[len(x) - used :]
        parts[:students, :2] = own = x[12 : 12 + 2 * students].reshape(-1, 2)
        sigma = np.exp(hyper[:2])
        bias = hyper[2]
        width = np.exp(hyper[3])
        both = hyper[4]
        slope = np.ones((4, 5))
        slope[:, :2] = sigma * (1 + both * (skills[:, :2] - bias) / width)
        value = exact(arrays, skills, slope, parts) + stats.logistic.logpdf(skills[1:, 2:4]).sum()
        value += stats.logistic.logpdf(skills[1:, :2], bias, width).sum()
        value += sum(
            stats.halfnorm.logpdf(s, scale=2) + np.log(s) for s in (*sigma, width, np.exp(hyper[6]))
        )
        value += stats.norm.logpdf([bias, both, hyper[7]], scale=[2, 0.5, 1]).sum()
        share = expit(hyper[5])
        gap = (np.exp(hyper[6]) + hyper[7] * np.array([1, -1])) * (used == 8)
        value += stats.beta.logpdf(share, 4, 4) + np.log(share * (1 - share))
        lower, upper = (
            stats.norm.pdf(own, mean).prod(1) for mean in (-share * gap, (1 - share) * gap)
        )
        return value + np.log((1 - share) * lower + share * upper).sum()

    first, second = np.random.default_rng(0).normal(0, 0.7, (2, 12 + 2 * students + used))
    (one, gradient), (two, _) = (
        hierarchy.log_posterior(x, sizes, BOUNDS, layout) for x in (first, second)
    )
    assert one - two == pytest.approx(reference(first) - reference(second), abs=1e-4)
    np.testing.assert_allclose(gradient, differences(lambda: reference(first), first), atol=1e-4)
