"""The log loss of a linear model on dense rows, and its gradient, in one pass over memory.

A block of rows is centred into a buffer that stays in cache. One product gives its
scores, which are turned in place into the loss's slopes, and a second product gives the gradient.
"""

cimport cython
from libc.math cimport log, log1p
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from buffers cimport address
from simd cimport (
    LANES, at_least, ceil_div, if_greater, lane_max, lane_sum, load, real, reals, round_up, splat,
    store, vec, vexp, vfma,
)
from tile cimport PANEL, Product, multiply, product


cdef extern from "dots.h" nogil:
    const ptrdiff_t DOT_ROWS

    ctypedef struct Dots:
        ptrdiff_t width, out_row
        const real* rows
        const real* vectors
        const real* bias
        const real* upcoming
        real* out

    void dots(const Dots* d, ptrdiff_t count)
    void __builtin_prefetch(const void* line, int write, int locality)

cdef enum:
    CACHE_LINE = 64
    # The gradient is summed over this many rows in the input's type, and then in float64.
    ROWS_PER_SUM = 512


cdef struct Pass:
    ptrdiff_t columns, models
    ptrdiff_t width, slots  # the two above, in whole vectors; a lone model has one slot
    ptrdiff_t height        # the rows of a block
    bint tiled              # whether the tile makes the scores, or dots do
    const real* centre      # (width,)
    const real* coef        # (models, width) for dots, or (columns, models) in panels for the tile
    const real* intercepts  # (slots,), with -inf in the padding
    real* block             # (height, width), zero in the padding
    real* scores            # (height, slots)
    real* partial           # (models, width)
    double* gradient        # (models, columns + 1)


cdef inline vec decay(vec x) noexcept nogil:
    """exp(x) for x <= 0, kept far enough from zero that its products are not denormal."""
    return vexp(at_least(x, splat(-45 if sizeof(real) == 4 else -300)))


cdef inline vec log1p_to_one(vec x) noexcept nogil:
    """log(1 + x) = 2 atanh(z) for x in [0, 1], where z <= 1/3 makes the series short."""
    cdef vec z = x / (splat(2) + x), series = splat(0)
    cdef int k
    for k in range(7 if sizeof(real) == 4 else 16, -1, -1):
        series = vfma(series, z * z, splat(2.0 / (2 * k + 1)))
    return z * series


cdef void centre_rows(const Pass* p, const real* X, real* row, ptrdiff_t rows) noexcept nogil:
    cdef ptrdiff_t _, j, columns = p.columns, whole = columns // LANES * LANES
    cdef const real* centre = p.centre
    for _ in range(rows):
        for j from 0 <= j < whole by LANES:
            store(row + j, load(X + j) - load(centre + j))
        if whole and whole < columns:
            j = columns - LANES
            store(row + j, load(X + j) - load(centre + j))
        else:
            for j in range(whole, columns):
                row[j] = X[j] - centre[j]
        X += columns
        row += p.width


cdef void score_by_tile(const Pass* p, const real* X, ptrdiff_t rows) noexcept nogil:
    cdef Product scores = product(rows, p.models, p.columns)
    centre_rows(p, X, p.block, rows)
    scores.a, scores.a_row, scores.b, scores.bias = p.block, p.width, p.coef, p.intercepts
    scores.c, scores.c_row = p.scores, p.slots
    multiply(&scores)


