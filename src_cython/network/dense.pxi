# The fully connected layer, which also serves a 1x1 convolution.

cdef enum:
    # Rows whose results stay in cache to be finished, and enough to repay reading the weights.
    FINISHED_ROWS = 192
    PLAIN_ROWS = 576
    STREAMED_BYTES = 512 << 10  # weights that are unlikely to be still in L2


@cython.final
cdef class Dense(Linear):
    """The product is source @ weight, row by row.

    The source's gradient is computed from a transposed copy of the weights that `forward` takes.
    That gives the tile its layout, and lets other threads update the weights in the same phase.
    """

    cdef real* transposed

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias):
        super().__init__(source, output, weight, bias)
        self.scratch_size = gradient_scratch(weight)
        if output.gradient:
            weight.reserve_parts(bias, weight.parts_of(source.most_rows))
        if source.gradient:
            self.transposed = self.reals(weight.transposed_size())

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef bint measures = self.begin_moments(step)
        cdef Block block, mine = share_product(
            step, self.source.rows(step), self.output.width, MOMENT_ROWS if measures else 1
        )
        cdef ptrdiff_t i, j = mine.columns.start
        cdef Product p = product(0, length(mine.columns), self.source.width)
        p.a_row, p.b = self.source.stride, self.weight.values + self.weight.offset(0, j)
        p.streams = self.weight.size * sizeof(real) > STREAMED_BYTES
        cdef bint reread = measures or self.output.activation > RELU
        cdef ptrdiff_t most = FINISHED_ROWS if reread else PLAIN_ROWS
        for i from mine.rows.start <= i < mine.rows.stop by most:
            block = Block(Span(i, min(i + most, mine.rows.stop)), mine.columns)
            p.a, p.rows = self.source.row(i), length(block.rows)
            self.aim(&p, block)
            multiply_watched(step, &p)
            self.finish_aimed(block)
            if measures:
                self.take_moments(block)
        if self.transposed and step.training:
            self.weight.transpose(step, self.transposed)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t rows = self.source.rows(step)
        absorb_gradients(
            step, self.weight, self.bias, self.source.values, self.source.stride,
            self.output.gradient, self.output.stride, rows,
        )
        if not self.transposed:
            return

        cdef Block mine = share_product(step, rows, self.source.width)
        cdef ptrdiff_t i, j = mine.columns.start
        cdef Product p = product(0, length(mine.columns), self.output.width)
        p.a_row, p.c_row = self.output.stride, self.source.stride
        p.b = self.transposed + j * self.output.width
        cdef ptrdiff_t most = FINISHED_ROWS if self.source.activation > RELU else PLAIN_ROWS
        for i from mine.rows.start <= i < mine.rows.stop by most:
            p.a, p.c = self.output.gradient_row(i), self.source.gradient_row(i) + j
            p.rows = min(most, mine.rows.stop - i)
            multiply_watched(step, &p)
            self.source.finish_gradient(Block(Span(i, i + p.rows), mine.columns))
