"""A multirun from start to finish: check, run each study, write the tables."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from deepirt.data import source, splits
from deepirt.data.log import Log
from deepirt.data.settings import DataSettings
from deepirt.errors import DeepIRTError, check_choice, check_count
from deepirt.experiments.sweep import directory, results
from deepirt.experiments.sweep.jobs import FINAL, Runner, Trial
from deepirt.experiments.sweep.plan import FOLD, Compose, Overrides, Plan, Range, bare
from deepirt.experiments.sweep.search import Search, open_storage
from deepirt.experiments.sweep.validation import refuse_overridden
from deepirt.training import identity, job, run_directory
from deepirt.training.settings import ModelSettings, Settings, spans_processes


@dataclass(frozen=True)
class Budget:
    """The `hydra.sweeper` settings of the same names."""

    n_trials: int
    prune: bool | str
    final_seeds: int


def run(
    plans: Sequence[Plan],
    compose: Compose,
    runner: Runner,
    budget: Budget,
    here: bool,
    command: Callable[[Overrides], str],
) -> None:
    """Runs a sweep or resumes it, and prints its ranking.

    Args:
        plans: its studies.
        compose: gives the config under some overrides.
        runner: launches the jobs, in the sweep's directory.
        budget: how far to search.
        here: whether the jobs run on this machine.
        command: spells one training run with the sweep's fixed settings and some more.
    """
    check_count("hydra.sweeper.n_trials", budget.n_trials)
    check_count("hydra.sweeper.final_seeds", budget.final_seeds, 0)
    check_choice("hydra.sweeper.prune", budget.prune, ["auto", True, False])
    studies = {plan.name: _check_and_describe(plan, compose, budget, here) for plan in plans}
    folder = runner.folder
    if not directory.is_sweep(folder):
        for plan in plans:
            checked = list(plan.samples())
            for point in plan.grid_points():
                if point not in checked:
                    _check(point, compose, here)
    with run_directory.locked(folder):
        directory.claim(folder, studies, [plan.folder for plan in plans])
        print(f"Sweep directory: {folder}", flush=True)
        trials = _run_ordinary([plan for plan in plans if not plan.validates], runner)
        trials += _run_searches([plan for plan in plans if plan.validates], runner, budget)
        results.write(folder, trials)
    print(results.ranking(trials))
    print(f"Saved in {folder}")
    for study, settings in results.refits(trials).items():
        print(f"To refit the best of {study} and score it on test:\n  {command(settings)}")
    failed = [each for each in runner.jobs.values() if each.metrics is None]
    if failed:
        raise DeepIRTError(
            f"{len(failed)} of {len(runner.jobs)} jobs failed; jobs.csv has each cause, and the "
            f"same command with the same directory retries them. The first: {failed[0].error}"
        )


def count_folds(config: dict[str, Any]) -> int:
    """Five, unless the log brings folds of its own."""
    data = DataSettings.parse(config["data"])
    data.check()
    return splits.count_folds(source.load(data))


def _run_ordinary(plans: Sequence[Plan], runner: Runner) -> list[Trial]:
    """Studies that choose nothing, all launched together."""
    trials = [Trial(plan, 0, {}, runner.trial_jobs(plan, 0, {})) for plan in plans]
    runner.run([each for trial in trials for each in trial.jobs])
    return trials


def _run_searches(plans: Sequence[Plan], runner: Runner, budget: Budget) -> list[Trial]:
    if not plans:
        return []
    trials = []
    with open_storage(runner.folder / directory.DATABASE) as storage:
        for plan in plans:
            searched = Search(plan, storage, runner, budget.n_trials, budget.prune).run()
            trials += searched
            best = results.best(searched)
            if best and budget.final_seeds:
                refits = runner.final_jobs(best, budget.final_seeds, results.epochs(best))
                trials.append(Trial(plan, FINAL, best.choice, runner.run(refits)))
    return trials


def _check_and_describe(plan: Plan, compose: Compose, budget: Budget, here: bool) -> dict[str, Any]:
    """Checks every value that the study will try, and returns what a resumed one must match."""
    logs = []
    for sample in plan.samples():
        refuse_overridden(plan, compose(sample), budget.final_seeds)
        logs.append(_check(sample, compose, here))
    plan.answers = max(len(log.correct) for log in logs)
    description: dict[str, Any] = {
        directory.DETAILS: source.details_checksum(logs[0]),
        directory.CODE: identity.code_of(ModelSettings.parse(compose(sample)["model"]).cls),
    }
    for key, axis in (plan.choices | plan.repeats).items():
        values = str(asdict(axis)) if isinstance(axis, Range) else axis
        description[directory.AXIS + bare(key)] = values
    description |= plan.config
    if plan.validates:
        description[directory.TESTS_FOLDS] = plan.tests_each_fold
    return description | {"the data's checksum": logs[0].checksum[:16]}


def _check(varied: Overrides, compose: Compose, here: bool) -> Log:
    """Builds the model at one point of the sweep, and returns its log. A refusal names it."""
    config = compose(varied)
    point = results.spelled({key: value for key, value in varied.items() if key != FOLD})
    start = f"At {point}: " if point else ""
    try:
        return job.check(Settings.parse(config if here else _on_cpus(config))).log
    except DeepIRTError as error:
        raise DeepIRTError(f"{start}{error}") from error
    except (ValueError, RuntimeError, AssertionError, ArithmeticError) as error:  # a layer's own
        cause = " ".join(str(error).split()).rstrip(".")
        raise DeepIRTError(
            f"{start}{config['model']['name']} cannot be built ({type(error).__name__}: "
            f"{cause[:300]}). Change the listed values."
        ) from error


def _on_cpus(config: dict[str, Any]) -> dict[str, Any]:
    """A cluster's login node need not have the devices that its jobs will get."""
    devices = {"accelerator": "cpu", "devices": 2 if spans_processes(config["trainer"]) else 1}
    return config | {"trainer": config["trainer"] | devices}
