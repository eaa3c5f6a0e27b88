"""Large logs, parsed once and then mapped from disk, so that processes share their pages."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from platformdirs import user_cache_path

from deepirt.data.log import Log, Question, Report

MIN_BYTES = 32 << 20  # a smaller file is parsed in a moment
KEPT = 4  # logs; the least recently used goes
_ARRAYS = ("offsets", "question", "correct", "row", "test_from")


def folder() -> Path:
    named = os.environ.get("DEEPIRT_CACHE")
    return (Path(named).expanduser() if named else user_cache_path("deepirt")) / "parsed-logs"


def cached(key: Any, parse: Callable[[], Log]) -> Log:
    """A cache that cannot be written or read only costs the parsing."""
    name = hashlib.sha256(json.dumps([version("deepirt"), key]).encode()).hexdigest()[:32]
    entry, lock = folder() / name, FileLock(folder() / "lock")
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()  # so that of several workers, one parses
    except OSError:
        return parse()
    try:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return _open(entry)
        log = parse()
        entries = sorted(folder().glob("[0-9a-f]" * 32), key=os.path.getmtime, reverse=True)
        for old in entry, *entries[KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
        try:
            _write(entry, log)
            return _open(entry)
        except OSError:
            shutil.rmtree(entry, ignore_errors=True)
            return log
    finally:
        lock.release()


def _write(entry: Path, log: Log) -> None:
    entry.mkdir()
    labels = {
        k: x.categories.tolist() for k, x in log.extras.items() if isinstance(x, pd.Categorical)
    }
    arrays = {name: getattr(log, name) for name in _ARRAYS if getattr(log, name) is not None}
    for name, values in (arrays | log.extras).items():
        np.save(entry / name, values.codes if name in labels else values, allow_pickle=False)
    about = {name: getattr(log, name) for name in ("students", "questions", *Log.ATTRS)}
    about |= {"reports": list(map(asdict, log.reports)), "checksum": log.checksum}
    about |= {"arrays": list(arrays), "extras": list(log.extras), "labels": labels}
    (entry / "log.json").write_text(json.dumps(about))  # last: without it, the entry does not open


def _open(entry: Path) -> Log:
    about = json.loads((entry / "log.json").read_bytes())
    arrays, extras = (
        {
            name: np.asarray(np.load(entry / f"{name}.npy", mmap_mode="r"))
            for name in about.pop(kind)
        }
        for kind in ("arrays", "extras")
    )
    for name, labels in about.pop("labels").items():
        extras[name] = pd.Categorical.from_codes(extras[name], labels)
    about["questions"] = [Question(item, tuple(skills)) for item, skills in about["questions"]]
    about["reports"], checksum = (
        [Report(**report) for report in about["reports"]],
        about.pop("checksum"),
    )
    log = Log(**about | arrays, extras=extras)
    vars(log)["checksum"] = checksum  # where its cached property keeps it
    entry.touch()
    return log
