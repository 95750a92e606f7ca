# The strategy for one filter to each channel.

cdef enum:
    FINISHED_BYTES = 8 << 10  # of a piece of the output, which stays in L1 beside its patches


@cython.final
cdef class Depthwise(Sliding):
    cdef const ptrdiff_t* taps
    cdef real* copy

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables):
        super().__init__(source, output, weight, bias, tables)
        self.taps = self.table(tables.taps[::output.width])
        self.piece = max(FINISHED_BYTES // (output.stride * sizeof(real)), 1)
        self.reserve(0)
        if source.gradient:
            self.copy = self.reals(weight.size)

    cdef Span channels_of(self, Span filters) noexcept nogil:
        return filters

    cdef inline void run(
        self, int result, const Band* band, Block block, real* filters, real* outputs
    ) noexcept nogil:
        cdef ptrdiff_t i = block.rows.start, j = block.columns.start
        cdef Channelwise p = Channelwise(
            length(block.rows), length(block.columns), self.weight.rows, band.image + j,
            self.patches.origins_of(band, i), self.taps, filters,
            outputs + i * self.output.stride + j, self.output.stride,
        )
        channelwise(&p, result)

    cdef void convolve(self, const Step* step, const Band* band, Block block) noexcept nogil:
        cdef real* filters = self.weight.values + self.weight.offset(0, block.columns.start)
        self.run(TO_OUTPUTS, band, block, filters, self.output.values)
        self.finish(block, self.start())

    cdef void add_to_weights(
        self, const Step* step, const Band* band, Span rows, WeightBlock* to
    ) noexcept nogil:
        self.run(TO_FILTERS, band, Block(rows, to.filters), to.sums, self.output.gradient)

    cdef void derive(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.weight.size, PANEL)
        copy_vectors(self.copy + mine.start, self.weight.values + mine.start, length(mine))

    cdef void add_to_band(self, const Step* step, const Band* band, Span rows) noexcept nogil:
        if not interrupted(step):
            self.run(TO_IMAGE, band, self.output.whole(rows), self.copy, self.output.gradient)
