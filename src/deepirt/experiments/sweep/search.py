"""One Optuna study, driven by ask and tell so that it resumes exactly where it stopped."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.jobs import Job, Runner, Trial
from deepirt.experiments.sweep.plan import Overrides, Plan, Range, bare, grid

# Folds differ in difficulty, so a trial is compared with the best one fold by fold. At this
# p-value, losing the first two is enough to be pruned.
PRUNING_THRESHOLD = 0.3


@contextmanager
def open_storage(path: Path) -> Iterator[RDBStorage]:
    """The sweep's SQLite file. Within the block, a fault of that file gets a short message."""
    url = URL.create("sqlite", database=str(path.absolute()))
    try:
        yield RDBStorage(url.render_as_string())
    except (DBAPIError, StorageInternalError) as error:
        cause = error.__cause__ if isinstance(error, StorageInternalError) else error
        raise DeepIRTError(
            f"Cannot use {path}: {getattr(cause, 'orig', cause)}. If the disk is full, free some "
            "space and repeat the command: finished jobs are kept. If the file is damaged, "
            "restore it or choose another hydra.sweep.dir."
        ) from error


@dataclass
class _Entry:
    """A trial while its wave runs."""

    trial: Trial  # its `jobs` are those run so far
    planned: list[Job]
    stored: FrozenTrial | None  # as an earlier command left it
    live: optuna.Trial | None  # unless Optuna already has its result


