# Tries candidates for the next centre of k-means++.

cdef enum:
    PIECE = 256  # rows
    MOST_CANDIDATES = 64  # a bit of a word each
    RECORDS_AHEAD = 4


@cython.final
cdef class Trials(Distances):
    """A loop over pieces of rows, for the candidates `centres`; see `kernels.unsupervised.seeding`.

    It writes each row's squared distance to its nearest centre, were a candidate one of them, to
    `trials` (pieces, candidates, PIECE), and their weighted sums to `inertias`. With sketches, a
    row is read only if some candidate's floor is below its distance so far. With coarse rows, the
    first loop only writes floors under the inertias, and later ones measure the `wanted`.
    """

    cdef public uint64_t wanted  # a bit for each candidate
    cdef uint64_t* rivals  # likewise, for each row: those that may beat its closest centre
    cdef const real* closest
    cdef const double* weights
    cdef const real* row_norms
    cdef const real* norms
    cdef real* trials
    cdef double* inertias
    cdef Product tile  # its depth is 0 without sketches
    cdef ptrdiff_t stride  # between the ranks' parts of `block`: a row, and the tile's scores
    cdef const char* records  # the coarse rows, or NULL
    cdef char* own_records
    cdef object own_memory
    cdef double shrink, tiny

    def __init__(self, X, centres, zeros, ptrdiff_t ranks):
        super().__init__(X, centres, zeros)
        if self.k > MOST_CANDIDATES:
            raise ValueError(f"A trial takes at most {MOST_CANDIDATES} candidates.")
        self.norms, self.stride = reals(centres.norms, self.k), self.width + self.k * PIECE + 32
        self.wanted = ~<uint64_t>0
        self.shrink, self.tiny = 1 - centres.slack, centres.tiny
        if ranks * self.stride > BLOCK_ROWS * self.width:
            self.scratch = zeros(ranks * self.stride, X.dtype)
            self.block = reals(self.scratch, 0)

    def pose(self, closest, weights, rivals, trials, inertias):
        cdef ptrdiff_t padded = round_up(self.rows, PIECE)
        self.rivals = <uint64_t*>address(rivals, 8, padded)
        self.closest, self.trials = reals(closest, padded), reals(trials, padded * self.k)
        self.weights = <double*>address(weights, 8, padded)
        self.inertias = <double*>address(inertias, 8, padded // PIECE * self.k)

    def use_sketches(self, floors, sketches):
        """`sketches` is -2 times the candidates'."""
        self.row_norms = reals(floors.norms, round_up(self.rows, PIECE))
        self.tile = product(self.k, 0, sketches.shape[1])
        self.tile.a, self.tile.c_row = reals(sketches, self.k * self.tile.depth), PIECE
        self.tile.b = reals(floors.panels, round_up(self.rows, PANEL) * self.tile.depth)

    def use_coarse_rows(self, records, zeros):
        cdef ptrdiff_t j, size = record_bytes(self.width, 2)
        cdef int levels = min(32_000, 2_000_000_000 // (127 * self.width))  # so that no sum wraps
        cdef Rounding* kept
        self.records = <char*>address(records, 1, self.rows * record_bytes(self.width, 1))
        self.wanted, self.own_memory = 0, zeros(self.k * size, "i1")
        self.own_records = <char*>address(self.own_memory, 1, 0)
        for j in range(self.k):
            kept = <Rounding*>(self.own_records + j * size)
            memcpy(self.block, self.centres + j * self.width, self.width * sizeof(real))
            coarsen(self.block, self.width, levels, kept, <int16_t*>(kept + 1))

    @property
    def function(self):
        return <uintptr_t>&try_piece

    cdef void run(self, ptrdiff_t piece, real* x) noexcept nogil:
        cdef ptrdiff_t i, j, count = 0, first = piece * PIECE
        cdef uint64_t* rivals = self.rivals + first
        cdef ptrdiff_t[PIECE] listed
        cdef real* trials
        if not self.records or not self.wanted:
            self.mark(first, x + self.width, rivals)
        for i in range(min(PIECE, self.rows - first)):
            listed[count] = i
            count += rivals[i] & (self.wanted or ~self.wanted) != 0
        if not self.wanted:
            self.bound(first, listed, count)
            return
        for j in range(self.k):
            if self.wanted >> j & 1:
                trials = self.trials + (piece * self.k + j) * PIECE
                memcpy(trials, self.closest + first, PIECE * sizeof(real))
        self.settle(first, listed, count, x)
        for j in range(self.k):
            if self.wanted >> j & 1:
                trials = self.trials + (piece * self.k + j) * PIECE
                self.inertias[piece * self.k + j] = self.total(first, trials)

    cdef inline double total(self, ptrdiff_t first, const real* squares) noexcept nogil:
        return weighted_sum(squares, self.weights + first if self.weights else NULL)

    cdef void mark(self, ptrdiff_t first, real* scores, uint64_t* rivals) noexcept nogil:
        cdef Product p = self.tile
        cdef const real* closest = self.closest + first
        cdef ptrdiff_t i, j
        cdef real norm
        for i in range(PIECE):
            rivals[i] = 0 if p.depth else ~<uint64_t>0 >> (64 - self.k)
        if not p.depth:
            return
        p.columns, p.b, p.c = min(PIECE, self.rows - first), p.b + first * p.depth, scores
        p.bias, p.streams = self.row_norms + first, True
        multiply(&p)
        for j in range(self.k):
            norm = self.norms[j]
            for i in range(PIECE):
                rivals[i] |= <uint64_t>(not scores[j * PIECE + i] + norm >= closest[i]) << j

    cdef void bound(self, ptrdiff_t first, const ptrdiff_t* listed, ptrdiff_t count) noexcept nogil:
        """Write floors under the inertias, and strike out the rivals that are too far."""
        cdef ptrdiff_t at, row, j, size = record_bytes(self.width, 1)
        cdef double* inertias = self.inertias + first // PIECE * self.k
        cdef double floor, before = self.total(first, self.closest + first)
        cdef const Rounding* centre
        cdef uint64_t rest
        for j in range(self.k):
            inertias[j] = before * (1 - 1e-12)  # less the rounding of what is taken from it
        for at in range(-RECORDS_AHEAD, count):
            if at + RECORDS_AHEAD < count:
                for j from 0 <= j < size by 64:
                    fetch(self.records + (first + listed[at + RECORDS_AHEAD]) * size + j, 0, 2)
            if at < 0:
                continue
            row = first + listed[at]
            rest = self.rivals[row]
            while rest:
                j = lowest_bit(rest)
                rest &= rest - 1
                centre = <Rounding*>(self.own_records + j * record_bytes(self.width, 2))
                floor = least_distance(<Rounding*>(self.records + row * size), centre, self.width)
                floor = floor * floor * self.shrink - self.tiny if floor > 0 else 0
                if floor >= self.closest[row]:
                    self.rivals[row] ^= <uint64_t>1 << j
                else:
                    floor -= self.closest[row]
                    inertias[j] += floor * self.weights[row] if self.weights else floor

    cdef void settle(
        self, ptrdiff_t first, const ptrdiff_t* listed, ptrdiff_t count, real* x
    ) noexcept nogil:
        cdef real* trials = self.trials + first * self.k
        cdef ptrdiff_t at, i, j
        cdef uint64_t rest
        cdef real square
        for at in range(min(count, self.ahead)):
            self.request(first + listed[at])
        for at in range(count):
            i, rest = listed[at], self.rivals[first + listed[at]] & self.wanted
            self.read(first + i, first + listed[min(at + self.ahead, count - 1)], x)
            while rest:
                j = lowest_bit(rest)
                rest &= rest - 1
                square = self.measure(x, j)
                if not square >= trials[j * PIECE + i]:
                    trials[j * PIECE + i] = square


cdef inline double weighted_sum(const real* values, const double* weights) noexcept nogil:
    """Of a piece, in sixteen chains, which the compiler turns into vectors."""
    cdef double[16] sums
    cdef ptrdiff_t i, j
    for j in range(16):
        sums[j] = 0
    for i in range(0, PIECE, 16):
        if weights:
            for j in range(16):
                sums[j] += weights[i + j] * values[i + j]
        else:
            for j in range(16):
                sums[j] += values[i + j]
    for j in range(1, 16):
        sums[0] += sums[j]
    return sums[0]


cdef void try_piece(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    (<Trials>context).run(piece, (<Trials>context).block + rank * (<Trials>context).stride)
    restore_float_mode(mode)
