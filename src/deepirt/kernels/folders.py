"""Chooses the folder that holds a module's compiled kernels.

Numba's own cache watches the date of one file, though a kernel holds the code of all that it
calls. Here a folder is named for the content of the module and of all that it imports from this
package. So an edit or an upgrade leaves nothing stale, and installs with equal sources share it.
"""

import hashlib
import re
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numba
import numpy as np
from platformdirs import user_cache_path

KEPT = 16  # folders for each module; the least recently used go first
SOURCE_ROOT = Path(__file__).parents[2]
STARTED = time.time()

# Parsing would add 0.1 s to every start. The linter keeps the package's imports absolute.
_FROM_IMPORT = re.compile(r"^ *from (deepirt[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PLAIN_IMPORT = re.compile(r"^ *import (deepirt[\w.]*)", re.MULTILINE)


class Source(NamedTuple):
    digest: str
    imports: list[Path]  # the package's files that it names
    edited: bool  # since this process began, so that the code in memory may be another


def cache_root() -> Path:
    if numba.config.CACHE_DIR:  # the user's NUMBA_CACHE_DIR
        return Path(numba.config.CACHE_DIR, "deepirt").absolute()
    return user_cache_path("deepirt") / "kernels"


@cache
def folder_for(module: str, file: str) -> Path | None:
    """Where the kernels of `module`, defined in `file`, are kept. None if they cannot be."""
    try:
        sources = [_read(path) for path in dependencies(Path(file))]
    except OSError:  # as for a function typed at a prompt
        return None
    if any(source.edited for source in sources):
        return None
    versions = [sys.version, numba.__version__, llvmlite.__version__, np.__version__]
    digests = sorted(source.digest for source in sources)
    name = hashlib.sha256(repr([versions, digests]).encode()).hexdigest()[:16]
    folder = cache_root() / module / name
    with suppress(OSError):  # a read-only cache can still be read
        _mark_used(folder)
    return folder


def dependencies(file: Path) -> set[Path]:
    """The file, and every file of this package that it imports, directly or not."""
    found = {file}
    waiting = [file]
    while waiting:
        new = set(_read(waiting.pop()).imports) - found
        found |= new
        waiting += new
    return found


@cache
def _read(file: Path) -> Source:
    text = file.read_text(encoding="utf-8")
    modules = _PLAIN_IMPORT.findall(text)
    for module, names in _FROM_IMPORT.findall(text):
        modules.append(module)
        modules += [f"{module}.{name}" for name in re.findall(r"\b[a-z_]\w*", names)]
    return Source(
        digest=hashlib.sha256(text.encode()).hexdigest(),
        imports=[path for path in map(_file_of, modules) if path is not None],
        edited=STARTED < file.stat().st_mtime <= time.time(),
    )


@cache
def _file_of(module: str) -> Path | None:
    """None where the name is of something inside a module."""
    stem = SOURCE_ROOT.joinpath(*module.split("."))
    for path in stem / "__init__.py", stem.with_suffix(".py"):
        if path.is_file():
            return path
    return None


def _mark_used(folder: Path) -> None:
    if folder.is_dir():
        folder.touch()
        return
    folder.mkdir(parents=True, exist_ok=True)
    versions = sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)
    for old in versions[:-KEPT]:
        shutil.rmtree(old, ignore_errors=True)
