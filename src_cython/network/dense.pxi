# The fully connected layer, which also serves a 1x1 convolution.

cdef enum:
    # Rows whose results stay in cache to be finished, and enough to repay reading the weights.
    FINISHED_ROWS = 192
    PLAIN_ROWS = 576
    STREAMED_BYTES = 512 << 10  # weights that are unlikely to be still in L2


@cython.final
cdef class Dense(Linear):
    """The product is source @ weight, row by row."""

    cdef Transposed transposed

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias):
        super().__init__(source, output, weight, bias)
        self.scratch_size = gradient_scratch(weight)
        if output.gradient:
            weight.reserve_parts(bias, weight.parts_of(source.most_rows))
        if source.gradient:
            self.transposed = Transposed(weight)

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef bint measures = self.begin_moments(step)
        cdef ptrdiff_t k = -1, rows = self.source.rows(step), unit = MOMENT_ROWS if measures else 1
        cdef Block mine = next_block(step, rows, unit, self.output.width, &k)
        while length(mine.rows):
            self.multiply_block(step, mine, measures)
            mine = next_block(step, rows, unit, self.output.width, &k)
        if self.source.gradient and step.training:
            self.transposed.take(step)

    cdef void multiply_block(self, const Step* step, Block mine, bint measures) noexcept nogil:
        cdef Product p = product(0, length(mine.columns), self.source.width)
        p.a_row = self.source.stride
        self.weight.lend(&p, mine.columns.start)
        p.streams = self.weight.size * sizeof(real) > STREAMED_BYTES
        cdef bint reread = measures or self.output.activation > RELU
        cdef ptrdiff_t i, most = FINISHED_ROWS if reread else PLAIN_ROWS
        cdef Block block = mine
        for i from mine.rows.start <= i < mine.rows.stop by most:
            block.rows = Span(i, min(i + most, mine.rows.stop))
            p.a, p.rows = self.source.row(i), length(block.rows)
            self.aim(&p, block)
            multiply_watched(step, &p)
            self.finish_aimed(block)
            if measures:
                self.take_moments(block)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t k = -1, rows = self.source.rows(step)
        cdef Block mine
        cdef ptrdiff_t parts = collect_gradients(
            step, self.weight, self.bias, self.source.values, self.source.stride,
            self.output.gradient, self.output.stride, rows,
        )
        if self.source.gradient:
            mine = next_block(step, rows, 1, self.source.width, &k)
            while length(mine.rows):
                self.pass_back(step, mine)
                mine = next_block(step, rows, 1, self.source.width, &k)
        absorb_collected(step, self.weight, self.bias, parts)

    cdef inline void pass_back(self, const Step* step, Block mine) noexcept nogil:
        cdef ptrdiff_t i, j = mine.columns.start
        cdef ptrdiff_t most = FINISHED_ROWS if self.source.activation > RELU else PLAIN_ROWS
        cdef Product p = product(0, length(mine.columns), self.output.width)
        p.a_row, p.c_row = self.output.stride, self.source.stride
        self.transposed.lend(&p, j)
        for i from mine.rows.start <= i < mine.rows.stop by most:
            p.a, p.c = self.output.gradient_row(i), self.source.gradient_row(i) + j
            p.rows = min(most, mine.rows.stop - i)
            multiply_watched(step, &p)
            self.source.finish_gradient(Block(Span(i, i + p.rows), mine.columns))
