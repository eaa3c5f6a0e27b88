"""Turns a kernel and all that it calls into machine code once, as a whole.

Left to itself, Numba optimizes each function, wraps it for Python and generates its machine code,
and then does so again inside each caller, and inside each caller's caller. That is over half of a
first run. Like `private`, this rests on Numba's private interfaces.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

_WRAPPER = "_ZN7cpython"  # how the name of a function's wrapper for Python starts
_ENVIRONMENT = "_ZN08NumbaEnv"


class Kernel(CPUDispatcher):
    """Compiled code for Python to call. Other kernels call its `inner`, which has no wrapper."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = options | {"nopython": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options | {"nogil": True})
        self.inner = _Inner(function, targetoptions=options | {"no_cpython_wrapper": True})

    @property
    def _numba_type_(self) -> Any:
        return self.inner._numba_type_

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _linked_once(self.targetctx):
            return super().compile(signature)


class _Inner(CPUDispatcher):
    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Numba would compile it again for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, args)), keywords)


@contextmanager
def _linked_once(context: Any) -> Iterator[None]:
    """Holds for Numba's own functions too, such as `np.zeros`, while a kernel calls for them."""
    context.refresh()  # Numba's runtime is built at the first of these, in the ordinary way
    codegen = context.codegen()
    before = codegen._library_class
    codegen._library_class = _Library
    try:
        yield
    finally:
        codegen._library_class = before


class _Library(JITCodeLibrary):
    """One function's code. Unless Python can call it, it stays as LLVM's, for callers to link."""

    def _optimize_functions(self, module: Any) -> None:
        """Only what lets Numba drop its reference counts."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def _is_for_python(self) -> bool:
        return any(function.name.startswith(_WRAPPER) for function in self._final_module.functions)

    def _optimize_final_module(self) -> None:
        if not self._is_for_python():
            return
        for function in self._final_module.functions:
            if not function.is_declaration and not function.name.startswith(_WRAPPER):
                function.linkage = "internal"  # so that none is left over once it is inlined
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = False  # which doubles the code, and gains nothing on these loops
        tuning.slp_vectorization = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._shared_module is not None or self._is_for_python():  # the first, if from disk
            super()._finalize_final_module()
            return
        self._finalize_dynamic_globals()
        self._finalized = True
        # Numba still wants a cell in memory for the function's environment.
        engine = self._codegen._engine
        for variable in self._final_module.global_variables:
            name = variable.name
            if name.startswith(_ENVIRONMENT) and not engine.is_symbol_defined(name):
                engine.add_module(binding.parse_assembly(f'@"{name}" = common global ptr null'))
