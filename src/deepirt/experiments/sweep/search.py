"""One Optuna study, driven by ask and tell so that it resumes exactly where it stopped."""

import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from deepirt.experiments.sweep.jobs import Job, Runner
from deepirt.experiments.sweep.plan import Plan, Range, Settings, bare, grid


@dataclass
class Trial:
    plan: Plan
    number: int | str
    choice: Settings
    jobs: list[Job]
    pruned: bool = False

    @property
    def state(self) -> str:
        failed = any(job.metrics is None for job in self.jobs)
        if not failed and any(
            job.metrics and job.metrics.get("converged") is False for job in self.jobs
        ):
            return "unconverged"
        return "failed" if failed else "pruned" if self.pruned else "complete"

    def mean(self, *path: str) -> Any:
        values: Any = [job.metrics for job in self.jobs]
        for key in path:
            values = [value[key] for value in values]
        return None if None in values else fmean(values)


class Search:
    def __init__(self, plan: Plan, storage: Any, runner: Runner, budget: int, prune: Any) -> None:
        self.plan, self.runner = plan, runner
        self.points = grid(plan.choices) if plan.is_grid else []
        self.budget = len(self.points) or budget
        self.prunes = not plan.is_grid if prune == "auto" else prune
        # Folds differ in difficulty, so a trial is compared with the best one fold by fold. At
        # this threshold, losing the first two is enough.
        pruner = optuna.pruners.WilcoxonPruner(p_threshold=0.3)
        self.study = optuna.create_study(
            storage=storage,
            study_name=plan.name,
            direction="minimize",
            pruner=pruner,
            load_if_exists=True,
        )

    def run(self) -> list[Trial]:
        stored = [t for t in self.study.get_trials(deepcopy=False) if "mends" not in t.user_attrs]
        count = max(self.budget, len(stored))
        # Nothing is learned between the points of a plain grid, so they are launched together.
        width = count if self.points and not self.prunes else self.runner.width
        trials = []
        for first in range(0, count, width):
            numbers = range(first, min(first + width, count))
            trials += self._wave({n: stored[n] if n < len(stored) else None for n in numbers})
        return trials

    def _wave(self, stored: dict[int, FrozenTrial | None]) -> list[Trial]:
        trials, planned, live = [], {}, {}
        for n, old in stored.items():
            if old is None or not old.state.is_finished():
                live[n] = optuna.Trial(self.study, old._trial_id) if old else self.study.ask()
                params = self._suggest(live[n], n)
            else:
                params = old.params
            choice = {key: self._value(key, params[bare(key)]) for key in self.plan.choices}
            pruned = old is not None and old.state == TrialState.PRUNED
            trials.append(Trial(self.plan, n, choice, [], pruned))
            planned[n] = self.runner.jobs_of(self.plan, n, choice)
            if old and pruned:
                del planned[n][len(old.intermediate_values) :]
        going, repeats = dict(zip(stored, trials, strict=True)), len(grid(self.plan.repeats))
        size = 1 if self.prunes else repeats
        for step in range(0, repeats, size):
            jobs = [(n, job) for n in going for job in planned[n][step : step + size]]
            for (n, _), job in zip(jobs, self.runner.run([job for _, job in jobs]), strict=True):
                going[n].jobs.append(job)
            for n in [n for n in going if n in live]:
                if self._report(live[n], going[n]) and step + size < repeats:
                    going.pop(n).pruned = True
        for (n, old), trial in zip(stored.items(), trials, strict=True):
            if n in live:
                self._tell(live[n], trial)
            elif old and old.state == TrialState.FAIL and trial.state == "complete":
                self._mend(old, trial)
        return trials

    def _suggest(self, trial: optuna.Trial, number: int) -> Settings:
        for key, axis in self.plan.choices.items():
            name = bare(key)
            # Seeded by trial and key, so that a resumed search draws what an unbroken one would.
            seed = zlib.crc32(f"{self.plan.config['seed']} {number} {name}".encode())
            sampler: Any = optuna.samplers.TPESampler(seed=seed, multivariate=False)
            if self.points:
                fixed = {name: _label(self.points[number][key])}
                sampler = optuna.samplers.PartialFixedSampler(fixed, sampler)
            self.study.sampler = sampler
            if not isinstance(axis, Range):
                trial.suggest_categorical(name, list(map(_label, axis)))
            elif axis.whole:
                ends, step = (int(axis.low), int(axis.high)), int(axis.step or 1)
                trial.suggest_int(name, *ends, step=step, log=axis.log)
            else:
                trial.suggest_float(name, axis.low, axis.high, step=axis.step, log=axis.log)
        return trial.params

    def _value(self, key: str, param: Any) -> Any:
        axis = self.plan.choices[key]
        return param if isinstance(axis, Range) else next(v for v in axis if _label(v) == param)

    def _report(self, live: optuna.Trial, trial: Trial) -> bool:
        """Whether the trial should stop. One that already went on is not asked again."""
        known = self.study.get_trials(deepcopy=False)[live.number].intermediate_values
        for step, job in enumerate(trial.jobs):
            if step not in known and (loss := job.loss) is not None:
                live.report(loss, step)
        undecided = len(known) <= len(trial.jobs) and trial.state == "complete"
        return self.prunes and undecided and live.should_prune()

    def _tell(self, live: optuna.Trial, trial: Trial) -> None:
        if trial.state == "complete":
            live.set_user_attr("val_auc", trial.mean("val", "auc"))
            self.study.tell(live, trial.mean("val", "loss"))
        elif trial.state == "pruned":
            self.study.tell(live, state=TrialState.PRUNED)
        else:
            live.set_user_attr("error", next((j.error for j in trial.jobs if j.error), trial.state))
            self.study.tell(live, state=TrialState.FAIL)

    def _mend(self, failed: FrozenTrial, trial: Trial) -> None:
        """Optuna's failures are final, so a trial that later succeeds is entered anew."""
        if all(t.user_attrs.get("mends") != failed.number for t in self.study.trials):
            entry = optuna.trial.create_trial(
                params=failed.params,
                distributions=failed.distributions,
                value=trial.mean("val", "loss"),
                intermediate_values={n: job.loss or 0 for n, job in enumerate(trial.jobs)},
                user_attrs={"mends": failed.number},
            )
            self.study.add_trial(entry)


def _label(value: Any) -> Any:
    """Optuna stores only plain values."""
    return str(value) if isinstance(value, list | dict) else value


def open_storage(path: Path) -> Any:
    from sqlalchemy import URL

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    url = URL.create("sqlite", database=str(path.absolute()))
    return optuna.storages.RDBStorage(url.render_as_string())
