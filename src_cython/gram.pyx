"""The passes of least squares over dense rows: the Gram matrix, and the residuals' products."""

from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t

from buffers cimport address
from simd cimport ceil_div, prefetch, real, round_up
from tile cimport PANEL


cdef extern from "gram.h" nogil:
    const ptrdiff_t PACKED_ROWS, STRIP
    void put_floats(real*, ptrdiff_t, const float*, const real*, ptrdiff_t, real)
    void put_doubles(real*, ptrdiff_t, const double*, const real*, ptrdiff_t, real)
    void add_products(const real*, ptrdiff_t, ptrdiff_t, real*, const char*, ptrdiff_t)

cdef extern from "residuals.h" nogil:
    enum: STAGED_ROWS
    real add_staged(const real*, const real*, ptrdiff_t, const real*, real*, real*, bint)
    void centre_sums(real* high, const real* low, const real* origin, ptrdiff_t width)


panel = PANEL
strip = STRIP
packed_rows = PACKED_ROWS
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


def lower_size(ptrdiff_t size):
    """The items in the strips of a lower triangle."""
    cdef ptrdiff_t strips = ceil_div(size, STRIP)
    return STRIP * (strips * size - STRIP * strips * (strips - 1) // 2)


cdef inline void pack(const Table* t, ptrdiff_t row, const real* origin, real* to) noexcept nogil:
    cdef real gain = sqrt(t.weights[row]) if t.weights else 1
    to[0] = gain
    if t.single:
        put_floats(to, 1, <float*>(t.x + row * t.row_bytes), origin, t.columns, gain)
    else:
        put_doubles(to, 1, <double*>(t.x + row * t.row_bytes), origin, t.columns, gain)
    put_doubles(to, 1 + t.columns, t.y + row * t.targets, origin, t.targets, gain)


def add_gram(X, Y, weights, origin, packed, lowers):
    """Add the Gram matrix of sqrt(weights) * ([1, X, Y] - origin) to the rows of `lowers`.

    Each row of `lowers` takes an equal run of the rows of X. Rows of no weight cost nothing.
    `packed` is scratch space that starts as zeros.
    """
    cdef Table t = table(X, Y, weights)
    cdef ptrdiff_t items = lower_size(t.size), runs = len(lowers), row = 0, depth
    cdef const real* o = <real*>address(origin, sizeof(real), t.size)
    cdef real* z = <real*>address(packed, sizeof(real), PACKED_ROWS * round_up(t.size, PANEL))
    cdef real* lower = <real*>address(lowers, sizeof(real), runs * items)
    with nogil:
        while row < t.rows:
            depth = 0
            while depth < PACKED_ROWS and row < t.rows:
                if not t.weights or t.weights[row]:
                    pack(&t, row, o, z + depth * PANEL)
                    depth += 1
                row += 1
            add_products(
                z, depth, t.size, lower + (row - 1) * runs // t.rows * items,
                t.x + row * t.row_bytes, min(PACKED_ROWS, t.rows - row) * t.row_bytes,
            )


cdef inline void stage(const Table* t, ptrdiff_t row, real* to) noexcept nogil:
    cdef const char* x = t.x + row * t.row_bytes
    cdef ptrdiff_t j
    for j from 0 <= j < t.row_bytes by 64:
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
    cdef const real* o = <real*>address(origin, sizeof(real), width)
    cdef const real* model = <real*>address(models, sizeof(real), count * width)
    cdef real* z = <real*>address(staged, sizeof(real), STAGED_ROWS * width)
    cdef real* high = <real*>address(sums, sizeof(real), 2 * count * width)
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
