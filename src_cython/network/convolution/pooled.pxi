# The strategy for a convolution with max or min pooling after it, whose windows do not overlap.

cdef class PooledDirect(Direct):
    """Output row i pools the products of the patches i * window + s of the tables.

    The unpooled maps exist only a piece at a time. The backward products of pooled.h
    skip the patches that lost.
    """

    cdef int pooling
    cdef ptrdiff_t window
    cdef const ptrdiff_t* slots
    cdef real* winners
    cdef real* bank  # the weights as a row of patch vectors for each filter
    cdef ptrdiff_t bank_row
    cdef bint skips_zeros  # the weights' gradient is summed as such a bank, and not by the tile

    def __init__(
        self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables, pooling
    ):
        super().__init__(source, output, weight, bias, tables)
        self.pooling, self.window = POOLINGS[pooling], tables.window
        self.slots = self.table(np.arange(self.window) * output.stride)
        self.bank_row = row_stride(self.patches.line_count * LANES)
        if output.gradient and self.window > 1:
            self.winners = self.reals(output.size())
        if source.gradient and self.window > 1:
            self.bank = self.reals(output.width * self.bank_row)

        # Half-cycles for one output row. A patch vector is seldom aligned, and a sum of few of
        # them waits on FMA latency.
        by_tile = self.window * (weight.rows + 4) * ceil_div(output.width, LANES)
        by_winners = output.width * max(3 * self.patches.line_count // 2, 8)
        self.skips_zeros = self.window > 1 and by_winners < by_tile and weight.trainable
        if self.skips_zeros:
            self.channel_unit = self.depth
        self.reserve(max(
            self.piece * self.window * output.stride,
            self.skips_zeros * output.width * self.bank_row,
        ))

    cdef void convolve(self, const Step* step, const Band* band, Block block) noexcept nogil:
        cdef ptrdiff_t i, size = self.window * self.output.stride
        if self.window == 1:
            Direct.convolve(self, step, band, block)
            return
        cdef Product p = self.of_patches(band, block)
        p.c = band.scratch
        multiply_in(step, &p)
        for i in range(length(block.rows)):
            self.pool(block.rows.start + i, block.columns, p.c + i * size, self.slots)
        self.finish_aimed(block)

    @cython.final
    cdef inline void pool(
        self, ptrdiff_t row, Span columns, const real* unpooled, const ptrdiff_t* slots
    ) noexcept nogil:
        cdef ptrdiff_t at = row * self.output.stride + columns.start
        pick_row(
            self.pooling, self.output.values + at, self.winners + at if self.winners else NULL,
            unpooled, slots, self.window, length(columns),
        )

    @cython.final
    cdef Pooled terms(self, const Band* band, Span rows, Span filters, real* bank) noexcept nogil:
        cdef ptrdiff_t at = rows.start * self.output.stride + filters.start
        return Pooled(
            length(rows), self.window, length(filters), self.output.gradient + at,
            self.winners + at, self.output.stride, band.image,
            self.patches.origins_of(band, rows.start), self.patches.lines, self.patches.line_count,
            bank, self.bank_row,
        )

    cdef void begin_weights(self, const Band* band) noexcept nogil:
        if self.skips_zeros:
            memset(band.scratch, 0, self.output.width * self.bank_row * sizeof(real))

    cdef void add_to_weights(
        self, const Step* step, const Band* band, Span rows, WeightBlock* to
    ) noexcept nogil:
        if self.window == 1:
            Direct.add_to_weights(self, step, band, rows, to)
            return
        cdef Pooled p = self.terms(band, rows, to.filters, band.scratch)
        cdef real* unpooled = band.scratch + to.filters.start
        cdef ptrdiff_t i, s, j, at
        if self.skips_zeros:
            pooled_to_bank(&p)
        else:
            for i in range(p.outputs):
                for s in range(p.window):
                    for j from 0 <= j < p.filters by LANES:
                        at = i * p.stride + j
                        store(unpooled + (i * p.window + s) * p.stride + j, if_equal(
                            load(p.winners + at), splat(s), load(p.gradient + at), splat(0)
                        ))
            self.add_product(step, band, rows, band.scratch, to)

    cdef void end_weights(self, const Band* band, WeightBlock* to) noexcept nogil:
        cdef ptrdiff_t f, k
        cdef real* column
        for f in range(length(to.filters) if self.skips_zeros else 0):
            column = to.sums + f // PANEL * to.rows * PANEL + f % PANEL
            for k in range(to.rows):
                column[k * PANEL] = band.scratch[f * self.bank_row + self.patches.places[k]]

    cdef void derive(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.output.width)
        cdef ptrdiff_t f
        if self.window == 1:
            Direct.derive(self, step)
            return
        for f in range(mine.start, mine.stop):
            self.weight.copy_column(f, self.bank + f * self.bank_row, self.patches.places)

    cdef void add_to_band(self, const Step* step, const Band* band, Span rows) noexcept nogil:
        cdef Pooled p
        if self.window == 1:
            Direct.add_to_band(self, step, band, rows)
        elif not interrupted(step):
            p = self.terms(band, rows, Span(0, self.output.width), self.bank)
            pooled_to_image(&p)
