"""Atomic writes: a file is whole, or as it was before. `outputs` says which may be replaced."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deepirt.errors import DeepIRTError

_SCRATCH = re.compile(r"\.\d+\.partial\..+")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusals, such as a full disk, into a short error about `path`."""
    try:
        yield
    except OSError as error:
        raise DeepIRTError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place; what was written earlier is whole."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` only if the block finishes."""
    scratch = path.with_name(f".{os.getpid()}.partial.{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def remove_scratch(folder: Path) -> None:
    """Deletes what killed writes left behind. The caller must be the folder's only writer."""
    for path in folder.iterdir():
        if _SCRATCH.fullmatch(path.name):
            path.unlink()


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def prepend(path: Path, start: bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as new, path.open("rb") as old:
        new.write(start)
        shutil.copyfileobj(old, new)
