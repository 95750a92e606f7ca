"""The passes of least squares over dense rows: Gram matrices, and the residuals' products."""

from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t

from buffers cimport address
from simd cimport ceil_div, prefetch, real, reals, round_up
from tile cimport PANEL
from transposed cimport transpose


cdef extern from "gram.h" nogil:
    const ptrdiff_t PACKED_ROWS, STRIP
    void put_floats(real*, ptrdiff_t, const float*, const real*, ptrdiff_t, real)
    void put_doubles(real*, ptrdiff_t, const double*, const real*, ptrdiff_t, real)

    ctypedef struct Band:
        ptrdiff_t size, first, stop, items

    void add_products(const real*, ptrdiff_t, Band, real*, const char*, ptrdiff_t)

cdef extern from "residuals.h" nogil:
    enum: STAGED_ROWS
    real add_staged(const real*, const real*, ptrdiff_t, const real*, real*, real*, bint)
    void centre_sums(real* high, const real* low, const real* origin, ptrdiff_t width)

ctypedef fused stored:
    float
    double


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


cdef Band band_of(ptrdiff_t size, columns) except *:
    cdef ptrdiff_t first = columns.start, stop = columns.stop
    cdef ptrdiff_t strips = ceil_div(stop - first, STRIP)
    if first % STRIP or not 0 <= first < stop <= size:
        raise ValueError(f"{columns} is no band of strips in {size} columns.")
    cdef ptrdiff_t rows = strips * (size - first) - STRIP * strips * (strips - 1) // 2
    return Band(size, first, stop, STRIP * rows)


def band_items(size, columns):
    return band_of(size, columns).items


cdef inline void pack(
    const Table* t, ptrdiff_t row, ptrdiff_t skipped, const real* origin, real* to
) noexcept nogil:
    cdef real gain = sqrt(t.weights[row]) if t.weights else 1
    cdef const char* x = t.x + row * t.row_bytes
    to[0] = gain
    if t.single:
        put_floats(to, 1 + skipped, <float*>x + skipped, origin, t.columns - skipped, gain)
    else:
        put_doubles(to, 1 + skipped, <double*>x + skipped, origin, t.columns - skipped, gain)
    put_doubles(to, 1 + t.columns, t.y + row * t.targets, origin, t.targets, gain)


def add_gram(X, Y, weights, origin, columns, packed, lowers):
    """Add a band of the Gram matrix of sqrt(weights) * ([1, X, Y] - origin) to `lowers`.

    Each row of `lowers` takes an equal run of the rows of X. Rows of no weight cost nothing.
    `packed` is scratch space that starts as zeros.
    """
    cdef Table t = table(X, Y, weights)
    cdef Band band = band_of(t.size, columns)
    cdef ptrdiff_t runs = len(lowers), skipped = min(max(band.first - 1, 0), t.columns)
    cdef ptrdiff_t row = 0, depth
    cdef const real* o = reals(origin, t.size)
    cdef real* z = reals(packed, PACKED_ROWS * round_up(t.size, PANEL))
    cdef real* lower = reals(lowers, runs * band.items)
    with nogil:
        while row < t.rows:
            depth = 0
            while depth < PACKED_ROWS and row < t.rows:
                if not t.weights or t.weights[row]:
                    pack(&t, row, skipped, o, z + depth * PANEL)
                    depth += 1
                row += 1
            add_products(
                z, depth, band, lower + (row - 1) * runs // t.rows * band.items,
                t.x + row * t.row_bytes, min(PACKED_ROWS, t.rows - row) * t.row_bytes,
            )


cdef inline void subtract(
    real* to, const stored* x, const double* centre, ptrdiff_t count
) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(count):
        to[j] = x[j] - centre[j]


def add_row_products(X, centre, columns, packed, staged, lower):
    """Add a band of Z Z' to `lower`, where Z = X - centre. X may be columns of a wider array.

    `packed` and `staged` are scratch space.
    """
    cdef ptrdiff_t length = X.shape[1], stride = X.strides[0], start, first, i, depth, rows
    cdef bint single = X.itemsize == 4
    cdef Band band = band_of(len(X), columns)
    cdef const char* x = <char*>address(X[0], 4 if single else 8, length)
    cdef const char* row
    cdef const double* c = <double*>address(centre, 8, length)
    cdef real* z = reals(packed, PACKED_ROWS * round_up(band.size, PANEL))
    cdef real* block = reals(staged, PANEL * PACKED_ROWS)
    cdef real* sums = reals(lower, band.items)
    with nogil:
        for start from 0 <= start < length by PACKED_ROWS:
            depth = min(PACKED_ROWS, length - start)
            for first from band.first <= first < band.size by PANEL:
                rows = min(PANEL, band.size - first)
                for i in range(rows):
                    row = x + (first + i) * stride
                    if single:
                        subtract(block + i * PACKED_ROWS, <float*>row + start, c + start, depth)
                    else:
                        subtract(block + i * PACKED_ROWS, <double*>row + start, c + start, depth)
                transpose(z + first * PACKED_ROWS, PANEL, block, PACKED_ROWS, rows, depth)
            add_products(z, depth, band, sums, NULL, 0)


def unpack(lower, columns, matrix):
    """Put a float64 band in its place in a symmetric matrix, and in the mirror image."""
    cdef Band band = band_of(len(matrix), columns)
    cdef const double* source = <double*>address(lower, 8, band.items)
    cdef double* full = <double*>address(matrix, 8, band.size * band.size)
    cdef ptrdiff_t first, i, j
    with nogil:
        for first from band.first <= first < band.stop by STRIP:
            for i in range(first, band.size):
                for j in range(first, min(first + STRIP, i + 1)):
                    full[i * band.size + j] = full[j * band.size + i] = source[j - first]
                source += STRIP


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
