"""The passes of least squares over dense rows: the Gram matrix, and the residuals' gradient."""

from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t

from buffers cimport address
from simd cimport LANES, ceil_div, real, round_up
from tile cimport PANEL


cdef extern from "gram.h" nogil:
    const ptrdiff_t PACKED_ROWS
    void put_floats(real*, ptrdiff_t, const float*, const real*, ptrdiff_t, real)
    void put_doubles(real*, ptrdiff_t, const double*, const real*, ptrdiff_t, real)
    void add_products(const real*, ptrdiff_t, ptrdiff_t, real*, const char*, ptrdiff_t)


panel = PANEL
packed_rows = PACKED_ROWS


def lower_size(ptrdiff_t size):
    """The items in the panels of a lower triangle."""
    cdef ptrdiff_t panels = ceil_div(size, PANEL)
    return PANEL * (panels * size - PANEL * panels * (panels - 1) // 2)


def add_gram(X, Y, origin, weights, packed, lowers):
    """Add the Gram matrix of sqrt(weights) * ([1, X, Y] - origin) to the rows of `lowers`.

    Each row of `lowers` takes an equal run of the rows of X. X is float32 or float64; Y and the
    weights, which may be None, are float64. `packed` is scratch space that starts as zeros.
    """
    cdef ptrdiff_t rows = X.shape[0], columns = X.shape[1], targets = Y.shape[1]
    cdef ptrdiff_t size = 1 + columns + targets, items = lower_size(size), runs = len(lowers)
    cdef ptrdiff_t itemsize = 4 if X.itemsize == 4 else 8
    cdef const void* x = address(X, itemsize, rows * columns)
    cdef const double* y = <double*>address(Y, 8, rows * targets)
    cdef const double* w = <double*>address(weights, 8, rows)
    cdef const real* o = <real*>address(origin, sizeof(real), size)
    cdef real* z = <real*>address(packed, sizeof(real), PACKED_ROWS * round_up(size, PANEL))
    cdef real* lower = <real*>address(lowers, sizeof(real), runs * items)
    cdef ptrdiff_t start, depth, i, row
    cdef real gain
    with nogil:
        for start from 0 <= start < rows by PACKED_ROWS:
            depth = min(PACKED_ROWS, rows - start)
            for i in range(depth):
                row = start + i
                z[i * PANEL] = gain = sqrt(w[row]) if w else 1
                if itemsize == 4:
                    put_floats(z + i * PANEL, 1, <float*>x + row * columns, o, columns, gain)
                else:
                    put_doubles(z + i * PANEL, 1, <double*>x + row * columns, o, columns, gain)
                put_doubles(z + i * PANEL, 1 + columns, y + row * targets, o, targets, gain)
            row = start + depth
            add_products(
                z, depth, size, lower + start * runs // rows * items,
                <char*>x + row * columns * itemsize,
                min(PACKED_ROWS, rows - row) * columns * itemsize,
            )
