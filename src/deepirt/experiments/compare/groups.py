"""Groups the runs that differ only by fold or seed, and names each group and data set."""

import inspect
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deepirt.data import simulate
from deepirt.data.catalog import REPEATS as REPEATS_CAVEAT
from deepirt.errors import DeepIRTError
from deepirt.experiments.runs import Run, run_folders

# With data.seed and data.fold, these data settings pick the answers that are scored.
_SPLIT = ("split", "test_fraction", "cut", "scoring")


class DataKey(NamedTuple):
    """What tells one data set from another. A file's name does not."""

    checksum: str  # of the answers
    details: str  # of their times and the like; "" where a run did not record it


@dataclass(eq=False)
class Group:
    """The repeats of one model on one data set."""

    data: str  # a name that no other data set in the comparison has
    part: str  # "test" or "val"
    label: str
    runs: list[Run]

    @property
    def model(self) -> str:
        return self.runs[0].config["model"]["name"]

    def scores(self, name: str) -> np.ndarray:
        """Each run's AUC, accuracy or loss."""
        return np.array([run.metrics[self.part][name] for run in self.runs], float)

    def mean(self, name: str) -> float:
        return float(self.scores(name).mean())

    @cached_property
    def folds(self) -> dict[Any, list[int]]:
        """Which of its runs are in each fold, in an order that all groups share."""
        return _positions([(run.answers, run.config["data"].get("fold", 0)) for run in self.runs])

    @cached_property
    def by_answers(self) -> dict[Any, list[int]]:
        """The same, for each set of scored answers."""
        return _positions([run.answers for run in self.runs])

    @property
    def split(self) -> dict[str, str]:
        """The settings that picked its scored answers, as they would be typed."""
        names = [*_SPLIT, "seed"] + ["fold"] * (self.part == "val")
        found = {}
        for name in names:
            values = {str(run.config["data"].get(name)) for run in self.runs}
            found[f"data.{name}"] = ",".join(sorted(values)).replace("None", "null")
        return found

    @property
    def caveats(self) -> list[str]:
        return sorted({run.metrics["caveat"] for run in self.runs if "caveat" in run.metrics})

    @property
    def marked(self) -> str:
        """Its label, marked if its scores have a caveat other than that the log repeats answers."""
        if any(run.metrics.get("converged") is False for run in self.runs):
            return f"{self.label} (not converged)"
        if any(caveat != REPEATS_CAVEAT for caveat in self.caveats):
            return f"{self.label} (see note)"
        return self.label


def _positions(keys: list[Any]) -> dict[Any, list[int]]:
    return {key: [at for at, own in enumerate(keys) if own == key] for key in sorted(set(keys))}


def find_groups(paths: Sequence[Path]) -> list[Group]:
    """The groups in these runs and sweeps, data set by data set."""
    folders = [folder for path in paths for folder in run_folders(path, whole_grids=True)]
    distinct = {folder.resolve(): folder for folder in folders}
    runs = [Run.read(folder) for folder in distinct.values()]
    data_sets = _by_data_set(runs)
    groups = []
    for key, name in _data_names(data_sets).items():
        for part in "test", "val":
            by_model = defaultdict(list)
            for run in data_sets[key]:
                if run.part == part:
                    by_model[run.config["model"]["name"]].append(run)
            for model, own in by_model.items():
                for label, alike in _variants(model, own):
                    groups += [Group(name, part, label, each) for each in _by_split(alike)]
    return groups


def _by_split(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that were held out in different ways are no repeats of each other."""
    found = defaultdict(list)
    for run in runs:
        found[str([run.config["data"].get(name) for name in _SPLIT])].append(run)
    for repeats in found.values():
        _check_repeats(repeats)
    return list(found.values())


def _by_data_set(runs: Sequence[Run]) -> dict[DataKey, list[Run]]:
    recorded = defaultdict(set)  # the details that go with each checksum
    for run in runs:
        if "details_checksum" in run.data:
            recorded[run.data["checksum"]].add(run.data["details_checksum"])
    first_draw: dict[str, DataKey] = {}  # of each simulation
    data_sets = defaultdict(list)
    for run in runs:
        checksum = run.data["checksum"]
        details = run.data.get("details_checksum")
        if len(recorded[checksum]) == 1:  # a run that recorded none joins the only candidate
            (details,) = recorded[checksum]
        key = DataKey(checksum, details or "")
        simulation = _simulation(run.config["data"])
        if simulation:
            key = first_draw.setdefault(simulation, key)
        data_sets[key].append(run)
    return data_sets


def _simulation(settings: dict[str, Any]) -> str | None:
    """Identifies simulated data but for its seed, since `data.seed` makes repeats."""
    module, _, name = settings["_target_"].rpartition(".")
    if module != simulate.__name__:
        return None
    parameters = inspect.signature(getattr(simulate, name)).parameters
    return json.dumps([name, *(settings.get(key) for key in parameters if key != "seed")])


def _data_names(data_sets: dict[DataKey, list[Run]]) -> dict[DataKey, str]:
    """Each one's own name. Namesakes add their file's folder, and failing that a number."""
    names = {key: runs[0].data["name"] for key, runs in data_sets.items()}
    for key in _namesakes(names):
        path = data_sets[key][0].config["data"].get("path")
        if path and Path(path).parent.name:
            names[key] = f"{Path(path).parent.name}/{names[key]}"
    for number, key in enumerate(_namesakes(names), 1):
        names[key] = f"{names[key]} (version {number})"
    return names


def _namesakes(names: dict[DataKey, str]) -> list[DataKey]:
    counts = Counter(names.values())
    return [key for key, name in names.items() if counts[name] > 1]


def _variants(model: str, runs: Sequence[Run]) -> list[tuple[str, list[Run]]]:
    """One model's runs by their settings, each labelled with those that set it apart."""
    by_settings = defaultdict(list)
    for run in runs:
        by_settings[json.dumps(run.settings, sort_keys=True)].append(run)
    all_settings = [repeats[0].settings for repeats in by_settings.values()]
    variants = []
    for settings, repeats in zip(all_settings, by_settings.values(), strict=True):
        words = [model]
        for key, value in brief(settings).items():
            if any(other.get(key) != value for other in all_settings):
                shown = f"{value:.6g}" if isinstance(value, float) else value
                words.append(f"{key.removeprefix('model.')}={shown}")
        variants.append((" ".join(words), repeats))
    return variants


def brief(settings: dict[str, Any]) -> dict[str, Any]:
    """Without d_k and d_v where they merely follow d."""
    return {
        key: value
        for key, value in settings.items()
        if key not in ("model.d_k", "model.d_v") or value != settings.get("model.d")
    }


def _check_repeats(runs: Sequence[Run]) -> None:
    """Runs of one model may differ in their answers only by fold or by the split's seed."""
    first_of_split: dict[tuple[int, int], Run] = {}
    for run in runs:
        data = run.config["data"]
        fold = data["fold"] if run.part == "val" else 0
        first = first_of_split.setdefault((data["seed"], fold), run)
        if first.answers != run.answers:
            raise DeepIRTError(
                f"{first.folder} and {run.folder} are the same model, but were scored on different "
                "answers. Train them on the same files, or compare them apart."
            )
