# Pooling over all the rows of a sample, however many it has.

@cython.final
cdef class GlobalPooling(Kernel):
    cdef int kind

    def __init__(self, Tensor source, Tensor output, kind):
        super().__init__(source, output)
        self.kind, self.scratch_size = POOLINGS[kind], 2 * source.stride

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s
        for s in range(mine.start, mine.stop):
            if self.kind == AVERAGE:
                self.average(self.output.row(s), self.source.rows_of(s), <double*>step.scratch)
            else:
                self.maximum(self.output.row(s), self.source.rows_of(s))

    cdef void average(self, real* y, Span rows, double* sums) noexcept nogil:
        cdef ptrdiff_t i, j, width = round_up(self.source.width, LANES)
        cdef const real* x
        memset(sums, 0, width * sizeof(double))
        for i in range(rows.start, rows.stop):
            x = self.source.row(i)
            for j in range(width):
                sums[j] += x[j]
        for j in range(width):
            y[j] = sums[j] / length(rows)

    cdef void maximum(self, real* y, Span rows) noexcept nogil:
        cdef ptrdiff_t i, j
        cdef vec x
        copy_vectors(y, self.source.row(rows.start), self.source.width)
        for i in range(rows.start, rows.stop):
            for j from 0 <= j < self.source.width by LANES:
                x = load(self.source.row(i) + j)  # an overflow must not lose quietly
                store(y + j, vfma(x, splat(0), at_least(load(y + j), x)))

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span rows, mine = share(step, step.samples)
        cdef ptrdiff_t s, i, width = self.source.width
        cdef real* g = step.scratch
        for s in range(mine.start, mine.stop):
            rows = self.source.rows_of(s)
            copy_vectors(g, self.output.gradient_row(s), width)
            if self.kind == AVERAGE:
                scale(g, width, 1.0 / length(rows))
            for i in range(rows.start, rows.stop):
                if self.kind == AVERAGE:
                    copy_vectors(self.source.gradient_row(i), g, width)
                else:
                    self.pay_winners(i, self.output.row(s), g)
                self.source.finish_gradient(self.source.whole(Span(i, i + 1)))

    cdef inline void pay_winners(self, ptrdiff_t i, const real* y, real* unpaid) noexcept nogil:
        """The first row that holds a maximum takes its gradient."""
        cdef ptrdiff_t j
        cdef vec paid
        for j from 0 <= j < self.source.width by LANES:
            paid = if_equal(load(self.source.row(i) + j), load(y + j), load(unpaid + j), splat(0))
            store(self.source.gradient_row(i) + j, paid)
            store(unpaid + j, load(unpaid + j) - paid)
