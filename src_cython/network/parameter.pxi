# Weights, with their gradient and optimiser state.

cdef enum:
    # Squared norms are summed in at most this many parts, of at least so many elements.
    NORM_PARTS = 128
    NORM_PART = 1024
    # A gradient is summed in parts of the batch, of at least so many rows, as far as they fit.
    GRADIENT_PARTS = 16
    GRADIENT_PART = 384
    GRADIENT_PARTS_BYTES = 4 << 20
    ROUNDED_ROWS = 16  # a gradient of fewer is not worth rounding its operands


cdef inline ptrdiff_t panel_offset(ptrdiff_t rows, ptrdiff_t i, ptrdiff_t j) noexcept nogil:
    return (j // PANEL * rows + i) * PANEL + j % PANEL


cdef class Parameter(Owner):
    """A (rows, columns) matrix in panels: element (i, j) is at `offset(i, j)`.

    The arrays belong to the caller and share that layout. Their padding is zero and stays so,
    because its gradient is zero. `gradient`, `first` and `second` may be None where unused.

    A matrix whose products are in bfloat16 also has `pairs`, which each update keeps current.
    """

    cdef real* values
    cdef real* gradient
    cdef real* first
    cdef real* second
    cdef real* pairs
    cdef real* part_sums  # (parts, size)
    cdef ptrdiff_t rows, columns, size, norm_parts
    cdef bint decays
    cdef readonly bint trainable
    cdef double squares[NORM_PARTS]

    def __init__(self, rows, columns, decays, trainable, values, gradient, first, second, pairs):
        self.rows, self.columns, self.decays, self.trainable = rows, columns, decays, trainable
        self.size = self.rows * round_up(columns, PANEL)
        self.norm_parts = min(ceil_div(self.size, NORM_PART), NORM_PARTS)
        self.values = <real*>self.hold(values, sizeof(real), self.size)
        self.gradient = <real*>self.hold(gradient, sizeof(real), self.size)
        self.first = <real*>self.hold(first, sizeof(real), self.size)
        self.second = <real*>self.hold(second, sizeof(real), self.size)
        self.pairs = <real*>self.hold(pairs, sizeof(real), self.size // rows * pairs_in(rows))

    @cython.final
    cdef inline ptrdiff_t offset(self, ptrdiff_t i, ptrdiff_t j) noexcept nogil:
        return panel_offset(self.rows, i, j)

    @cython.final
    cdef inline void lend(self, Product* p, ptrdiff_t column) noexcept nogil:
        """Be p's right operand, from this column on."""
        p.b = self.values + self.offset(0, column)
        if self.pairs:
            p.format, p.b_panel = RIGHT_IN_PAIRS, pairs_in(self.rows) * PANEL
            p.b = self.pairs + column // PANEL * p.b_panel

    @cython.final
    cdef inline int gradient_format(self, ptrdiff_t rows) noexcept nogil:
        return ROUNDED if self.pairs and rows >= ROUNDED_ROWS else EXACT

    @cython.final
    cdef ptrdiff_t parts_of(
        self, ptrdiff_t rows, ptrdiff_t least=GRADIENT_PART, ptrdiff_t most=GRADIENT_PARTS
    ) noexcept nogil:
        """For a batch of so many rows: a power of two, so that it divides most teams."""
        cdef ptrdiff_t parts = most
        while parts > 1 and (
            parts * least > rows or parts * self.size * sizeof(real) > GRADIENT_PARTS_BYTES
        ):
            parts //= 2
        return parts

    @cython.final
    cdef reserve_parts(self, Parameter bias, ptrdiff_t parts):
        if parts > 1 and self.trainable:
            self.part_sums = self.reals(parts * self.size)
            if bias is not None:
                bias.part_sums = bias.reals(parts * bias.size)

    @cython.final
    cdef void absorb(
        self, const Step* step, ptrdiff_t at, ptrdiff_t count, const real* gradient
    ) noexcept nogil:
        """Take the finished gradient of `count` elements from `at` on, while it is in cache."""
        if not self.trainable:
            return
        if step.deferred:
            memcpy(self.gradient + at, gradient, round_up(count, LANES) * sizeof(real))
        else:
            self.descend(step.rule, at, count, gradient)

    @cython.final
    cdef inline void read_row(self, real* target, const real* array, ptrdiff_t row) noexcept nogil:
        """From the values or a moment."""
        cdef ptrdiff_t j
        for j from 0 <= j < self.columns by PANEL:
            copy_vectors(target + j, array + self.offset(row, j), min(PANEL, self.columns - j))

    @cython.final
    cdef void absorb_row(self, const Step* step, ptrdiff_t row, const real* g) noexcept nogil:
        cdef ptrdiff_t j
        for j from 0 <= j < self.columns by PANEL:
            self.absorb(step, self.offset(row, j), min(PANEL, self.columns - j), g + j)

    @cython.final
    cdef void collect(
        self, const Step* step, ptrdiff_t number, ptrdiff_t parts, ptrdiff_t at, ptrdiff_t count,
        const real* gradient,
    ) noexcept nogil:
        """`absorb`, for one of the `parts` of a sum. `absorb_collected` then adds those up."""
        if parts == 1:
            self.absorb(step, at, count, gradient)
        else:
            copy_vectors(self.part_sums + number * self.size + at, gradient, count)

    @cython.final
    cdef void descend(
        self, Rule rule, ptrdiff_t at, ptrdiff_t count, const real* gradient
    ) noexcept nogil:
        if not self.decays:
            rule.shrink, rule.l2 = 1, 0
        update(
            &rule, self.values + at, self.first + at if self.first else NULL,
            self.second + at if self.second else NULL, gradient, count,
        )
        if self.pairs:
            round_into_pairs(self.pairs, self.values, self.rows, at, count)

    cdef void measure_gradient(self, const Step* step) noexcept nogil:
        """Fill `squares`, whose sum is the squared norm of the stored gradient."""
        cdef Span parts = share(step, self.norm_parts), vectors
        cdef ptrdiff_t p
        for p in range(parts.start, parts.stop):
            vectors = part(self.size // LANES, p, self.norm_parts)
            self.squares[p] = squared_norm(
                self.gradient + vectors.start * LANES, length(vectors) * LANES
            )

    cdef void apply_gradient(self, const Step* step, real factor) noexcept nogil:
        """Step along `factor` times the stored gradient."""
        cdef Span mine = share(step, self.size, PANEL)
        scale(self.gradient + mine.start, length(mine), factor)
        self.descend(step.rule, mine.start, length(mine), self.gradient + mine.start)

    @cython.final
    cdef void copy_column(self, ptrdiff_t j, real* target, const ptrdiff_t* places) noexcept nogil:
        cdef const real* column = self.values + self.offset(0, j)
        cdef ptrdiff_t i
        for i in range(self.rows):
            target[places[i]] = column[i * PANEL]


cdef void round_into_pairs(
    real* pairs, const real* values, ptrdiff_t rows, ptrdiff_t at, ptrdiff_t count
) noexcept nogil:
    """Copy `count` elements of a matrix in panels, from `at` on, to its pairs of rows."""
    cdef ptrdiff_t i = at // PANEL % rows, j = at % PANEL, k
    pairs += at // PANEL // rows * pairs_in(rows) * PANEL
    for k from at <= k < at + count by LANES:
        store_in_pairs(pairs + (i >> 1) * PANEL + j, load(values + k), i & 1)
        j += LANES
        if j == PANEL:
            i, j = i + 1, 0
            if i == rows:
                i, pairs = 0, pairs + pairs_in(rows) * PANEL


def round_weights(values, pairs):
    """Fill `pairs` from `values`, which is (panels, rows, PANEL)."""
    cdef ptrdiff_t rows = values.shape[1], size = values.size
    cdef real* target = <real*>address(pairs, sizeof(real), size // rows * pairs_in(rows))
    cdef const real* source = <real*>address(values, sizeof(real), size)
    with nogil:
        round_into_pairs(target, source, rows, 0, size)


cdef inline void scale(real* x, ptrdiff_t count, real factor) noexcept nogil:
    cdef ptrdiff_t j
    if factor != 1:
        for j from 0 <= j < count by LANES:
            store(x + j, load(x + j) * splat(factor))


cdef double squared_norm(const real* x, ptrdiff_t count) noexcept nogil:
    # In float64: the gradients most in need of clipping are those whose squares overflow float32.
    cdef double sums[16]
    cdef double total = 0
    cdef ptrdiff_t j, k
    for k in range(LANES):
        sums[k] = 0
    for j from 0 <= j < count by LANES:
        for k in range(LANES):
            sums[k] += <double>x[j + k] * <double>x[j + k]
    for k in range(LANES):
        total += sums[k]
    return total


def descend(rule, double rate, int64_t steps, weights, first, second, gradient):
    """One step of an optimiser on flat arrays of whole vectors, for a model with its own loop."""
    cdef ptrdiff_t count = len(weights)
    cdef Optimizer optimizer = optimizer_of(rule)
    cdef Rule step = rule_at(&optimizer, rate, steps)
    if count % LANES:
        raise ValueError(f"The arrays need a multiple of {LANES} items.")
    update(
        &step, <real*>address(weights, sizeof(real), count),
        <real*>address(first, sizeof(real), count), <real*>address(second, sizeof(real), count),
        <real*>address(gradient, sizeof(real), count), count,
    )
