"""A sweep's directory: claimed by one sweep, and resumed only by the same one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepirt import files, outputs
from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.validation import VALIDATION_ONLY
from deepirt.training import identity

FORMAT = 1
MANIFEST = "sweep.json"
JOBS = "jobs.csv"
TRIALS = "trials.csv"
BEST = "best.yaml"
DATABASE = "study.db"
AXIS = "the sweep over "  # in a study's description, before each varied key
# Entries of a study's description, which a released sweep lacks.
DETAILS = "the checksum of the data's times and other columns"
CODE = "the model's code"
TESTS_FOLDS = "whether score_test=true was given for the folds"  # only where a study validates
# SQLite deletes what it takes for its own stale journal.
_FILES = (JOBS, TRIALS, BEST, DATABASE, f"{DATABASE}-journal", f"{DATABASE}-wal")


def is_sweep(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def grids(folder: Path) -> list[str]:
    """The sweep's studies that try every combination of listed values, with no range to search."""
    studies = json.loads((folder / MANIFEST).read_bytes())["studies"]
    return [
        name
        for name, study in studies.items()
        if all(isinstance(axis, list) for key, axis in study.items() if key.startswith(AXIS))
    ]


def claim(folder: Path, studies: dict[str, Any], study_folders: Sequence[str]) -> None:
    """Marks `folder` as this sweep's, or checks that it already is.

    Args:
        folder: the sweep's directory, which may hold the user's other files.
        studies: by name, all that bears on each study's results.
        study_folders: the directories in `folder` that its jobs will fill.
    """
    if is_sweep(folder):
        _check_same_sweep(folder, studies)
        for name in _FILES:  # these names are the sweep's since it began, but a link is the user's
            outputs.check_replaceable(folder / name, lambda path: True)
    else:
        outputs.claim(folder, [MANIFEST, *_FILES, *study_folders])
        files.write_json(folder / MANIFEST, {"format": FORMAT, "studies": studies})


def _check_same_sweep(folder: Path, studies: dict[str, Any]) -> None:
    try:
        before = json.loads((folder / MANIFEST).read_bytes())["studies"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DeepIRTError(
            f"{folder / MANIFEST} is damaged, or is not a sweep's. Choose another directory."
        ) from error
    mend = "Choose another hydra.sweep.dir, or repeat the command that started it."
    if list(before) != list(studies):
        raise DeepIRTError(f"{folder} holds another sweep, of: {'; '.join(before)}. {mend}")
    for name, study in studies.items():
        change = _difference(before[name], study)
        if change:
            raise DeepIRTError(f"{folder} holds another sweep: {change}. {mend}")


def _difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    edit = identity.edited_class(before.get(CODE, {}), now[CODE])
    before = {DETAILS: now[DETAILS]} | before | {CODE: None}
    now = now | {CODE: None}
    if TESTS_FOLDS in now:
        before.setdefault(TESTS_FOLDS, False)
        if not now[TESTS_FOLDS]:  # then no validation score depends on these
            before |= {key: now[key] for key in VALIDATION_ONLY}
    return identity.first_difference(before, now) or edit
