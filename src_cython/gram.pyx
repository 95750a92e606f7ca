"""Least squares on dense rows: Gram matrices, their factors, and the residuals' products."""

cimport cython
from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

from buffers cimport address
from simd cimport ceil_div, prefetch, real, reals, round_up
from team cimport Member
from tile cimport PANEL
from transposed cimport transpose

import numpy


cdef enum:
    CACHE_LINE = 64

cdef extern from "residuals.h" nogil:
    enum: STAGED_ROWS
    real add_staged(const real*, const real*, ptrdiff_t, const real*, real*, real*, bint)
    void centre_sums(real* high, const real* low, const real* origin, ptrdiff_t width)

ctypedef fused stored:
    float
    double


panel = PANEL
staged_rows = STAGED_ROWS


# The rows [1, X, Y]. X is float32 or float64; Y and the weights, which may be NULL, are float64.
cdef struct Table:
    ptrdiff_t rows, columns, targets, size, row_bytes
    bint single
    const char* x
    const double* y
    const double* weights


cdef Table table(X, Y, weights) except *:
    cdef Table t
    t.rows, t.columns, t.targets, t.single = X.shape[0], X.shape[1], Y.shape[1], X.itemsize == 4
    t.size, t.row_bytes = 1 + t.columns + t.targets, t.columns * (4 if t.single else 8)
    t.x = <char*>address(X, 4 if t.single else 8, t.rows * t.columns)
    t.y = <double*>address(Y, 8, t.rows * t.targets)
    t.weights = <double*>address(weights, 8, t.rows)
    return t


cdef aligned_empty(ptrdiff_t count):
    """Not cleared, so that the thread that uses a page is the first to touch it."""
    raw = numpy.empty(count + CACHE_LINE // sizeof(real), "f4" if sizeof(real) == 4 else "f8")
    return raw[-<uintptr_t>reals(raw, 0) % CACHE_LINE // sizeof(real):]


cdef real* scratch(list owners, ptrdiff_t count) except? NULL:
    """Working memory that lives as long as `owners`."""
    owners.append(aligned_empty(count))
    return reals(owners[len(owners) - 1], count)


cdef void* records(list owners, ptrdiff_t size) except? NULL:
    """Likewise, `size` bytes for structs."""
    room = bytearray(size)
    owners.append(room)
    return <char*>room


include "gram/products.pxi"
include "gram/cholesky.pxi"


cdef inline void stage(const Table* t, ptrdiff_t row, real* to) noexcept nogil:
    cdef const char* x = t.x + row * t.row_bytes
    cdef ptrdiff_t j
    for j from 0 <= j < t.row_bytes by CACHE_LINE:
        prefetch(x + STAGED_ROWS * t.row_bytes + j)
    to[0] = 1
    if t.single:
        for j in range(t.columns):
            to[1 + j] = (<float*>x)[j]
    else:
        for j in range(t.columns):
            to[1 + j] = (<double*>x)[j]
    for j in range(t.targets):
        to[1 + t.columns + j] = t.y[row * t.targets + j]


def residual_sums(X, Y, weights, origin, models, staged, sums):
    """Put in sums[0, m] the weighted products of r = [1, X, Y] @ models[m] with the columns less
    their origin, and in its last item that with r itself.

    The last four arrays have rows of whole panels, padded with at least one zero. `staged` and
    `sums[1]` are scratch space; they and `sums[0]` start as zeros.
    """
    cdef Table t = table(X, Y, weights)
    cdef ptrdiff_t count = len(models), width = round_up(t.size + 1, PANEL), start, i, m
    cdef const real* o = reals(origin, width)
    cdef const real* model = reals(models, count * width)
    cdef real* z = reals(staged, STAGED_ROWS * width)
    cdef real* high = reals(sums, 2 * count * width)
    cdef real* low = high + count * width
    cdef real w[STAGED_ROWS]
    cdef real squares
    with nogil:
        for start from 0 <= start < t.rows by STAGED_ROWS:
            for i in range(STAGED_ROWS):
                w[i] = 0 if start + i >= t.rows else t.weights[start + i] if t.weights else 1
                if w[i]:
                    stage(&t, start + i, z + i * width)
            for m from 0 <= m < count * width by width:
                if t.single:
                    squares = add_staged(z, w, width, model + m, high + m, low + m, False)
                else:
                    squares = add_staged(z, w, width, model + m, high + m, low + m, True)
                high[m + width - 1] += squares
        for m from 0 <= m < count * width by width:
            centre_sums(high + m, low + m, o, width)
