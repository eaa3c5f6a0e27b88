"""The decorator that compiles every Numba kernel in the package, and keeps the result on disk."""

from collections.abc import Callable
from typing import Any

import numba

from deepirt.kernels.folders import folder_for
from deepirt.kernels.linking import Kernel
from deepirt.kernels.private import keep_in

# "contract" fuses multiply and add. Full fastmath would assume away the NaNs that stop a run.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles `function` at its first call with each set of argument types."""
    return compile_as(function, function)


def compile_as(owner: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """As `kernel`, for a `function` that is made for its `owner`, and is kept under that name."""
    if numba.config.DISABLE_JIT:
        return function
    compiled = Kernel(function, _OPTIONS)
    folder = folder_for(owner.__module__, owner.__code__.co_filename)
    if folder is not None:
        keep_in(folder, compiled, f"{owner.__qualname__} {function.__qualname__}")
    return compiled
