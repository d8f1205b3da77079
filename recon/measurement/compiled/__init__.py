"""How every kernel is compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_REORDER = {"contract", "reassoc", "nsz", "arcp"}  # lets sums vectorise, and keeps NaN and infinity


class _Cache(FunctionCache):
    """Numba's own imports its whole compiler, and SciPy, before it loads anything. Compiled code needs only the runtime."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Unbuilt(JITCodeLibrary):
    """A helper's code, kept only to be linked into kernels. They optimise and build it, and doing that twice only adds to the wait."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy
        for function in self.get_defined_functions():
            function.linkage = "available_externally"  # LLVM emits no machine code for these
        super()._finalize_final_module()


class _HelperCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    compiled: Any = numba.njit(**_OPTIONS, fastmath=_REORDER)(function)
    with suppress(RuntimeError):  # with no folder to write to, not even the user's, each run compiles
        compiled._cache = _Cache(function)
    return cast(Callable[..., Any], compiled)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. It may not allocate, and so pays for no reference counts."""
    return numba.njit(
        **_OPTIONS, fastmath=_REORDER, _nrt=False, no_cpython_wrapper=True, pipeline_class=_HelperCompiler
    )(function)


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a kernel isn't in the cache."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].__module__.startswith(("recon.", "camera_sim.")):
            self.said = True
            logging.getLogger("fewphoton").warning("Compiling kernels. They are cached, so only this run waits.")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
# Once it has freed a block this large, glibc keeps smaller ones for reuse, and so spares each array its page faults.
np.empty(2**25 - 2**16, np.uint8)
