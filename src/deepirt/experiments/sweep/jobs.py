"""A sweep's jobs. Their results are read from their files, which any launcher leaves behind."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from deepirt import files
from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.plan import Overrides, Plan, bare, grid
from deepirt.experiments.sweep.validation import forced_on_trials
from deepirt.run_files import RunFiles

ERROR = "error.txt"  # in a failed job's directory; its first line is the cause
FINAL = "final"  # stands for a trial's number in the refits of the best setting


@dataclass
class Job:
    """One training run of a sweep."""

    plan: Plan
    trial: int | str  # a number, or FINAL
    varied: Overrides  # what jobs.csv shows
    forced: Overrides  # what the sweep sets for its own ends
    folder: Path

    @property
    def metrics(self) -> dict[str, Any] | None:
        """None until it has finished."""
        path = RunFiles(self.folder).metrics
        return json.loads(path.read_bytes()) if path.exists() else None

    @property
    def error(self) -> str:
        path = self.folder / ERROR
        return path.read_text("utf-8").splitlines()[0] if path.exists() else ""

    @property
    def loss(self) -> float | None:
        metrics = self.metrics
        return metrics["val"]["loss"] if metrics else None

    @property
    def identity(self) -> str:
        """The same for jobs that would give the same result."""
        return json.dumps([self.plan.name, self.varied, self.forced], sort_keys=True)


@dataclass
class Trial:
    """One choice of settings, with a job for each of its folds and seeds."""

    plan: Plan
    number: int | str  # or FINAL
    choice: Overrides
    jobs: list[Job]
    pruned: bool = False

    @property
    def state(self) -> Literal["failed", "unconverged", "pruned", "complete"]:
        finished = [metrics for job in self.jobs if (metrics := job.metrics)]
        if len(finished) < len(self.jobs):
            return "failed"
        if any(metrics.get("converged") is False for metrics in finished):
            return "unconverged"
        return "pruned" if self.pruned else "complete"

    def mean(self, *keys: str) -> Any:
        """The mean over its jobs of a metric, such as ("val", "loss"); None if one is undefined."""
        values: Any = [job.metrics for job in self.jobs]
        for key in keys:
            values = [value[key] for value in values]
        return None if None in values else fmean(values)


class Runner:
    """Launches each job that is not finished, once.

    Args:
        folder: the sweep's directory.
        launch: runs the jobs, and returns when all have ended.
        width: how many trials a search proposes at once.
    """

    def __init__(self, folder: Path, launch: Callable[[Sequence[Job]], None], width: int) -> None:
        self.folder = folder
        self.launch = launch
        self.width = width
        self.jobs: dict[str, Job] = {}  # by identity, in the order they were first asked for

    def trial_jobs(self, plan: Plan, number: int, choice: Overrides) -> list[Job]:
        """A job for each of the plan's repeats."""
        folder = self.folder / plan.folder
        if plan.validates:
            folder /= f"trial-{number}"
        forced = forced_on_trials(plan)
        return [
            Job(plan, number, plan.settings | choice | repeat, forced, folder / _leaf(repeat))
            for repeat in grid(plan.repeats)
        ]

    def final_jobs(self, best: Trial, seeds: int, epochs: int) -> list[Job]:
        """Refits of the best trial's setting, which score test students."""
        plan = best.plan
        # Named after their trial, because a longer search may find another best setting.
        folder = self.folder / plan.folder / f"final-{best.number}"
        forced = {"refit_epochs": epochs}
        return [
            Job(plan, FINAL, plan.settings | best.choice | repeat, forced, folder / _leaf(repeat))
            for repeat in grid({"seed": range(seeds)})
        ]

    def run(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns the jobs that hold the results: a search may propose a setting twice."""
        unfinished = []
        for job in jobs:
            first = self.jobs.setdefault(job.identity, job)
            if first is job and job.metrics is None:
                (job.folder / ERROR).unlink(missing_ok=True)
                unfinished.append(job)
        if unfinished:
            self._launch(unfinished)
        return [self.jobs[job.identity] for job in jobs]

    def _launch(self, jobs: Sequence[Job]) -> None:
        """Leaves each job with a result or an error."""
        cause = "its process ended without a result"
        try:
            self.launch(jobs)
        except DeepIRTError:
            raise
        except Exception as error:  # a worker was killed, or the scheduler lost a job
            one_line = " ".join(str(error).split())
            cause = f"{type(error).__name__}: {one_line[:300]}"
        for job in jobs:
            if job.metrics is None and not job.error:
                files.write(job.folder / ERROR, cause + "\n")


def _leaf(repeat: Overrides) -> str:
    """A job's own directory name, such as fold0-seed1."""
    words = [f"{bare(key)}{value}" for key, value in repeat.items()]
    return "-".join(words).replace("data.fold", "fold")
