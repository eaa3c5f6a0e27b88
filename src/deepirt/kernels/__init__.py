"""The decorator that compiles every Numba kernel in the package, and keeps the result on disk."""

from collections.abc import Callable
from typing import Any

import numba

from deepirt.kernels.folders import folder_for
from deepirt.kernels.private import keep_in


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles `function` at its first call with each set of argument types."""
    # "contract" fuses multiply and add. Full fastmath would assume away the NaNs that stop a run.
    return compile_with(function, error_model="numpy", fastmath={"contract"})


def compile_with(function: Callable[..., Any], **options: Any) -> Any:
    """As `kernel`, with other `options` for `numba.njit`."""
    compiled = numba.njit(nogil=True, **options)(function)
    folder = folder_for(function.__module__, function.__code__.co_filename)
    if folder is not None:
        keep_in(folder, compiled)
    return compiled
