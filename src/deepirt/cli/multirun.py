"""Hydra's side of a sweep: from overrides to plans, and from jobs to a launcher."""

import gc
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optuna
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.core.plugins import Plugins
from joblib import cpu_count, effective_n_jobs

from deepirt.cli import config, forking, interrupts
from deepirt.cli.hydra_internals import keys_set_by_groups
from deepirt.cli.train import resumable, single_run
from deepirt.errors import DeepIRTError, check_count
from deepirt.experiments.sweep import run as sweep
from deepirt.experiments.sweep.jobs import Job, Runner
from deepirt.experiments.sweep.plan import Overrides, Plan, Range, bare, grid, make_plans, role
from deepirt.models.contract import is_ours
from deepirt.training.settings import spans_processes
from deepirt.training.weights_and_biases import capped

CLUSTER_WIDTH = 8  # trials proposed at once, where a scheduler decides how many jobs run
# The answers of a log whose jobs get a core each. Threads gain little on its short steps, and
# memory is no concern. Below this, a job is over in a moment.
SMALL_LOG = range(10_000, 1_000_000)
_OF_TRIALS = ("score_test", "refit", "refit_epochs", "data.fold")


class Multirun:
    def __init__(self, context: Any, task: Any, master: Any) -> None:
        self.context = context
        self.master = master
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=master
        )
        self.folder = Path(master.hydra.sweep.dir)
        self.launched = 0
        self.fixed: list[str] = []
        self.grids: list[Plan] = []  # all the plans, if each is a grid that is launched whole
        self._composed: dict[str, Any] = {}
        kind = master.hydra.launcher._target_
        typed = [line for line in master.hydra.overrides.hydra if "hydra/launcher" in line]
        self.is_default = kind.endswith("BasicLauncher") and not typed
        self.starts_all = kind.endswith("LocalLauncher")  # it has no limit of its own
        self.sharing = 1  # jobs that share this machine's cores at one time, or 0 on a cluster
        if kind.endswith("JoblibLauncher"):
            self.sharing = effective_n_jobs(master.hydra.launcher.n_jobs)
        elif self.starts_all:
            self.sharing = cpu_count()
        elif kind.endswith("SlurmLauncher"):
            self.sharing = 0

    def run(self, arguments: list[str], params: Any, width: int | None, **budget: Any) -> None:
        parser = OverridesParser.create(self.context.config_loader)
        typed = {bare(o.get_key_element()): o for o in parser.parse_overrides(arguments)}
        preset = parser.parse_overrides([f"{k}={v}" for k, v in (params or {}).items()])
        optional = {
            o.get_key_element(): o for o in preset if bare(o.get_key_element()) not in typed
        }
        overrides = [*optional.values(), *typed.values()]
        axes = {o.get_key_element(): _axis(o) for o in overrides if o.is_sweep_override()}
        self.fixed = [str(o.input_line) for o in overrides if not o.is_sweep_override()]
        width = width or self.sharing or CLUSTER_WIDTH
        check_count("hydra.sweeper.width", width)
        fixed = typed.keys() - set(map(bare, axes))
        plans = make_plans(axes, set(optional), fixed, self.compose, sweep.count_folds)
        for plan in plans:
            plan.typed = set(typed)
            plan.in_files = self._set_by_files(plan.settings)
        if self.sharing and any(spans_processes(plan.config["trainer"]) for plan in plans):
            raise DeepIRTError("In a sweep, trainer=ddp needs hydra/launcher=submitit_slurm.")
        if all(plan.is_grid for plan in plans) and budget["prune"] is not True:
            self.grids = plans
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        with resumable("hydra.sweep.dir", self.folder):
            runner = Runner(self.folder, self.launch, width)
            here = bool(self.sharing)
            sweep.run(plans, self.compose, runner, sweep.Budget(**budget), here, self.command)

    def command(self, settings: Overrides) -> str:
        """What to type for one run with the sweep's fixed settings and these, scored on test."""
        lines = [line for line in self.fixed if bare(line.split("=")[0]) not in _OF_TRIALS]
        lines += [f"{key}={_as_typed(value)}" for key, value in settings.items()]
        if self.master.hydra.sweeper.params:  # the experiment may ask for its sweep again
            lines.append("hydra.mode=RUN")
        return single_run(lines)

    def compose(self, settings: Overrides) -> dict[str, Any]:
        key = json.dumps(settings)
        if key not in self._composed:
            overrides = self.fixed + config.as_overrides(settings)
            with config.short_errors():
                composed = self.context.config_loader.load_sweep_config(self.master, overrides)
            self._composed[key] = config.plain(composed)
        return self._composed[key]

    def _set_by_files(self, settings: Overrides) -> set[str]:
        overrides = self.fixed + config.as_overrides(settings)
        name = self.master.hydra.job.config_name
        return keys_set_by_groups(self.context.config_loader, name, overrides)

    def launch(self, jobs: Sequence[Job]) -> None:
        gc.set_threshold(700, 10, 10)  # the usual, now that the imports are done
        if self._forks():
            self._launch_forked(jobs)
            return
        size = self.sharing if self.starts_all else len(jobs)
        for at in range(0, len(jobs), size):
            batch = [self._overrides(job) for job in jobs[at : at + size]]
            with interrupts.unmasked():
                self.launcher.launch(batch, initial_job_idx=self.launched)
            self.launched += len(batch)

    def _forks(self) -> bool:
        """Whether each job gets one core. It must not hang on which jobs are left: a job's last
        digits follow its threads, and a resumed sweep ends as an unbroken one does."""
        cores = torch.get_num_threads()
        jobs = sum(len(grid(plan.choices | plan.repeats)) for plan in self.grids)
        has_enough = cores > 1 and jobs >= min(cores, 5)  # five beat any number of threads
        is_allowed = self.is_default and forking.CAN_FORK
        return is_allowed and has_enough and all(map(_suits_one_core, self.grids))

    def _launch_forked(self, jobs: Sequence[Job]) -> None:
        """The last go first: lists of sizes usually rise, and a long job is best not left alone."""
        lines = [[*self._overrides(job), "threads=1"] for job in jobs]

        def launch_one(n: int) -> None:
            self.launcher.launch([lines[n]], initial_job_idx=self.launched + n)

        with interrupts.unmasked():
            forking.run_each(launch_one, len(jobs), min(torch.get_num_threads(), cpu_count()))
        self.launched += len(jobs)

    def _overrides(self, job: Job) -> list[str]:
        label = " ".join(f"{bare(key)}={value}" for key, value in job.varied.items())
        extra: Overrides = {"hydra.sweep.subdir": job.folder.relative_to(self.folder).as_posix()}
        extra["hydra.job.name"] = label or job.plan.name
        if self.sharing > 1 and job.plan.config["threads"] is None:
            extra["threads"] = max(1, cpu_count() // self.sharing)
        names = {
            "group": capped(f"{job.plan.name} ({self.folder.name})"),
            "job_type": f"trial {job.trial}",
            "name": label or job.plan.name,
        }
        for key, name in names.items():
            if job.plan.config["logger"].get(key, "") is None:
                extra[f"logger.{key}"] = name
        return self.fixed + config.as_overrides(job.varied | job.forced | extra)


def _suits_one_core(plan: Plan) -> bool:
    """One of our own models, trained by gradient descent on a CPU, with no threads asked for."""
    model = plan.config["model"]
    accelerator = plan.config["trainer"]["accelerator"]
    is_on_cpu = accelerator == "cpu" or (accelerator == "auto" and not torch.cuda.is_available())
    names_threads = plan.config["threads"] is not None or "threads" in plan.typed
    is_known = is_ours(model["_target_"]) and "fit" not in model
    return is_known and is_on_cpu and not names_threads and plan.answers in SMALL_LOG


def _as_typed(value: Any) -> str:
    """A plain name needs no quotes."""
    is_name = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value, re.ASCII)
    if is_name and value.lower() not in ("null", "true", "false", "inf", "nan"):
        return value
    return config.spell(value)


def _axis(override: Override) -> list[Any] | Range:
    found: Any = override.value()
    key = override.get_key_element()
    log = "log" in getattr(found, "tags", ())
    if override.is_interval_sweep():
        whole = isinstance(found.start, int) and isinstance(found.end, int)
        axis = Range(found.start, found.end, None, log, whole)
    else:
        values: list[Any] = [
            v.text if isinstance(v, QuotedString) else v for v in override.sweep_iterator()
        ]
        if not values:
            raise DeepIRTError(f"{override.input_line} holds no value. Widen it.")
        if not override.is_range_sweep() or role(key) != "choice":
            return list({json.dumps(value): value for value in values}.values())
        step = None if log else abs(found.step)
        axis = Range(min(values), max(values), step, log, isinstance(values[0], int))
    if axis.low > axis.high or (log and axis.low <= 0):
        raise DeepIRTError(f"{override.input_line} must rise, and on a log scale start above 0.")
    return axis
