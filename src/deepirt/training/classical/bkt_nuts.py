"""One round of nutpie's NUTS, in which each chain goes on from a point of its own."""

import warnings
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.training.classical.bkt_coordinates import Coordinates, Density

STATISTICS = ("diverging", "energy", "n_steps")


class Plan(NamedTuple):
    """What each chain does in a round."""

    tune: int
    draws: range  # their numbers, which go on from round to round
    thinning: int  # a draw is kept if its number is a multiple of this
    target_accept: float
    depth: int  # a draw takes fewer than 2 ** depth steps
    seed: int


class Round(NamedTuple):
    points: ndarray  # [chains, kept, variables]
    statistics: dict[str, ndarray]  # each [chains, kept]
    divergences: int  # among all its draws, kept or not


def run(
    density: Density,
    coordinates: Coordinates,
    starts: ndarray,
    plan: Plan,
    threads: int,
    shows_progress: bool = False,
) -> Round:
    """`density` is over points, and `starts` [chains, variables] has one for each chain."""
    with warnings.catch_warnings(action="ignore"):  # it imports ArviZ, which announces its plans
        import nutpie

    is_kept = np.array(plan.draws) % plan.thinning == 0
    points = np.empty((len(starts), is_kept.sum(), starts.shape[1]), np.float32)
    seeds = np.random.SeedSequence([plan.seed, plan.draws.stop]).generate_state(len(starts))
    found = []
    # nutpie cannot tell one chain's start from another's, so each is a sampler of its own.
    for first in range(0, len(starts), threads):
        samplers = [
            nutpie.sample(
                _model(density, coordinates, starts[chain], plan, points[chain]),
                chains=1,
                cores=1,
                tune=plan.tune,
                draws=len(plan.draws),
                target_accept=plan.target_accept,
                maxdepth=plan.depth,
                seed=int(seeds[chain]),
                save_warmup=False,
                progress_bar=shows_progress and chain == first,
                blocking=False,  # a blocking one answers Ctrl-C with the draws that it has so far
            )
            for chain in range(first, min(first + threads, len(starts)))
        ]
        try:
            while samplers:
                found.append(samplers[0].wait().sample_stats)
                del samplers[0]
        except KeyboardInterrupt:
            for sampler in samplers:
                sampler.cancel()
            raise
    statistics = {name: np.concatenate([each[name] for each in found]) for name in STATISTICS}
    kept = {name: values[:, is_kept] for name, values in statistics.items()}
    return Round(points, kept, int(statistics["diverging"].sum()))


def _model(
    density: Density, coordinates: Coordinates, start: ndarray, plan: Plan, kept: ndarray
) -> Any:
    """One chain for nutpie, which would store every draw. This fills `kept` instead."""
    from nutpie.compiled_pyfunc import from_pyfunc

    numbers = count(plan.draws.start - plan.tune)
    rows = iter(kept)

    def record(position: ndarray) -> dict[str, ndarray]:
        number = next(numbers)
        if number in plan.draws and number % plan.thinning == 0:
            next(rows)[:] = coordinates.point(position)
        return {"nothing": np.zeros(1)}

    return from_pyfunc(
        ndim=len(start),
        make_logp_fn=lambda: coordinates.density(density),
        make_expand_fn=lambda *seeds: record,
        expanded_dtypes=[np.dtype("float64")],
        expanded_shapes=[(1,)],
        expanded_names=["nothing"],
        make_initial_point_fn=lambda seed: coordinates.position(start.astype(np.float64)),
    )
