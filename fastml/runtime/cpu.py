"""What this process may use: cores and instruction sets."""

import os
import time
from functools import lru_cache

import joblib

from fastml.runtime._native import cpu_features


def usable_cores() -> int:
    """The cores left by affinity, the cgroup quota and OMP_NUM_THREADS.

    joblib sets that variable in its workers, so a parallel search does not oversubscribe.
    """
    cores = _cores_during(int(10 * time.monotonic()))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


@lru_cache(maxsize=1)
def _cores_during(tenth_of_a_second: int) -> int:
    """The count may change, but reading the cgroup's files takes as long as a short pass."""
    return joblib.cpu_count()


def supported_isas() -> list[str]:
    """The instruction sets that this CPU runs, best first."""
    has = cpu_features()
    best = [isa for isa in ("avx512", "avx2", "neon") if has[isa]]
    return [*best, "baseline", *(["avx2x16"] if has["avx2"] else [])]
