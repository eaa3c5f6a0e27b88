"""Moves a skill between the modes of its posterior, which NUTS seldom does.

A skill's answers often fit two stories about equally, such as quick learning with many slips, and
slow learning with many guesses. Where students do not differ, skills are independent. So one whose
chains disagree is drawn again on its own, by differential evolution (ter Braak and Vrugt 2008): a
step is the difference of two earlier draws, and so at times the way from one mode to another.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from deepirt.ops.bkt import Chains, hierarchy
from deepirt.training.classical.bkt_posterior import Sizes

DISAGREEMENT = 1.015  # the split R-hat past which a skill is drawn again
MOST_SKILLS = 8  # in a round. If more disagree, the round was too short for them all
STEPS = 60  # between kept draws
LENGTHS = (1.0, 1.0, 0.5, 0.2)  # of a step, as a share of the difference; whole ones change modes


def redraw_stuck_skills(
    points: ndarray, sizes: Sizes, bounds: ndarray, layout: Chains, rng: np.random.Generator
) -> None:
    """Changes a round's `points` [chains, draws, variables] in place."""
    rhat = _split_rhat(points).reshape(sizes.skills, sizes.parameters).max(1)
    for k in np.argsort(-rhat)[:MOST_SKILLS]:
        if rhat[k] > DISAGREEMENT:
            own = slice(k * sizes.parameters, (k + 1) * sizes.parameters)
            density = partial(_of_one_skill, bounds=bounds, layout=layout.of_skill(k + 1))
            points[:, :, own] = evolve(density, points[:, :, own], rng)


def evolve(
    log_density: Callable[[ndarray], float], earlier: ndarray, rng: np.random.Generator
) -> ndarray:
    """As many draws as the `earlier` ones [chains, draws, variables], going on from their last."""
    pool = earlier.reshape(-1, earlier.shape[-1]).astype(np.float64)
    found = np.empty_like(earlier)
    for chain, draws in enumerate(found):
        x = earlier[chain, -1].astype(np.float64)
        value = log_density(x)
        for draw in draws:
            differences = rng.choice(pool, STEPS) - rng.choice(pool, STEPS)
            steps = rng.choice(LENGTHS, (STEPS, 1)) * differences
            # A step is as likely as its reverse, so Metropolis's rule needs only the densities.
            for step, threshold in zip(steps, -rng.exponential(size=STEPS), strict=True):
                proposed = log_density(x + step)
                if proposed - value > threshold:
                    x = x + step
                    value = proposed
            draw[:] = x
    return found


def _of_one_skill(logits: ndarray, bounds: ndarray, layout: Chains) -> float:
    return hierarchy.log_posterior(logits, (1, len(logits), 0, 0), bounds, layout)[0]


def _split_rhat(points: ndarray) -> ndarray:
    """Of each variable. ArviZ's own takes seconds for thousands."""
    half = points.shape[1] // 2
    if half < 2:
        return np.ones(points.shape[2])
    halves = np.concatenate([points[:, :half], points[:, -half:]])
    within = halves.var(1, ddof=1).mean(0)
    between = halves.mean(1).var(0, ddof=1)
    return np.sqrt((half - 1) / half + between / (within + 1e-12))