cdef void score_by_dots(const Pass* p, const real* X, ptrdiff_t rows) noexcept nogil:
    # The first half of the next block is prefetched here, and the second with the gradient.
    cdef Dots d
    cdef ptrdiff_t i, k
    d.width, d.vectors, d.bias, d.out_row = p.width, p.coef, p.intercepts, p.slots
    for i from 0 <= i < rows by DOT_ROWS:
        centre_rows(p, X + i * p.columns, p.block + i * p.width, min(DOT_ROWS, rows - i))
        d.rows, d.out = p.block + i * p.width, p.scores + i * p.slots
        d.upcoming = X + (rows + i // 2) * p.columns
        dots(&d, p.models)
    for i in range(rows):
        for k in range(p.models, p.slots):
            p.scores[i * p.slots + k] = p.intercepts[k]


cdef double binary_slopes(
    const Pass* p, ptrdiff_t rows, const int64_t* labels, const double* weights, real* chances
) noexcept nogil:
    cdef real margins[16]
    cdef real errors[16]
    cdef real losses[16]
    cdef ptrdiff_t start, i, count
    cdef vec margin, small, zero = splat(0), one = splat(1)
    cdef double weight, slope, loss = 0, slopes = 0
    for start from 0 <= start < rows by LANES:
        count = min(LANES, rows - start)
        store(margins, zero)
        for i in range(count):
            margins[i] = p.scores[start + i] * (2 * labels[start + i] - 1)
        margin = load(margins)
        small = decay(-at_least(margin, -margin))
        store(errors, if_greater(margin, zero, small, one) / (one + small))
        store(losses, at_least(-margin, zero) + log1p_to_one(small))
        if chances:
            store(margins, small / (one + small))
            for i in range(count):
                chances[start + i] = margins[i]
        for i in range(count):
            weight = weights[start + i] if weights else 1
            p.scores[start + i] = weight * errors[i] * (1 - 2 * labels[start + i])
            slope = p.scores[start + i]
            loss += weight * losses[i]
            slopes += slope
    p.gradient[p.columns] += slopes
    return loss


cdef double softmax_slopes(
    const Pass* p, ptrdiff_t rows, const int64_t* labels, const double* weights, real* chances
) noexcept nogil:
    # The label's own slope is minus the sum of the others: as p - 1 it would lose its digits.
    cdef ptrdiff_t i, k, slots = p.slots
    cdef real* row
    cdef vec tops, sums
    cdef real top, gap, own, others, factor
    cdef double weight, loss = 0
    for i in range(rows):
        row, weight = p.scores + i * slots, weights[i] if weights else 1
        tops, sums = load(row), splat(0)
        for k from LANES <= k < slots by LANES:
            tops = at_least(tops, load(row + k))
        top = lane_max(tops)
        gap = top - row[labels[i]]
        for k from 0 <= k < slots by LANES:
            store(row + k, decay(load(row + k) - splat(top)))
        own, row[labels[i]] = row[labels[i]], 0
        for k from 0 <= k < slots by LANES:
            sums += load(row + k)
        others = lane_sum(sums)
        loss += weight * (log1p(others) if gap == 0 else gap + log(own + others))
        factor = 1 / (own + others)
        if chances:
            for k in range(p.models):
                chances[i * p.models + k] = row[k] * factor
            chances[i * p.models + labels[i]] = own * factor
        factor *= weight
        for k from 0 <= k < slots by LANES:
            store(row + k, load(row + k) * splat(factor))
        row[labels[i]] = -others * factor
        for k in range(p.models):
            p.gradient[k * (p.columns + 1) + p.columns] += row[k]
    return loss


cdef void add_gradient(const Pass* p, ptrdiff_t rows, const real* upcoming) noexcept nogil:
    # A panel at a time, so that the next block can be asked for in portions which memory
    # delivers during the arithmetic.
    cdef Product sums = product(p.models, PANEL, rows)
    cdef ptrdiff_t j, i
    sums.a, sums.a_row, sums.a_step = p.scores, 1, p.slots
    sums.b_step, sums.c_row, sums.accumulate = p.width, p.width, True
    for j from 0 <= j < p.columns by PANEL:
        sums.columns, sums.b, sums.c = min(PANEL, p.columns - j), p.block + j, p.partial + j
        for i from 0 <= i < rows * sums.columns // 2 by CACHE_LINE // sizeof(real):
            __builtin_prefetch(upcoming + (p.columns + j) * rows // 2 + i, 0, 2)
        multiply(&sums)


cdef void flush(const Pass* p) noexcept nogil:
    cdef ptrdiff_t k, j
    for k in range(p.models):
        for j in range(p.columns):
            p.gradient[k * (p.columns + 1) + j] += p.partial[k * p.width + j]
    memset(p.partial, 0, p.models * p.width * sizeof(real))


cdef double add_rows(
    const Pass* p, const real* X, ptrdiff_t count, const int64_t* labels, const double* weights,
    real* chances,
) noexcept nogil:
    """Add the gradient at the centred rows to `p.gradient`, and return the sum of their losses."""
    cdef ptrdiff_t start, rows, pending = 0
    cdef double loss = 0
    for start from 0 <= start < count by p.height:
        rows = min(p.height, count - start)
        (score_by_tile if p.tiled else score_by_dots)(p, X + start * p.columns, rows)
        loss += (softmax_slopes if p.models > 1 else binary_slopes)(
            p, rows, labels + start, weights + start if weights else weights,
            chances + start * p.models if chances else chances,
        )
        add_gradient(p, rows, X + (start + rows) * p.columns)
        pending += rows
        if pending >= ROWS_PER_SUM or start + rows == count:
            flush(p)
            pending = 0
    return loss


@cython.final
cdef class Losses:
    """A loop over parts of `step` rows. Each fills a row of `sums`: its gradient, then its loss.

    `data` is (X, labels, weights), `model` (centre, coef, intercepts) and `scratch` (blocks,
    scores, partials), as `Pass` lays them out but for each rank. `weights` and `chances` may be
    None.
    """

    cdef Pass first  # that of rank 0 and part 0
    cdef const real* X
    cdef const int64_t* labels
    cdef const double* weights
    cdef real* chances
    cdef ptrdiff_t rows, step, stride
    cdef tuple owners

    def __init__(self, data, model, scratch, step, sums, chances):
        cdef Pass* p = &self.first
        cdef ptrdiff_t ranks = len(scratch[0]), rows = len(data[0])
        self.owners = data, model, scratch, sums, chances
        self.rows, self.step, self.stride = rows, step, sums.shape[1]
        p.columns, p.models, p.height = data[0].shape[1], scratch[2].shape[1], scratch[0].shape[1]
        p.width, p.tiled = round_up(p.columns, LANES), model[1].ndim == 3
        p.slots = round_up(p.models, LANES) if p.models > 1 else 1
        if p.height % DOT_ROWS or self.stride <= p.models * (p.columns + 1):
            raise ValueError(f"A block needs a multiple of {DOT_ROWS} rows, and a part its sums.")
        p.centre, p.intercepts = reals(model[0], p.width), reals(model[2], p.slots)
        p.coef = reals(
            model[1], p.columns * round_up(p.models, PANEL) if p.tiled else p.models * p.width
        )
        p.block = reals(scratch[0], ranks * p.height * p.width)
        p.scores = reals(scratch[1], ranks * p.height * p.slots)
        p.partial = reals(scratch[2], ranks * p.models * p.width)
        p.gradient = <double*>address(sums, 8, ceil_div(rows, self.step) * self.stride)
        self.X, self.chances = reals(data[0], rows * p.columns), reals(chances, rows * p.models)
        self.labels = <int64_t*>address(data[1], 8, rows)
        self.weights = <double*>address(data[2], 8, rows)

    @property
    def function(self):
        return <uintptr_t>&measure_part

    cdef void measure(self, ptrdiff_t part, int rank) noexcept nogil:
        cdef Pass p = self.first
        cdef ptrdiff_t start = part * self.step
        p.block += rank * p.height * p.width
        p.scores += rank * p.height * p.slots
        p.partial += rank * p.models * p.width
        p.gradient += part * self.stride
        memset(p.gradient, 0, self.stride * sizeof(double))
        p.gradient[p.models * (p.columns + 1)] = add_rows(
            &p, self.X + start * p.columns, min(self.step, self.rows - start), self.labels + start,
            self.weights + start if self.weights else self.weights,
            self.chances + start * p.models if self.chances else self.chances,
        )


cdef void measure_part(void* context, ptrdiff_t part, int rank) noexcept nogil:
    (<Losses>context).measure(part, rank)
