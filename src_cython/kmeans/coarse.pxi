# Rows rounded to small whole numbers: a quarter of the bytes, for a close floor under a distance.

cdef struct Rounding:  # a row is within `error` of `step` times its whole numbers, which follow
    double step, error
    double square  # the sum of their squares
    double padding

ctypedef fused whole:
    int8_t
    int16_t


cdef inline ptrdiff_t record_bytes(ptrdiff_t width, ptrdiff_t itemsize) noexcept nogil:
    return round_up(sizeof(Rounding) + width * itemsize, 64)


cdef void coarsen(
    real* x, ptrdiff_t width, int levels, Rounding* kept, whole* numbers
) noexcept nogil:
    """Round x, which is used up, to so many levels on either side of zero."""
    cdef real largest = largest_magnitude(x, width), step = 0, inverse = 0
    cdef int64_t square = 0
    cdef ptrdiff_t j
    cdef int32_t number
    if 1e-15 < largest < 1e15:  # or its squares could not be trusted
        step, inverse = largest / levels, levels / largest
    for j in range(width if step else 0):
        number = <int32_t>(x[j] * inverse + <real>(levels + 0.5)) - levels
        numbers[j], x[j], square = number, x[j] - step * number, square + number * number
    # The last term covers the rounding of the remainders, and their underflow.
    kept.error = 1.01 * sqrt(dot(x, x, width)) + 1e-3 * largest / 127 * sqrt(width)
    kept.step, kept.square = step, square
    if not step:
        kept.error = largest * sqrt(width)


cdef inline double least_distance(
    const Rounding* row, const Rounding* centre, ptrdiff_t width
) noexcept nogil:
    """Between a row of bytes and a centre of 16-bit numbers. It may be negative, or NaN."""
    cdef const int8_t* x = <const int8_t*>(row + 1)
    cdef const int16_t* c = <const int16_t*>(centre + 1)
    cdef int32_t total = 0
    cdef ptrdiff_t j
    for j in range(width):  # compilers know this loop as a multiply-add of pairs
        total += <int16_t>x[j] * c[j]
    cdef double squares = row.step * row.step * row.square
    squares += centre.step * centre.step * centre.square
    squares = squares * (1 - 1e-14) - 2 * row.step * centre.step * total
    return sqrt(squares) - row.error - centre.error


def coarse_rows(Distances rows, out):
    """Fill `out`, which is zeros (rows, record_size(columns))."""
    cdef ptrdiff_t row, size = record_bytes(rows.width, 1)
    cdef char* records = <char*>address(out, 1, rows.rows * size)
    cdef Rounding* kept
    with nogil:
        for row in range(rows.rows):
            kept = <Rounding*>(records + row * size)
            rows.read(row, min(row + rows.ahead, rows.rows - 1), rows.block)
            coarsen(rows.block, rows.width, 127, kept, <int8_t*>(kept + 1))


def record_size(ptrdiff_t columns):
    return record_bytes(round_up(columns, LANES), 1)
