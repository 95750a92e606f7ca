"""Arrays that start on a cache line, so that no vector load straddles two."""

import ctypes
import math

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # quicker than `raw.ctypes`
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
