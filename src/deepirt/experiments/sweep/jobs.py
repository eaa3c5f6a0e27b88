"""A sweep's jobs. Their results are read from their files, which any launcher leaves behind."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deepirt import files
from deepirt.cli import interrupts
from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.plan import Plan, Settings, bare, grid

ERROR = "error.txt"
_TRIAL = {"score_test": False, "refit": False, "refit_epochs": None}


@dataclass
class Job:
    plan: Plan
    trial: int | str  # a number, or "final" for the refits of the best setting
    varied: Settings  # what jobs.csv shows
    forced: Settings
    folder: Path

    @property
    def metrics(self) -> dict[str, Any] | None:
        path = self.folder / "metrics.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    @property
    def error(self) -> str:
        path = self.folder / ERROR
        return path.read_text("utf-8").splitlines()[0] if path.exists() else ""

    @property
    def loss(self) -> float | None:
        return metrics["val"]["loss"] if (metrics := self.metrics) else None


class Runner:
    """Launches each job that is not finished, once."""

    def __init__(self, folder: Path, launch: Callable[[Sequence[Job]], None], width: int) -> None:
        self.folder, self.launch, self.width = folder, launch, width
        self.jobs: dict[str, Job] = {}  # in the order they were first asked for

    def jobs_of(self, plan: Plan, trial: int | str, choice: Settings, **final: Any) -> list[Job]:
        repeats = {"seed": list(range(final["seeds"]))} if final else plan.repeats
        forced = {"refit_epochs": final["epochs"]} if final else _TRIAL if plan.validates else {}
        # Named after their trial, because a longer search may find another best setting.
        inner = f"final-{final['of']}" if final else f"trial-{trial}" if plan.validates else ""
        jobs = []
        for repeat in grid(repeats):
            leaf = "-".join(f"{bare(k).replace('data.fold', 'fold')}{v}" for k, v in repeat.items())
            folder = self.folder / plan.folder / inner / leaf
            jobs.append(Job(plan, trial, plan.settings | choice | repeat, dict(forced), folder))
        return jobs

    def run(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns the jobs that hold the results: a search may propose a setting twice."""
        new = []
        for job in jobs:
            if self.jobs.setdefault(_identity(job), job) is job and job.metrics is None:
                (job.folder / ERROR).unlink(missing_ok=True)
                new.append(job)
        cause = "its process ended without a result"
        try:
            if new:
                with interrupts.unmasked():
                    self.launch(new)
        except DeepIRTError:
            raise
        except Exception as error:  # a worker was killed, or the scheduler lost a job
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        for job in new:
            if job.metrics is None and not job.error:
                files.write(job.folder / ERROR, cause + "\n")
        return [self.jobs[_identity(job)] for job in jobs]


def _identity(job: Job) -> str:
    return json.dumps([job.plan.name, job.varied, job.forced], sort_keys=True)
