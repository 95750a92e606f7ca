# Changing how a sample's values are cut into rows, and choosing among them.

cdef void copy_rows(
    real* target, ptrdiff_t target_width, ptrdiff_t target_stride,
    const real* source, ptrdiff_t source_width, ptrdiff_t source_stride, ptrdiff_t count,
) noexcept nogil:
    """Copy `count` values, in order, between two padded matrices of different widths."""
    cdef ptrdiff_t j, run, written = 0, read = 0
    while count:
        run = min(target_width - written, source_width - read)
        for j in range(run):
            target[written + j] = source[read + j]
        count, written, read = count - run, written + run, read + run
        if written == target_width:
            target, written = target + target_stride, 0
        if read == source_width:
            source, read = source + source_stride, 0


@cython.final
cdef class Reshape(Kernel):
    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        copy_rows(
            self.output.row(mine.start * self.output.positions),
            self.output.width, self.output.stride,
            self.source.row(mine.start * self.source.positions),
            self.source.width, self.source.stride,
            length(mine) * self.source.positions * self.source.width,
        )

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef Span rows = Span(mine.start * self.source.positions, mine.stop * self.source.positions)
        copy_rows(
            self.source.gradient_row(rows.start), self.source.width, self.source.stride,
            self.output.gradient_row(mine.start * self.output.positions),
            self.output.width, self.output.stride,
            length(rows) * self.source.width,
        )
        self.source.finish_gradient(self.source.whole(rows))


@cython.final
cdef class Select(RowKernel):
    """Output column j is the source's column `columns[j]`."""

    cdef const ptrdiff_t* columns

    def __init__(self, Tensor source, Tensor output, columns):
        super().__init__(source, output)
        self.columns = self.table(columns)

    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef const real* x = self.source.row(i)
        cdef real* y = self.output.row(i)
        cdef ptrdiff_t j
        for j in range(self.output.width):
            y[j] = x[self.columns[j]]

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef const real* g = self.output.gradient_row(i)
        cdef real* target = self.source.gradient_row(i)
        cdef ptrdiff_t j
        memset(target, 0, self.source.width * sizeof(real))
        for j in range(self.output.width):
            target[self.columns[j]] += g[j]
