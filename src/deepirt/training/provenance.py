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


@cache
def of(cls: Any) -> dict[str, Any]:
    """`commit` is deepirt's and `model_commit` the model's, each where git tracks its file."""
    versions = {"deepirt": deepirt.__version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    return {"versions": versions, "commit": _commit(deepirt), "model_commit": _commit(cls)}


def _commit(defined: Any) -> str | None:
    """Ends in "-dirty" if tracked files differ from it."""
    try:
        path = Path(inspect.getfile(defined))
        _git(path.parent, "ls-files", "--error-unmatch", path.name)
        return _git(path.parent, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    except (OSError, TypeError, subprocess.SubprocessError):  # no file, no git or no repository
        return None


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10)
    return done.stdout.strip()
