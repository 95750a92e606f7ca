"""Makes the C function that the engine calls for each row from a user's loss.

The user's code may allocate and raise, so unlike a kernel it keeps Numba's reference counting, and
its indices are checked.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import carray, cfunc, from_dtype, njit, types
from numba.core.errors import NumbaError

import fastml.kernels.jit  # noqa: F401  (it makes a fork wait for the compiler)


class CompiledLoss:
    """`address` is that of `double f(const real* z, const real* y, real* g, ptrdiff_t width)`.

    C cannot pass an exception on. So the function returns NaN, and `explain` finds out why.
    """

    def __init__(self, function: Callable, dtype: np.dtype) -> None:
        real = from_dtype(dtype)
        given, pointer = types.Array(real, 1, "C", readonly=True), types.CPointer(real)
        signature = types.float64(given, given, real[::1])
        try:
            self._row = row = njit(signature, boundscheck=True, error_model="numpy")(function)
        except (NumbaError, TypeError) as error:
            raise TypeError(
                f"Numba cannot compile the CustomLoss {function.__name__}. It must take (output, "
                "target, gradient), write only to gradient, return a number, and call only math, "
                f"NumPy and functions under @numba.njit. Numba says: {error}"
            ) from error

        @cfunc(types.float64(pointer, pointer, pointer, types.intp))
        def for_c(z: Any, y: Any, g: Any, width: int) -> float:
            gradient = carray(g, width)
            for j in range(width):
                gradient[j] = 0
            try:
                return row(carray(z, width), carray(y, width), gradient)
            except Exception:
                return math.nan

        self._for_c, self.address = for_c, for_c.address

    def explain(self, output: np.ndarray, target: np.ndarray) -> None:
        """Raise what went wrong on this row, unless the network had diverged before it."""
        if not np.abs(output).max() < np.finfo(output.dtype).max ** 0.25:
            return
        gradient, row = np.zeros_like(output), f"the output {output} and the target {target}"
        try:
            loss = self._row(output, target, gradient)
        except Exception as error:
            error.add_note(f"The CustomLoss raised this on {row}.")
            raise
        raise FloatingPointError(
            f"The CustomLoss gave {loss}, with the gradient {gradient}, on {row}. Make it finite "
            "for any output, or if the fit has diverged, use a smaller step size."
        )


@lru_cache(maxsize=32)
def compile_loss(function: Any, dtype: np.dtype) -> CompiledLoss:
    return CompiledLoss(getattr(function, "py_func", function), dtype)
