# Pooling over windows. A signal is an image of one column, so one kernel serves 1-D and 2-D.

cdef enum:
    MINIMUM = -1
    AVERAGE = 0
    MAXIMUM = 1

POOLINGS = {"min": MINIMUM, "average": AVERAGE, "max": MAXIMUM}


cdef inline void pick_row(
    int kind, real* y, real* winners, const real* x, const ptrdiff_t* offsets, ptrdiff_t window,
    ptrdiff_t width,
) noexcept nogil:
    """y = the best of the rows x + offsets[s]. `winners`, unless NULL, gets the first s of it."""
    if kind == MAXIMUM and window == 4:  # the commonest, for the compiler to unroll
        pick_among(MAXIMUM, y, winners, x, offsets, 4, width)
    else:
        pick_among(kind, y, winners, x, offsets, window, width)


cdef inline void pick_among(
    int kind, real* y, real* winners, const real* x, const ptrdiff_t* offsets, ptrdiff_t window,
    ptrdiff_t width,
) noexcept nogil:
    cdef vec best, winner, value, sign = splat(kind), zero = splat(0)
    cdef ptrdiff_t j, s
    for j from 0 <= j < width by LANES:
        best, winner = load(x + j) * sign, zero
        for s in range(1, window):
            value = load(x + offsets[s] + j) * sign
            winner = if_greater(value, best, splat(s), winner)
            best = vfma(value, zero, at_least(best, value))  # an overflow must not lose quietly
        store(y + j, best * sign)
        if winners:
            store(winners + j, winner)


cdef inline void average_row(
    real* y, const real* x, const ptrdiff_t* offsets, ptrdiff_t window, ptrdiff_t width, real gain
) noexcept nogil:
    cdef vec total
    cdef ptrdiff_t j, s
    for j from 0 <= j < width by LANES:
        total = load(x + j)
        for s in range(1, window):
            total += load(x + offsets[s] + j)
        store(y + j, total * splat(gain))


@cython.final
cdef class Pooling(Kernel):
    """The output's pixel (i, j) pools the source's `rows[i]` and `columns[j]`: its window, less
    the padding. Either pass shares out the rows of pixels that it writes.

    An average divides by `divisor`, or if that is 0 by the number of those pixels.
    """

    cdef int kind
    cdef ptrdiff_t height, width, lines, line, divisor
    cdef const Span* rows
    cdef const Span* columns
    cdef const Span* readers  # of each of the source's rows: the output's rows that pool it
    cdef real* winners

    def __init__(self, Tensor source, Tensor output, kind, window, divisor):
        super().__init__(source, output)
        self.kind, self.divisor = POOLINGS[kind], divisor
        (self.height, self.width), (self.lines, self.line) = window.image, window.output
        self.rows = <Span*>self.table(window.spans(0))
        self.columns = <Span*>self.table(window.spans(1))
        self.readers = <Span*>self.table(window.readers(0))
        slots = min(window.size[0], self.height) * min(window.size[1], self.width)
        self.scratch_size = slots * sizeof(ptrdiff_t) // sizeof(real)
        if source.gradient and self.kind != AVERAGE:
            self.winners = self.reals(output.size())

    cdef inline real gain(self, Span rows, Span columns) noexcept nogil:
        return 1.0 / (self.divisor or length(rows) * length(columns))

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span rows, columns, mine = share(step, step.samples * self.lines)
        cdef ptrdiff_t sample = mine.start // self.lines, i = mine.start % self.lines
        cdef ptrdiff_t k, j, at, high = 0, wide = 0, stride = self.source.stride
        cdef ptrdiff_t* slots = <ptrdiff_t*>step.scratch
        cdef const real* x
        for k in range(mine.start, mine.stop):
            rows = self.rows[i]
            for j in range(self.line):
                if interrupted_every(step, k * self.line + j):
                    return
                columns, at = self.columns[j], (k * self.line + j) * stride
                if high != length(rows) or wide != length(columns):
                    high, wide = length(rows), length(columns)
                    list_slots(slots, high, wide, self.width * stride, stride)
                x = self.source.row((sample * self.height + rows.start) * self.width)
                x += columns.start * stride
                if self.kind == AVERAGE:
                    average_row(
                        self.output.values + at, x, slots, high * wide, self.source.width,
                        self.gain(rows, columns),
                    )
                else:
                    pick_row(
                        self.kind, self.output.values + at,
                        self.winners + at if self.winners else NULL, x, slots, high * wide,
                        self.source.width,
                    )
                activate(self.output.activation, self.output.values + at, self.source.width)
            sample, i = sample + (i + 1 == self.lines), i + 1 if i + 1 < self.lines else 0

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples * self.height)
        cdef ptrdiff_t k, i, sample = mine.start // self.height, y = mine.start % self.height
        cdef real* target
        cdef Span pixels
        for k in range(mine.start, mine.stop):
            pixels = Span(k * self.width, (k + 1) * self.width)
            if interrupted_every(step, pixels.start):
                return
            target = self.source.gradient_row(pixels.start)
            memset(target, 0, self.width * self.source.stride * sizeof(real))
            for i in range(self.readers[y].start, self.readers[y].stop):
                self.pay(target, y, self.rows[i], (sample * self.lines + i) * self.line)
            self.source.finish_gradient(self.source.whole(pixels))
            sample, y = sample + (y + 1 == self.height), y + 1 if y + 1 < self.height else 0

    cdef inline void pay(
        self, real* target, ptrdiff_t y, Span rows, ptrdiff_t first
    ) noexcept nogil:
        """Add to the source's row y of pixels its part of a line of outputs, from `first` on."""
        cdef ptrdiff_t j, x, c, stride = self.source.stride, width = self.source.width
        cdef const real* g = self.output.gradient_row(first)
        cdef const real* winners = self.winners + first * stride if self.winners else NULL
        cdef Span columns
        cdef vec due, slot
        for j in range(self.line):
            columns = self.columns[j]
            for x in range(columns.start, columns.stop):
                slot = splat((y - rows.start) * length(columns) + x - columns.start)
                for c from 0 <= c < width by LANES:
                    due = load(g + j * stride + c)
                    if winners:
                        due = if_equal(load(winners + j * stride + c), slot, due, splat(0))
                    else:
                        due *= splat(self.gain(rows, columns))
                    store(target + x * stride + c, load(target + x * stride + c) + due)


cdef inline void list_slots(
    ptrdiff_t* slots, ptrdiff_t high, ptrdiff_t wide, ptrdiff_t down, ptrdiff_t across
) noexcept nogil:
    cdef ptrdiff_t i, j
    for i in range(high):
        for j in range(wide):
            slots[i * wide + j] = i * down + j * across
