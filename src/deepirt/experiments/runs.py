"""Finds finished runs, and groups those that differ only by fold or seed."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.plan import REPEATS
from deepirt.training.run_folder import PREDICTIONS, effective


@dataclass
class Run:
    folder: Path
    config: dict[str, Any]
    data: dict[str, Any]
    metrics: dict[str, Any]

    @staticmethod
    def read(folder: Path) -> "Run":
        try:
            found = [
                json.loads((folder / f"{name}.json").read_bytes()) for name in ("data", "metrics")
            ]
            run = Run(folder, yaml.safe_load((folder / "config.yaml").read_bytes()), *found)
            run.answers  # noqa: B018
        except (OSError, ValueError, LookupError, yaml.YAMLError) as error:
            raise DeepIRTError(
                f"{folder} is not a whole training run ({type(error).__name__}). Name a directory "
                "that `deepirt train` finished, with its held-out predictions."
            ) from error
        return run

    @property
    def part(self) -> str:
        return "test" if "test" in self.metrics else "val"

    @cached_property
    def predictions(self) -> pd.DataFrame:
        columns = ["student", "step", "correct", "logit"]
        return pd.read_parquet(
            self.folder / PREDICTIONS, columns=columns, filters=[("part", "=", self.part)]
        )

    @cached_property
    def answers(self) -> str:
        """Identifies the answers that were scored."""
        rows = pd.util.hash_pandas_object(self.predictions.drop(columns="logit"), index=False)
        return hashlib.sha256(
            self.data["checksum"].encode() + rows.to_numpy().tobytes()
        ).hexdigest()

    @property
    def settings(self) -> dict[str, Any]:
        """What makes it one model and not another."""
        tuned = ("data.tag", "data.batch_size", "data.window")
        return {
            key: value
            for key, value in effective(self.config).items()
            if key not in (*REPEATS, "score_test") and (key in tuned or not key.startswith("data."))
        }


@dataclass
class Group:
    data: str
    part: str
    label: str
    runs: list[Run]


def read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"trial": str, "study": str, "directory": str})


def run_folders(path: Path) -> list[Path]:
    """A run; or of each study in a sweep, its final runs, or else those of its best trial."""
    if not path.is_dir():
        raise DeepIRTError(f"{path} is not a directory. Name a run's or a sweep's.")
    if not (path / "sweep.json").exists():
        return [path]
    if not (path / "trials.csv").exists():
        raise DeepIRTError(f"The sweep in {path} is unfinished. Repeat its command to finish it.")
    jobs, trials, folders = read_csv(path / "jobs.csv"), read_csv(path / "trials.csv"), []
    for study, found in trials[trials["state"] == "complete"].groupby("study", sort=False):
        final = found["trial"] == "final"
        ranked = (
            found[final]
            if final.any() or len(found) == 1
            else found.sort_values("val_loss_mean", kind="stable")
        )
        trial = (ranked if len(ranked) else found)["trial"].iloc[0]
        chosen = jobs[(jobs["study"] == study) & (jobs["trial"] == trial)]
        folders += [path / name for name in chosen["directory"]]
    if set(trials["study"]) - set(trials["study"][trials["state"] == "complete"]):
        raise DeepIRTError(f"A study in {path} has failed jobs. Repeat its command to retry them.")
    return folders


def find_groups(paths: Sequence[Path]) -> list[Group]:
    folders = {folder.resolve(): folder for path in paths for folder in run_folders(path)}
    names: dict[str, str] = {}  # one log under two file names is one data set
    alike: dict[tuple[str, str, str], dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in map(Run.read, folders.values()):
        data = names.setdefault(run.data["checksum"], run.data["name"])
        alike[data, run.part, run.config["model"]["name"]][json.dumps(run.settings)].append(run)
    groups = []
    for (data, part, model), variants in alike.items():
        settings = [runs[0].settings for runs in variants.values()]
        for own, runs in zip(settings, variants.values(), strict=True):
            differing = [k for k in own if any(other.get(k) != own[k] for other in settings)]
            shown = [f"{k.removeprefix('model.')}={own[k]}" for k in brief(own) if k in differing]
            _check_repeats(runs)
            groups.append(Group(data, part, " ".join([model, *shown]), runs))
    order = list(dict.fromkeys(group.data for group in groups))
    return sorted(groups, key=lambda group: (order.index(group.data), group.part))


def brief(settings: dict[str, Any]) -> dict[str, Any]:
    """Without d_k and d_v where they merely follow d."""
    follows = [k for k in ("model.d_k", "model.d_v") if settings.get(k) == settings.get("model.d")]
    return {k: v for k, v in settings.items() if k not in follows}


def _check_repeats(runs: list[Run]) -> None:
    """Runs of one model may differ in their answers only by fold or by the split's seed."""
    seen: dict[Any, Run] = {}
    for run in runs:
        data = run.config["data"]
        first = seen.setdefault((data["seed"], data["fold"] if run.part == "val" else 0), run)
        if first.answers != run.answers:
            raise different_answers(first, run)


def different_answers(first: Run, second: Run) -> DeepIRTError:
    return DeepIRTError(
        f"{first.folder} and {second.folder} were scored on different answers, so they cannot be "
        "paired. Train them on one file with the same data.seed, split and folds, or compare them "
        "apart."
    )
