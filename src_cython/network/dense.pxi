# The fully connected layer, and the pieces of it that other layers reuse.

cdef enum:
    # Rows of a panel of the weight gradient made at a time: they, the weights and two moments
    # stay in L1 beside the panel of the output's gradient.
    GRADIENT_ROWS = 48


cdef void absorb_product(const Step* step, Parameter weight, Product p) noexcept nogil:
    """Hand `weight` its gradient A^T G, a cache-sized piece at a time, never storing the whole.

    `p` describes A^T (by strides or step offsets) and the row-major G.
    """
    cdef Block mine = share_block(step, weight.rows, weight.columns)
    cdef const real* a = p.a
    cdef const real* g = p.b
    cdef ptrdiff_t i, j
    p.c, p.c_row = step.scratch, PANEL
    for i from mine.rows.start <= i < mine.rows.stop by GRADIENT_ROWS:
        p.rows = min(GRADIENT_ROWS, mine.rows.stop - i)
        p.a = a + i * p.a_row
        for j from mine.columns.start <= j < mine.columns.stop by PANEL:
            p.b, p.columns = g + j, min(PANEL, mine.columns.stop - j)
            if p.columns <= LANES:  # the tile will not write the second half
                memset(p.c, 0, p.rows * PANEL * sizeof(real))
            multiply(&p)
            weight.absorb(step, weight.offset(i, j), p.rows * PANEL, p.c)


cdef void sum_columns(
    real* sums, const real* x, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t stride, bint accumulate
) noexcept nogil:
    cdef real one = 1
    cdef Product p = product(1, columns, rows)
    p.a, p.a_step = &one, 0
    p.b, p.b_step, p.b_panel = x, stride, PANEL
    p.c, p.accumulate = sums, accumulate
    multiply(&p)


cdef void absorb_column_sums(
    const Step* step, Parameter bias, const real* g, ptrdiff_t rows, ptrdiff_t stride
) noexcept nogil:
    """Hand `bias` its gradient, the sum of the rows of g."""
    cdef Span mine = share(step, bias.columns, PANEL)
    if length(mine):
        sum_columns(step.scratch, g + mine.start, rows, length(mine), stride, False)
        bias.absorb(step, mine.start, length(mine), step.scratch)


@cython.final
cdef class Dense(Layer):
    """output = activation(source @ weight + bias), row by row.

    The source's gradient is computed from a transposed copy of the weights that `forward` takes.
    That gives the tile its layout, and lets other threads update the weights in the same phase.
    """

    cdef Parameter weight, bias
    cdef real* transposed

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias):
        super().__init__(source, output)
        self.weight, self.bias = weight, bias
        self.scratch_size = max(GRADIENT_ROWS * PANEL, bias.size)
        if source.gradient:
            self.transposed = self.reals(weight.transposed_size())

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Block mine = share_block(step, self.source.rows(step), self.output.width)
        cdef ptrdiff_t i = mine.rows.start, j = mine.columns.start
        cdef Product p = product(length(mine.rows), length(mine.columns), self.source.width)
        p.a, p.a_row = self.source.row(i), self.source.stride
        p.b, p.bias = self.weight.values + self.weight.offset(0, j), self.bias.values + j
        p.c, p.c_row = self.output.row(i) + j, self.output.stride
        p.relu = self.output.activation == RELU
        multiply(&p)
        if not p.relu:
            self.output.finish_values(mine)
        if self.transposed:
            self.weight.transpose(step, self.transposed)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t rows = self.source.rows(step)
        cdef Product p = product(self.source.width, self.output.width, rows)
        p.a, p.a_row, p.a_step = self.source.values, 1, self.source.stride
        p.b, p.b_step = self.output.gradient, self.output.stride
        absorb_product(step, self.weight, p)
        absorb_column_sums(step, self.bias, self.output.gradient, rows, self.output.stride)
        if not self.transposed:
            return

        cdef Block mine = share_block(step, rows, self.source.width)
        cdef ptrdiff_t i = mine.rows.start, j = mine.columns.start
        p = product(length(mine.rows), length(mine.columns), self.output.width)
        p.a, p.a_row = self.output.gradient_row(i), self.output.stride
        p.b = self.transposed + j * self.output.width
        p.c, p.c_row = self.source.gradient_row(i) + j, self.source.stride
        multiply(&p)
        self.source.finish_gradient(mine)
