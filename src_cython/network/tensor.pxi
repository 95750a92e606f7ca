# The values that pass between kernels.

dtype = np.dtype(np.float32 if sizeof(real) == 4 else np.float64)


cdef inline ptrdiff_t row_stride(ptrdiff_t width) noexcept nogil:
    """Room for whole vectors. A stride of many cache lines is made odd, or else the rows of one
    column would compete for a few sets of the cache."""
    cdef ptrdiff_t line = CACHE_LINE // sizeof(real)
    if width <= 4 * line:
        return round_up(width, LANES)
    return (ceil_div(width, line) | 1) * line


def tensor_size(rows, width):
    """The reals that a tensor needs, with room for a vector that begins in its last row."""
    return rows * row_stride(width) + CACHE_LINE


cdef struct Csr:
    # A sparse matrix of float32 or float64, with indices of 32 or 64 bits.
    const void* data
    const void* indices
    const void* starts
    bint wide_data, wide_indices


cdef inline Span entries_of(const Csr* matrix, ptrdiff_t row) noexcept nogil:
    return Span(index_at(matrix, matrix.starts, row), index_at(matrix, matrix.starts, row + 1))


cdef inline ptrdiff_t index_at(const Csr* matrix, const void* array, ptrdiff_t k) noexcept nogil:
    return (<const int64_t*>array)[k] if matrix.wide_indices else (<const int32_t*>array)[k]


cdef inline real value_at(const Csr* matrix, ptrdiff_t k) noexcept nogil:
    return (<const double*>matrix.data)[k] if matrix.wide_data else (<const float*>matrix.data)[k]


@cython.final
cdef class Steps(Owner):
    """How at most `capacity` rows divide among a batch's sequences, with no padding."""

    cdef readonly ptrdiff_t capacity
    cdef ptrdiff_t* starts  # each sample's first row, and the end of the last
    cdef ptrdiff_t* origins  # the same rows in the data set
    cdef ptrdiff_t* by_length  # the samples, the longest first

    def __init__(self, samples, capacity):
        self.capacity, self.starts = capacity, self.indices(samples + 1)
        self.origins, self.by_length = self.indices(samples), self.indices(samples)

    cdef void arrange(
        self, const Step* step, const int64_t* firsts, const int64_t* lengths
    ) noexcept nogil:
        cdef ptrdiff_t s, count = step.samples
        for s in range(count):
            self.origins[s] = firsts[step.ids[s]]
            self.starts[s + 1] = self.starts[s] + lengths[step.ids[s]]
            self.by_length[s] = (self.capacity - lengths[step.ids[s]]) * count + s
        qsort(self.by_length, count, sizeof(ptrdiff_t), ascending)
        for s in range(count):
            self.by_length[s] %= count


cdef int ascending(const void* first, const void* second) noexcept nogil:
    cdef ptrdiff_t a = (<const ptrdiff_t*>first)[0], b = (<const ptrdiff_t*>second)[0]
    return (a > b) - (a < b)


@cython.final
cdef class Tensor(Owner):
    """A batch as a matrix of `width` channels. A sample has `positions` rows, or its `steps`.

    `values` are those after the `activation`, and `gradient` is that before it: whoever writes a
    block of the gradient calls `finish_gradient` on it while it is still in cache. Past `width`,
    values mean nothing and gradients are zero. `gradient` is NULL where nothing needs it.

    Both lie in the caller's memory, which other tensors may use before or after. A batch that stays
    sparse has a width of 0, and as many `steps` as it may have entries.
    """

    cdef real* values
    cdef real* gradient
    cdef readonly ptrdiff_t capacity, positions, width, stride
    cdef readonly object most_rows
    cdef readonly Steps steps
    cdef real* slopes  # of an activation whose output does not tell them
    cdef const Csr* sparse  # the data set, if the batch stays sparse
    cdef int activation
    cdef Moments moments  # if its kernel takes them

    def __init__(self, capacity, positions, width, Steps steps, values, gradient, activation):
        self.capacity, self.positions, self.width, self.steps = capacity, positions, width, steps
        self.most_rows = capacity * positions if steps is None else steps.capacity
        self.stride = row_stride(width)
        self.activation = ACTIVATIONS[activation]
        size = tensor_size(self.most_rows, width)
        self.values = <real*>self.hold(values, sizeof(real), size)
        self.gradient = <real*>self.hold(gradient, sizeof(real), size)
        if self.gradient and self.activation >= GELU:
            self.slopes = self.reals(size)

    cdef size(self):
        return self.most_rows * self.stride

    cdef inline ptrdiff_t first_row(self, ptrdiff_t sample) noexcept nogil:
        return sample * self.positions if self.steps is None else self.steps.starts[sample]

    cdef inline Span rows_of(self, ptrdiff_t sample) noexcept nogil:
        return Span(self.first_row(sample), self.first_row(sample + 1))

    cdef inline ptrdiff_t by_length(self, ptrdiff_t k) noexcept nogil:
        return k if self.steps is None else self.steps.by_length[k]

    cdef inline ptrdiff_t rows(self, const Step* step) noexcept nogil:
        return self.first_row(step.samples)

    cdef inline real* row(self, ptrdiff_t i) noexcept nogil:
        return self.values + i * self.stride

    cdef inline real* gradient_row(self, ptrdiff_t i) noexcept nogil:
        return self.gradient + i * self.stride

    cdef void finish_values(self, Block block) noexcept nogil:
        cdef ptrdiff_t i, at
        if self.slopes:
            for i in range(block.rows.start, block.rows.stop):
                at = i * self.stride + block.columns.start
                activate_with_slopes(
                    self.activation, self.values + at, self.slopes + at, length(block.columns)
                )
        elif self.activation != IDENTITY:
            for i in range(block.rows.start, block.rows.stop):
                activate(self.activation, self.row(i) + block.columns.start, length(block.columns))

    cdef void finish_gradient(self, Block block) noexcept nogil:
        cdef ptrdiff_t i, j = block.columns.start
        if self.slopes:
            for i in range(block.rows.start, block.rows.stop):
                multiply_vectors(
                    self.gradient_row(i) + j, self.slopes + i * self.stride + j,
                    length(block.columns),
                )
        elif self.activation != IDENTITY:
            for i in range(block.rows.start, block.rows.stop):
                apply_slope(
                    self.activation, self.gradient_row(i) + j, self.row(i) + j,
                    length(block.columns),
                )

    cdef inline Block whole(self, Span rows) noexcept nogil:
        return Block(rows, Span(0, self.width))

    cdef inline Block samples(self, Span samples) noexcept nogil:
        return self.whole(Span(self.first_row(samples.start), self.first_row(samples.stop)))
