"""The two limits of a CPU, each with a probe that runs at it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.kernels import compiled
from fastml.runtime import team
from fastml.runtime.memory import aligned_zeros

_FLOAT32 = np.dtype(np.float32)

# Each probe takes some tens of milliseconds, which hides the cost of waking its threads.
_FMA_ROUNDS = 10_000_000
_PROBE_BYTES = 1 << 30
_MIN_BUFFER_BYTES = 1 << 22


class Limit(NamedTuple):
    name: str
    unit: str
    work: float  # what the job needs, in `unit`
    probe: Callable[[int], float]  # works flat out on so many threads; returns how much it did


def fma_peak(operations: float) -> Limit:
    """For a job of so many float32 operations, a multiply-add counting as two."""
    fma_loop = compiled.load("primitives", _FLOAT32).fma_loop

    def probe(threads: int) -> float:
        return sum(team.run(lambda _: fma_loop(_FMA_ROUNDS, 0.5)[1], threads))

    return Limit("FMA peak", "FLOP", operations, probe)


def bandwidth(size: int, passes: int) -> Limit:
    """For a job that reads `size` bytes `passes` times.

    The probe's buffer has the same size, so that it lives in the same level of the cache.
    """
    read = compiled.load("primitives", _FLOAT32).all_finite
    buffer = aligned_zeros(max(size, _MIN_BUFFER_BYTES) // _FLOAT32.itemsize, _FLOAT32)
    buffer[:] = 1  # untouched pages would all be the one page of zeros
    repeats = max(1, _PROBE_BYTES // buffer.nbytes)

    def read_share(member: team.Member) -> int:
        share = buffer[member.share(len(buffer))]
        for _ in range(repeats):
            read(share)
        return repeats * share.nbytes

    return Limit("bandwidth", "B", size * passes, lambda n: sum(team.run(read_share, n)))


def stored_bytes(X: Any) -> int:
    """What a pass over a dense or CSR matrix reads."""
    return X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
