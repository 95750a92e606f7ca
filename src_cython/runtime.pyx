"""The native part of the runtime. It is built once, for the baseline instruction set."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc

cimport streams
cimport team
from buffers cimport address

include "runtime/teams.pxi"
include "runtime/sums.pxi"


cdef extern from "cpu.h":
    bint CPU_HAS_AVX2, CPU_HAS_AVX512, CPU_HAS_BFLOAT16, CPU_HAS_NEON


def cpu_features():
    """Which vector units the CPU has and the operating system has enabled."""
    return {
        "avx2": CPU_HAS_AVX2, "avx512": CPU_HAS_AVX512, "bfloat16": CPU_HAS_BFLOAT16,
        "neon": CPU_HAS_NEON,
    }


def draw(uint64_t key, uint64_t counter):
    return streams.draw(key, counter)


def shuffle(order, uint64_t key):
    """Fisher-Yates on an int64 array, in place."""
    cdef int64_t i, j, count = len(order)
    cdef int64_t* items = <int64_t*>address(order, 8, count)
    with nogil:
        for i in range(1, count):
            j = streams.draw(key, i) % <uint64_t>(i + 1)
            items[i], items[j] = items[j], items[i]
