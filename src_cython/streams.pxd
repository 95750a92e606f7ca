# Counter-based random streams; fastml/reference/streams.py is the twin and explains them.

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t draw(uint64_t key, uint64_t counter) noexcept nogil:
    cdef uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t draw32(uint64_t key, uint32_t counter) noexcept nogil:
    # 32-bit multiplications only, so that a loop over the counter vectorises.
    cdef uint32_t z = <uint32_t>key + counter * 0x9E3779B9U
    z = (z ^ (z >> 16)) * 0x85EBCA6BU
    z = (z ^ (z >> 13) ^ <uint32_t>(key >> 32)) * 0xC2B2AE35U
    return z ^ (z >> 16)
