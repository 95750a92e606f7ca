# Memory that lives as long as the object which points into it.

from buffers cimport address

import numpy as np

from fastml.runtime.memory import aligned_zeros


cdef enum:
    CACHE_LINE = 64


cdef class Owner:
    """Keeps alive the arrays behind an object's pointers."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef void* hold(self, array, ptrdiff_t itemsize, ptrdiff_t count) except? NULL:
        self.arrays.append(array)
        return address(array, itemsize, count)

    cdef void* allocate(self, count, ptrdiff_t itemsize) except NULL:
        return self.hold(aligned_zeros(count * itemsize + CACHE_LINE, np.uint8), 1, 0)

    cdef real* reals(self, count) except NULL:
        return <real*>self.allocate(count, sizeof(real))

    cdef double* doubles(self, count) except NULL:
        return <double*>self.allocate(count, sizeof(double))

    cdef ptrdiff_t* indices(self, count) except NULL:
        return <ptrdiff_t*>self.allocate(count, sizeof(ptrdiff_t))

    cdef const ptrdiff_t* table(self, offsets) except NULL:
        return <ptrdiff_t*>self.hold(np.ascontiguousarray(offsets, np.intp), sizeof(ptrdiff_t), 0)
