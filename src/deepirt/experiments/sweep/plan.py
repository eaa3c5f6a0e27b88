"""What a multirun varies, and what each varied key means."""

import re
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from deepirt.data.splits import FOLDS
from deepirt.errors import DeepIRTError
from deepirt.training.settings import is_read

Overrides = dict[str, Any]  # an override's key, with any leading "+", and its value
Compose = Callable[[Overrides], dict[str, Any]]  # the whole config under these overrides

FOLD = "data.fold"
REPEATS = (FOLD, "seed", "data.seed")
TUNABLE_DATA = ("data.tag", "data.batch_size", "data.window")  # they leave the answers the same
_STUDY_KEYS = ("data", "model", "experiment", "model._target_", "refit", "refit_epochs")


@dataclass(frozen=True)
class Range:
    low: float
    high: float  # included
    step: float | None = None
    log: bool = False
    whole: bool = False


Axis = list[Any] | Range  # the values that one key may take


def bare(key: str) -> str:
    return key.lstrip("+")


def role(key: str) -> Literal["repeat", "study", "choice"]:
    """A repeat is averaged over, a study key makes losses incomparable, and the rest are chosen."""
    key = bare(key)
    if key in REPEATS:
        return "repeat"
    changes_answers = key.startswith("data.") and key not in TUNABLE_DATA
    if key in _STUDY_KEYS or changes_answers:
        return "study"
    return "choice"


def grid(axes: dict[str, Any]) -> list[Overrides]:
    """Every combination of the listed values."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


@dataclass
class Plan:
    """One study: a data set and a model, with what is chosen and what is repeated."""

    name: str
    settings: Overrides  # what sets this study apart from the sweep's others
    config: dict[str, Any]  # at the first value of each varied key
    choices: dict[str, Axis] = field(default_factory=dict)
    repeats: dict[str, list[Any]] = field(default_factory=dict)
    in_search: bool = False  # its sweep chooses settings, if only for other models
    typed: Collection[str] = ()  # the keys on the command line
    in_files: Collection[str] = ()  # the top-level keys that an experiment sets
    answers: int = 0  # in its largest log, once it has been checked

    @property
    def folder(self) -> str:
        """The name as a directory's, with a checksum wherever that lost something."""
        words = re.sub(r"[^\w.]+", "-", self.name, flags=re.ASCII)
        if self.name.count(" ") == 1 and words == self.name.replace(" ", "-"):
            return words
        return f"{words[:80]}-{zlib.crc32(self.name.encode()):08x}"

    @property
    def validates(self) -> bool:
        """Whether its jobs are trials, which are judged on validation students."""
        return self.in_search or FOLD in map(bare, self.repeats)

    @property
    def tests_each_fold(self) -> bool:
        """Plain cross-validation chooses nothing, so it scores test students when asked to."""
        is_named = "score_test" in self.typed or "score_test" in self.in_files
        return is_named and self.config["score_test"] and self.validates and not self.in_search

    @property
    def is_grid(self) -> bool:
        return not any(isinstance(axis, Range) for axis in self.choices.values())

    def samples(self) -> Iterator[Overrides]:
        """Enough settings to meet every listed value, and both ends of every range."""
        axes = {key: _extremes(axis) for key, axis in (self.choices | self.repeats).items()}
        longest = max(map(len, axes.values()), default=1)
        for n in range(longest):
            sample = {key: values[min(n, len(values) - 1)] for key, values in axes.items()}
            yield self.settings | sample

    def grid_points(self) -> list[Overrides]:
        """Each setting of a grid, at its first repeat. Values may be wrong only together."""
        if not self.is_grid:
            return []
        first = {key: values[0] for key, values in self.repeats.items()}
        return [self.settings | choice | first for choice in grid(self.choices)]


def _extremes(axis: Axis) -> list[Any]:
    if not isinstance(axis, Range):
        return axis
    if axis.whole:
        return [int(axis.low), int(axis.high)]
    return [axis.low, axis.high]


def make_plans(
    axes: dict[str, Axis],
    optional: Collection[str],
    fixed: Collection[str],
    compose: Compose,
    count_folds: Callable[[dict[str, Any]], int],
) -> list[Plan]:
    """A plan for each combination of the study keys.

    Args:
        axes: every varied key, with its values.
        optional: the keys that an experiment file varies, for the models that have them.
        fixed: the keys that are set to one value.
        compose: gives the config under some overrides.
        count_folds: gives the number of folds in a config's data.
    """
    by_role: dict[str, dict[str, Any]] = {"study": {}, "choice": {}, "repeat": {}}
    for key, axis in axes.items():
        if isinstance(axis, Range) and role(key) != "choice":
            raise DeepIRTError(f"{key} is not a setting to search over. List its values instead.")
        by_role[role(key)][key] = axis

    plans = []
    for settings in grid(by_role["study"]):
        config = compose(settings)
        choices = {
            key: axis for key, axis in by_role["choice"].items() if _reads(config, key, optional)
        }
        # A model that reads none of a typed search still goes on the same folds as the others.
        is_search = choices or any(key not in optional for key in by_role["choice"])
        repeats = dict(by_role["repeat"])
        names_folds = FOLD in fixed or FOLD in map(bare, repeats)
        takes_all = is_search and not names_folds and config["data"]["split"] != "time"
        # An experiment's five folds stand for all of them, since a log may bring its own.
        if takes_all or (FOLD in optional and repeats.get(FOLD) == list(range(FOLDS))):
            repeats[FOLD] = list(range(count_folds(config)))
        name = _study_name(settings, config)
        plan = Plan(name, settings, config, choices, repeats, bool(is_search))
        plan.config = compose(next(plan.samples()))
        plans.append(plan)

    for key, axis in by_role["choice"].items():
        if key not in optional and not any(key in plan.choices for plan in plans):
            compose(plans[0].settings | {key: _extremes(axis)[0]})  # it names a misspelled key
            models = " or ".join(dict.fromkeys(plan.config["model"]["name"] for plan in plans))
            raise DeepIRTError(
                f"{bare(key)} has no effect on {models}, so there is no best value to find. Leave "
                "it out, or sweep over a model that reads it."
            )
    return plans


def _reads(config: dict[str, Any], key: str, optional: Collection[str]) -> bool:
    """Whether a varied key bears on this study. A "+" adds a key that the model's file lacks."""
    must_be_listed = key in optional or not key.startswith("+")
    if must_be_listed and bare(key).startswith("model.") and not _has(config, bare(key)):
        return False
    return is_read(key, config)


def _has(config: Any, key: str) -> bool:
    for name in key.split("."):
        if not isinstance(config, dict) or name not in config:
            return False
        config = config[name]
    return True


def _study_name(settings: Overrides, config: dict[str, Any]) -> str:
    words = [config["data"]["name"], config["model"]["name"]]
    for key, value in settings.items():
        if key not in ("data", "model"):
            words.append(f"{bare(key)}={value}")
    return " ".join(words)
