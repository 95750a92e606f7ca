from libc.stddef cimport ptrdiff_t

from simd cimport real


cdef extern from "pooled.h" nogil:
    ctypedef struct Pooled:
        ptrdiff_t outputs, window, filters
        const real* gradient
        const real* winners
        ptrdiff_t stride
        real* image
        const ptrdiff_t* origins
        const ptrdiff_t* lines
        ptrdiff_t line_count
        real* bank
        ptrdiff_t bank_row

    void pooled_to_bank(const Pooled* product)
    void pooled_to_image(const Pooled* product)
