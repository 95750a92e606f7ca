from libc.stddef cimport ptrdiff_t

from simd cimport real, vec
from tile cimport Product


cdef extern from "rounded.h" nogil:
    const ptrdiff_t PACKING_SIZE

    ptrdiff_t pairs_in(ptrdiff_t depth)
    void round_run(void* target, const real* source, ptrdiff_t count)
    void store_in_pairs(real* pairs, vec x, bint odd)
    void pack_right(Product* product, real* target)
    void multiply_rounded(const Product* product, real* packing)
