"""A multirun from start to finish: check, run each study, write the tables."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from deepirt import files
from deepirt.errors import DeepIRTError, check_choice, check_count
from deepirt.experiments.sweep import results
from deepirt.experiments.sweep.jobs import Runner
from deepirt.experiments.sweep.plan import Compose, Plan, Range, bare
from deepirt.experiments.sweep.search import Search, Trial, open_storage
from deepirt.training import job, run_folder

FORMAT = 1
MANIFEST = "sweep.json"


@dataclass(frozen=True)
class Budget:
    n_trials: int
    prune: bool | str
    final_seeds: int


def run(
    plans: Sequence[Plan], compose: Compose, runner: Runner, budget: Budget, here: bool
) -> None:
    """`here` says that the jobs run on this machine."""
    check_count("hydra.sweeper.n_trials", budget.n_trials)
    check_count("hydra.sweeper.final_seeds", budget.final_seeds, 0)
    check_choice("hydra.sweeper.prune", budget.prune, ["auto", True, False])
    studies = {plan.name: _describe(plan, compose, here) for plan in plans}
    folder = runner.folder
    with run_folder.locked(folder):
        _claim(folder, studies)
        print(f"Sweep directory: {folder}", flush=True)
        trials = _run_all(plans, runner, budget)
        results.write(folder, trials)
    print(results.ranking(trials), f"Saved in {folder}", sep="\n")
    if failed := [found for found in runner.jobs.values() if found.metrics is None]:
        raise DeepIRTError(
            f"{len(failed)} of {len(runner.jobs)} jobs failed; jobs.csv has each cause, and the "
            f"same command with the same directory retries them. The first: {failed[0].error}"
        )


def _run_all(plans: Sequence[Plan], runner: Runner, budget: Budget) -> list[Trial]:
    trials = [Trial(p, 0, {}, runner.jobs_of(p, 0, {})) for p in plans if not p.validates]
    runner.run([each for trial in trials for each in trial.jobs])
    searched = [plan for plan in plans if plan.validates]
    storage = open_storage(runner.folder / "study.db") if searched else None
    for plan in searched:
        found = Search(plan, storage, runner, budget.n_trials, budget.prune).run()
        trials += found
        if budget.final_seeds and (best := results.best(found)):
            final = {"seeds": budget.final_seeds, "epochs": results.epochs(best), "of": best.number}
            jobs = runner.run(runner.jobs_of(plan, "final", best.choice, **final))
            trials.append(Trial(plan, "final", best.choice, jobs))
    return trials


def _on_cpus(config: dict[str, Any]) -> dict[str, Any]:
    """A cluster's login node need not have the devices that its jobs will get."""
    devices = {"accelerator": "cpu", "devices": 2 if job.spans_processes(config) else 1}
    return config | {"trainer": config["trainer"] | devices}


def _describe(plan: Plan, compose: Compose, here: bool) -> dict[str, Any]:
    """Checks every value that the study will try, and returns what a resumed one must match."""
    configs = map(compose, plan.samples())
    logs = [job.check(config if here else _on_cpus(config))[0].checksum for config in configs]
    varied = {
        f"the sweep over {bare(key)}": str(asdict(axis)) if isinstance(axis, Range) else axis
        for key, axis in (plan.choices | plan.repeats).items()
    }
    return varied | plan.config | {"the data's checksum": logs[0][:16]}


def _claim(folder: Path, studies: dict[str, Any]) -> None:
    mend = "Choose another hydra.sweep.dir, or repeat the command that started it."
    if not (folder / MANIFEST).exists():
        if taken := [name for name in results.FILES if (folder / name).exists()]:
            raise DeepIRTError(f"{folder} already has a {taken[0]}. Choose another directory.")
        files.write_json(folder / MANIFEST, {"format": FORMAT, "studies": studies})
        return
    try:
        before = json.loads((folder / MANIFEST).read_bytes())["studies"]
    except (ValueError, LookupError) as error:
        raise DeepIRTError(f"{folder / MANIFEST} is damaged. Choose another directory.") from error
    if list(before) != list(studies):
        raise DeepIRTError(f"{folder} holds another sweep, of: {'; '.join(before)}. {mend}")
    for name, study in studies.items():
        if change := run_folder.first_difference(before[name], study):
            raise DeepIRTError(f"{folder} holds another sweep: {change}. {mend}")