class Search:
    """Runs one plan's trials.

    Args:
        plan: the study.
        storage: where Optuna keeps it.
        runner: launches its jobs.
        n_trials: how many settings to try. A grid tries each of its points instead.
        prune: whether trailing trials stop early; "auto" prunes all but a grid.
    """

    def __init__(
        self, plan: Plan, storage: RDBStorage, runner: Runner, n_trials: int, prune: bool | str
    ) -> None:
        self.plan = plan
        self.storage = storage
        self.runner = runner
        self.points = grid(plan.choices) if plan.is_grid else []
        self.n_trials = len(self.points) or n_trials
        self.prunes = not plan.is_grid if prune == "auto" else bool(prune)
        self.study = optuna.create_study(
            storage=storage,
            study_name=plan.name,
            direction="minimize",
            pruner=optuna.pruners.WilcoxonPruner(p_threshold=PRUNING_THRESHOLD),
            load_if_exists=True,
        )

    def run(self) -> list[Trial]:
        """All the trials, with those that an earlier command finished."""
        stored = [
            trial
            for trial in self.study.get_trials(deepcopy=False)
            if "mends" not in trial.user_attrs
        ]
        count = max(self.n_trials, len(stored))
        # Nothing is learned between the points of a plain grid, so they are launched together.
        width = count if self.points and not self.prunes else self.runner.width
        trials = []
        for first in range(0, count, width):
            wave = [
                self._begin(number, stored[number] if number < len(stored) else None)
                for number in range(first, min(first + width, count))
            ]
            self._run_jobs(wave)
            for entry in wave:
                self._finish(entry)
                trials.append(entry.trial)
        return trials

    def _begin(self, number: int, stored: FrozenTrial | None) -> _Entry:
        if stored and stored.state.is_finished():
            live = None
            params = stored.params
        else:
            live = self._reopen(stored) if stored else self.study.ask()
            params = self._suggest(live, number)
        choice = {key: self._value(key, params[bare(key)]) for key in self.plan.choices}
        trial = Trial(self.plan, number, choice, jobs=[])
        planned = self.runner.trial_jobs(self.plan, number, choice)
        if stored and stored.state == TrialState.PRUNED:
            trial.pruned = True
            planned = planned[: len(stored.intermediate_values)]
        return _Entry(trial, planned, stored, live)

    def _reopen(self, interrupted: FrozenTrial) -> optuna.Trial:
        study_id = self.storage.get_study_id_from_name(self.plan.name)
        trial_id = self.storage.get_trial_id_from_study_id_trial_number(
            study_id, interrupted.number
        )
        return optuna.Trial(self.study, trial_id)

    def _run_jobs(self, wave: list[_Entry]) -> None:
        """All at once, or where trials are pruned, one repeat of each trial at a time."""
        repeats = len(grid(self.plan.repeats))
        at_once = 1 if self.prunes else repeats
        going = list(wave)
        for start in range(0, repeats, at_once):
            stop = start + at_once
            owners = [entry for entry in going for _ in entry.planned[start:stop]]
            jobs = [job for entry in going for job in entry.planned[start:stop]]
            for entry, job in zip(owners, self.runner.run(jobs), strict=True):
                entry.trial.jobs.append(job)
            for entry in list(going):
                if entry.live and self._report(entry.live, entry.trial) and stop < repeats:
                    entry.trial.pruned = True
                    going.remove(entry)

    def _suggest(self, live: optuna.Trial, number: int) -> Overrides:
        for key, axis in self.plan.choices.items():
            name = bare(key)
            self.study.sampler = self._sampler(key, number)
            if not isinstance(axis, Range):
                live.suggest_categorical(name, [_storable(value) for value in axis])
            elif axis.whole:
                step = int(axis.step or 1)
                live.suggest_int(name, int(axis.low), int(axis.high), step=step, log=axis.log)
            else:
                live.suggest_float(name, axis.low, axis.high, step=axis.step, log=axis.log)
        return live.params

    def _sampler(self, key: str, number: int) -> optuna.samplers.BaseSampler:
        """Seeded by trial and key, so that a resumed search draws what an unbroken one would."""
        seed = zlib.crc32(f"{self.plan.config['seed']} {number} {bare(key)}".encode())
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=False)
        if not self.points:
            return sampler
        fixed = {bare(key): _storable(self.points[number][key])}
        return optuna.samplers.PartialFixedSampler(fixed, sampler)

    def _value(self, key: str, param: Any) -> Any:
        """The setting that one of Optuna's parameters stands for."""
        axis = self.plan.choices[key]
        if isinstance(axis, Range):
            return param
        return next(value for value in axis if _storable(value) == param)

    def _report(self, live: optuna.Trial, trial: Trial) -> bool:
        """Reports the new losses, and returns whether the trial should stop."""
        reported = self.study.get_trials(deepcopy=False)[live.number].intermediate_values
        for step, job in enumerate(trial.jobs):
            loss = job.loss
            if step not in reported and loss is not None:
                live.report(loss, step)
        # A trial that an interrupted command had already let go on is not judged again.
        went_on = len(reported) > len(trial.jobs)
        return self.prunes and not went_on and trial.state == "complete" and live.should_prune()

    def _finish(self, entry: _Entry) -> None:
        trial = entry.trial
        if entry.live:
            self._tell(entry.live, trial)
        elif entry.stored and entry.stored.state == TrialState.FAIL and trial.state == "complete":
            self._enter_again(entry.stored, trial)

    def _tell(self, live: optuna.Trial, trial: Trial) -> None:
        if trial.state == "complete":
            live.set_user_attr("val_auc", trial.mean("val", "auc"))
            self.study.tell(live, trial.mean("val", "loss"))
        elif trial.state == "pruned":
            self.study.tell(live, state=TrialState.PRUNED)
        else:
            errors = [job.error for job in trial.jobs if job.error]
            live.set_user_attr("error", errors[0] if errors else trial.state)
            self.study.tell(live, state=TrialState.FAIL)

    def _enter_again(self, failed: FrozenTrial, trial: Trial) -> None:
        """Optuna's failures are final, so a trial that later succeeds is entered anew."""
        if any(other.user_attrs.get("mends") == failed.number for other in self.study.trials):
            return
        mended = optuna.trial.create_trial(
            params=failed.params,
            distributions=failed.distributions,
            value=trial.mean("val", "loss"),
            intermediate_values={step: job.loss or 0 for step, job in enumerate(trial.jobs)},
            user_attrs={"mends": failed.number},
        )
        self.study.add_trial(mended)


def _storable(value: Any) -> Any:
    """Optuna stores only plain values."""
    return str(value) if isinstance(value, list | dict) else value
