# Ranges of indices.

cdef struct Span:
    ptrdiff_t start, stop


cdef inline ptrdiff_t length(Span span) noexcept nogil:
    return span.stop - span.start


cdef inline Span part(ptrdiff_t count, ptrdiff_t number, ptrdiff_t parts) noexcept nogil:
    return Span(count * number // parts, count * (number + 1) // parts)
