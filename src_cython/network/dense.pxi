# The fully connected layer.

@cython.final
cdef class Dense(Kernel):
    """output = activation(source @ weight + bias), row by row.

    The source's gradient is computed from a transposed copy of the weights that `forward` takes.
    That gives the tile its layout, and lets other threads update the weights in the same phase.
    """

    cdef Parameter weight, bias
    cdef real* transposed

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias):
        super().__init__(source, output)
        self.weight, self.bias = weight, bias
        self.scratch_size = gradient_scratch(weight)
        if output.gradient:
            weight.reserve_parts(bias, source.most_rows)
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
        multiply_watched(step, &p)
        if not p.relu:
            self.output.finish_values(mine)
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

        cdef Block mine = share_block(step, rows, self.source.width)
        cdef ptrdiff_t i = mine.rows.start, j = mine.columns.start
        cdef Product p = product(length(mine.rows), length(mine.columns), self.output.width)
        p.a, p.a_row = self.output.gradient_row(i), self.output.stride
        p.b = self.transposed + j * self.output.width
        p.c, p.c_row = self.source.gradient_row(i) + j, self.source.stride
        multiply_watched(step, &p)
        self.source.finish_gradient(mine)
