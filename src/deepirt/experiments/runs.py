"""Finished runs on disk, named one by one or by the sweep that holds them."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep import directory
from deepirt.experiments.sweep.jobs import FINAL
from deepirt.experiments.sweep.plan import REPEATS, TUNABLE_DATA
from deepirt.run_files import RunFiles
from deepirt.training.identity import effective

# The data settings that change how a model is trained, and not what it is scored on.
_OF_THE_MODEL = (*TUNABLE_DATA, "data.train_fraction")
_TO_COMPLETE = {
    "failed": "repeat the sweep's command",
    "pruned": "sweep again in another directory, without hydra.sweeper.prune",
    "unconverged": "sweep again in another directory, with a higher model.fit.draws",
}


@dataclass
class Run:
    """A training run with held-out predictions."""

    folder: Path
    config: dict[str, Any]
    data: dict[str, Any]
    metrics: dict[str, Any]
    part: str  # the answers it is judged on: "test", or else "val"
    predictions: pd.DataFrame  # student, step, correct and logit of those answers

    @staticmethod
    def read(folder: Path) -> "Run":
        files = RunFiles(folder)
        try:
            config = yaml.safe_load(files.config.read_bytes())
            data = json.loads(files.data.read_bytes())
            metrics = json.loads(files.metrics.read_bytes())
            part = "test" if "test" in metrics else "val"
            predictions = pd.read_parquet(
                files.predictions,
                columns=["student", "step", "correct", "logit"],
                filters=[("part", "=", part)],
            )
        except (OSError, ValueError, LookupError, yaml.YAMLError) as error:
            raise DeepIRTError(
                f"{folder} is not a whole training run ({type(error).__name__}). Name a directory "
                "that `deepirt train` finished, with its held-out predictions."
            ) from error
        if part not in metrics:
            raise DeepIRTError(
                f"{folder} was trained on all of its log, so it has no score to compare. Name a "
                "run that held answers out."
            )
        return Run(folder, config, data, metrics, part, predictions)

    @cached_property
    def answers(self) -> str:
        """Identifies the answers that were scored."""
        rows = pd.util.hash_pandas_object(self.predictions.drop(columns="logit"), index=False)
        return hashlib.sha256(rows.to_numpy().tobytes()).hexdigest()

    @property
    def settings(self) -> dict[str, Any]:
        """What makes it one model and not another, by dotted name."""
        settings = {}
        for key, value in effective(self.config).items():
            about_data = key.startswith("data.") and key not in _OF_THE_MODEL
            if not about_data and key not in REPEATS and key != "score_test":
                settings[key] = value
        return settings


def read_sweep_table(path: Path) -> pd.DataFrame:
    """A sweep's jobs.csv or trials.csv."""
    return pd.read_csv(path, dtype={"trial": str, "study": str, "directory": str})


def run_folders(path: Path, whole_grids: bool = False) -> list[Path]:
    """A run; or of each study in a sweep, its final runs, or else those of its best trial.

    With `whole_grids`, a study that is a grid gives the runs of all its settings.
    """
    if not path.is_dir():
        raise DeepIRTError(f"{path} is not a directory. Name a run's or a sweep's.")
    if not directory.is_sweep(path):
        return [path]
    if not (path / directory.TRIALS).exists():
        raise DeepIRTError(f"The sweep in {path} is unfinished. Repeat its command to finish it.")
    jobs = read_sweep_table(path / directory.JOBS)
    folders = []
    for study, trials in read_sweep_table(path / directory.TRIALS).groupby("study", sort=False):
        complete = trials[trials["state"] == "complete"]
        if complete.empty:
            raise DeepIRTError(
                f"A study in {path} has failed jobs. Repeat its command to retry them."
            )
        wanted = [_standing_trial(complete)]
        if whole_grids and study in directory.grids(path):
            wanted = list(complete["trial"])
        chosen = jobs[(jobs["study"] == study) & jobs["trial"].isin(wanted)]
        folders += [path / name for name in chosen["directory"]]
    return folders


def unfinished_settings(path: Path) -> list[str]:
    """A note for each grid in `path` of which `run_folders` cannot give every setting."""
    if not directory.is_sweep(path):
        return []
    trials = read_sweep_table(path / directory.TRIALS)
    lacking = trials[trials["study"].isin(directory.grids(path)) & (trials["state"] != "complete")]
    return [
        f"Trial {', '.join(own['trial'])} of {study} in {path}: left out as {state}. "
        f"To be included, {_TO_COMPLETE[state]}."
        for (study, state), own in lacking.groupby(["study", "state"], sort=False)
    ]


def _standing_trial(trials: pd.DataFrame) -> str:
    """The one that stands for its study."""
    if FINAL in set(trials["trial"]):
        return FINAL
    if len(trials) > 1:
        trials = trials.sort_values("val_loss_mean", kind="stable")
    return trials["trial"].iloc[0]
