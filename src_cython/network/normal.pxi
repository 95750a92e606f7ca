# Normal noise from a random stream.

from libc.math cimport cos, log, sin, sqrt
from libc.stdint cimport uint32_t


cdef inline void add_normal(
    real* y, const real* x, ptrdiff_t count, double std, uint64_t key
) noexcept nogil:
    # Box-Muller gives two values at a time; an odd count puts the last one in the padding.
    cdef uint64_t bits
    cdef double radius, angle, unit = 1.0 / 4294967296.0
    cdef ptrdiff_t j
    for j in range(0, count, 2):
        bits = draw(key, j // 2)
        radius = std * sqrt(-2 * log(((bits >> 32) + 0.5) * unit))
        angle = <uint32_t>bits * unit * 6.283185307179586
        y[j], y[j + 1] = x[j] + radius * cos(angle), x[j + 1] + radius * sin(angle)
