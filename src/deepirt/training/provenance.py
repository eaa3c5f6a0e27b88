"""What trained a run: the versions of its libraries, and the commit of its code."""

import inspect
import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import deepirt

_LIBRARIES = ("torch", "pytorch-lightning", "numba", "numpy", "pandas", "scipy")


def of(cls: type) -> dict[str, Any]:
    """`commit` is deepirt's and `model_commit` the model's, each where git tracks its file."""
    return {
        "versions": dict(_versions()),
        "commit": _commit(_file_of(deepirt)),
        "model_commit": _commit(_file_of(cls)),
    }


@cache
def _versions() -> dict[str, str]:
    own = {"deepirt": deepirt.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def _file_of(defined: Any) -> Path | None:
    try:
        return Path(inspect.getfile(defined))
    except (OSError, TypeError):  # a class that was typed in
        return None


@cache
def _commit(path: Path | None) -> str | None:
    """Ends in "-dirty" if tracked files differ from it."""
    if path is None:
        return None
    try:
        _git(path.parent, "ls-files", "--error-unmatch", path.name)
        return _git(path.parent, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    except (OSError, subprocess.SubprocessError):  # no git, or no repository
        return None


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10)
    return done.stdout.strip()
