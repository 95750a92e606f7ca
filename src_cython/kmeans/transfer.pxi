# Keeps the clusters' sums up to date with the rows that have moved.

cdef enum:
    STRIP = 32  # columns: whole cache lines of a row, and of a sum
    BATCH = 256  # rows that are listed first, so that they can be prefetched
    ROWS_AHEAD = 8


@cython.final
cdef class Transfer:
    """A loop that takes each moved row from its former cluster's sum and adds it to its new one's.

    A piece is a block of the sums, and meets the rows in order, so no cut changes a bit. The caller
    keeps the arrays alive.
    """

    cdef ptrdiff_t rows, columns, k, stride, strips, across, down
    cdef real scale
    cdef const real* x
    cdef const real* origin
    cdef const double* weights
    cdef const uint64_t* moved
    cdef const int32_t* former
    cdef const int32_t* labels
    cdef double* sums  # (k, stride): the weighted values in the frame, the weight, and padding

    def __init__(self, X, centres, labels, moves, weights, sums):
        (self.rows, self.columns), (self.k, self.stride) = X.shape, sums.shape
        self.strips = ceil_div(self.columns, STRIP)
        self.x = reals(X, X.size)
        self.origin, self.scale = reals(centres.origin, self.columns), centres.scale
        self.weights = <double*>address(weights, 8, self.rows)
        self.moved = <uint64_t*>address(moves.bits, 8, ceil_div(self.rows, 64))
        self.former = <int32_t*>address(moves.former, 4, self.rows)
        self.labels = <int32_t*>address(labels, 4, self.rows)
        self.sums = <double*>address(sums, 8, self.k * (self.columns + 1))

    @property
    def function(self):
        return <uintptr_t>&transfer_block

    def cut(self, ptrdiff_t wanted):
        """Make pieces for so many threads, and return their number.

        Bands of clusters read whole rows. Strips of columns even them out where clusters are few.
        """
        self.down = min(wanted, self.k)
        self.across = min(ceil_div(3 * wanted - 2, self.k), self.strips)
        return self.across * self.down

    cdef void update(self, ptrdiff_t block) noexcept nogil:
        cdef ptrdiff_t band = block // self.across, strip = block % self.across
        cdef ptrdiff_t top = band * self.k // self.down, bottom = (band + 1) * self.k // self.down
        cdef ptrdiff_t left = strip * self.strips // self.across * STRIP
        cdef ptrdiff_t right = min((strip + 1) * self.strips // self.across * STRIP, self.columns)
        cdef ptrdiff_t[BATCH + 64] listed
        cdef ptrdiff_t i, row, word = 0, count, words = ceil_div(self.rows, 64)
        cdef uint64_t rest
        cdef double weight
        while word < words:
            count = 0
            while word < words and count < BATCH:
                rest = self.moved[word]
                while rest:
                    listed[count] = row = 64 * word + lowest_bit(rest)
                    rest &= rest - 1
                    count += within(self.former[row], top, bottom) | within(
                        self.labels[row], top, bottom
                    )
                word += 1
            for i in range(count):
                self.request(listed[min(i + ROWS_AHEAD, count - 1)], left, right)
                row = listed[i]
                weight = self.weights[row] if self.weights else 1
                if within(self.former[row], top, bottom):
                    self.add(self.former[row], row, -weight, left, right)
                if within(self.labels[row], top, bottom):
                    self.add(self.labels[row], row, weight, left, right)

    cdef inline void request(self, ptrdiff_t row, ptrdiff_t left, ptrdiff_t right) noexcept nogil:
        """The processor follows a long row by itself."""
        cdef ptrdiff_t j
        for j from left <= j < min(right, left + 4 * STRIP) by 64 // sizeof(real):
            fetch(self.x + row * self.columns + j, 0, 2)
        fetch(self.x + row * self.columns + right - 1, 0, 2)

    cdef inline void add(
        self, ptrdiff_t label, ptrdiff_t row, double weight, ptrdiff_t left, ptrdiff_t right
    ) noexcept nogil:
        cdef const real* x = self.x + row * self.columns
        cdef const real* origin = self.origin
        cdef double* total = self.sums + label * self.stride
        cdef real scale = self.scale
        cdef ptrdiff_t j
        for j in range(left, right):
            total[j] += weight * ((x[j] - origin[j]) * scale)
        if right == self.columns:
            total[right] += weight


cdef inline bint within(ptrdiff_t value, ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
    return <size_t>(value - start) < <size_t>(stop - start)


cdef void transfer_block(void* context, ptrdiff_t block, int rank) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    (<Transfer>context).update(block)
    restore_float_mode(mode)
