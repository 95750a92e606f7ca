"""The native part of the runtime. It is built once, for the baseline instruction set."""

from libc.stdint cimport int64_t, uint64_t, uintptr_t

cimport streams
cimport team
from buffers cimport address


cdef extern from "cpu.h":
    bint CPU_HAS_AVX2, CPU_HAS_AVX512, CPU_HAS_NEON


def cpu_features():
    """Which vector units the CPU has and the operating system has enabled."""
    return {"avx2": CPU_HAS_AVX2, "avx512": CPU_HAS_AVX512, "neon": CPU_HAS_NEON}


cdef class Barrier:
    """A barrier for `parties` threads. Kernels wait on it through its `address`."""

    cdef char before[64]  # no other object shares the cache line that threads spin on
    cdef team.Barrier state
    cdef char after[64]

    def __init__(self, int parties):
        self.state.parties = parties

    @property
    def address(self):
        return <uintptr_t>&self.state

    def wait(self):
        with nogil:
            team.barrier_wait(&self.state)

    def abort(self):
        team.barrier_break(&self.state)


def barrier_wait_address():
    """The C function `void (Barrier*)`, for Numba kernels to link against."""
    return <uintptr_t>&team.barrier_wait


def current_cpu():
    return team.current_cpu()


def leave_cpu(int cpu):
    with nogil:
        team.leave_cpu(cpu)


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
