# Pooling. A window is a table of offsets from its first row, so one layer serves 1-D and 2-D.

cdef enum:
    MINIMUM = -1
    AVERAGE = 0
    MAXIMUM = 1

POOLINGS = {"min": MINIMUM, "average": AVERAGE, "max": MAXIMUM}


cdef inline void pool_row(
    int kind, real* y, real* winners, const real* x, const ptrdiff_t* offsets, ptrdiff_t window,
    ptrdiff_t width,
) noexcept nogil:
    """Pool the rows x + offsets[s] into y. `winners`, unless NULL, gets the first s that won."""
    cdef vec best, winner, value, sign = splat(kind), zero = splat(0)
    cdef ptrdiff_t j, s
    for j from 0 <= j < width by LANES:
        best, winner = load(x + j), zero
        if kind == AVERAGE:
            for s in range(1, window):
                best += load(x + offsets[s] + j)
            store(y + j, best * splat(1.0 / window))
            continue
        best *= sign
        for s in range(1, window):
            value = load(x + offsets[s] + j) * sign
            winner = if_greater(value, best, splat(s), winner)
            best = vfma(value, zero, at_least(best, value))  # an overflow must not lose quietly
        store(y + j, best * sign)
        if winners:
            store(winners + j, winner)


cdef inline vec unpooled(
    int kind, const real* g, const real* winners, ptrdiff_t s, ptrdiff_t window
) noexcept nogil:
    """The part of the pooled gradient g that goes to row s of the window."""
    if kind == AVERAGE:
        return load(g) * splat(1.0 / window)
    return if_equal(load(winners), splat(s), load(g), splat(0))


@cython.final
cdef class Pooling(Kernel):
    """Output row i of a sample pools the source's rows origins[i] + slots[s]."""

    cdef int kind
    cdef ptrdiff_t window
    cdef const ptrdiff_t* origins
    cdef const ptrdiff_t* slots
    cdef real* winners

    def __init__(self, Tensor source, Tensor output, kind, origins, slots):
        super().__init__(source, output)
        self.kind, self.window = POOLINGS[kind], len(slots)
        self.origins = self.table(origins * source.stride)
        self.slots = self.table(slots * source.stride)
        if source.gradient and self.kind != AVERAGE:
            self.winners = self.reals(output.size())

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t sample, i, at
        for sample in range(mine.start, mine.stop):
            for i in range(self.output.positions):
                if interrupted_every(step, i):
                    return
                at = (sample * self.output.positions + i) * self.output.stride
                pool_row(
                    self.kind, self.output.values + at, self.winners + at if self.winners else NULL,
                    self.source.row(sample * self.source.positions) + self.origins[i],
                    self.slots, self.window, self.source.width,
                )

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t sample, i, s, j, at
        cdef real* image
        cdef real* target
        for sample in range(mine.start, mine.stop):
            image = self.source.gradient_row(sample * self.source.positions)
            memset(image, 0, self.source.positions * self.source.stride * sizeof(real))
            for i in range(self.output.positions):
                if interrupted_every(step, i):
                    return
                at = (sample * self.output.positions + i) * self.output.stride
                for s in range(self.window):
                    target = image + self.origins[i] + self.slots[s]
                    for j from 0 <= j < self.source.width by LANES:
                        store(target + j, load(target + j) + unpooled(
                            self.kind, self.output.gradient + at + j,
                            self.winners + at + j if self.winners else NULL, s, self.window,
                        ))
            self.source.finish_gradient(self.source.samples(Span(sample, sample + 1)))
