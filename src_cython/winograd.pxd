from libc.stddef cimport ptrdiff_t

from simd cimport real


cdef extern from "winograd.h" nogil:
    enum:
        BLOCK_SIDE, PATCH_SIDE, POINTS

    void patch_to_points(real* points, ptrdiff_t plane, real** pixels, ptrdiff_t channels)
    void block_to_points(real* points, ptrdiff_t plane, real** pixels, ptrdiff_t channels)
    void points_to_block(real** pixels, const real* points, ptrdiff_t plane, ptrdiff_t channels)
    void filters_to_points(
        real* points, ptrdiff_t plane, const real* taps, ptrdiff_t tap_step, ptrdiff_t count
    )
    void points_to_filters(
        real* taps, ptrdiff_t tap_step, const real* points, ptrdiff_t plane, ptrdiff_t count
    )
