# Tries candidates for the next centre of k-means++.

cdef enum:
    PIECE = 256  # rows
    MOST_CANDIDATES = 64  # a bit of a word each


@cython.final
cdef class Trials(Distances):
    """A loop over pieces of rows, for the candidates `centres`; see `kernels.unsupervised.seeding`.

    It writes each row's squared distance to its nearest centre, were a candidate one of them, to
    `trials` (pieces, candidates, PIECE), and their weighted sums to `inertias`. With sketches, a
    row is read only if some candidate's floor is below its distance so far.
    """

    cdef const real* closest
    cdef const double* weights
    cdef const real* row_norms
    cdef const real* norms
    cdef real* trials
    cdef double* inertias
    cdef Product tile  # its depth is 0 without sketches
    cdef ptrdiff_t stride  # between the ranks' rows of `block`

    def __init__(self, X, centres, zeros, ptrdiff_t ranks):
        super().__init__(X, centres, zeros)
        if self.k > MOST_CANDIDATES:
            raise ValueError(f"A trial takes at most {MOST_CANDIDATES} candidates.")
        self.norms, self.stride = reals(centres.norms, self.k), self.width + 32
        if ranks * self.stride > BLOCK_ROWS * self.width:
            self.scratch = zeros(ranks * self.stride, X.dtype)
            self.block = reals(self.scratch, 0)

    def pose(self, closest, weights, floors, sketches, trials, inertias):
        """`sketches` is -2 times the candidates'. It and `floors` may both be None."""
        cdef ptrdiff_t padded = round_up(self.rows, PIECE)
        self.closest, self.trials = reals(closest, padded), reals(trials, padded * self.k)
        self.weights = <double*>address(weights, 8, padded)
        self.inertias = <double*>address(inertias, 8, padded // PIECE * self.k)
        if floors is not None:
            self.row_norms = reals(floors.norms, padded)
            self.tile = product(self.k, 0, sketches.shape[1])
            self.tile.a, self.tile.c_row = reals(sketches, self.k * self.tile.depth), PIECE
            self.tile.b = reals(floors.panels, round_up(self.rows, PANEL) * self.tile.depth)

    @property
    def function(self):
        return <uintptr_t>&try_piece

    cdef void mark(self, ptrdiff_t first, real* trials, uint64_t* rivals) noexcept nogil:
        """Set bit j of a row's `rivals` if candidate j may be nearer than its closest centre."""
        cdef Product p = self.tile
        cdef const real* closest = self.closest + first
        cdef ptrdiff_t i, j
        cdef uint64_t rest
        cdef vec floor
        p.columns, p.b, p.c = min(PIECE, self.rows - first), p.b + first * p.depth, trials
        p.bias = self.row_norms + first
        multiply(&p)
        for j in range(self.k):
            for i from 0 <= i < p.columns by LANES:
                floor = load(trials + j * PIECE + i) + splat(self.norms[j])
                rest = open_lanes(floor, load(closest + i))
                while rest:
                    rivals[i + lowest_bit(rest)] |= <uint64_t>1 << j
                    rest &= rest - 1

    cdef void run(self, ptrdiff_t piece, real* x) noexcept nogil:
        cdef ptrdiff_t i, j, at, count = 0, first = piece * PIECE
        cdef real* trials = self.trials + first * self.k
        cdef uint64_t[PIECE] rivals
        cdef ptrdiff_t[PIECE] listed
        cdef uint64_t rest
        cdef real square
        for i in range(PIECE):
            rivals[i] = 0 if self.tile.depth else ~<uint64_t>0 >> (64 - self.k)
        if self.tile.depth:
            self.mark(first, trials, rivals)
        for i in range(min(PIECE, self.rows - first)):
            listed[count] = i
            count += rivals[i] != 0
        for at in range(min(count, self.ahead)):
            self.request(first + listed[at])
        for j in range(self.k):
            memcpy(trials + j * PIECE, self.closest + first, PIECE * sizeof(real))
        for at in range(count):
            i, rest = listed[at], rivals[listed[at]]
            self.read(first + i, first + listed[min(at + self.ahead, count - 1)], x)
            while rest:
                j = lowest_bit(rest)
                rest &= rest - 1
                square = self.measure(x, j)
                if not square >= trials[j * PIECE + i]:
                    trials[j * PIECE + i] = square
        for j in range(self.k):
            self.inertias[piece * self.k + j] = weighted_sum(
                trials + j * PIECE, self.weights + first if self.weights else NULL
            )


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
