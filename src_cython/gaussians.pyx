"""Log densities of Gaussians, with a block of rows across the vector lanes.

A block is transposed once and then serves every Gaussian. Sums over columns and over Gaussians are
then sums of whole vectors, so no lane idles however few of either there are. Differences are taken
before anything is squared, which keeps the digits of data that lies far from the origin.
"""

from libc.math cimport INFINITY, exp, log
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from buffers cimport address
from simd cimport (
    LANES, at_least, at_most, if_greater, lane_max, lane_sum, load, real, reals, round_up, splat,
    store, vec, vexp, vfma,
)
from tile cimport PANEL, Product, multiply, product
from transposed cimport transpose


cdef enum:
    VECTORS = 4  # in a block: the width of the broadest tile, and enough to hide an FMA's latency
    BAND = 12  # the rows of a factor that are multiplied at a time: whole tiles
    STRIP = 48  # the rows of affinities that are made at a time: whole tiles

cdef extern from *:
    """
    enum { BLOCK = 4 * LANES };
    /* The logarithm of the square of the precision: a share below that counts as 0. */
    #define NEGLIGIBLE BY_PRECISION(-32.f, -72.)
    /* Below it, exp nears the denormals. */
    #define LEAST_EXPONENT BY_PRECISION(-80.f, -700.)
    """
    const ptrdiff_t BLOCK
    const real NEGLIGIBLE, LEAST_EXPONENT

block = BLOCK
band = BAND
strip = STRIP
vector = LANES


cdef inline void clear(vec* sums) noexcept nogil:
    cdef int v
    for v in range(VECTORS):
        sums[v] = splat(0)


cdef inline void add_scaled_squares(
    vec* sums, const real* z, ptrdiff_t columns, const real* high, const real* low,
    const real* scales,
) noexcept nogil:
    """Add |(z - high - low) * scales|^2. `low` and `scales` may be NULL."""
    cdef ptrdiff_t j, v
    cdef vec gap
    for j in range(columns):
        for v in range(VECTORS):
            gap = load(z + j * BLOCK + v * LANES) - splat(high[j])
            if low:
                gap = gap - splat(low[j])
            if scales:
                gap = gap * splat(scales[j])
            sums[v] = vfma(gap, gap, sums[v])


cdef inline void add_whitened_squares(
    vec* sums, const real* z, ptrdiff_t columns, const real* high, const real* low,
    const real* factor, bint lower, real* gaps,
) noexcept nogil:
    """Add |factor (z - high - low)|^2, skipping the zeros of a `lower` triangular factor."""
    cdef real* whitened = gaps + columns * BLOCK
    cdef Product p = product(BAND, BLOCK, columns)
    cdef ptrdiff_t first, j, v, at
    cdef vec y
    for j in range(columns):
        for v in range(VECTORS):
            at = j * BLOCK + v * LANES
            store(gaps + at, load(z + at) - splat(high[j]) - splat(low[j]))
    p.b, p.b_step, p.b_panel, p.c, p.c_row = gaps, BLOCK, PANEL, whitened, BLOCK
    for first from 0 <= first < columns by BAND:
        p.a, p.rows = factor + first * columns, min(<ptrdiff_t>BAND, columns - first)
        p.depth = first + p.rows if lower else columns
        multiply(&p)
        for j in range(p.rows):
            for v in range(VECTORS):
                y = load(whitened + j * BLOCK + v * LANES)
                sums[v] = vfma(y, y, sums[v])


