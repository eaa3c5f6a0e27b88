"""From the sampler's points to named draws, and whether those converged."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.inference.scores import sigmoid
from deepirt.models.bkt import BKT, INIT, LEARN
from deepirt.ops import bkt
from deepirt.ops.bkt import NAMES, hierarchy

# A fit has converged within these limits.
MAX_RHAT = 1.05
MIN_ESS = 100
MAX_DIVERGENT = 0.01

WEIGHTS = ("W0", "Wskill", "Wstudent", "Wboth")
# How many of the hyperparameters each model uses, in the order of `ops.bkt.hierarchy`.
WITH_STUDENTS = 2
WITH_WEIGHTS = 5
WITH_MIXTURE = hierarchy.HYPER


class Sizes(NamedTuple):
    """What a point holds."""

    skills: int
    parameters: int  # for each skill
    students: int
    hyperparameters: int


class Draw(NamedTuple):
    shown: dict[str, Any]  # what people read, in posterior.nc
    averaged: dict[str, Any]  # what the model is made from


class Summary(NamedTuple):
    draws: dict[str, ndarray]  # each [chains, draws, ...]
    means: dict[str, Any]


class Diagnosis(NamedTuple):
    details: dict[str, Any]  # for metrics.json
    caveat: str


def summarize(model: BKT, points: ndarray, sizes: Sizes) -> Summary:
    """`points` is [chains, draws, variables]."""
    flat = points.reshape(-1, points.shape[-1])
    shown = defaultdict(list)
    means: dict[str, Any] = defaultdict(float)
    for point in flat:
        draw = _draw(model, point, sizes)
        for name, value in draw.shown.items():
            shown[name].append(value)
        for name, value in draw.averaged.items():
            means[name] += value / len(flat)
    draws = {}
    for name, values in shown.items():
        stacked = np.array(values, np.float32)
        draws[name] = stacked.reshape(points.shape[:2] + stacked.shape[1:])
    return Summary(draws, means)


def _draw(model: BKT, point: ndarray, sizes: Sizes) -> Draw:
    offset, slope, parts, hyper = hierarchy.unpack(point, tuple(sizes))
    parameters = bkt.parameters(offset[1:].astype(np.float32), model.bounds)
    shown: dict[str, Any] = {NAMES[p]: parameters[p] for p in range(model.free)}
    averaged: dict[str, Any] = {"offset": offset, "slope": slope, "parts": parts}

    if sizes.hyperparameters >= WITH_STUDENTS:
        for p in INIT, LEARN:
            # Each side's effect where the other is average. Its sd is its weight × its spread.
            of_students = slope[1:, p].mean() * parts[:, p]
            of_skills = offset[1:, p] + slope[1:, p] * parts[:, p].mean()
            shown[f"student_{NAMES[p]}"] = of_students
            shown[f"spread_student_{NAMES[p]}"] = of_students.std()
            shown[f"spread_skill_{NAMES[p]}"] = of_skills.std()
    if sizes.hyperparameters >= WITH_WEIGHTS:
        shown["W0"] = hyper[2]
        shown["Wskill"] = np.exp(hyper[3])
        shown["Wstudent"] = np.exp(hyper[:2].mean())
        shown["Wboth"] = hyper[4] * shown["Wstudent"]
    if sizes.hyperparameters >= WITH_MIXTURE:
        share, gap = hierarchy.mixture(hyper)
        shown["upper_share"] = share
        shown["gap_init"] = gap[INIT] * slope[1:, INIT].mean()
        shown["gap_learn"] = gap[LEARN] * slope[1:, LEARN].mean()
        averaged["share"] = share
        averaged["gap"] = gap
        averaged["upper"] = sigmoid(hierarchy.upper_odds(parts[:, INIT], parts[:, LEARN], hyper))
    return Draw(shown, averaged)


def labelled(
    draws: dict[str, ndarray],
    sample_stats: dict[str, ndarray],
    skills: list[str],
    students: list[str],
) -> Any:
    """The draws as ArviZ's InferenceData."""
    import arviz

    dims = {
        name: ["skill" if name in NAMES else "student"]
        for name, values in draws.items()
        if values.ndim > 2
    }
    coords = {"skill": skills, "student": students}
    return arviz.from_dict(draws, sample_stats=sample_stats, coords=coords, dims=dims)


def diagnose(posterior: Any, draws: int, divergences: int, is_last: bool) -> Diagnosis:
    """Adds R-hat and effective sample size to the InferenceData, and judges them.

    Args:
        posterior: the kept draws.
        draws: how many each chain has made, kept or not.
        divergences: how many of all those diverged.
        is_last: whether sampling ends here in any case. Otherwise, the variables are checked only
            until one fails, since thousands of students take long.
    """
    import arviz
    import xarray

    kept = posterior.posterior
    rhat = xarray.Dataset()
    ess = xarray.Dataset()
    highest_rhat: dict[str, float] = {}
    least_ess = np.inf
    converged = divergences <= MAX_DIVERGENT * draws * kept.sizes["chain"]
    for name in sorted(kept, key=lambda name: kept[name].size):
        if kept[name].std(("chain", "draw")).max() <= 1e-6:  # as when its two bounds are equal
            continue
        rhat[name] = arviz.rhat(kept[[name]])[name]
        ess[name] = arviz.ess(kept[[name]])[name]
        highest_rhat[name] = float(rhat[name].fillna(np.inf).max())
        least_ess = min(least_ess, float(ess[name].min()))
        converged = converged and highest_rhat[name] < MAX_RHAT and least_ess >= MIN_ESS
        if not converged and not is_last:
            break
    posterior.add_groups(rhat=rhat, ess=ess)

    worst = max(highest_rhat, key=lambda name: highest_rhat[name])
    details = {
        "converged": bool(converged),
        "rhat": min(highest_rhat[worst], 1e9),  # JSON has no infinity
        "ess": least_ess,
        "divergences": divergences,
        "draws": draws,
    }
    if converged:
        return Diagnosis(details, "")
    more = max(4 * draws, 2000)
    caveat = (
        f"NOT CONVERGED: after {draws:,} draws a chain, R-hat reaches {highest_rhat[worst]:.3f} "
        f"(for {worst}), the least effective sample is {least_ess:.0f}, and {divergences} draws "
        f"diverged. Do not rely on this fit; raise model.fit.draws, say to {more}."
    )
    return Diagnosis(details, caveat)
