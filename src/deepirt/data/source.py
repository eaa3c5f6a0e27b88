"""From the `data` settings to a log, its split, and the record that a run keeps of them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deepirt.data import cache, splits
from deepirt.data.inputs import Inputs
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.settings import DataSettings
from deepirt.data.summary import counts
from deepirt.errors import DeepIRTError
from deepirt.files import checksum

PATHS = ("path", "val_path", "test_path", "q_matrix", "item_table")
_OWN_FILES = "deepirt.data.own_files.load"
_BUILT_IN = (
    "deepirt.data.catalog.load",
    "deepirt.data.simulate.simulate",
    "deepirt.data.simulate.simulate_bkt",
    "deepirt.data.forgetting.simulate",
)
_BESIDE = ("questions.csv", "contents/questions.csv", "q_mat.npz")  # some formats read these too
_HELD = 5_000_000  # answers in the recent logs, beyond the latest
_recent: dict[str, Log] = {}  # the jobs of a sweep parse their file once


class Stamp(NamedTuple):
    """Changes when a file, or a file in a folder, does."""

    path: str
    size: int
    changed: int

    @staticmethod
    def of(path: Path) -> "Stamp":
        if path.is_dir():
            stats = [file.stat() for file in path.rglob("*.csv")]
        else:
            stats = [path.stat()] if path.exists() else []
        changed = sum(s.st_mtime_ns + s.st_ctime_ns for s in stats)  # a copy can keep the first
        return Stamp(str(path.resolve()), sum(s.st_size for s in stats), changed)


def load(
    data: DataSettings,
    inputs: Inputs = Inputs(),  # noqa: B008
    frames: Mapping[str, pd.DataFrame] | None = None,
) -> Log:
    """Calls the loader with the settings that it takes.

    `inputs` are a model's, whose columns are kept. `frames` replace the paths of those names.
    """
    log = _load(data, inputs, frames)
    if data.split == "item":
        fraction = DataSettings.test_fraction if data.test_fraction is None else data.test_fraction
        return splits.without_test_items(log, fraction or 0, data.seed)
    return log


def _load(data: DataSettings, inputs: Inputs, frames: Mapping[str, pd.DataFrame] | None) -> Log:
    parameters = data.loader_parameters()
    offered = inputs.reading_options() | data.loader.arguments
    arguments = {name: value for name, value in offered.items() if name in parameters}
    paths = _paths(arguments)
    parse = partial(data.loader.resolve(), **arguments | paths | dict(frames or {}))
    if frames or data.loader.target not in (_OWN_FILES, *_BUILT_IN):  # which may give any log
        return parse()

    beside = [path.parent / name for path in paths.values() for name in _BESIDE]
    stamps = [Stamp.of(path) for path in (*paths.values(), *beside)]
    key = json.dumps([data.loader.target, arguments, stamps])
    if key not in _recent:
        while sum(map(len, _recent.values())) > _HELD:
            del _recent[next(iter(_recent))]
        is_large = sum(stamp.size for stamp in stamps) >= cache.MIN_BYTES
        _recent[key] = cache.cached(key, parse) if is_large else parse()
    return _recent[key]


def reload(stored: Mapping[str, Any], recorded: Mapping[str, Any], inputs: Inputs) -> Log:
    """The log that a run was trained on, from its `data` settings and its `record`."""
    paths = {key: file.get("path") for key, file in recorded.get("files", {}).items()}
    # A name in a run's files must not run just anything.
    knows_files = stored.get("_target_") == _OWN_FILES and "path" in paths and all(paths.values())
    if not knows_files and stored.get("_target_") not in _BUILT_IN:
        raise DeepIRTError("This model does not know a file of its own. Name the log to use.")
    data = DataSettings.parse({**stored, **paths})
    log = load(data, inputs)
    if log.checksum != recorded["checksum"] or recorded_split(log, data, recorded) is None:
        raise DeepIRTError(
            f"{log.reports[0].source} has changed since training. Name it as FILE to use it anyway."
        )
    return log


def split(log: Log, data: DataSettings) -> splits.Split:
    if data.own_split is False:
        extras = {name: values for name, values in log.extras.items() if name != "fold"}
        log = replace(log, test_from=None, extras=extras)
    fraction = data.test_fraction or 0
    parts = splits.split(log, data.split, fraction, data.fold, data.seed, data.cut)
    if data.train_fraction is not None:
        parts = splits.with_fewer_students(parts, data.train_fraction, data.seed)
    return splits.scored_as_pykt(parts) if data.scoring == "pykt" else parts


def recorded_split(
    log: Log, data: DataSettings, recorded: Mapping[str, Any]
) -> splits.Split | None:
    """A run's split of its own answers, unless `log` has them with other times or no test file."""
    if recorded["own_test"] and log.test_from is None:
        return None
    if data.split == "time" and "time" not in log.extras:
        return None
    if "split_checksum" not in recorded:  # a run of 0.1, which did not follow a log's own folds
        log = replace(log, extras={name: x for name, x in log.extras.items() if name != "fold"})
    parts = split(log, data)
    found = _split_checksum(log, parts)
    is_same = (
        _sizes(log, parts) == recorded["split"] and recorded.get("split_checksum", found) == found
    )
    return parts if is_same else None


