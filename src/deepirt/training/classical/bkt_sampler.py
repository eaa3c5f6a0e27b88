"""Samples the hierarchical BKT models with nutpie's NUTS, and says whether that converged."""

import time
import warnings
from collections import defaultdict
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from deepirt import files
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.models.bkt import BKT
from deepirt.ops import bkt
from deepirt.ops.bkt import hierarchy
from deepirt.training.classical import bkt_mode
from deepirt.training.task import Outcome, Task

POSTERIOR = "posterior.nc"
MAX_RHAT, MIN_ESS, MAX_DIVERGENT = 1.05, 100, 0.01
WEIGHTS = ("W0", "Wskill", "Wstudent", "Wboth")


def check(
    model: BKT, config: dict[str, Any], weights: bool, target_accept: float, **counts: int
) -> None:
    if not find_spec("nutpie"):
        raise DeepIRTError('Sampling needs an extra. In a clone, run: pip install ".[bayes]"')
    for name in "draws", "tune", "chains":
        check_count(f"model.fit.{name}", counts[name], 2 if name == "chains" else 10)
    check_number("model.fit.target_accept", target_accept, 0.5, 1)
    check_choice("model.fit.weights", weights, [True, False])
    if model.individual != [0, 1] and (model.individual or weights or model.groups > 1):
        raise DeepIRTError("The hierarchical models individualize init and learn; use model=ibkt.")
    if model.groups > 1 and not weights:
        raise DeepIRTError("A mixture of students needs model.fit.weights=true.")


def fit(model: BKT, task: Task, weights: bool, **options: Any) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        import arviz
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

    started, chains = time.perf_counter(), bkt_mode.chains_of(model, task)
    students = chains.students if model.individual else 0
    used = hierarchy.HYPER if model.groups > 1 else 5 if weights else 2 if students else 0
    sizes = chains.tags, model.free, students, used
    layout = chains.by_student() if students else chains.pooled()
    offset, parts, _ = bkt_mode.find_mode(model, chains, 1.8, 1.0)
    mode = np.concatenate(
        [offset[1:, : model.free].ravel(), parts[:students, :2].ravel(), np.zeros(used)]
    )

    def density(x: ndarray) -> tuple[float, ndarray]:
        return hierarchy.log_posterior(x, sizes, model.bounds, layout)

    compiled = from_pyfunc(
        len(mode),
        lambda: density,
        lambda *seeds: lambda x: {"x": x.copy()},
        [np.dtype("float64")],
        [mode.shape],
        ["x"],
        make_initial_point_fn=lambda seed: (
            mode + np.random.default_rng(seed).uniform(-0.5, 0.5, len(mode))
        ),
    )
    with warnings.catch_warnings(action="ignore"):
        trace = nutpie.sample(
            compiled,
            seed=task.config["seed"],
            cores=torch.get_num_threads(),
            save_warmup=False,
            progress_bar=task.config["trainer"]["enable_progress_bar"],
            **options,
        )
        draws, means = _draws(model, trace.posterior["x"].to_numpy(), sizes)
        posterior = _labelled(arviz, model, task, draws, trace.sample_stats)
        details, caveat = _diagnose(arviz, posterior)
    _adopt(model, task, means)
    seconds = time.perf_counter() - started
    if task.folder:
        with files.replacing(task.folder / POSTERIOR) as scratch:
            posterior.to_netcdf(str(scratch), compress=False)
    loss = -bkt.likelihood(
        means["_offset"], means["_slope"], means["_parts"], model.bounds, layout
    )[0]
    details |= bkt_mode.at_bounds(model)
    return task.solved(seconds, loss / len(chains.sign), details=details, caveat=caveat)


def _draws(model: BKT, x: ndarray, sizes: tuple[int, int, int, int]) -> tuple[Any, Any]:
    """What people read, each [chains, draws, ...], and the means of the _names."""
    draws, means, points = (
        defaultdict(list),
        defaultdict[str, Any](float),
        x.reshape(-1, x.shape[-1]),
    )
    for point in points:
        for name, value in _draw(model, point, sizes).items():
            if name.startswith("_"):
                means[name] += value / len(points)
            else:
                draws[name].append(value)
    shaped = {name: np.array(v, np.float32) for name, v in draws.items()}
    return {name: v.reshape(*x.shape[:2], *v.shape[1:]) for name, v in shaped.items()}, means


