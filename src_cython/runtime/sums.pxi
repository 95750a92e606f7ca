# The ordered reduction.

cdef enum:
    SUM_BLOCK = 1024  # so many totals stay in L1 while every part passes by


ctypedef fused term:
    float
    double


@cython.final
cdef class OrderedSum:
    """A loop that adds the parts to the float64 `total`, the first part first.

    Its pieces are blocks of elements, so no thread ever adds to another's sum.
    """

    cdef double* total
    cdef const void** parts
    cdef ptrdiff_t size, count
    cdef bint wide
    cdef object owners

    def __init__(self, total, list parts):
        itemsize = parts[0].itemsize
        self.owners, self.size, self.count = (total, parts), total.size, len(parts)
        self.total, self.wide = <double*>address(total, 8, self.size), itemsize == 8
        self.parts = <const void**>malloc(self.count * sizeof(void*))
        if not self.parts:
            raise MemoryError
        for k, part in enumerate(parts):
            self.parts[k] = address(part, 8 if self.wide else 4, self.size)

    def __dealloc__(self):
        free(self.parts)

    @property
    def function(self):
        return <uintptr_t>&add_block

    @property
    def pieces(self):
        return (self.size + SUM_BLOCK - 1) // SUM_BLOCK


cdef void add_block(void* context, ptrdiff_t block, int rank) noexcept nogil:
    cdef ptrdiff_t k, at = block * SUM_BLOCK, size = min(SUM_BLOCK, (<OrderedSum>context).size - at)
    cdef double* total = (<OrderedSum>context).total + at
    cdef const void** parts = (<OrderedSum>context).parts
    for k in range((<OrderedSum>context).count):
        if (<OrderedSum>context).wide:
            add_terms(total, <const double*>parts[k] + at, size)
        else:
            add_terms(total, <const float*>parts[k] + at, size)


cdef inline void add_terms(double* total, const term* terms, ptrdiff_t size) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(size):
        total[j] += terms[j]
