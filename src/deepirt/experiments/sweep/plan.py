"""What a multirun varies, and what each varied key means."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from deepirt.data.splits import FOLDS
from deepirt.errors import DeepIRTError

Settings = dict[str, Any]  # override key -> value
Compose = Callable[[Settings], dict[str, Any]]  # the whole config under these settings

FOLD = "data.fold"
REPEATS = (FOLD, "seed", "data.seed")
_TUNABLE_DATA = ("data.tag", "data.batch_size", "data.window")


@dataclass(frozen=True)
class Range:
    low: float
    high: float  # included
    step: float | None = None
    log: bool = False
    whole: bool = False


def bare(key: str) -> str:
    return key.lstrip("+")


def role(key: str) -> str:
    """A repeat is averaged over, a study key makes losses incomparable, and the rest are chosen."""
    key = bare(key)
    if key in REPEATS:
        return "repeat"
    other_answers = key.startswith("data.") and key not in _TUNABLE_DATA
    apart = key in ("data", "model", "experiment", "model._target_", "refit", "refit_epochs")
    return "study" if apart or other_answers else "choice"


def grid(axes: dict[str, Any]) -> list[Settings]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


@dataclass
class Plan:
    """One study: a data set and a model, with what is chosen and what is repeated."""

    name: str
    settings: Settings
    config: dict[str, Any]  # at the first value of each varied key
    choices: dict[str, list[Any] | Range] = field(default_factory=dict)
    repeats: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        words = re.sub(r"[^\w.]+", "-", self.name, flags=re.ASCII)
        plain = self.name.count(" ") == 1 and words == self.name.replace(" ", "-")
        return words if plain else f"{words[:80]}-{zlib.crc32(self.name.encode()):08x}"

    @property
    def validates(self) -> bool:
        """Whether its jobs are trials, which never score test students."""
        return bool(self.choices) or any(bare(key) == FOLD for key in self.repeats)

    @property
    def is_grid(self) -> bool:
        return not any(isinstance(axis, Range) for axis in self.choices.values())

    def samples(self) -> Iterator[Settings]:
        """Enough settings to meet every listed value, and both ends of every range."""
        axes = {key: _ends(axis) for key, axis in (self.choices | self.repeats).items()}
        for n in range(max(map(len, axes.values()), default=1)):
            yield self.settings | {key: axis[min(n, len(axis) - 1)] for key, axis in axes.items()}


def _ends(axis: list[Any] | Range) -> list[Any]:
    if isinstance(axis, Range):
        return [int(end) if axis.whole else end for end in (axis.low, axis.high)]
    return axis


def make_plans(
    axes: dict[str, list[Any] | Range], optional: set[str], fixed: set[str], compose: Compose
) -> list[Plan]:
    """`optional` keys apply only to the models that have them; `fixed` ones are not varied."""
    by_role: dict[str, dict[str, Any]] = {"study": {}, "choice": {}, "repeat": {}}
    for key, axis in axes.items():
        if isinstance(axis, Range) and role(key) != "choice":
            raise DeepIRTError(f"{key} is not a setting to search over. List its values instead.")
        by_role[role(key)][key] = axis
    plans = []
    for settings in grid(by_role["study"]):
        base = compose(settings)
        choices = {
            key: axis
            for key, axis in by_role["choice"].items()
            if key not in optional or not key.startswith("model.") or key[6:] in base["model"]
        }
        repeats = dict(by_role["repeat"])
        folded = FOLD in fixed or FOLD in map(bare, repeats) or base["data"]["split"] == "time"
        if choices and not folded:
            repeats[FOLD] = list(range(FOLDS))
        others = [f"{bare(k)}={v}" for k, v in settings.items() if k not in ("data", "model")]
        name = " ".join([base["data"]["name"], base["model"]["name"], *others])
        plan = Plan(name, settings, base, choices, repeats)
        plan.config = compose(next(plan.samples()))
        plans.append(plan)
    return plans
