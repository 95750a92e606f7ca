from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t


cdef extern from "team.h" nogil:
    ctypedef struct Member

    ctypedef struct Chore:
        void (*call)(void* context) noexcept nogil
        void* context

    ctypedef struct Team:
        Member** members
        double patience, span
        int timed
        long phases
        int broken

    ctypedef struct Member:
        int rank, threads
        double delayed
        Team* team
        Chore chore

    ctypedef void (*Task)(void* context, Member* member) noexcept nogil
    ctypedef void (*Piece)(void* context, ptrdiff_t piece, int rank) noexcept nogil
    ctypedef int atomic_int

    void barrier_wait(Member* member)
    void barrier_break(Team* team)
    int count_off(atomic_int* counter)
    double wall_seconds()
    double cpu_seconds()


cdef extern from "float_mode.h" nogil:
    uint64_t flush_denormals()
    void restore_float_mode(uint64_t mode)
