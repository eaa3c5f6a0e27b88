"""Every use of Numba's private interfaces.

They may change in any minor release, which is why pyproject.toml caps Numba at the last one that
was checked. Before raising the cap, run tests/ops/test_cache.py and tests/ops/test_launch.py.
"""

import hashlib
import logging
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.caching import NullCache
from numba.core.callconv import excinfo_ptr_t
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_STATUS_CODE = ir.IntType(32)


def keep_in(folder: Path, compiled: Any) -> None:
    """Makes a compiled function keep its machine code in `folder`. No other function is changed."""
    if hasattr(compiled, "py_func"):  # under NUMBA_DISABLE_JIT it is still plain Python
        compiled._cache = _Cache(folder, compiled.py_func.__qualname__)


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


def once_for_types(build: Callable[[Any], Any]) -> Callable[[tuple[Any, ...]], Any]:
    """A function of a tuple of arguments, which returns `build(its Numba type)`, built once."""
    built: dict[bytes, Any] = {}

    def find(args: tuple[Any, ...]) -> Any:
        key = compute_fingerprint(args)  # Numba's own key for types, far quicker than `typeof`
        if key not in built:
            built[key] = build(typeof(args))
        return built[key]

    return find


def entry_point(compiled: Any, *kinds: Any) -> Callable[..., Any]:
    """A compiled function for exactly these types, which it does not look at again."""
    return compiled.compile(kinds)


def address_of(compiled: Any, *kinds: Any) -> int:
    """Where a compiled function's machine code for these types lies."""
    compiled.compile(kinds)
    code = compiled.overloads[kinds]
    return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


@intrinsic
def pointer_to(_: Any, value_type: Any) -> Any:
    """pointer_to(value): its place on the stack, which lasts until the caller returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = cgutils.alloca_once(builder, context.get_data_type(value_type))
        context.pack_value(builder, value_type, args[0], place)
        return place

    return types.CPointer(value_type)(value_type), generate


@intrinsic
def call_at(_: Any, address: Any, thread: Any, threads: Any, pointer: Any) -> Any:
    """call_at(address, thread, threads, pointer): runs f(thread, threads, *tuple at the pointer).

    Whatever happens, it returns an outcome for `raise_if_failed`: a status and an exception.
    """
    kinds = (types.int64, types.int64, *pointer.dtype)
    outcome = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.void, kinds)
        callee = builder.inttoptr(args[0], function_type.as_pointer())
        rest = context.unpack_value(builder, pointer.dtype, args[3])
        values = [args[1], args[2], *cgutils.unpack_tuple(builder, rest)]
        status, _ = convention.call_function(builder, callee, types.void, kinds, values)
        code = builder.sext(status.code, _WORD)
        exception = builder.ptrtoint(status.excinfoptr, _WORD)
        return context.make_tuple(builder, outcome, [code, exception])

    return outcome(types.int64, types.int64, types.int64, pointer), generate


@intrinsic
def raise_if_failed(_: Any, code: Any, exception: Any) -> Any:
    """raise_if_failed(*outcome): raises here what `call_at` met, perhaps on another thread."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        own_code = builder.trunc(args[0], _STATUS_CODE)
        own_exception = builder.inttoptr(args[1], excinfo_ptr_t)
        status = convention._get_return_status(builder, own_code, own_exception)
        with builder.if_then(status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate
