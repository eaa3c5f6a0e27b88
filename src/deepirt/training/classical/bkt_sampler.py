"""Samples the hierarchical BKT models with nutpie's NUTS. `ops.bkt.hierarchy` has the density."""

import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from deepirt import files
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.models.bkt import BKT, INIT, LEARN
from deepirt.ops import bkt
from deepirt.ops.bkt import hierarchy
from deepirt.training.classical import bkt_mode, bkt_posterior
from deepirt.training.classical.bkt_posterior import Sizes
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task

LOGISTIC_SD = 1.8  # of the standard logistic, which is the prior of a skill's logit


def check(
    model: BKT,
    settings: Settings,
    weights: bool,
    chains: int,
    tune: int,
    draws: int,
    target_accept: float,
) -> None:
    if not find_spec("nutpie"):
        raise DeepIRTError('Sampling needs an extra. In a clone, run: pip install ".[bayes]"')
    check_count("model.fit.draws", draws, 10)
    check_count("model.fit.tune", tune, 10)
    check_count("model.fit.chains", chains, 2)
    check_number("model.fit.target_accept", target_accept, 0.5, 1)
    check_choice("model.fit.weights", weights, [True, False])
    has_students = model.individual or weights or model.groups > 1
    if has_students and model.individual != [INIT, LEARN]:
        raise DeepIRTError("The hierarchical models individualize init and learn; use model=ibkt.")
    if model.groups > 1 and not weights:
        raise DeepIRTError("A mixture of students needs model.fit.weights=true.")


def fit(
    model: BKT, task: Task, weights: bool, chains: int, tune: int, draws: int, target_accept: float
) -> Outcome:
    """Samples the posterior, and leaves the model at its means.

    Args:
        model: is changed in place.
        task: the answers, and where posterior.nc goes.
        weights: whether the four weights of iBKT-W are sampled too.
        chains: NUTS chains.
        tune: draws that each spends on tuning.
        draws: draws that each keeps.
        target_accept: the rate of acceptance that tuning aims for.
    """
    with warnings.catch_warnings(action="ignore"):  # it imports ArviZ, which announces its plans
        import nutpie

    start = time.perf_counter()
    answers = bkt_mode.chains_of(model, task)
    layout = answers.by_student() if model.individual else answers.pooled()
    sizes = Sizes(
        skills=answers.tags,
        parameters=model.free,
        students=answers.students if model.individual else 0,
        hyperparameters=_count_hyperparameters(model, weights),
    )
    mode = bkt_mode.find_mode(model, answers, skill_sd=LOGISTIC_SD, student_sd=1.0)
    centre = np.concatenate(
        [
            mode.offset[1:, : model.free].ravel(),
            mode.parts[: sizes.students, [INIT, LEARN]].ravel(),
            np.zeros(sizes.hyperparameters),
        ]
    )
    plain_sizes = tuple(sizes)

    def density(point: ndarray) -> tuple[float, ndarray]:
        return hierarchy.log_posterior(point, plain_sizes, model.bounds, layout)

    with warnings.catch_warnings(action="ignore"):
        trace = nutpie.sample(
            _for_nutpie(density, centre),
            chains=chains,
            tune=tune,
            draws=draws,
            target_accept=target_accept,
            seed=task.settings.seed,
            cores=torch.get_num_threads(),
            save_warmup=False,
            progress_bar=task.settings.shows_progress,
        )
        summary = bkt_posterior.summarize(model, trace.posterior["x"].to_numpy(), sizes)
        students = [task.log.students[s] for s in task.log.student_of(task.train.start)]
        posterior = bkt_posterior.labelled(
            summary.draws, trace.sample_stats, bkt_mode.skill_names(model), students
        )
        diagnosis = bkt_posterior.diagnose(posterior)
    means = summary.means
    _adopt(model, task, means)
    seconds = time.perf_counter() - start

    if task.files:
        with files.replacing(task.files.posterior) as scratch:
            posterior.to_netcdf(str(scratch), compress=False)
    fitted = bkt.likelihood(means["offset"], means["slope"], means["parts"], model.bounds, layout)
    loss = -fitted[0] / len(answers.sign)
    details = diagnosis.details | bkt_mode.skill_details(model)
    return task.solved(seconds, loss, details=details, caveat=diagnosis.caveat, path="sampler")


def _count_hyperparameters(model: BKT, weights: bool) -> int:
    if model.groups > 1:
        return bkt_posterior.WITH_MIXTURE
    if weights:
        return bkt_posterior.WITH_WEIGHTS
    return bkt_posterior.WITH_STUDENTS if model.individual else 0


def _for_nutpie(density: Callable[[ndarray], tuple[float, ndarray]], centre: ndarray) -> Any:
    """A model with the one variable `x`, whose chains start scattered around `centre`."""
    from nutpie.compiled_pyfunc import from_pyfunc

    def variables(point: ndarray) -> dict[str, ndarray]:
        return {"x": point.copy()}

    def first_point(seed: int) -> ndarray:
        return centre + np.random.default_rng(seed).uniform(-0.5, 0.5, len(centre))

    return from_pyfunc(
        ndim=len(centre),
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *seeds: variables,
        expanded_dtypes=[np.dtype("float64")],
        expanded_shapes=[centre.shape],
        expanded_names=["x"],
        make_initial_point_fn=first_point,
    )


def _adopt(model: BKT, task: Task, means: dict[str, Any]) -> None:
    model.offset.copy_(torch.from_numpy(means["offset"]))
    model.slope.copy_(torch.from_numpy(means["slope"]))
    membership = {}
    if model.groups > 1:
        share = means["share"]
        # The groups lie `gap` apart, and their overall mean is 0.
        group_means = np.outer([-share, 1 - share], means["gap"])
        model.set_students(group_means, np.array([1 - share, share]))
        membership["upper"] = means["upper"]
    bkt_mode.save_students(model, task, means["parts"], **membership)
