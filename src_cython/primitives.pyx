"""Kernels on plain arrays: the tile product, copies between layouts, scans and hardware probes."""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy

from simd cimport (
    LANES, ceil_div, lane_sum, load, prefetch, real, reals, round_up, splat, store, vec, vfma,
)
from tile cimport PANEL, Product, multiply, product
from transposed cimport transpose


cdef enum:
    BLOCK_ROWS = 256
    BLOCK_COLUMNS = 16
    # A centred block is whole tiles each way and a quarter of L2. Its rows are an odd number of
    # cache lines apart.
    CENTRED_SIDE = 192
    CENTRED_ROW = CENTRED_SIDE + 16

block_size = CENTRED_SIDE * CENTRED_ROW
lanes = LANES
panel = PANEL


def pack(matrix, panels, ptrdiff_t rows, ptrdiff_t columns):
    """Copy a (rows, columns) matrix into `panels`, shaped (ceil(columns / panel), rows, panel)."""
    cdef const real* source = reals(matrix, rows * columns)
    cdef real* target = reals(panels, rows * round_up(columns, PANEL))
    cdef ptrdiff_t i, j, p, whole = columns // PANEL
    for i in range(rows):
        for p in range(whole):
            memcpy(target + (p * rows + i) * PANEL, source + p * PANEL, PANEL * sizeof(real))
        for j in range(whole * PANEL, columns):
            target[(whole * rows + i) * PANEL + j % PANEL] = source[j]
        source += columns


def copy_transposed(source, target, ptrdiff_t start, ptrdiff_t stop):
    """target[start:stop] = source.T[start:stop], by blocks that use whole cache lines of both."""
    cdef ptrdiff_t columns = source.shape[0], rows = source.shape[1], i, j
    if not 0 <= start <= stop <= rows:
        raise ValueError(f"There are no rows {start} to {stop} among {rows}.")
    cdef const real* x = reals(source, rows * columns)
    cdef real* to = reals(target, rows * columns)
    with nogil:
        for i from start <= i < stop by BLOCK_ROWS:
            for j from 0 <= j < columns by BLOCK_COLUMNS:
                transpose(
                    to + i * columns + j, columns, x + j * rows + i, rows,
                    min(BLOCK_COLUMNS, columns - j), min(BLOCK_ROWS, stop - i),
                )


def matmul(a, panels, out, bias=None, bint relu=False):
    """out = a @ B + bias, with B packed in `panels`. `out` has a whole number of vectors a row."""
    cdef Product p = product(a.shape[0], out.shape[1], a.shape[1])
    if p.columns % LANES:
        raise ValueError(f"out needs a multiple of {LANES} columns.")
    p.a = reals(a, p.rows * p.depth)
    p.b = reals(panels, p.depth * round_up(p.columns, PANEL))
    p.c, p.c_row = reals(out, p.rows * p.columns), p.columns
    p.bias, p.relu = reals(bias, p.columns), relu
    with nogil:
        multiply(&p)


def centred_product(X, origin, real scale, bint transposed, panels, block, out, ptrdiff_t first):
    """Rows from `first` on of Z @ B or Z.T @ B, where Z = (X - origin) * scale and B is packed.

    Z is made a `block` at a time. `out` has a whole number of vectors a row.
    """
    cdef ptrdiff_t stride = X.shape[1], depth = X.shape[not transposed], rows = len(out), i, k
    if out.shape[1] % LANES or not 0 <= first <= X.shape[transposed] - rows:
        raise ValueError(f"The product has no block of shape {out.shape} from row {first}.")
    cdef Product p = product(0, out.shape[1], depth)
    cdef const real* x = reals(X, X.size)
    cdef const real* centre = reals(origin, stride)
    cdef const real* b = reals(panels, depth * round_up(p.columns, PANEL))
    cdef real* c = reals(out, rows * p.columns)
    cdef real* z = reals(block, block_size)
    p.a, p.c_row = z, p.columns
    p.a_row, p.a_step = 1 if transposed else CENTRED_ROW, CENTRED_ROW if transposed else 1
    with nogil:
        for i from first <= i < first + rows by CENTRED_SIDE:
            p.rows, p.c = min(CENTRED_SIDE, first + rows - i), c + (i - first) * p.columns
            for k from 0 <= k < depth by CENTRED_SIDE:
                p.depth, p.b, p.accumulate = min(CENTRED_SIDE, depth - k), b + k * PANEL, k > 0
                if transposed:
                    centre_block(z, x + k * stride + i, stride, p.depth, p.rows, centre + i, scale)
                else:
                    centre_block(z, x + i * stride + k, stride, p.rows, p.depth, centre + k, scale)
                multiply(&p)


cdef void centre_block(
    real* z, const real* x, ptrdiff_t stride, ptrdiff_t rows, ptrdiff_t columns,
    const real* origin, real scale,
) noexcept nogil:
    """Rows are too short for the processor to see the next coming, so they are prefetched."""
    cdef ptrdiff_t i, j, whole = columns // LANES * LANES
    cdef const real* ahead
    for i in range(rows):
        ahead = x + min(4, rows - 1 - i) * stride
        for j from 0 <= j < whole by LANES:
            prefetch(ahead + j)
            store(z + j, (load(x + j) - load(origin + j)) * splat(scale))
        for j in range(whole, columns):
            z[j] = (x[j] - origin[j]) * scale
        z, x = z + CENTRED_ROW, x + stride


cdef real scan(const real* x, ptrdiff_t count, real gain, real weight) noexcept nogil:
    # The sum of (x * gain) * weight. Reading four distant streams at once keeps more cache
    # misses in flight than reading one.
    cdef ptrdiff_t i, part = count // (4 * LANES) * LANES
    cdef vec g = splat(gain), w = splat(weight), a = splat(0), b = a, c = a, d = a
    for i in range(ceil_div(part, LANES)):
        a = vfma(load(x + i * LANES) * g, w, a)
        b = vfma(load(x + i * LANES + part) * g, w, b)
        c = vfma(load(x + i * LANES + 2 * part) * g, w, c)
        d = vfma(load(x + i * LANES + 3 * part) * g, w, d)
    cdef real total = lane_sum(a + b + c + d)
    for i in range(4 * part, count):
        total += x[i] * gain * weight
    return total


def all_finite(array, real gain=1):
    """Whether every element is still finite after multiplication by `gain`."""
    cdef ptrdiff_t count = array.size
    cdef const real* x = reals(array, count)
    cdef real zero_or_nan
    if count < 4096:  # not worth giving up the GIL
        return scan(x, count, gain, 0) == 0
    with nogil:
        zero_or_nan = scan(x, count, gain, 0)
    return zero_or_nan == 0


def fma_loop(ptrdiff_t rounds, real factor):
    """Run twelve independent chains of multiply-adds; return their sum and the operation count."""
    cdef vec chains[12]
    cdef vec f = splat(factor)
    cdef ptrdiff_t i, _
    with nogil:
        for i in range(12):
            chains[i] = splat(i)
        for _ in range(rounds):
            for i in range(12):
                chains[i] = vfma(chains[i], f, f)
        for i in range(1, 12):
            chains[0] += chains[i]
    return lane_sum(chains[0]), rounds * 24 * LANES
