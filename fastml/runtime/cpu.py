"""What this process may use: cores and instruction sets."""

import ctypes
import math
import os
import time
from contextlib import suppress
from functools import lru_cache

from threadpoolctl import get_cached_controller

from fastml.runtime import cgroups
from fastml.runtime._native import cpu_features

# joblib sets the first in its workers, so that a parallel search does not oversubscribe.
_LIMITING_VARIABLES = ("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
# With any of these, an OpenMP runtime pins the thread that loads it, as scikit-learn's import does.
_PINNING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def usable_cores() -> int:
    """The cores left by affinity, the cgroups' quotas and OMP_NUM_THREADS."""
    cores = _cores_during(int(10 * time.monotonic()))
    for name in _LIMITING_VARIABLES:
        limit = os.environ.get(name, "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            cores = min(cores, int(limit))
    return cores


def unpin() -> None:
    """Let this thread run on all usable CPUs, and not only where OpenMP pinned its parent."""
    if cpus := _cpus_before_pinning():
        with suppress(OSError):  # they have been taken from the process since
            os.sched_setaffinity(0, cpus)


@lru_cache(maxsize=1)
def _cores_during(tenth_of_a_second: int) -> int:
    """The count may change, but reading the cgroups' files takes as long as a short pass."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cpus = _cpus_before_pinning() or os.sched_getaffinity(0)
    return math.ceil(min(len(cpus), cgroups.cpu_limit()))


def _cpus_before_pinning() -> set[int]:
    """Empty unless OpenMP has pinned this thread. Its places cover what the process was given."""
    if not hasattr(os, "sched_getaffinity") or not any(map(os.environ.get, _PINNING_VARIABLES)):
        return set()
    places = []
    for library in get_cached_controller().select(user_api="openmp").lib_controllers:
        runtime = library.dynlib
        for place in range(runtime.omp_get_num_places()):
            cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, cpus)
            places.append(set(cpus))
    return set().union(*places) if os.sched_getaffinity(0) in places else set()


def has_bfloat16() -> bool:
    return bool(cpu_features()["bfloat16"])


def supported_isas() -> list[str]:
    """The instruction sets that this CPU runs, best first."""
    has = cpu_features()
    best = [isa for isa in ("avx512", "avx2", "neon") if has[isa]]
    return [*best, "baseline", *(["avx2x16"] if has["avx2"] else [])]
