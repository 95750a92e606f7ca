# Distances as sums of squared differences, between centres and rows that are read into their frame.

cdef enum:
    BLOCK_ROWS = 24  # whole tiles of either height
    BYTES_AHEAD = 2048  # between a prefetch and its use


cdef inline real squared_distance(const real* x, const real* c, ptrdiff_t width) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0), gap
    cdef ptrdiff_t j = 0
    while j + LANES < width:
        gap = load(x + j) - load(c + j)
        even = vfma(gap, gap, even)
        gap = load(x + j + LANES) - load(c + j + LANES)
        odd = vfma(gap, gap, odd)
        j += 2 * LANES
    if j < width:
        gap = load(x + j) - load(c + j)
        even = vfma(gap, gap, even)
    return lane_sum(even + odd)


cdef class Distances:
    """For one thread. The caller keeps the arrays alive."""

    cdef ptrdiff_t rows, columns, width, k, ahead
    cdef real scale
    cdef const real* x
    cdef const real* origin
    cdef const real* centres  # (k, width)
    cdef object scratch
    cdef real* block  # (BLOCK_ROWS, width): rows in the frame

    def __init__(self, X, centres, zeros):
        self.rows, self.columns = X.shape
        self.k, self.width = len(centres.points), round_up(self.columns, LANES)
        self.ahead = max(2, BYTES_AHEAD // (self.width * sizeof(real)))
        self.x = reals(X, X.size)
        self.origin, self.scale = reals(centres.origin, self.columns), centres.scale
        self.centres = reals(centres.points, self.k * self.width)
        self.scratch = zeros(BLOCK_ROWS * self.width, X.dtype)
        self.block = reals(self.scratch, 0)

    @cython.final
    cdef inline void read(self, ptrdiff_t row, ptrdiff_t upcoming, real* to) noexcept nogil:
        """Copy a row into the frame, and start to fetch another."""
        cdef const real* x = self.x + row * self.columns
        cdef const real* ahead = self.x + upcoming * self.columns
        cdef const real* origin = self.origin
        cdef ptrdiff_t j, whole = self.columns // LANES * LANES
        cdef real scale = self.scale
        for j from 0 <= j < whole by LANES:
            fetch(ahead + j, 0, 2)
            store(to + j, (load(x + j) - load(origin + j)) * splat(scale))
        fetch(ahead + whole, 0, 2)
        fetch(ahead + self.columns - 1, 0, 2)
        if whole:  # the last vector overlaps the one before it
            j = self.columns - LANES
            store(to + j, (load(x + j) - load(origin + j)) * splat(scale))
        else:
            for j in range(self.columns):
                to[j] = (x[j] - origin[j]) * scale

    @cython.final
    cdef inline void request(self, ptrdiff_t row) noexcept nogil:
        cdef ptrdiff_t j
        for j from 0 <= j < self.columns by 64 // sizeof(real):
            fetch(self.x + row * self.columns + j, 0, 2)

    @cython.final
    cdef inline real measure(self, const real* x, ptrdiff_t centre) noexcept nogil:
        return squared_distance(x, self.centres + centre * self.width, self.width)

    @cython.final
    cdef inline real squared_norm(self, const real* x) noexcept nogil:
        cdef vec total = splat(0)
        cdef ptrdiff_t j
        for j from 0 <= j < self.width by LANES:
            total = vfma(load(x + j), load(x + j), total)
        return lane_sum(total)

    def squares(self, labels, out):
        """Squared distances to each row's own centre or, without `labels`, to all: (k, rows)."""
        cdef const int32_t* own = <int32_t*>address(labels, 4, self.rows)
        cdef real* to = reals(out, self.rows * (1 if own else self.k))
        cdef ptrdiff_t row, j
        with nogil:
            for row in range(self.rows):
                self.read(row, min(row + self.ahead, self.rows - 1), self.block)
                if own:
                    to[row] = self.measure(self.block, own[row])
                else:
                    for j in range(self.k):
                        to[j * self.rows + row] = self.measure(self.block, j)
