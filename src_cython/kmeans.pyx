"""Gives each row its nearest centre, and keeps the clusters' sums.

The nearest centre is the first with the least sum of squared differences, but few such sums are
computed. A row keeps an upper bound on the distance to its own centre, and a lower bound on the
distances to the others in each group (centre j is in group j % groups). When centres move, the
triangle inequality loosens the bounds. Then, from cheapest to dearest:

1. If no group is open, that is, has its bound below the upper one, the row is not even read.
2. If few are, their centres are measured.
3. If many are, the tile renews all the bounds from |x|^2 - 2 x.c + |c|^2, and what it leaves open
   is measured. Given sketches, it multiplies those instead, which yields looser bounds sooner.

Every bound allows for rounding, so the labels do not depend on the route.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from buffers cimport address
from simd cimport (
    LANES, at_least, at_most, ceil_div, dot, if_greater, lane_max, lane_sum, largest_magnitude,
    load, real, reals, round_up, splat, store, vec, vfma, vsqrt,
)
from team cimport flush_denormals, restore_float_mode
from tile cimport PANEL, Product, multiply, product


cdef extern from "simd.h" nogil:
    uint64_t equal_lanes(vec a, vec b)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)
    void fetch "__builtin_prefetch"(const void* line, int write, int level)

include "kmeans/distances.pxi"
include "kmeans/centres.pxi"
include "kmeans/transfer.pxi"
include "kmeans/coarse.pxi"
include "kmeans/trials.pxi"


cdef enum:
    RUN = 512  # rows whose bounds are checked first, so that those in doubt can be prefetched
    MOST_LANES = 16
    # In the time of the tile's vector products: what a measured distance takes for each vector of
    # the row, and what it takes besides, in waiting for its sum and in mispredicted branches.
    MEASURING_COST = 4
    MEASURING_DELAY = 100

lanes, panel, block_rows = LANES, PANEL, BLOCK_ROWS


cdef inline uint64_t open_lanes(vec lower, real upper) noexcept nogil:
    """Bit i says whether lower[i] is below `upper`, or either is NaN."""
    cdef uint64_t closed = equal_lanes(at_least(splat(upper), lower), lower)
    return closed ^ ((<uint64_t>1 << LANES) - 1)


cdef inline real lane_min(vec values) noexcept nogil:
    return -lane_max(-values)


cdef inline vec root(vec squares) noexcept nogil:
    return vsqrt(if_greater(squares, splat(0), squares, splat(0)))


@cython.final
cdef class Pass(Distances):
    """One thread's pass over rows of X; see `fastml.kernels.unsupervised.kmeans`."""

    cdef ptrdiff_t padded_k, groups
    cdef real slack, tiny
    cdef real grow, shrink  # 1 + slack and 1 - slack
    cdef const real* norms
    cdef const real* drifts
    cdef const real* group_drifts
    cdef int32_t* labels
    cdef real* upper
    cdef real* lower
    cdef uint64_t* moved
    cdef int32_t* former
    cdef ptrdiff_t moves

    cdef object scores
    cdef Product tile
    cdef const real* sketches  # of the rows, or NULL
    cdef real* sketch_block
    cdef ptrdiff_t[BLOCK_ROWS] waiting  # which rows are in `block`, waiting for the tile
    cdef char[128] gap  # keeps these writes out of the cache lines of the next thread's Pass

    def __init__(self, X, centres, zeros):
        super().__init__(X, centres, zeros)
        self.padded_k, self.slack, self.tiny = round_up(self.k, LANES), centres.slack, centres.tiny
        self.grow, self.shrink = 1 + self.slack, 1 - self.slack
        self.norms = reals(centres.norms, self.padded_k)
        self.drifts = reals(centres.drifts, self.k)
        self.group_drifts = reals(centres.group_drifts, self.padded_k)
        self.scores = zeros(BLOCK_ROWS * self.padded_k, X.dtype)
        self.tile = product(0, self.k, self.columns)
        self.tile.a, self.tile.a_row, self.tile.bias = self.block, self.width, self.norms
        self.tile.b = reals(centres.panels, self.padded_k * self.columns)
        self.tile.c, self.tile.c_row = reals(self.scores, 0), self.padded_k

    def use_sketches(self, rows, panels, block):
        """`panels` holds -2 times the centres' sketches, and `block` is this thread's own."""
        cdef ptrdiff_t depth = rows.shape[1]
        self.sketches = reals(rows, self.rows * depth)
        self.tile.a = self.sketch_block = reals(block, BLOCK_ROWS * depth)
        self.tile.b = reals(panels, round_up(self.k, PANEL) * depth)
        self.tile.depth, self.tile.a_row, self.tile.b_panel = depth, depth, depth * PANEL

    cdef inline real above(self, real square) noexcept nogil:
        return <real>sqrt(square + self.tiny) * self.grow

    cdef inline void loosen(self, ptrdiff_t row) noexcept nogil:
        cdef real* lower = self.lower + row * self.groups
        cdef real shrink = self.shrink
        cdef ptrdiff_t g
        self.upper[row] = (self.upper[row] + self.drifts[self.labels[row]]) * self.grow
        if self.groups == 1:
            lower[0] = lower[0] * shrink - self.group_drifts[0]
            return
        for g from 0 <= g < self.groups by LANES:
            store(lower + g, vfma(load(lower + g), splat(shrink), -load(self.group_drifts + g)))

    cdef inline uint64_t open_groups(self, ptrdiff_t row, ptrdiff_t first) noexcept nogil:
        if self.groups == 1:
            return not self.lower[row] >= self.upper[row]
        return open_lanes(load(self.lower + row * self.groups + first), self.upper[row])

    cdef inline ptrdiff_t count_open(self, ptrdiff_t row) noexcept nogil:
        cdef ptrdiff_t first, count = 0
        for first from 0 <= first < self.groups by LANES:
            count += count_bits(self.open_groups(row, first))
        return count

    cdef int32_t settle(
        self, ptrdiff_t row, const real* x, int32_t label, real least
    ) noexcept nogil:
        """The nearest of `label`, at the squared distance `least`, and the open groups' centres."""
        cdef real* lower = self.lower + row * self.groups
        cdef ptrdiff_t first, g
        cdef int32_t j, loser, groups = self.groups
        cdef uint64_t rest
        cdef real square, bound
        for first from 0 <= first < groups by LANES:
            rest = self.open_groups(row, first)
            while rest:
                g = first + lowest_bit(rest)
                rest &= rest - 1
                lower[g] = INFINITY
                for j from g <= j < self.k by groups:
                    if j == label:
                        continue
                    square, loser = self.measure(x, j), j
                    if square < least or (square == least and j < label):
                        square, loser, least, label = least, label, square, j
                        self.upper[row] = self.above(least)
                    bound = <real>sqrt(square) * self.shrink
                    lower[loser % groups] = min(lower[loser % groups], bound)
        return label

    cdef inline int32_t favour(self, ptrdiff_t row, real norm, real* scores) noexcept nogil:
        """The centre with the least of the tile's `scores`, which becomes the upper bound."""
        cdef vec low = load(scores), starts = splat(0)
        cdef real[MOST_LANES] places
        cdef ptrdiff_t j
        for j from LANES <= j < self.padded_k by LANES:
            starts = if_greater(low, load(scores + j), splat(j), starts)
            low = at_most(low, load(scores + j))
        store(places, starts)
        j = lowest_bit(equal_lanes(low, splat(lane_min(low))) | <uint64_t>1 << (LANES - 1))
        j = min(j + <ptrdiff_t>places[j], self.k - 1)
        cdef real rounding = <real>3 * self.slack * (norm + self.norms[j])
        self.upper[row] = self.above(scores[j] + norm + rounding)
        scores[j] = INFINITY
        return j

    cdef int32_t sift(
        self, ptrdiff_t row, const real* x, real norm, real* scores, int32_t label
    ) noexcept nogil:
        """From sketches' scores: measure each centre that they leave open, and raise its score."""
        cdef real square, least = self.measure(x, label), common = norm * self.shrink
        cdef ptrdiff_t first
        cdef int32_t j, loser
        cdef uint64_t rest
        for first from 0 <= first < self.padded_k by LANES:
            rest = open_lanes(load(scores + first), least - common)
            while rest:
                j = first + lowest_bit(rest)
                rest &= rest - 1
                if j < self.k and j != label:
                    square, loser = self.measure(x, j), j
                    if square < least or (square == least and j < label):
                        square, loser, least, label = least, label, square, j
                    scores[loser] = square * self.shrink - norm
        scores[label], self.upper[row] = INFINITY, self.above(least)
        return label

    cdef inline void renew(self, ptrdiff_t row, real norm, const real* scores) noexcept nogil:
        """Make the other scores the lower bounds."""
        cdef real* lower = self.lower + row * self.groups
        cdef vec low, common = splat(norm * self.shrink)
        cdef ptrdiff_t j, g, stride = max(self.groups, LANES)
        for g from 0 <= g < self.groups by LANES:
            low = load(scores + g)
            for j from g + stride <= j < self.padded_k by stride:
                low = at_most(low, load(scores + j))
            if self.groups == 1:
                lower[0] = lane_min(root(low + common))
            else:
                store(lower + g, root(low + common))

    cdef void run_tile(self) noexcept nogil:
        """Each step has a loop of its own, so that the rows' latencies overlap."""
        cdef real[BLOCK_ROWS] norms
        cdef int32_t[BLOCK_ROWS] labels
        cdef ptrdiff_t i, row, rows = self.tile.rows
        cdef ptrdiff_t depth = self.tile.depth
        cdef real* x
        cdef real* scores
        for i in range(rows if self.sketches else 0):
            x = self.sketch_block + i * depth
            memcpy(x, self.sketches + self.waiting[i] * depth, depth * sizeof(real))
        multiply(&self.tile)
        for i in range(rows):
            norms[i] = self.squared_norm(self.block + i * self.width)
        for i in range(rows):
            labels[i] = self.favour(self.waiting[i], norms[i], self.tile.c + i * self.padded_k)
        for i in range(rows if self.sketches else 0):
            x, scores = self.block + i * self.width, self.tile.c + i * self.padded_k
            labels[i] = self.sift(self.waiting[i], x, norms[i], scores, labels[i])
        for i in range(rows):
            self.renew(self.waiting[i], norms[i], self.tile.c + i * self.padded_k)
        for i in range(rows):
            row, x = self.waiting[i], self.block + i * self.width
            if self.count_open(row):
                labels[i] = self.settle(row, x, labels[i], self.measure(x, labels[i]))
            self.move(row, labels[i])
        self.tile.rows = 0

    cdef inline void move(self, ptrdiff_t row, int32_t label) noexcept nogil:
        if label == self.labels[row]:
            return
        if self.moved:
            self.moved[row >> 6] |= <uint64_t>1 << (row & 63)
            self.former[row] = self.labels[row]
        self.labels[row] = label
        self.moves += 1

    cdef inline ptrdiff_t affordable_groups(self) noexcept nogil:
        """How many groups can be measured in the time that the tile takes for a row."""
        cdef ptrdiff_t one = MEASURING_COST * self.width // LANES + MEASURING_DELAY
        return self.padded_k // LANES * self.tile.depth // (one * ceil_div(self.k, self.groups))

    cdef void assign_run(self, ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
        cdef ptrdiff_t[RUN] doubtful
        cdef ptrdiff_t i, row, count = 0, affordable = self.affordable_groups()
        cdef real square
        cdef real* x
        for row in range(start, stop):
            doubtful[count] = row
            if self.labels[row] < 0:
                count += 1
            else:
                self.loosen(row)
                count += self.count_open(row) > 0
        for i in range(count):
            row, x = doubtful[i], self.block + self.tile.rows * self.width
            self.read(row, doubtful[min(i + self.ahead, count - 1)], x)
            if affordable > 0 and self.labels[row] >= 0:
                square = self.measure(x, self.labels[row])
                self.upper[row] = self.above(square)
                if self.count_open(row) < affordable:
                    self.move(row, self.settle(row, x, self.labels[row], square))
                    continue
            self.waiting[self.tile.rows] = row
            self.tile.rows += 1
            if self.tile.rows == BLOCK_ROWS:
                self.run_tile()

    cdef void assign_rows(self, ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
        cdef uint64_t mode = flush_denormals()
        cdef ptrdiff_t first
        if self.moved:
            memset(self.moved + start // 64, 0, ceil_div(stop - start, 64) * sizeof(uint64_t))
        for first from start <= first < stop by RUN:
            self.assign_run(first, min(first + RUN, stop))
        self.run_tile()
        restore_float_mode(mode)

    cdef keep(self, bounds):
        self.groups = bounds.lower.shape[1]
        self.labels = <int32_t*>address(bounds.labels, 4, self.rows)
        self.upper = reals(bounds.upper, self.rows)
        self.lower = reals(bounds.lower, self.rows * self.groups)

    def assign(self, bounds):
        """Update the `bounds` of all rows."""
        self.keep(bounds)
        with nogil:
            self.assign_rows(0, self.rows)


@cython.final
cdef class Sweep:
    """A loop that updates `bounds` and `moves`, with one of the `passes` for each rank.

    A piece has `size` rows, a multiple of 64. The caller keeps the arrays alive.
    """

    cdef list passes
    cdef void** by_rank
    cdef ptrdiff_t rows, size

    def __init__(self, list passes, bounds, moves, ptrdiff_t size):
        cdef Pass one
        self.passes, self.rows, self.size = passes, len(bounds.labels), size
        self.by_rank = <void**>malloc(len(passes) * sizeof(void*))
        if not self.by_rank:
            raise MemoryError
        for rank, one in enumerate(passes):
            one.keep(bounds)
            one.moved = <uint64_t*>address(moves.bits, 8, ceil_div(self.rows, 64))
            one.former = <int32_t*>address(moves.former, 4, self.rows)
            self.by_rank[rank] = <void*>one

    def __dealloc__(self):
        free(self.by_rank)

    @property
    def function(self):
        return <uintptr_t>&sweep_piece

    @property
    def pieces(self):
        return ceil_div(self.rows, self.size)

    def collect_moves(self):
        """How many labels have changed since the last call."""
        cdef Pass one
        cdef ptrdiff_t total = 0
        for one in self.passes:
            total, one.moves = total + one.moves, 0
        return total


cdef void sweep_piece(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef ptrdiff_t size = (<Sweep>context).size, rows = (<Sweep>context).rows
    (<Pass>(<Sweep>context).by_rank[rank]).assign_rows(piece * size, min(piece * size + size, rows))
