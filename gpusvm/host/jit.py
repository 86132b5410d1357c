"""How loops are compiled: serial, without the GIL, cached where a folder is writable."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import njit, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from gpusvm.host.loop_cache import LoopCache

# No fastmath: sums keep their written order, so results do not depend on how work is split.
# No runtime (`_nrt`): loops allocate nothing, and counting references to their arrays would cost
# atomic operations in every call and a third of the time to compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def brief(function: Callable[..., Any]) -> Any:
    """As `compiled`, but keeping the GIL: handing that over would take longer than the loop."""
    return compiled(function, nogil=False)


def compiled(function: Callable[..., Any], nogil: bool = True) -> Any:
    """Compile a loop that Python calls."""
    loop = njit(**_OPTIONS | {"nogil": nogil})(function)
    loop._cache = LoopCache(function)
    loop.compile = _collector_paused()(loop.compile)
    return loop


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling or loading a loop makes so many objects that collecting would add a quarter."""
    with global_compiler_lock:  # Which Numba is about to take in any case.
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


def subroutine(function: Callable[..., Any]) -> Any:
    """Let loops call a function. It is inlined, and cached with them."""
    # Unlike `njit`, this is not compiled again for each constant that it is called with.
    return register_jitable(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@intrinsic
def keep_compact(_: Any) -> Any:
    """Have LLVM unroll and vectorise nothing further in the calling function.

    It would try again at each level of inlining, which doubles its part of compiling.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.none(), emit


def read_only(array: Any) -> Any:
    """A read-only view of a host array; a device array as it is.

    Numba compiles a loop again for arrays that differ in being writable. Users' data may be
    either, so loops always get it read-only.
    """
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array
