"""The k highest scores in each row of A @ B.T + bias, without the matrix of scores.

B is packed for the tile a strip at a time, and every row of the call meets a strip before the next
is packed. A block of scores is scanned while it is in cache: one vector comparison with the row's
k-th best dismisses nearly all of it. The rest goes to a heap, which is the row of the result.

The tile may multiply sketches instead, whose products are never below those of the whole rows.
What passes the comparison is then scored in full.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t

from buffers cimport address
from simd cimport LANES, at_least, dot, load, real, reals, round_up, splat, vec
from team cimport flush_denormals, restore_float_mode
from tile cimport PANEL, Product, multiply, product
from transposed cimport transpose


cdef extern from "simd.h" nogil:
    uint64_t equal_lanes(vec a, vec b)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


cdef enum:
    BLOCK_ROWS = 24  # whole tiles of either height, whose scores fit L1
    STRIP = 256  # columns at most
    STRIP_BYTES = 262144  # half of L2
    WORD = 64  # the columns that share a branch


cdef struct Heap:  # the worst entry is at the root; of equal scores, the later column is worse
    real* scores
    int64_t* columns


cdef struct Whole:  # the rows behind the sketches: one of A, and all of B
    const real* a
    const real* b
    const real* bias
    ptrdiff_t depth  # 0 without sketches


cdef inline bint worse(real score, int64_t column, real other, int64_t other_column) noexcept nogil:
    return (score < other) | ((score == other) & (column > other_column))


cdef inline void replace_root(Heap heap, ptrdiff_t size, real score, int64_t column) noexcept nogil:
    cdef ptrdiff_t at = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += worse(
                heap.scores[child + 1], heap.columns[child + 1],
                heap.scores[child], heap.columns[child],
            )
        if not worse(heap.scores[child], heap.columns[child], score, column):
            break
        heap.scores[at], heap.columns[at] = heap.scores[child], heap.columns[child]
        at, child = child, 2 * child + 1
    heap.scores[at], heap.columns[at] = score, column


cdef void sort_best_first(Heap heap, ptrdiff_t size) noexcept nogil:
    cdef real score
    cdef int64_t column
    while size > 1:
        size -= 1
        score, column = heap.scores[size], heap.columns[size]
        heap.scores[size], heap.columns[size] = heap.scores[0], heap.columns[0]
        replace_root(heap, size, score, column)


cdef inline bint offer(
    Heap heap, ptrdiff_t k, real* scores, int64_t first, ptrdiff_t count, const Whole* whole
) noexcept nogil:
    """Offer the scores of the columns from `first` on. Returns whether none was NaN."""
    cdef ptrdiff_t start, j
    cdef uint64_t beaten, rest
    cdef vec bar
    for start from 0 <= start < count by WORD:
        bar, beaten = splat(heap.scores[0]), 0
        for j in range(WORD // LANES):
            beaten |= equal_lanes(at_least(load(scores + start + j * LANES), bar), bar) << j * LANES
        rest = ~beaten
        while rest:
            j = start + lowest_bit(rest)
            rest &= rest - 1
            if whole.depth and scores[j] > heap.scores[0]:
                scores[j] = dot(whole.a, whole.b + (first + j) * whole.depth, whole.depth)
                scores[j] += whole.bias[first + j]
            if scores[j] > heap.scores[0]:
                replace_root(heap, k, scores[j], first + j)
            elif scores[j] != scores[j]:
                return False
    return True


@cython.final
cdef class Search:
    """One thread's search of B (columns, depth). `bias` and `excluded` may be None.

    `excluded` holds the sorted columns that rows leave out. The caller keeps the arrays alive.
    """

    cdef ptrdiff_t depth, strip
    cdef const real* b
    cdef const real* bias
    cdef const int32_t* excluded
    cdef Whole whole
    cdef object scratch
    cdef real* panels  # (strip / PANEL, depth, PANEL)
    cdef real* strip_bias  # (STRIP,)
    cdef real* block  # (BLOCK_ROWS, STRIP)

    def __init__(self, B, bias, excluded, zeros):
        self.depth = B.shape[1]
        self.strip = min(STRIP, max(1, STRIP_BYTES // (WORD * self.depth * sizeof(real))) * WORD)
        self.b = reals(B, B.size)
        self.bias = reals(bias, len(B))
        self.excluded = <int32_t*>address(excluded, 4, 0)
        self.scratch = zeros(self.depth * self.strip + (1 + BLOCK_ROWS) * STRIP, B.dtype)
        self.panels = reals(self.scratch, 0)
        self.strip_bias = self.panels + self.depth * self.strip
        self.block = self.strip_bias + STRIP

    def stand_for(self, B):
        """Take the rows as sketches of those of this B, which has a bias."""
        self.whole.b, self.whole.bias, self.whole.depth = reals(B, B.size), self.bias, B.shape[1]

    cdef void pack(self, int64_t first, ptrdiff_t count) noexcept nogil:
        cdef ptrdiff_t j, depth = self.depth
        for j from 0 <= j < count by PANEL:
            transpose(
                self.panels + j * depth, PANEL, self.b + (first + j) * depth, depth,
                min(PANEL, count - j), depth,
            )
        for j in range(count):
            self.strip_bias[j] = self.bias[first + j] if self.bias else 0
        for j in range(count, STRIP):
            self.strip_bias[j] = -INFINITY

    cdef inline void strike(
        self, real* scores, int64_t first, ptrdiff_t count, int64_t* span
    ) noexcept nogil:
        """Strike out a row's excluded columns, and move the start of its span past them."""
        cdef int64_t at = span[0]
        while at < span[1] and self.excluded[at] < first + count:
            if self.excluded[at] >= first:
                scores[self.excluded[at] - first] = -INFINITY
            at += 1
        span[0] = at

    def run(self, A, whole_A, spans, int64_t start, int64_t stop, columns, scores, bint last):
        """Offer B[start:stop] to the heaps `columns` and `scores`; returns False on a NaN.

        They are (rows, k), begin as -1 and -inf, and are sorted by the `last` call. Row i leaves
        out excluded[spans[i, 0]:spans[i, 1]], and uses that up. `whole_A` is what A stands for.
        """
        cdef ptrdiff_t rows = len(A), k = scores.shape[1], row, i, count
        cdef const real* a = reals(A, rows * self.depth)
        cdef Whole whole = self.whole
        cdef const real* whole_a = reals(whole_A, rows * whole.depth)
        cdef int64_t* span = <int64_t*>address(spans, 8, 2 * rows)
        cdef real* best = reals(scores, rows * k)
        cdef int64_t* chosen = <int64_t*>address(columns, 8, rows * k)
        cdef Product p = product(0, 0, self.depth)
        cdef bint sound = True
        cdef int64_t first
        cdef uint64_t mode
        p.b, p.bias, p.c, p.c_row = self.panels, self.strip_bias, self.block, STRIP
        with nogil:
            mode = flush_denormals()
            for first from start <= first < stop by self.strip:
                count = min(self.strip, stop - first)
                self.pack(first, count)
                p.columns = round_up(count, WORD)
                for row from 0 <= row < rows by BLOCK_ROWS:
                    p.a, p.rows = a + row * self.depth, min(BLOCK_ROWS, rows - row)
                    multiply(&p)
                    if span:
                        for i in range(p.rows):
                            self.strike(self.block + i * STRIP, first, count, span + 2 * (row + i))
                    for i in range(row, row + p.rows):
                        whole.a = whole_a + i * whole.depth
                        sound &= offer(
                            Heap(best + i * k, chosen + i * k), k,
                            self.block + (i - row) * STRIP, first, count, &whole,
                        )
            for i in range(rows if last else 0):
                sort_best_first(Heap(best + i * k, chosen + i * k), k)
            restore_float_mode(mode)
        return sound
