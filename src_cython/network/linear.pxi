# What dense and convolutional kernels share: the work of later nodes that they do on each block of
# their output while it is in cache.

@cython.final
cdef class FoldedNorm(Owner):
    """A `BatchNorm` with fixed statistics, as the map (x - mean) * gain + bias."""

    cdef Parameter weight, bias, mean, variance
    cdef double epsilon
    cdef real* gain

    def __init__(self, weight, bias, mean, variance, epsilon):
        self.weight, self.bias, self.mean, self.variance = weight, bias, mean, variance
        self.epsilon, self.gain = epsilon, self.reals(self.weight.size)

    cdef void refresh(self) noexcept nogil:
        cdef ptrdiff_t j
        for j in range(self.weight.columns):
            self.gain[j] = self.weight.values[j] / sqrt(self.variance.values[j] + self.epsilon)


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
    cdef inline const real* bias_from(self, ptrdiff_t column) noexcept nogil:
        return NULL if self.bias is None else self.bias.values + column

    @cython.final
    cdef inline bint only_rectifies(self) noexcept nogil:
        """Then the tile can do all, before it stores."""
        return self.output.activation == RELU and self.norm is None and self.addend is None

    @cython.final
    cdef void finish(self, Block block, const real* bias) noexcept nogil:
        """Turn a block of the product into the output. `bias` is NULL if that has been added."""
        cdef ptrdiff_t i, j
        cdef bint rectifies = self.output.activation == RELU
        cdef vec y, floor = splat(0 if rectifies else -INFINITY)
        cdef real* row
        cdef const real* addend = NULL
        cdef const real* mean = NULL
        cdef const real* gain = NULL
        cdef const real* shift = NULL
        if self.norm is not None:
            mean, gain, shift = self.norm.mean.values, self.norm.gain, self.norm.bias.values
        if bias or gain or rectifies or self.addend is not None:
            for i in range(block.rows.start, block.rows.stop):
                row = self.output.row(i)
                if self.addend is not None:
                    addend = self.addend.row(i)
                for j from block.columns.start <= j < block.columns.stop by LANES:
                    y = load(row + j)
                    if bias:
                        y += load(bias + j)
                    if gain:
                        y = vfma(y - load(mean + j), load(gain + j), load(shift + j))
                    if addend:
                        y += load(addend + j)
                    store(row + j, at_least(y, floor))
        if not rectifies:
            self.output.finish_values(block)

    @cython.final
    cdef inline void finish_tile(self, Block block) noexcept nogil:
        """After a product that was given the bias, and `only_rectifies` as its `relu`."""
        if not self.only_rectifies():
            self.finish(block, NULL)

    @cython.final
    cdef void take_moments(self, Block block) noexcept nogil:
        cdef ptrdiff_t i
        cdef Block group = block
        for i from block.rows.start <= i < block.rows.stop by MOMENT_ROWS:
            group.rows = Span(i, min(i + MOMENT_ROWS, block.rows.stop))
            self.output.moments.add(i // MOMENT_ROWS, self.output, group, True)
