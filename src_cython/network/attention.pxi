# How a decoder looks at its encoder's output, the memory.

cdef struct Memory:
    const real* values
    ptrdiff_t rows, width, stride


@cython.final
cdef class Attention(Kernel):
    """A row q becomes q + softmax(M q) M, where M is its sample's memory.

    The backward pass computes the softmax again, so that nothing is stored for a pair of rows.
    """

    cdef Tensor memory

    def __init__(self, Tensor source, Tensor memory, Tensor output):
        super().__init__(source, output)
        self.memory, self.scratch_size = memory, 2 * (memory.most_rows + LANES)

    cdef inline Memory of(self, ptrdiff_t sample) noexcept nogil:
        cdef Span rows = self.memory.rows_of(sample)
        return Memory(
            self.memory.row(rows.start), length(rows), self.memory.width, self.memory.stride
        )

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s, i
        for s in range(mine.start, mine.stop):
            for i in range(self.output.first_row(s), self.output.first_row(s + 1)):
                if interrupted_every(step, i):
                    return
                copy_vectors(self.output.row(i), self.source.row(i), self.output.width)
                attend_row(self.output.row(i), self.of(s), step.scratch)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s, i
        cdef Block memory = self.memory.samples(mine)
        if self.memory.gradient:
            memset(
                self.memory.gradient_row(memory.rows.start), 0,
                length(memory.rows) * self.memory.stride * sizeof(real),
            )
        for s in range(mine.start, mine.stop):
            for i in range(self.output.first_row(s), self.output.first_row(s + 1)):
                if interrupted_every(step, i):
                    return
                self.retreat(step.scratch, s, i)
        if self.memory.gradient:
            self.memory.finish_gradient(memory)
        self.source.finish_gradient(self.source.samples(mine))

    cdef void retreat(self, real* focus, ptrdiff_t sample, ptrdiff_t i) noexcept nogil:
        cdef Memory m = self.of(sample)
        cdef const real* g = self.output.gradient_row(i)
        cdef real* gains = focus + round_up(m.rows, LANES)
        cdef real* d_memory
        cdef real mean_gain = 0, d_score
        cdef ptrdiff_t j
        find_focus(focus, self.source.row(i), m)
        for j in range(m.rows):
            gains[j] = dot(g, m.values + j * m.stride, m.width)
            mean_gain += focus[j] * gains[j]
        copy_vectors(self.source.gradient_row(i), g, m.width)
        for j in range(m.rows):
            d_score = focus[j] * (gains[j] - mean_gain)
            add_scaled(self.source.gradient_row(i), d_score, m.values + j * m.stride, m.width)
            if self.memory.gradient:
                d_memory = self.memory.gradient_row(self.memory.first_row(sample) + j)
                add_scaled(d_memory, d_score, self.source.row(i), m.width)
                add_scaled(d_memory, focus[j], g, m.width)


def attend(queries, memory, ptrdiff_t width, firsts, lengths):
    """`Attention` in place, for decoding: row i reads `lengths[i]` rows of memory from `firsts[i]`.

    Both matrices have rows of `width` values, padded to a multiple of 16.
    """
    cdef ptrdiff_t i, count = len(queries)
    cdef Memory m = Memory(NULL, 0, width, round_up(width, 16))
    cdef real* q = <real*>address(queries, sizeof(real), count * m.stride)
    cdef const real* values = <real*>address(memory, sizeof(real), len(memory) * m.stride)
    cdef const int64_t* first = <int64_t*>address(firsts, 8, count)
    cdef const int64_t* rows = <int64_t*>address(lengths, 8, count)
    scratch = np.zeros(lengths.max() + LANES, dtype)
    cdef real* focus = <real*>address(scratch, sizeof(real), 0)
    with nogil:
        for i in range(count):
            m.values, m.rows = values + first[i] * m.stride, rows[i]
            attend_row(q + i * m.stride, m, focus)


cdef inline void attend_row(real* q, Memory m, real* focus) noexcept nogil:
    cdef ptrdiff_t j
    find_focus(focus, q, m)
    for j in range(m.rows):
        add_scaled(q, focus[j], m.values + j * m.stride, m.width)


cdef inline void find_focus(real* focus, const real* q, Memory m) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(m.rows):
        focus[j] = dot(q, m.values + j * m.stride, m.width)
    softmax(focus, focus, m.rows, 1)


cdef inline real dot(const real* x, const real* y, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j = 0
    cdef vec total = splat(0)
    while j + LANES <= count:
        total, j = vfma(load(x + j), load(y + j), total), j + LANES
    if j < count:
        total += keep_first(load(x + j) * load(y + j), count - j)
    return lane_sum(total)


cdef inline void add_scaled(real* y, real a, const real* x, ptrdiff_t count) noexcept nogil:
    """y += a x. The padding of y keeps its values."""
    cdef ptrdiff_t j = 0
    while j + LANES <= count:
        store(y + j, vfma(splat(a), load(x + j), load(y + j)))
        j += LANES
    if j < count:
        store(y + j, vfma(splat(a), keep_first(load(x + j), count - j), load(y + j)))
