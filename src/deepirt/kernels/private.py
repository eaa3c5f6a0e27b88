"""Keeps compiled kernels on disk. This, `linking` and `pool` use Numba's private interfaces.

Those may change in any minor release, which is why pyproject.toml caps Numba at the last one that
was checked. Before raising the cap, run tests/ops/test_cache.py and tests/ops/test_launch.py.
"""

import hashlib
import logging
import pickle
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps


def keep_in(folder: Path, compiled: Any, name: str) -> None:
    """Makes a compiled function keep its machine code in `folder`. No other function is changed."""
    compiled._cache = _Cache(folder, name)


class _Cache(NullCache):
    """One file for each function, signature and CPU, so that processes share no index."""

    def __init__(self, folder: Path, function: str) -> None:
        self.folder = folder
        self.function = function

    @property
    def cache_path(self) -> str:
        return str(self.folder)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        file = self._file(signature, context.codegen())
        try:
            saved_signature, code = pickle.loads(file.read_bytes())
        except Exception:  # absent, cut short, or naming a class that has moved: compile again
            return None
        if saved_signature != signature:  # a class of the same name, such as one from a script
            return None
        return CompileResult._rebuild(context, *code)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        file = self._file(signature, result.codegen)
        draft = file.with_suffix(f".{uuid.uuid4().hex[:8]}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(dumps((signature, result._reduce())))
            draft.replace(file)
        except OSError as error:
            _warn_once(self.folder.parents[1], error.strerror)
            with suppress(OSError):
                draft.unlink()

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = repr([self.function, _describe(signature), codegen.magic_tuple()])
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"


def _describe(kind: Any) -> Any:
    """A type's name, with what it leaves out: a named tuple's home and the order of its fields."""
    if isinstance(kind, types.BaseNamedTuple):
        return [kind.instance_class.__module__, str(kind), kind.fields, _describe(tuple(kind))]
    if isinstance(kind, tuple | types.BaseTuple):
        return [type(kind).__name__, *map(_describe, kind)]
    return str(kind)


@cache
def _warn_once(root: Path, cause: str | None) -> None:
    logging.getLogger("deepirt").warning(
        f"Compiled kernels cannot be kept in {root} ({cause}), so each start compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to."
    )
