import numpy as np
import pytest
import torch

import deepirt
from deepirt.data.examples import example_log
from deepirt.data.parts import Part
from deepirt.data.simulate import true_difficulties
from deepirt.inference.checks import random_model
from deepirt.inference.ensemble import Ensemble
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.monotone_irt import MonotoneIRT
from support import quick


def moves(model, seed):
    """Each item's change of ability after each answer, positive where it follows the answer."""
    ensemble, log = Ensemble([model]), example_log(model.vocabulary, seed=seed)
    bags, found = ensemble.bags(log.questions), []
    before = ensemble.ask(bags, ensemble.fresh())
    for step, _, states in ensemble.walk(ensemble.encode(log), Part.of(log)):
        after = ensemble.ask(bags, states)
        np.testing.assert_array_equal(after.difficulty[0], before.difficulty[0])
        found.append(
            (after.ability - before.ability[: len(step)]) * (2 * log.correct[step.scored, None] - 1)
        )
        before = after
    return np.concatenate(found)


@pytest.mark.parametrize("seed", range(12))
def test_no_ability_moves_the_wrong_way(seed):
    rng = np.random.default_rng(seed)
    sizes = {name: int(rng.integers(1, 24)) for name in ("N", "d", "d_k", "features")}
    model = random_model(MonotoneIRT, ["item", "skill", "both"][seed % 3], seed, **sizes)
    generator = torch.Generator().manual_seed(seed)
    for weight in model.parameters():
        weight.detach().normal_(0, rng.choice([0.3, 1, 3]), generator=generator)
    found = moves(model, seed)
    assert found.min() > -2e-5  # float32's rounding
    assert found.max() > 1e-3


@pytest.mark.slow
def test_the_same_search_finds_deep_irt_moving_the_wrong_way():
    assert moves(random_model(DeepIRT, "item"), 0).min() < -0.01


@pytest.mark.slow
def test_difficulties_are_the_true_ones_whatever_the_seed():
    log, items = (
        deepirt.dataset(skills=1, guess=0, spread=1, answers=50),
        [f"q{n + 1}" for n in range(50)],
    )
    first, second = (
        quick(log, "monotone_irt", seed=seed, trainer__max_epochs=30)
        .items()
        .set_index("item")["difficulty"][items]
        for seed in (0, 1)
    )
    assert np.corrcoef(first, true_difficulties(50, 1, 0))[0, 1] >= 0.98
    assert (first - second).abs().mean() < 0.1


def test_an_item_with_few_answers_stays_near_its_skill():
    log = deepirt.dataset(students=300, items=20, skills=1, guess=0, spread=0.5, answers=30)
    log.loc[[5, 100], ["item", "correct"]] = "rare", 0
    log.loc[7::50, ["item", "correct"]] = "common", 0
    items = (
        quick(log, "monotone_irt", refit_epochs=30, data__test_fraction=0)
        .items()
        .set_index("item")["difficulty"]
    )
    typical = items.drop(["rare", "common"]).mean()
    assert 0 < items["rare"] - typical < 1 < 2 < items["common"] - typical