cdef inline void weigh(
    real* scores, ptrdiff_t count, bint normalise, real* tops, real* sums, real* winners
) noexcept nogil:
    """Find each lane's best of `count` scores, and the sum of exp(score - best)."""
    cdef ptrdiff_t i, k
    cdef vec top, winner, total, score, share
    for i from 0 <= i < BLOCK by LANES:
        top, winner, total = splat(-INFINITY), splat(0), splat(0)
        for k in range(count):
            score = load(scores + k * BLOCK + i)
            winner = if_greater(score, top, splat(k), winner)
            top = at_least(top, score)
        for k in range(count):
            score = at_least(load(scores + k * BLOCK + i) - top, splat(NEGLIGIBLE))
            share = if_greater(splat(NEGLIGIBLE + 1), score, splat(0), vexp(score))  # NaN stays
            total = total + share
            if normalise:
                store(scores + k * BLOCK + i, share)
        if normalise:
            share = splat(1) / total
            for k in range(count):
                store(scores + k * BLOCK + i, load(scores + k * BLOCK + i) * share)
        store(tops + i, top)
        store(sums + i, total)
        store(winners + i, winner)


def score_rows(X, model, ptrdiff_t start, ptrdiff_t stop, out, bint normalise, scratch):
    """Fill in the rows [start, stop) of `out`, a `Scores`, for the `Gaussians` in `model`.

    `scratch` holds 2 * columns + band + count + 3 blocks.
    """
    cdef ptrdiff_t rows = X.shape[0], columns = X.shape[1], count = len(model.offsets)
    cdef bint full = model.factors.ndim == 3, lower = model.lower
    cdef ptrdiff_t size = columns * columns if full else columns
    cdef ptrdiff_t stride = size if len(model.factors) > 1 else 0
    cdef const real* x = reals(X, rows * columns)
    cdef const real* high = reals(model.means, 2 * count * columns)
    cdef const real* low = high + count * columns
    cdef const real* factors = reals(model.factors, (count - 1) * stride + size)
    cdef const real* offsets = reals(model.offsets, count)
    cdef real* table = reals(out.table, count * rows)
    cdef double* totals = <double*>address(out.totals, 8, rows)
    cdef int64_t* winners = <int64_t*>address(out.winners, 8, rows)
    cdef real* z = reals(scratch, (2 * columns + BAND + count + 3) * BLOCK)
    cdef real* scores = z + (2 * columns + BAND) * BLOCK
    cdef real* tops = scores + count * BLOCK
    cdef ptrdiff_t row, height, i, k, at
    cdef vec sums[VECTORS]
    with nogil:
        for row from start <= row < stop by BLOCK:
            height = min(BLOCK, stop - row)
            transpose(z, BLOCK, x + row * columns, columns, height, columns)
            for k in range(count):
                clear(sums)
                at = k * columns
                if full:
                    add_whitened_squares(
                        sums, z, columns, high + at, low + at, factors + k * stride, lower,
                        z + columns * BLOCK,
                    )
                else:
                    add_scaled_squares(sums, z, columns, high + at, low + at, factors + k * stride)
                for i in range(VECTORS):
                    at = k * BLOCK + i * LANES
                    store(scores + at, vfma(sums[i], splat(-0.5), splat(offsets[k])))
            weigh(scores, count, normalise, tops, tops + BLOCK, tops + 2 * BLOCK)
            for i in range(height):
                totals[row + i] = tops[i] + log(tops[BLOCK + i])
                winners[row + i] = <int64_t>tops[2 * BLOCK + i]
            if table:
                for k in range(count):
                    memcpy(table + k * rows + row, scores + k * BLOCK, height * sizeof(real))