def _draw(model: BKT, x: ndarray, sizes: tuple[int, int, int, int]) -> dict[str, Any]:
    offset, slope, parts, hyper = hierarchy.unpack(x, sizes)
    values, used = bkt.parameters(offset[1:].astype(np.float32), model.bounds), sizes[3]
    draw: dict[str, Any] = dict(zip(bkt.NAMES[: model.free], values, strict=False))
    draw |= {"_offset": offset, "_slope": slope, "_parts": parts}
    for p, name in enumerate(bkt.NAMES[:2] if used else ()):
        # Each side's effect where the other is average, and its sd: its weight × spread.
        student = draw[f"student_{name}"] = slope[1:, p].mean() * parts[:, p]
        draw[f"spread_student_{name}"] = student.std()
        draw[f"spread_skill_{name}"] = (offset[1:, p] + slope[1:, p] * parts[:, p].mean()).std()
    if used >= 5:
        student = np.exp(hyper[:2].mean())
        draw |= zip(WEIGHTS, [hyper[2], np.exp(hyper[3]), student, hyper[4] * student], strict=True)
    if used == hierarchy.HYPER:
        share, gap = hierarchy.mixture(hyper)
        odds = hierarchy.upper_odds(parts[:, 0], parts[:, 1], hyper)
        init, learn = gap * slope[1:, :2].mean(0)
        draw |= {"upper_share": share, "gap_init": init, "gap_learn": learn}
        draw |= {"_share": share, "_gap": gap, "_upper": 1 / (1 + np.exp(-odds))}
    return draw


def _labelled(arviz: Any, model: BKT, task: Task, draws: dict[str, ndarray], stats: Any) -> Any:
    coords = {"skill": [*model.vocabulary.item_tags, *model.vocabulary.skill_tags]}
    coords["student"] = [task.log.students[s] for s in task.log.student_of(task.train.start)]
    dims = {
        name: ["skill" if name in bkt.NAMES else "student"]
        for name in draws
        if draws[name].ndim > 2
    }
    kept = {name: stats[name].to_numpy() for name in ("diverging", "energy", "n_steps")}
    return arviz.from_dict(draws, sample_stats=kept, coords=coords, dims=dims)


def _diagnose(arviz: Any, posterior: Any) -> tuple[dict[str, Any], str]:
    """Adds R-hat and effective sample size to the posterior, and judges them."""
    spread = posterior.posterior.std(("chain", "draw"))
    moving = posterior.posterior[[name for name in spread if spread[name].max() > 1e-6]]
    rhat, ess = arviz.rhat(moving), arviz.ess(moving)
    posterior.add_groups(rhat=rhat, ess=ess)
    worst = {name: float(rhat[name].fillna(np.inf).max()) for name in rhat}
    fewest = min(float(ess[name].min()) for name in ess)
    diverging = posterior.sample_stats["diverging"].to_numpy()
    name = max(worst, key=worst.__getitem__)
    converged = bool(
        worst[name] < MAX_RHAT and fewest >= MIN_ESS and diverging.mean() <= MAX_DIVERGENT
    )
    details = {"converged": converged, "rhat": min(worst[name], 1e9), "ess": fewest}
    details["divergences"] = int(diverging.sum())
    caveat = (
        f"NOT CONVERGED: R-hat reaches {worst[name]:.3f} (for {name}), the least effective sample "
        f"is {fewest:.0f}, and {diverging.sum()} draws diverged. Do not rely on this fit; raise "
        "model.fit.draws, model.fit.tune or model.fit.target_accept."
    )
    return details, "" if converged else caveat


def _adopt(model: BKT, task: Task, means: dict[str, Any]) -> None:
    """The model predicts from the posterior means."""
    model.offset.copy_(torch.from_numpy(means["_offset"]))
    model.slope.copy_(torch.from_numpy(means["_slope"]))
    more = {}
    if model.groups > 1:
        share, more["upper"] = means["_share"], means["_upper"]
        model.set_students(
            np.outer([-share, 1 - share], means["_gap"]), np.array([1 - share, share])
        )
    bkt_mode.save_students(model, task, means["_parts"], **more)
