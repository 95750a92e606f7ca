# Steps of conjugate gradients on each row's ridge regression; `reference.recommend.ridges` is the
# twin. No matrix is formed: a step reads the features of the row's entries, four at a time, for
# their products with the direction, and adds them up while they are still in L1.

cdef enum:
    GROUP = 4
    BYTES_AHEAD = 2048  # of features that are on their way from memory
    # A row takes further steps while it might gain more than this many times what it has gained.
    # Heavy weights and small penalties need them.
    LEEWAY = 3
    MOST_STEPS = 32

cdef enum Want:
    RESIDUAL  # sum(w * (t - f . v) * f)
    IMAGE  # sum(w * (f . v) * f), and the curvature
    CURVATURE  # sum(w * (f . v) ** 2) alone


@cython.final
cdef class Conjugate:
    """A loop whose piece i improves the rows `spans[i, 0]:spans[i, 1]` of `solutions` in place.

    Rows of `features` and `solutions` are whole vectors, and `scratch` has four for each rank.
    The caller keeps the arrays alive.
    """

    cdef const int64_t* starts
    cdef const int32_t* columns
    cdef const real* values
    cdef const real* weights
    cdef const real* features
    cdef const real* offsets
    cdef const int64_t* spans
    cdef real* solutions
    cdef real* scratch
    cdef ptrdiff_t entries, width, steps
    cdef real alpha

    def __init__(self, problem, solutions, ptrdiff_t steps, spans, scratch):
        matrix = problem.matrix
        cdef ptrdiff_t rows = len(matrix.starts) - 1
        self.entries, self.width, self.steps = len(matrix.columns), solutions.shape[1], steps
        if self.width % LANES:
            raise ValueError(f"A row of {self.width} unknowns is not whole vectors.")
        self.starts = <int64_t*>address(matrix.starts, 8, rows + 1)
        self.columns = <int32_t*>address(matrix.columns, 4, self.entries)
        self.values = reals(matrix.values, self.entries)
        self.weights = reals(matrix.weights, self.entries)
        self.features = reals(problem.features, len(problem.features) * self.width)
        self.offsets, self.alpha = reals(problem.offsets, len(problem.features)), problem.alpha
        self.solutions = reals(solutions, rows * self.width)
        self.spans = <int64_t*>address(spans, 8, 2 * len(spans))
        self.scratch = reals(scratch, len(scratch) * 4 * self.width)

    @property
    def function(self):
        return <uintptr_t>&improve_piece

    cdef void improve(self, int64_t row, real* residual) noexcept nogil:
        cdef ptrdiff_t step, width = self.width
        cdef real* x = self.solutions + row * width
        cdef real* direction = residual + width
        cdef real* image = direction + width
        cdef real unit, square, last, curvature, length, gained = 0
        cdef bint more
        if self.starts[row] == self.starts[row + 1]:
            memset(x, 0, width * sizeof(real))
            return
        combine(residual, -self.alpha, x, 0, x, width)
        self.visit(row, RESIDUAL, x, residual)
        unit = largest_magnitude(residual, width)  # in which no square overflows or vanishes
        if unit == 0:
            return
        combine(residual, 1 / unit, residual, 0, residual, width)
        copy_vectors(direction, residual, width)
        square = dot(residual, residual, width)
        for step in range(1, MOST_STEPS + 1):
            # The objective can still fall by at most square / alpha.
            more = step < self.steps or square > LEEWAY * self.alpha * gained
            combine(image, self.alpha, direction, 0, direction, width)
            curvature = self.visit(row, IMAGE if more else CURVATURE, direction, image)
            length = square / (curvature + self.alpha * dot(direction, direction, width))
            combine(x, 1, x, length * unit, direction, width)
            if not more:
                return
            gained += length * square
            combine(residual, 1, residual, -length, image, width)
            last, square = square, dot(residual, residual, width)
            if square < (FLT_EPSILON if sizeof(real) == 4 else DBL_EPSILON) ** 2:
                return
            combine(direction, 1, residual, square / last, direction, width)

    cdef inline real visit(self, int64_t row, Want want, const real* v, real* sums) noexcept nogil:
        """Add what is wanted to `sums`, and return the curvature."""
        cdef ptrdiff_t i, j, width = self.width, last = self.entries - 1
        cdef ptrdiff_t ahead = GROUP + BYTES_AHEAD // (width * sizeof(real))
        cdef int64_t at, entry, stop = self.starts[row + 1]
        cdef const real* f[GROUP]
        cdef const real* later[GROUP]
        cdef vec[GROUP] parts
        cdef vec total
        cdef real curvature = 0, score, weight
        for at from self.starts[row] <= at < stop by GROUP:
            for i in range(GROUP):
                f[i] = self.features + self.columns[min(at + i, stop - 1)] * width
                later[i] = self.features + self.columns[min(at + i + ahead, last)] * width
                parts[i] = splat(0)
            for j from 0 <= j < width by LANES:
                for i in range(GROUP):
                    prefetch(later[i] + j)
                    parts[i] = vfma(load(f[i] + j), load(v + j), parts[i])
            for i in range(GROUP):
                entry, score = min(at + i, stop - 1), lane_sum(parts[i])
                weight = (self.weights[entry] if self.weights else 1) if at + i < stop else 0
                curvature += weight * score * score
                if want == RESIDUAL:
                    score = self.values[entry] - score
                    score -= self.offsets[self.columns[entry]] if self.offsets else 0
                parts[i] = splat(weight * score)
            if want != CURVATURE:
                for j from 0 <= j < width by LANES:
                    total = load(sums + j)
                    for i in range(GROUP):
                        total = vfma(parts[i], load(f[i] + j), total)
                    store(sums + j, total)
        return curvature


cdef inline void combine(
    real* out, real a, const real* x, real b, const real* y, ptrdiff_t count
) noexcept nogil:
    """out = a * x + b * y"""
    cdef ptrdiff_t j
    for j from 0 <= j < count by LANES:
        store(out + j, vfma(splat(b), load(y + j), splat(a) * load(x + j)))


cdef void improve_piece(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef const int64_t* span = (<Conjugate>context).spans + 2 * piece
    cdef real* scratch = (<Conjugate>context).scratch + rank * 4 * (<Conjugate>context).width
    cdef uint64_t mode = flush_denormals()
    cdef int64_t row
    for row in range(span[0], span[1]):
        (<Conjugate>context).improve(row, scratch)
    restore_float_mode(mode)