def add_bumps(points, log_weights, queries, scales, real gain, tops, totals, scratch):
    """Add exp(log_weight - gain * |(point - query) * scales|^2) over the points, for each query.

    A query's sum is kept as total * exp(top), both float64, so that it cannot underflow.
    `log_weights` is padded to whole blocks with -inf. `scales` may be None.
    """
    cdef ptrdiff_t rows = points.shape[0], columns = points.shape[1], count = len(queries)
    cdef const real* x = reals(points, rows * columns)
    cdef const real* offsets = reals(log_weights, round_up(rows, BLOCK))
    cdef const real* query = reals(queries, count * columns)
    cdef const real* scale = reals(scales, columns)
    cdef double* top = <double*>address(tops, 8, count)
    cdef double* total = <double*>address(totals, 8, count)
    cdef real* z = reals(scratch, columns * BLOCK)
    cdef ptrdiff_t row, q, v
    cdef vec sums[VECTORS]
    cdef vec lanes
    cdef real best
    with nogil:
        for row from 0 <= row < rows by BLOCK:
            transpose(z, BLOCK, x + row * columns, columns, min(BLOCK, rows - row), columns)
            for q in range(count):
                clear(sums)
                if scale:
                    add_scaled_squares(sums, z, columns, query + q * columns, NULL, scale)
                else:
                    add_scaled_squares(sums, z, columns, query + q * columns, NULL, NULL)
                lanes = splat(-INFINITY)
                for v in range(VECTORS):
                    sums[v] = vfma(sums[v], splat(-gain), load(offsets + row + v * LANES))
                    lanes = at_least(lanes, sums[v])
                best = lane_max(lanes)
                if not best - top[q] > NEGLIGIBLE:
                    continue
                if best > top[q]:
                    total[q] *= exp(top[q] - best)
                    top[q] = best
                lanes = splat(0)
                for v in range(VECTORS):
                    lanes = lanes + vexp(sums[v] - splat(top[q]))
                total[q] += lane_sum(lanes)


cdef inline void exponentiate(real* exponents, ptrdiff_t count) noexcept nogil:
    """In place. An exponent is above zero by rounding alone."""
    cdef ptrdiff_t i
    cdef vec x
    for i from 0 <= i < count by LANES:
        x = at_most(load(exponents + i), splat(0))
        store(exponents + i, if_greater(x, splat(LEAST_EXPONENT), vexp(x), splat(0)))


def add_affinities(left, right, values, ptrdiff_t start, ptrdiff_t stop, own, mirrored, scratch):
    """Add the part of W @ values that the rows [start, stop) have from the diagonal onwards.

    W = exp(left @ right) is symmetric, and 0 on its diagonal. The rows' sums go to `own`
    (stop - start, width), and the mirror image's to `mirrored` (count, rows). `right` is
    (blocks, depth, block), and `values` is (rows, width) with `count` columns in use. Rows come in
    whole blocks and widths in whole vectors. `scratch` holds `strip` blocks of W, which stay in L1.
    """
    cdef ptrdiff_t rows = left.shape[0], depth = left.shape[1]
    cdef ptrdiff_t width = values.shape[1], count = len(mirrored)
    cdef const real* a = reals(left, rows * depth)
    cdef const real* b = reals(right, rows * depth)
    cdef const real* value = reals(values, rows * width)
    cdef real* sums = reals(own, (stop - start) * width)
    cdef real* mirror = reals(mirrored, count * rows)
    cdef real* w = reals(scratch, STRIP * BLOCK)
    cdef Product pairs = product(STRIP, BLOCK, depth)
    cdef Product across = product(STRIP, count, BLOCK), down = product(count, BLOCK, STRIP)
    cdef ptrdiff_t row, column, i
    pairs.b_step, pairs.b_panel, pairs.c, pairs.c_row = BLOCK, PANEL, w, BLOCK
    across.a, across.b_step, across.b_panel, across.c_row = w, width, PANEL, width
    down.a_row, down.a_step, down.c_row = 1, width, rows
    down.b, down.b_step, down.b_panel = w, BLOCK, PANEL
    across.accumulate = down.accumulate = True
    with nogil:
        for column from start <= column < rows by BLOCK:
            pairs.b, across.b, down.c = b + column * depth, value + column * width, mirror + column
            for row from start <= row < stop by STRIP:
                pairs.rows = across.rows = down.depth = min(<ptrdiff_t>STRIP, stop - row)
                pairs.a, down.a = a + row * depth, value + row * width
                across.c = sums + (row - start) * width
                multiply(&pairs)
                exponentiate(w, pairs.rows * BLOCK)
                for i in range(max(row, column), min(row + pairs.rows, column + BLOCK)):
                    w[(i - row) * BLOCK + i - column] = 0
                multiply(&across)
                if column >= stop:
                    multiply(&down)
