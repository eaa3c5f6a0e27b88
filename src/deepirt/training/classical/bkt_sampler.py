"""Samples the hierarchical BKT models with nutpie's NUTS. `ops.bkt.hierarchy` has the density."""

import math
import time
import warnings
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
from deepirt.training.classical import bkt_jumps, bkt_mode, bkt_nuts, bkt_posterior
from deepirt.training.classical.bkt_coordinates import Coordinates, measure_freedom
from deepirt.training.classical.bkt_posterior import Diagnosis, Sizes
from deepirt.training.classical.bkt_progress import GROUP, Progress, thinning
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task

LOGISTIC_SD = 1.8  # of the standard logistic, which is the prior of a skill's logit
FIRST_DRAWS = 250  # of each chain, before the first check. Each later round doubles them
DEPTH = 7  # a draw takes fewer than 2 ** DEPTH gradients
PILOT_DEPTH = 4


def check(
    model: BKT,
    settings: Settings,
    weights: bool,
    chains: int,
    tune: int,
    draws: int,
    target_accept: float,
    min_draws: int | None = None,
) -> None:
    if not find_spec("nutpie"):
        raise DeepIRTError('Sampling needs an extra. In a clone, run: pip install ".[bayes]"')
    check_count("model.fit.draws", draws, 10)
    if min_draws is not None:
        check_count("model.fit.min_draws", min_draws, 10)
        if min_draws > draws:
            raise DeepIRTError(f"model.fit.draws is {draws}. Raise it to model.fit.min_draws.")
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
    model: BKT,
    task: Task,
    weights: bool,
    chains: int,
    tune: int,
    draws: int,
    target_accept: float,
    min_draws: int | None = None,
) -> Outcome:
    """Samples the posterior until it has converged, and leaves the model at its means.

    Args:
        model: is changed in place.
        task: the answers, and where posterior.nc goes. Sampling goes on from one that is there.
        weights: whether the four weights of iBKT-W are sampled too.
        chains: NUTS chains.
        tune: draws that each spends on tuning, in each round.
        draws: the most that each makes after tuning.
        target_accept: the rate of acceptance that tuning aims for. Divergences raise it.
        min_draws: the fewest that each makes; None is FIRST_DRAWS.
    """
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # ArviZ announces its plans when imported
        sampler = _Sampler(model, task, weights, tune)
        progress = sampler.resumed() or sampler.started(chains, target_accept)
        start -= progress.seconds
        budget = draws - draws % thinning(draws)
        while True:
            wanted = max(2 * progress.draws, min_draws or FIRST_DRAWS)
            total = min(math.ceil(wanted / thinning(wanted)) * thinning(wanted), budget)
            if total > progress.draws:
                sampler.draw(progress, total)
            progress.seconds = time.perf_counter() - start
            diagnosis = sampler.check_and_save(progress, is_last=total == budget)
            if diagnosis.details["converged"] or total == budget:
                break
    means = progress.means
    _adopt(model, task, means)
    seconds = time.perf_counter() - start

    layout = sampler.layout
    fitted = bkt.likelihood(means["offset"], means["slope"], means["parts"], model.bounds, layout)
    loss = -fitted[0] / progress.answers
    details = diagnosis.details | bkt_mode.skill_details(model)
    return task.solved(seconds, loss, details=details, caveat=diagnosis.caveat, path="sampler")


