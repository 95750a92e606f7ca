from libc.stddef cimport ptrdiff_t

from simd cimport real


cdef extern from "depthwise.h" nogil:
    enum:
        TO_OUTPUTS, TO_FILTERS, TO_IMAGE

    ctypedef struct Channelwise:
        ptrdiff_t patches, channels, tap_count
        real* image
        const ptrdiff_t* origins
        const ptrdiff_t* taps
        real* filters
        real* outputs
        ptrdiff_t stride

    void channelwise(const Channelwise* product, int result)
