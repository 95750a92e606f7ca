"""Counter-based random streams for Numba kernels. `fastml.reference.streams` is the twin."""

import numpy as np

from fastml.kernels.jit import helper


@helper
def draw(key: int, counter: int) -> np.uint64:
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@helper
def uniform(key: int, counter: int) -> float:
    """In [0, 1)."""
    return np.int64(draw(key, counter) >> np.uint64(11)) * 2.0**-53
