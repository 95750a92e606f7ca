from libc.stdint cimport uint64_t


cdef extern from "team.h" nogil:
    ctypedef struct Barrier:
        int parties

    ctypedef int atomic_int

    void barrier_wait(Barrier* barrier)
    void barrier_break(Barrier* barrier)
    int count_off(atomic_int* counter)
    int current_cpu()
    void leave_cpu(int cpu)
    uint64_t flush_denormals()
    void restore_float_mode(uint64_t mode)
