"""Numba compilation of kernels, cached on disk."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from fewpoint.core.parallel import get_thread_count
from fewpoint.core.precompilation import start_precompilation

_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "nnan"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


class _KernelCache(FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load without refreshing the compiler's registries, which takes 0.3 s and serves only a compilation."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            result = self._load_overload(signature, target_context)
            # Processes that save different signatures at the same moment can choose the same file name.
            return result if result and result.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, result: Any) -> None:
        """A full disk costs a compilation in the next run, instead of aborting this one."""
        with suppress(OSError):
            super().save_overload(signature, result)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` at its first call, without the GIL, and cache the machine code."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable, as in some containers
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def inline_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels of the same file may call, since the cache tracks no other file."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


def _make_float32_intrinsic(llvm_name: str) -> Any:
    """LLVM compiles `a[i] = min(a[i], b)` to a masked store, which is very slow on AMD cores. These avoid it."""

    def generate_call(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        float_type = arguments[0].type
        function_type = ir.FunctionType(float_type, [float_type, float_type])
        function = builder.module.declare_intrinsic(llvm_name, [float_type], function_type)
        return builder.call(function, arguments, fastmath=("nnan", "nsz"))

    return intrinsic(lambda context, left, right: (numba.float32(numba.float32, numba.float32), generate_call))


min_float32 = _make_float32_intrinsic("llvm.minnum")
max_float32 = _make_float32_intrinsic("llvm.maxnum")


class _CompilationNotice(event.Listener):
    was_logged = False

    def on_start(self, _: event.Event) -> None:
        if not self.was_logged:
            self.was_logged = True
            logging.getLogger(__name__).info("Compiling for this machine. This happens once, and takes some seconds.")
            start_precompilation(get_thread_count() - 1)

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
