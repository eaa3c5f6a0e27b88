"""Large logs, parsed once and then mapped from disk, so that processes share their pages."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from numpy import ndarray
from platformdirs import user_cache_path

from deepirt.data.log import ItemVectors, Log, Question, Report

MIN_BYTES = 32 << 20  # a smaller file is parsed in a moment
KEPT = 4  # logs; the least recently used goes
_NAME_LENGTH = 32
_ARRAYS = ("offsets", "question", "correct", "row", "test_from")
_PARSING_CODE = ("readers/**/*.py", "log.py", "own_files.py", "cache.py")


def folder() -> Path:
    named = os.environ.get("DEEPIRT_CACHE")
    root = Path(named).expanduser() if named else user_cache_path("deepirt")
    return root / "parsed-logs"


@cache
def code_checksum() -> str:
    """Changes with the code that parses, so that no entry outlives a mended reader."""
    digest = hashlib.sha256()
    for pattern in _PARSING_CODE:
        for file in sorted(Path(__file__).parent.glob(pattern)):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def cached(key: Any, parse: Callable[[], Log]) -> Log:
    """The log stored under `key`. A cache that cannot be written or read only costs the parsing."""
    name = hashlib.sha256(json.dumps([code_checksum(), key]).encode()).hexdigest()
    entry = folder() / name[:_NAME_LENGTH]
    lock = FileLock(folder() / "lock")
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()  # so that of several workers, one parses
    except OSError:
        return parse()
    try:
        with suppress(OSError, EOFError, ValueError, LookupError, TypeError):
            return _open(entry)
        log = parse()
        _make_room(entry)
        try:
            _write(entry, log)
            return _open(entry)
        except OSError:
            shutil.rmtree(entry, ignore_errors=True)
            return log
    finally:
        lock.release()


def _make_room(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    entries = folder().glob("[0-9a-f]" * _NAME_LENGTH)
    newest_first = sorted(entries, key=os.path.getmtime, reverse=True)
    for old in newest_first[KEPT - 1 :]:
        shutil.rmtree(old, ignore_errors=True)


def _write(entry: Path, log: Log) -> None:
    """Extras and vectors are filed by number, because their names are the user's own text."""
    entry.mkdir()
    arrays = [name for name in _ARRAYS if getattr(log, name) is not None]
    for name in arrays:
        np.save(entry / name, getattr(log, name), allow_pickle=False)
    labels = {}
    for number, (name, values) in enumerate(log.extras.items()):
        is_text = isinstance(values, pd.Categorical)
        labels[name] = values.categories.tolist() if is_text else None
        np.save(entry / f"extra-{number}", values.codes if is_text else values, allow_pickle=False)
    for number, vectors in enumerate(log.item_vectors.values()):
        np.save(entry / f"vectors-{number}", vectors.values, allow_pickle=False)
    about = {
        "students": log.students,
        "questions": log.questions,
        "attrs": {name: getattr(log, name) for name in Log.ATTRS},
        "reports": [asdict(report) for report in log.reports],
        "checksum": log.checksum,
        "arrays": arrays,
        "extras": labels,
        "vectors": {name: vectors.items for name, vectors in log.item_vectors.items()},
    }
    (entry / "log.json").write_text(json.dumps(about))  # last: without it, the entry does not open


def _open(entry: Path) -> Log:
    about = json.loads((entry / "log.json").read_bytes())

    def mapped(name: str) -> ndarray:
        return np.asarray(np.load(entry / f"{name}.npy", mmap_mode="r"))

    extras = {}
    for number, (name, labels) in enumerate(about["extras"].items()):
        values = mapped(f"extra-{number}")
        extras[name] = values if labels is None else pd.Categorical.from_codes(values, labels)
    item_vectors = {}
    for number, (name, items) in enumerate(about["vectors"].items()):
        item_vectors[name] = ItemVectors(items, mapped(f"vectors-{number}"))
    arrays: dict[str, Any] = {name: mapped(name) for name in about["arrays"]}
    log = Log(
        students=about["students"],
        questions=[Question(item, tuple(skills)) for item, skills in about["questions"]],
        reports=[Report(**report) for report in about["reports"]],
        extras=extras,
        item_vectors=item_vectors,
        **arrays,
        **about["attrs"],
    )
    vars(log)["checksum"] = about["checksum"]  # where its cached property keeps it
    entry.touch()
    return log
