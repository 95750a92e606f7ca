"""What this process may use: cores and instruction sets."""

import os

import joblib

from fastml.runtime._native import cpu_features


def usable_cores() -> int:
    """The cores left by affinity, the cgroup quota and OMP_NUM_THREADS.

    joblib sets that variable in its workers, so a parallel search does not oversubscribe.
    """
    cores = joblib.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def supported_isas() -> list[str]:
    """The instruction sets that this CPU runs, best first."""
    has = cpu_features()
    best = [isa for isa in ("avx512", "avx2", "neon") if has[isa]]
    return [*best, "baseline", *(["avx2x16"] if has["avx2"] else [])]