class _Sampler:
    """One model's posterior on one task's answers, and the rounds that explore it."""

    def __init__(self, model: BKT, task: Task, weights: bool, tune: int) -> None:
        self.model = model
        self.task = task
        self.tune = tune
        self.answers = bkt_mode.chains_of(model, task)
        self.layout = self.answers.by_student() if model.individual else self.answers.pooled()
        self.sizes = Sizes(
            skills=self.answers.tags,
            parameters=model.free,
            students=self.answers.students if model.individual else 0,
            hyperparameters=_count_hyperparameters(model, weights),
        )

    def density(self, point: ndarray) -> tuple[float, ndarray]:
        return hierarchy.log_posterior(point, tuple(self.sizes), self.model.bounds, self.layout)

    def resumed(self) -> Progress | None:
        run = self.task.files
        return Progress.read(run.posterior, len(self.answers.sign)) if run else None

    def started(self, chains: int, target_accept: float) -> Progress:
        """Scatters the chains around the mode. With students, a short run measures freedom."""
        mode = bkt_mode.find_mode(self.model, self.answers, skill_sd=LOGISTIC_SD, student_sd=1.0)
        skills = mode.offset[1:, : self.model.free].ravel()
        students = mode.parts.ravel()
        centre = np.concatenate([skills, students, np.zeros(self.sizes.hyperparameters)])
        rng = np.random.default_rng(self.task.settings.seed)
        progress = Progress(
            answers=len(self.answers.sign),
            last=centre + rng.uniform(-0.5, 0.5, (chains, len(centre))),
            freedom=np.full(len(skills) + len(students), 0.5),
            target_accept=float(target_accept),
        )
        if self.sizes.students:
            numbers = range(-max(self.tune // 4, 5), 0)  # they come before any that count
            pilot = self._run(progress, max(self.tune // 2, 10), numbers, PILOT_DEPTH)
            progress.last = pilot.points[:, -1]
            progress.freedom = measure_freedom(pilot.points, self.sizes, self.layout)
        return progress

    def draw(self, progress: Progress, total: int) -> None:
        """One round, which brings each chain to `total` draws."""
        numbers = range(progress.draws + 1, total + 1)
        drawn = self._run(progress, self.tune, numbers, DEPTH)
        if not self.sizes.students:
            rng = np.random.default_rng([self.task.settings.seed, total])
            bkt_jumps.redraw_stuck_skills(
                drawn.points, self.sizes, self.model.bounds, self.layout, rng
            )
        progress.add(drawn, bkt_posterior.summarize(self.model, drawn.points, self.sizes), total)
        progress.freedom = measure_freedom(drawn.points, self.sizes, self.layout)
        if drawn.divergences > bkt_posterior.MAX_DIVERGENT * len(numbers) * len(drawn.points):
            progress.target_accept = (1 + progress.target_accept) / 2  # for shorter steps

    def _run(self, progress: Progress, tune: int, numbers: range, depth: int) -> bkt_nuts.Round:
        settings = self.task.settings
        plan = bkt_nuts.Plan(
            tune=tune,
            draws=numbers,
            thinning=thinning(max(numbers[-1], 1)),
            target_accept=progress.target_accept,
            depth=depth,
            seed=settings.seed,
        )
        coordinates = Coordinates(self.sizes, progress.freedom)
        threads = torch.get_num_threads()
        return bkt_nuts.run(
            self.density, coordinates, progress.last, plan, threads, settings.shows_progress
        )

    def check_and_save(self, progress: Progress, is_last: bool) -> Diagnosis:
        log = self.task.log
        students = [log.students[s] for s in log.student_of(self.task.train.start)]
        skills = bkt_mode.skill_names(self.model)
        posterior = bkt_posterior.labelled(progress.shown, progress.statistics, skills, students)
        diagnosis = bkt_posterior.diagnose(posterior, progress.draws, progress.divergences, is_last)
        if self.task.files:
            posterior.add_groups({GROUP: progress.as_group()})
            with files.replacing(self.task.files.posterior) as scratch:
                posterior.to_netcdf(str(scratch), compress=False)
        return diagnosis


def _count_hyperparameters(model: BKT, weights: bool) -> int:
    if model.groups > 1:
        return bkt_posterior.WITH_MIXTURE
    if weights:
        return bkt_posterior.WITH_WEIGHTS
    return bkt_posterior.WITH_STUDENTS if model.individual else 0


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
