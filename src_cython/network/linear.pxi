# What dense and convolutional kernels share: the work of later nodes that they do on each block of
# their output while it is in cache.

@cython.final
cdef class FoldedNorm(Owner):
    """A `BatchNorm` with fixed statistics: (product + start) * gain + bias."""

    cdef Parameter weight, bias, mean, variance
    cdef double epsilon
    cdef real* start
    cdef real* gain

    def __init__(self, weight, bias, mean, variance, epsilon):
        self.weight, self.bias, self.mean, self.variance = weight, bias, mean, variance
        self.epsilon = epsilon
        self.start, self.gain = self.reals(self.weight.size), self.reals(self.weight.size)

    cdef void refresh(self, Parameter earlier_bias) noexcept nogil:
        """That takes so little that it is done for every batch, and so can never be out of date."""
        cdef ptrdiff_t j
        for j in range(self.weight.columns):
            self.gain[j] = self.weight.values[j] / sqrt(self.variance.values[j] + self.epsilon)
            self.start[j] = -self.mean.values[j]
            if earlier_bias is not None:
                self.start[j] += earlier_bias.values[j]


cdef class Linear(Kernel):
    """output = activation(norm(product + bias) + addend). All but the product may be absent."""

    cdef Parameter weight, bias
    cdef public FoldedNorm norm

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias):
        super().__init__(source, output)
        self.weight, self.bias = weight, bias

    def measure(self):
        """In training, it is to take the output's moments."""
        groups = self.moment_groups(self.output.capacity, self.output.most_rows)
        self.output.moments = Moments(groups, self.output.stride)

    cdef ptrdiff_t moment_groups(self, ptrdiff_t samples, ptrdiff_t rows) noexcept nogil:
        return ceil_div(rows, MOMENT_ROWS)

    @cython.final
    cdef bint begin_moments(self, const Step* step) noexcept nogil:
        """Whether this step takes any. Then a thread's rows must be whole groups."""
        if self.output.moments is None or not step.training:
            return False
        if step.rank == 0:
            self.output.moments.groups = self.moment_groups(step.samples, self.output.rows(step))
        return True

    @cython.final
    cdef inline const real* start(self) noexcept nogil:
        """What is added to each row of the product, or NULL."""
        if self.norm is not None:
            return self.norm.start
        return NULL if self.bias is None else self.bias.values

    @cython.final
    cdef inline void aim(self, Product* p, Block block) noexcept nogil:
        """Have the tile write a block of the output, and finish it as far as it can."""
        cdef ptrdiff_t i = block.rows.start, j = block.columns.start
        p.c, p.c_row = self.output.row(i) + j, self.output.stride
        p.relu = self.output.activation == RELU
        if self.start():
            p.bias = self.start() + j
        if self.norm is not None:
            p.gain, p.shift = self.norm.gain + j, self.norm.bias.values + j
        if self.addend is not None:
            p.addend = self.addend.row(i) + j

    @cython.final
    cdef inline void finish_aimed(self, Block block) noexcept nogil:
        if self.output.activation != RELU:
            self.output.finish_values(block)

    @cython.final
    cdef inline void finish(self, Block block, const real* starts) noexcept nogil:
        """The same for a block of the product in L1. `starts` is NULL if `start` is in that."""
        cdef ptrdiff_t i, j, stride = self.output.stride
        cdef bint rectifies = self.output.activation == RELU
        cdef vec y, start, gain, shift, floor = splat(0 if rectifies else -INFINITY)
        cdef real* values = self.output.values
        cdef const real* addend = NULL if self.addend is None else self.addend.values
        if starts or addend or rectifies or self.norm is not None:
            for j from block.columns.start <= j < block.columns.stop by LANES:
                start, gain, shift = load(starts + j) if starts else splat(0), splat(1), splat(0)
                if self.norm is not None:
                    gain, shift = load(self.norm.gain + j), load(self.norm.bias.values + j)
                for i in range(block.rows.start, block.rows.stop):
                    y = vfma(load(values + i * stride + j) + start, gain, shift)
                    if addend:
                        y += load(addend + i * stride + j)
                    store(values + i * stride + j, at_least(y, floor))
        self.finish_aimed(block)

    @cython.final
    cdef void take_moments(self, Block block) noexcept nogil:
        cdef ptrdiff_t i
        cdef Block group = block
        for i from block.rows.start <= i < block.rows.stop by MOMENT_ROWS:
            group.rows = Span(i, min(i + MOMENT_ROWS, block.rows.stop))
            self.output.moments.add(i // MOMENT_ROWS, self.output, group, True)
