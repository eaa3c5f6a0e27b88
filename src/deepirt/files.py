"""Atomic writes: a file is whole, or as it was before."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deepirt.errors import DeepIRTError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` only if the block finishes."""
    scratch = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise DeepIRTError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place; what was written earlier is whole."
        ) from error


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