def record(log: Log, parts: splits.Split, data: DataSettings) -> dict[str, Any]:
    """What a run keeps of its data: checksums and counts, and no ids."""
    found = {}
    for key, path in _paths(data.loader.arguments).items():
        found[key] = {"path": str(path.absolute()), "sha256": _file_checksum(Stamp.of(path))}
    name = data.name
    if "path" in data.loader.arguments:
        name = Path(str(data.loader.arguments["path"] or log.reports[0].source)).absolute().stem
    return {
        "name": name,
        "checksum": log.checksum,
        "details_checksum": details_checksum(log),
        "split_checksum": _split_checksum(log, parts),
        "files": found,
        "own_test": log.test_from is not None,
        **counts(log),
        "split": _sizes(log, parts),
    }


def details_checksum(log: Log) -> str:
    """Identifies what `Log.checksum` leaves out: times, other columns, vectors and test answers."""
    digest = hashlib.sha256()
    students = Part.of(log)[log.by_id]
    for name, values in sorted(log.extras.items()):
        digest.update(name.encode())
        for chunk in students.chunks(4_000_000):
            own = values[chunk.answers()]
            if isinstance(own, pd.Categorical):
                own = pd.util.hash_array(own)
            digest.update(own.tobytes())
    for name, vectors in sorted(log.item_vectors.items()):
        digest.update(json.dumps([name, vectors.items]).encode() + vectors.values.tobytes())
    if log.test_from is not None:
        digest.update((log.test_from[log.by_id] - students.start).tobytes())
    return digest.hexdigest()


def answers_by_part(log: Log, parts: splits.Split) -> dict[str, np.ndarray]:
    """How many of each student's answers train, validate and test: [students] each."""
    found = {}
    for name, part in _named(parts).items():
        sizes = np.bincount(log.student_of(part.start), part.sizes, len(log.students))
        found[name] = sizes.astype(np.int64)
    return found


def _split_checksum(log: Log, parts: splits.Split) -> str:
    sizes = np.array(list(answers_by_part(log, parts).values()))
    return hashlib.sha256(sizes[:, log.by_id].tobytes()).hexdigest()


def _named(parts: splits.Split) -> dict[str, Part]:
    return {"train": parts.train, "val": parts.val, "test": parts.test}


def _sizes(log: Log, parts: splits.Split) -> dict[str, dict[str, int]]:
    return {
        name: {"students": int(np.count_nonzero(answers)), "answers": int(answers.sum())}
        for name, answers in answers_by_part(log, parts).items()
    }


def _paths(arguments: Mapping[str, Any]) -> dict[str, Path]:
    return {key: Path(str(arguments[key])).expanduser() for key in PATHS if arguments.get(key)}


@lru_cache(16)
def _file_checksum(stamp: Stamp) -> str | None:
    path = Path(stamp.path)
    return checksum(path) if path.is_file() else None
