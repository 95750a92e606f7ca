# The strategy for any filter: the tile multiplies the patches by the weights.

cdef enum:
    # Gradients of patches are made for so many patches and vectors at a time, which fill L1.
    SCATTER_PATCHES = 24
    SCATTER_LINES = 12


cdef class Direct(Sliding):
    cdef Transposed transposed  # a column for each lane of a patch's lines

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables):
        super().__init__(source, output, weight, bias, tables)
        self.reserve(scatter_size())
        if source.gradient and self.patches.window == 1:
            self.transposed = Transposed(weight, self.patches.run, LANES)

    cdef void convolve(self, const Step* step, const Band* band, Block block) noexcept nogil:
        cdef Product p = self.of_patches(band, block)
        multiply_in(step, &p)
        self.finish_aimed(block)

    @cython.final
    cdef Product of_patches(self, const Band* band, Block block) noexcept nogil:
        cdef Product p = product(
            length(block.rows) * self.patches.window, length(block.columns), self.weight.rows
        )
        p.a, p.row_offsets = band.image, self.patches.origins_of(band, block.rows.start)
        p.step_offsets = self.patches.taps
        self.weight.lend(&p, block.columns.start)
        self.aim(&p, block)
        return p

    cdef void add_to_weights(
        self, const Step* step, const Band* band, Span rows, WeightBlock* to
    ) noexcept nogil:
        self.add_product(step, band, rows, self.output.gradient_row(rows.start), to)

    @cython.final
    cdef void add_product(
        self, const Step* step, const Band* band, Span rows, const real* gradient, WeightBlock* to
    ) noexcept nogil:
        """`gradient` has a row for each patch."""
        cdef ptrdiff_t tap, channels = length(to.channels)
        cdef Product p = product(
            to.rows if channels == self.depth else channels, length(to.filters),
            length(rows) * self.patches.window,
        )
        p.a, p.step_offsets = band.image, self.patches.origins_of(band, rows.start)
        p.b, p.b_step, p.b_panel = gradient + to.filters.start, self.output.stride, PANEL
        p.c_row, p.c_gap, p.accumulate = PANEL, (to.rows - 1) * PANEL, True
        p.a_row = 1
        p.format = self.weight.gradient_format(self.output.rows(step) * self.patches.window)
        for tap in range(to.rows // p.rows):
            p.row_offsets = self.patches.taps + tap * self.depth + to.channels.start
            p.c = to.sums + tap * p.rows * PANEL
            multiply_in(step, &p)

    cdef void derive(self, const Step* step) noexcept nogil:
        self.transposed.take(step)

    cdef void add_to_band(self, const Step* step, const Band* band, Span rows) noexcept nogil:
        cdef ptrdiff_t first, lines = self.patches.line_count
        cdef Product p = product(length(rows), 0, self.output.width)
        p.a, p.a_row = self.output.gradient_row(rows.start), self.output.stride
        for first from 0 <= first < lines by SCATTER_LINES:
            self.transposed.lend(&p, first * LANES)
            p.columns = min(SCATTER_LINES, lines - first) * LANES
            scatter(
                step, p, band.scratch, band.image, self.patches.origins_of(band, rows.start),
                self.patches.lines + first,
            )


cdef inline ptrdiff_t scatter_size() noexcept nogil:
    return SCATTER_PATCHES * SCATTER_LINES * LANES


cdef void scatter(
    const Step* step, Product p, real* scratch, real* image, const ptrdiff_t* origins,
    const ptrdiff_t* lines,
) noexcept nogil:
    """Add vector v of row i of a product to the image at origins[i] + lines[v]."""
    cdef ptrdiff_t first, i, v, rows = p.rows
    cdef real* patch
    p.c, p.c_row = scratch, p.columns
    for first from 0 <= first < rows by SCATTER_PATCHES:
        if interrupted_every(step, first):
            return
        p.rows = min(SCATTER_PATCHES, rows - first)
        multiply_in(step, &p)
        p.a += SCATTER_PATCHES * p.a_row
        for i in range(p.rows):
            for v in range(p.columns // LANES):
                patch = image + origins[first + i] + lines[v]
                store(patch, load(patch) + load(scratch + i * p.columns + v * LANES))
