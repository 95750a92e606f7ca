# A ridge regression for each row of a sparse matrix; `reference.recommend.ridges` is the twin.
#
# A row's entries are gathered into a design matrix [D t]: their features, a constant for the
# intercept, and the target. With at least as many entries as unknowns, the tile forms the lower
# triangle of [D t]' [D t], whose last row is the right-hand side. With fewer it forms the smaller
# D D' of the dual: x = D' (D D' + alpha I)^-1 t.

cdef enum:
    CHUNK_BYTES = 16384  # of the design matrix at a time: half of L1
    MIN_CHUNK = 32  # entries, to repay loading and storing the sums
    SHORT_SUM = 4096  # entries summed in `real` before the sum moves to a double
    ENTRIES_AHEAD = 12
    # A penalty below this many roundings of its diagonal element would not keep pivots positive.
    ROUNDINGS = 128


cdef extern from "triangle.h" nogil:
    void narrow_transposed(const Product* p, ptrdiff_t row, ptrdiff_t end, ptrdiff_t column)


@cython.final
cdef class Ridges:
    """One thread's solver, for rows whose systems have at most `largest` unknowns.

    The caller keeps the arrays alive. `intercepts` may be None.
    """

    cdef const int64_t* starts
    cdef const int32_t* columns
    cdef const real* values
    cdef const real* weights
    cdef const real* features
    cdef const real* offsets
    cdef real* coefficients
    cdef real* intercepts
    cdef ptrdiff_t entries, width, unknowns, chunk
    cdef real alpha, constant

    cdef object scratch
    cdef ptrdiff_t design_row, gram_row, gram_size
    cdef real* design
    cdef real* flipped  # D', for the dual
    cdef real* grams  # one for each of BAND lanes, on their way into `systems`
    cdef double* long_sums
    cdef real* solution
    cdef Systems systems

    def __init__(self, matrix, coefficients, intercepts, ptrdiff_t largest, zeros):
        cdef ptrdiff_t rows = len(matrix.starts) - 1, side = round_up(largest + 1, BAND)
        self.entries, self.width = len(matrix.columns), coefficients.shape[1]
        self.starts = <int64_t*>address(matrix.starts, 8, rows + 1)
        self.columns = <int32_t*>address(matrix.columns, 4, self.entries)
        self.values = reals(matrix.values, self.entries)
        self.weights = reals(matrix.weights, self.entries)
        self.coefficients = reals(coefficients, rows * self.width)
        self.intercepts = reals(intercepts, rows)
        self.unknowns = self.width + (intercepts is not None)

        self.design_row = round_up(self.unknowns + 1, max(LANES, BAND))
        self.chunk = max(MIN_CHUNK, CHUNK_BYTES // (self.design_row * sizeof(real)))
        self.gram_row = round_up(side, LANES)
        self.gram_size = side * self.gram_row + LANES  # odd strides spread over the cache's sets
        self.systems.row = (side + 1) * LANES
        sizes = [
            max(self.chunk, side) * self.design_row, self.design_row * self.gram_row,
            BAND * self.gram_size, self.design_row, side * self.systems.row, side * LANES,
            2 * self.gram_size,
        ]
        self.scratch = zeros(sum([round_up(size, LANES) for size in sizes]), coefficients.dtype)
        self.design = reals(self.scratch, 0)
        self.flipped = self.design + round_up(sizes[0], LANES)
        self.grams = self.flipped + round_up(sizes[1], LANES)
        self.solution = self.grams + round_up(sizes[2], LANES)
        self.systems.a = self.solution + round_up(sizes[3], LANES)
        self.systems.inverses = self.systems.a + round_up(sizes[4], LANES)
        self.long_sums = <double*>(self.systems.inverses + round_up(sizes[5], LANES))

    cdef void solve(self, const int64_t* rows, ptrdiff_t count) noexcept nogil:
        """Solve these rows, which come in falling order of min(entries, unknowns)."""
        # Factors that the data do not support decay towards zero.
        cdef uint64_t mode = flush_denormals()
        cdef ptrdiff_t first
        for first from 0 <= first < count by LANES:
            self.solve_batch(rows + first, min(LANES, count - first))
        restore_float_mode(mode)

    cdef inline ptrdiff_t length(self, int64_t row) noexcept nogil:
        return self.starts[row + 1] - self.starts[row]

    cdef void solve_batch(self, const int64_t* rows, ptrdiff_t count) noexcept nogil:
        cdef ptrdiff_t lane, size = min(self.length(rows[0]), self.unknowns)
        cdef real* gram
        self.systems.size = size
        for lane in range(count):
            if lane + 1 < count:
                prefetch(self.columns + self.starts[rows[lane + 1]])
                prefetch(self.values + self.starts[rows[lane + 1]])
            gram = self.grams + lane % BAND * self.gram_size
            if self.length(rows[lane]) >= self.unknowns:
                self.form_primal(rows[lane], gram)
            else:
                self.form_dual(rows[lane], gram, size)
            self.penalise(gram, size)
            if lane % BAND == BAND - 1 or lane == count - 1:
                self.interleave(lane // BAND * BAND, size)
        solve_systems(self.systems)
        for lane in range(count):
            self.deliver(rows[lane], self.systems.a + size * self.systems.row + lane)

    cdef void gather(self, int64_t first, ptrdiff_t count) noexcept nogil:
        """Fill the design matrix from so many entries, each row times the root of its weight."""
        # Vector stores may alias anything, so fields of `self` would be loaded again after each.
        cdef ptrdiff_t j, width = self.width, last = width - LANES
        cdef ptrdiff_t unknowns = self.unknowns, design_row = self.design_row
        cdef const int32_t* columns = self.columns
        cdef const real* features = self.features
        cdef const real* offsets = self.offsets
        cdef const real* values = self.values
        cdef const real* weights = self.weights
        cdef const real* source
        cdef real* target = self.design
        cdef real root = 1, offset = 0, constant = self.constant
        cdef int64_t at, end = self.entries - 1
        for at in range(first, first + count):
            j = columns[min(at + ENTRIES_AHEAD, end)]
            prefetch_row(features + j * width, width)
            source = features + columns[at] * width
            if weights:
                root = sqrt(weights[at])
            if offsets:
                prefetch(offsets + j)
                offset = offsets[columns[at]]
            if last >= 0:  # the last vector overlaps the one before, to end with the row
                for j from 0 <= j < last by LANES:
                    store(target + j, load(source + j) * splat(root))
                store(target + last, load(source + last) * splat(root))
            else:
                for j in range(width):
                    target[j] = source[j] * root
            target[width] = constant * root
            target[unknowns] = (values[at] - offset) * root
            target += design_row

    cdef void lower_product(self, Product p, ptrdiff_t size) noexcept nogil:
        """The product's lower triangle of this size, in bands of rows as high as a vector."""
        cdef ptrdiff_t row, height = max(LANES, TILE_ROWS)
        for row from 0 <= row < size by height:
            p.rows = min(height, size - row)
            p.columns = row + p.rows
            if p.a_row == 1 and p.columns <= LANES:
                narrow_transposed(&p, 0, p.rows, 0)
            else:
                multiply(&p)
            p.a, p.c = p.a + height * p.a_row, p.c + height * p.c_row

    cdef void form_primal(self, int64_t row, real* gram) noexcept nogil:
        cdef ptrdiff_t j, pending = 0, cells = (self.unknowns + 1) * self.gram_row
        cdef bint is_long = self.length(row) > SHORT_SUM
        cdef int64_t at, end = self.starts[row + 1]
        cdef Product p = product(0, 0, 0)
        p.a, p.a_row, p.a_step = self.design, 1, self.design_row
        p.b, p.b_step, p.b_panel = self.design, self.design_row, PANEL
        p.c, p.c_row = gram, self.gram_row
        if is_long:
            memset(self.long_sums, 0, cells * sizeof(double))
        for at from self.starts[row] <= at < end by self.chunk:
            p.depth, p.accumulate = min(self.chunk, end - at), pending > 0
            self.gather(at, p.depth)
            self.lower_product(p, self.unknowns + 1)
            pending += p.depth
            if is_long and (pending >= SHORT_SUM or at + p.depth == end):
                for j in range(cells):
                    self.long_sums[j] += gram[j]
                pending = 0
        if is_long:
            for j in range(cells):
                gram[j] = self.long_sums[j]

    cdef void form_dual(self, int64_t row, real* gram, ptrdiff_t size) noexcept nogil:
        """D D', padded with zeros to `size` rows, and the targets below it."""
        cdef ptrdiff_t j, count = self.length(row)
        cdef Product p = product(0, 0, self.unknowns)
        p.a, p.a_row = self.design, self.design_row
        p.b, p.b_step, p.b_panel = self.flipped, self.gram_row, PANEL
        p.c, p.c_row = gram, self.gram_row
        self.gather(self.starts[row], count)
        transpose(
            self.flipped, self.gram_row, self.design, self.design_row,
            round_up(count, BAND), round_up(self.unknowns, BAND),
        )
        self.lower_product(p, count)
        memset(gram + count * self.gram_row, 0, (size + 1 - count) * self.gram_row * sizeof(real))
        for j in range(count):
            gram[size * self.gram_row + j] = self.design[j * self.design_row + self.unknowns]

    cdef inline void penalise(self, real* gram, ptrdiff_t size) noexcept nogil:
        cdef real least = ROUNDINGS * (FLT_EPSILON if sizeof(real) == 4 else DBL_EPSILON)
        cdef ptrdiff_t j
        for j from 0 <= j < size * self.gram_row by self.gram_row + 1:
            gram[j] += max(self.alpha, least * gram[j])

    cdef void interleave(self, ptrdiff_t lane, ptrdiff_t size) noexcept nogil:
        """Move the triangles in `grams` to the lanes from this one on."""
        cdef ptrdiff_t i
        for i in range(size + 1):
            transpose(
                self.systems.a + i * self.systems.row + lane, LANES,
                self.grams + i * self.gram_row, self.gram_size,
                min(BAND, LANES), round_up(i + 1, BAND),
            )

    cdef void deliver(self, int64_t row, const real* solved) noexcept nogil:
        """Store a row's result, from a solution whose elements are a vector apart."""
        cdef ptrdiff_t j, step = LANES
        cdef Product p
        if self.length(row) < self.unknowns:
            p = product(1, self.unknowns, self.length(row))
            p.a, p.a_step, p.c = solved, LANES, self.solution
            p.b, p.b_step, p.b_panel = self.design, self.design_row, PANEL
            self.gather(self.starts[row], p.depth)
            multiply(&p)
            solved, step = self.solution, 1
        for j in range(self.width):
            self.coefficients[row * self.width + j] = solved[j * step]
        if self.intercepts:
            self.intercepts[row] = self.constant * solved[self.width * step]
