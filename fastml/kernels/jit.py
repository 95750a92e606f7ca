"""How every Numba function is compiled: on first use, without the GIL, and cached on disk.

Kernels work in arrays that the caller owns, so they are built without Numba's reference counting,
whose atomic operations would make threads fight over every array that they slice.
"""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.compiler_lock import global_compiler_lock

from fastml.kernels.cache import KernelFiles, digest_of_sources

if config.DISABLE_JIT:
    raise ImportError(
        "NUMBA_DISABLE_JIT is set, but fastml's kernels use vector instructions and native calls "
        "that exist only in compiled code. Unset it, or set it to 0."
    )

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}

digest_of_sources()  # now, since the files may change while this process runs the old code

# A fork waits for any compilation, or the child would inherit a lock that nobody releases.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    compiled = njit(nogil=True, **_OPTIONS)(function)
    compiled.compile = _without_collections()(compiled.compile)
    # With no folder to write to, Numba raises; each process then compiles for itself.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
        disk, name = compiled._cache, f"{function.__module__}.{function.__name__}"
        disk._cache_file = KernelFiles(disk.cache_path, name)
        disk.save_overload = _if_the_disk_allows()(disk.save_overload)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that becomes part of them."""
    return njit(**INLINED)(function)


def summing(function: Callable[..., Any]) -> Any:
    """As `helper`, but its sums may be taken in any order, and so in vectors."""
    return njit(fastmath={"reassoc", "contract"}, **INLINED)(function)


def fragment(function: Callable[..., Any]) -> Any:
    """As `helper`, but pasted into its caller before compilation rather than after.

    A helper's machine code is generated once for itself and once for each caller above it, so a
    long function that a kernel calls once compiles sooner as a fragment. Only a helper drops the
    branches that an argument of None rules out.
    """
    return njit(inline="always", **INLINED)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that one compilation serves writable and read-only input."""
    view = array.view()
    view.setflags(write=False)
    return view


@contextmanager
def _without_collections() -> Iterator[None]:
    """Numba's many small objects set off full garbage collections: a tenth of a compilation."""
    with global_compiler_lock:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


@contextmanager
def _if_the_disk_allows() -> Iterator[None]:
    with suppress(OSError):
        yield
