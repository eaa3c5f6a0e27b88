"""Hydra's side of `deepirt auto`: from a log and overrides to each candidate's settings."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from deepirt.cli import config
from deepirt.data import catalog, summary
from deepirt.data.readers import Answers
from deepirt.errors import DeepIRTError
from deepirt.experiments.auto import run as auto
from deepirt.training import job
from deepirt.training.settings import Settings

_TAKEN = ("data.", "trainer=", "seed=", "threads=")
_SET_BY_AUTO = (
    "data.path=",
    "data.fold=",
    "data.train_fraction=",
    "data.scoring=",
    "data.batch",
    "data.window=",
)


def run(
    log: Answers,
    overrides: Sequence[str],
    folder: Path,
    say: Callable[[str], None],
    frames: Mapping[str, pd.DataFrame] | None = None,
) -> auto.Auto:
    """`frames` stand for the files of settings such as data.q_matrix."""
    for override in overrides:
        setting = override.lstrip("+")
        if not setting.startswith(_TAKEN) or setting.startswith(_SET_BY_AUTO):
            raise DeepIRTError(
                f"auto sets {setting.partition('=')[0]} itself. Leave it out, or use "
                "`deepirt train` to set it."
            )
    in_memory = {key.removeprefix("data."): frame for key, frame in (frames or {}).items()}
    common: dict[str, Any] = {"logger": "csv", "trainer.enable_progress_bar": False}
    if not any(override.startswith("trainer=") for override in overrides):
        common["trainer"] = "cpu"  # where most of the candidates run in any case
    if isinstance(log, pd.DataFrame):
        common["data"] = "file"
        in_memory["path"] = log
    elif catalog.is_meant(log):
        common["data"] = log
    else:
        common |= {"data": "file", "data.path": log}

    candidates = {}
    for name in auto.CANDIDATES:
        composed = config.compose([*config.as_overrides({"model": name} | common), *overrides])
        candidates[name] = Settings.parse(composed)
    first = next(iter(candidates.values()))
    if first.data.split == "item":
        raise DeepIRTError("data.split=item drops answers, and auto trains on all. Leave it out.")
    answers = job.load(first, **in_memory)
    say(summary.brief(answers))
    return auto.run(candidates, answers, folder, say)
