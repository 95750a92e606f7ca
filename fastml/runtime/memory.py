"""Arrays with whole cache lines to themselves.

No vector load then straddles two lines, and two threads' scratch never shares one, as the small
blocks of NumPy's allocator do.
"""

import ctypes
import math

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + -size % CACHE_LINE + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # quicker than `raw.ctypes`
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
