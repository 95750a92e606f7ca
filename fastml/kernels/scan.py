"""The finiteness check that precedes every fit and prediction."""

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, team

_SMALL_BYTES = 1 << 20
# Multiplying a float64 by this overflows just when it is beyond the range of float32.
_FLOAT32_HEADROOM = 2.0 ** (1024 - 128) * (1 + 2.0**-25)


def all_finite(array: np.ndarray, dtype: np.dtype | None = None, n_jobs: int | None = 1) -> bool:
    """Whether a C-contiguous float array is finite, and would be as `dtype`."""
    scan = compiled.load("primitives", array.dtype).all_finite
    gain = _FLOAT32_HEADROOM if dtype is not None and dtype.itemsize < array.itemsize else 1
    if array.nbytes < _SMALL_BYTES:
        return scan(array, gain)
    flat = array.reshape(-1)
    threads = team.threads_for(n_jobs, cost.seconds(streamed=array.nbytes))
    return all(team.run(lambda member: scan(flat[member.share(flat.size)], gain), threads))
