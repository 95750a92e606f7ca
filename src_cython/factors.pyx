"""Kernels of factor models: a ridge regression for each row of a sparse matrix, and predictions."""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from buffers cimport address
from simd cimport (
    LANES, ceil_div, copy_vectors, dot, lane_sum, largest_magnitude, load, prefetch, real, reals,
    round_up, splat, store, vec, vfma, vsqrt,
)
from team cimport flush_denormals, restore_float_mode
from tile cimport PANEL, TILE_ROWS, Product, multiply, product
from transposed cimport transpose

lanes = LANES


cdef inline void prefetch_row(const real* row, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    for j from 0 <= j < count by 64 // sizeof(real):
        prefetch(row + j)


include "factors/cholesky.pxi"
include "factors/ridges.pxi"
include "factors/ridge_loop.pxi"
include "factors/conjugate.pxi"
include "factors/pairs.pxi"
