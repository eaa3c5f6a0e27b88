"""From the `data` settings to a log and its split."""

import inspect
import json
import pkgutil
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from deepirt.data import cache, splits
from deepirt.data.log import Log
from deepirt.data.readers import OPTIONS
from deepirt.data.summary import counts
from deepirt.data.vocabulary import TAGS
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.files import checksum

_PATHS = ("path", "test_path", "q_matrix", "item_table")
_BUILT_IN = [
    f"deepirt.data.{f}" for f in ("catalog.load", "simulate.simulate", "simulate.simulate_bkt")
]
_BESIDE = ("questions.csv", "contents/questions.csv", "q_mat.npz")  # some formats read these too
_HELD = 5_000_000  # answers in the recent logs, beyond the latest
_recent: dict[str, Log] = {}  # the jobs of a sweep parse their file once


def check(data: dict[str, Any]) -> None:
    check_count("data.fold", data["fold"], 0, splits.FOLDS - 1)
    check_count("data.seed", data["seed"], 0)
    check_count("data.batch_size", data["batch_size"])
    check_count("data.window", data["window"])
    check_choice("data.split", data["split"], ["student", "time"])
    check_choice("data.tag", data["tag"], ["auto", *TAGS])
    if data["test_fraction"] is not None:
        check_number("data.test_fraction", data["test_fraction"], below=1)
    if data["split"] == "time" and data["fold"]:
        raise DeepIRTError("A split by time has one validation period. Leave data.fold at 0.")
    if data["split"] != "time" and data["cut"] is not None:
        raise DeepIRTError("data.cut applies to a split by time. Add data.split=time.")


def load(data: dict[str, Any], **answers: Any) -> Log:
    """Calls `data._target_` with the settings it takes. `answers` may replace its paths."""
    function = pkgutil.resolve_name(data["_target_"])
    names = set(inspect.signature(function).parameters)
    names |= set(OPTIONS) if "options" in names else set()
    given = {name: value for name, value in data.items() if name in names}
    paths = {name: Path(str(given[name])).expanduser() for name in _PATHS if given.get(name)}
    if answers:
        return function(**given | paths | answers)
    beside = [path.parent / name for path in paths.values() for name in _BESIDE]
    stamps = [_stamp(path) for path in (*paths.values(), *beside)]
    if (key := json.dumps([data["_target_"], given, stamps])) not in _recent:
        while sum(map(len, _recent.values())) > _HELD:
            del _recent[next(iter(_recent))]
        parse = partial(function, **given | paths)
        large = sum(size for _, size, _ in stamps) >= cache.MIN_BYTES
        _recent[key] = cache.cached(key, parse) if large else parse()
    return _recent[key]


def _stamp(path: Path) -> tuple[str, int, int]:
    """Changes when a file, or a file in a folder, does."""
    found = path.rglob("*.csv") if path.is_dir() else [path] * path.exists()
    stats = [file.stat() for file in found]
    changed = sum(s.st_mtime_ns + s.st_ctime_ns for s in stats)  # a copy can keep the first
    return str(path.resolve()), sum(s.st_size for s in stats), changed


@lru_cache(16)
def _checksum(name: str, *stamp: int) -> str | None:
    return checksum(Path(name)) if Path(name).is_file() else None


def reload(data: dict[str, Any], record: dict[str, Any]) -> Log:
    """The log that a run was trained on, from where it was then."""
    from_files = data.get("_target_") == "deepirt.data.own_files.load"
    built_in = (
        data.get("_target_") in _BUILT_IN
    )  # a name in a run's files must not run just anything
    if not (built_in or (from_files and "path" in record["files"])):
        raise DeepIRTError("This model does not know a file of its own. Name the log to use.")
    log = load(data | {key: file["path"] for key, file in record["files"].items()})
    if log.checksum != record["checksum"]:
        raise DeepIRTError(
            f"{log.reports[0].source} has changed since training. Name it as FILE to use it anyway."
        )
    return log


def split(log: Log, data: dict[str, Any]) -> splits.Split:
    fraction = data["test_fraction"] or 0
    return splits.split(log, data["split"], fraction, data["fold"], data["seed"], data["cut"])


def record(log: Log, parts: splits.Split, data: dict[str, Any]) -> dict[str, Any]:
    """What a run keeps of its data: checksums and counts, and no ids."""
    paths = {key: Path(str(data[key])).expanduser().absolute() for key in _PATHS if data.get(key)}
    return {
        "name": Path(log.reports[0].source).stem if "path" in data else data["name"],
        "checksum": log.checksum,
        "files": {
            key: {"path": str(path), "sha256": _checksum(*_stamp(path))}
            for key, path in paths.items()
        },
        "own_test": log.test_from is not None,
        **counts(log),
        "split": {
            name: {"students": len(part), "answers": part.size}
            for name, part in (("train", parts.train), ("val", parts.val), ("test", parts.test))
        },
    }
