# How the work of a convolution is shared out, for the strategies that read patches in a band.

cdef enum:
    PIECE_PATCHES = 256  # multiplied at a time, so that their results are used while in cache
    # A weight gradient is summed in parts of at least so many rows, in blocks that fit L2.
    PART_ROWS = 256
    MOST_PARTS = 64
    BLOCK_BYTES = 320 << 10


cdef struct WeightBlock:
    # The gradient of all taps of some channels and filters, in panels of `rows` rows.
    real* sums
    ptrdiff_t rows
    Span channels, filters


cdef class Sliding(Linear):
    """A strategy supplies the three products on a band: `convolve`, `add_to_weights` and
    `add_to_band`. Each has its own pieces, which are blocks of its result.

    The last reads a copy of the weights, which `derive` takes in the forward pass, so that other
    threads can update them meanwhile.
    """

    cdef Patches patches
    cdef ptrdiff_t piece  # rows of the output
    cdef ptrdiff_t row_unit, filter_unit, channel_unit  # at which the strategy can be cut
    cdef ptrdiff_t depth  # the channels that a filter reads
    cdef ptrdiff_t block_size, strategy_size

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables):
        super().__init__(source, output, weight, bias)
        self.patches, self.depth = Patches(tables), weight.rows // tables.tap_count
        self.piece = max(PIECE_PATCHES // tables.window, 1)
        self.row_unit, self.filter_unit, self.channel_unit = 1, PANEL, LANES
        if weight.trainable:
            weight.reserve_parts(bias, self.parts_of(output.most_rows))

    cdef reserve(self, size):
        """A strategy calls it once it has set its units, with the scratch that it needs."""
        cdef Block block = largest_piece(self.cut_gradient(1))
        rows = self.weight.rows // self.depth * length(block.rows) + 1  # and one for the bias
        self.block_size = self.weight.trainable * round_up(rows * length(block.columns), CACHE_LINE)
        self.strategy_size = max(self.strategy_size, size, SLAB_ROWS * PANEL)
        self.scratch_size = self.patches.size(self.output.capacity)
        self.scratch_size += self.block_size + self.strategy_size

    cdef void begin_forward(self, const Band* band) noexcept nogil:
        pass

    cdef void convolve(self, const Step* step, const Band* band, Block block) noexcept nogil:
        """Write and finish a block of the output."""

    cdef void add_to_weights(
        self, const Step* step, const Band* band, Span rows, WeightBlock* to
    ) noexcept nogil:
        """Add patches^T gradient, for these rows of the output."""

    cdef void begin_weights(self, const Band* band) noexcept nogil:
        pass

    cdef void end_weights(self, const Band* band, WeightBlock* to) noexcept nogil:
        """For a strategy that sums in a layout of its own."""

    cdef void add_to_band(self, const Step* step, const Band* band, Span rows) noexcept nogil:
        """Add gradient weight^T to the patches. A pixel's terms come in one order, whatever the
        rows."""

    cdef void derive(self, const Step* step) noexcept nogil:
        pass

    cdef Span channels_of(self, Span filters) noexcept nogil:
        """Those that these filters read, from a multiple of LANES on."""
        return Span(0, self.patches.channels)

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef bint measures = self.begin_moments(step)
        cdef ptrdiff_t i, k = -1, unit = MOMENT_ROWS if measures else self.row_unit
        cdef ptrdiff_t rows_at_once = round_up(self.piece, unit)
        cdef Band band = self.patches.band(step)
        cdef Block block, piece
        # Weights that come from beyond L2 take as long to read as to multiply by some 24 rows.
        cdef Grid grid = cut_grid(
            step, self.output.rows(step), unit, self.patches.band_outputs, self.output.width,
            self.filter_unit, 0.25, 24,
        )
        self.begin_forward(&band)
        while (k := claim(step, piece_count(grid), k)) < piece_count(grid):
            block = piece = piece_of(grid, k)
            self.patches.fill(&band, self.source, piece.rows, self.channels_of(piece.columns))
            for i from piece.rows.start <= i < piece.rows.stop by rows_at_once:
                if interrupted(step):
                    return
                block.rows = Span(i, min(i + rows_at_once, piece.rows.stop))
                self.convolve(step, &band, block)
                if measures:
                    self.take_moments(block)
        if self.source.gradient and step.training:
            self.derive(step)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t parts = self.parts_of(self.output.rows(step))
        if self.weight.trainable:
            self.sum_weight_gradient(step, parts)
        if self.source.gradient:
            self.pass_back(step)
        absorb_collected(step, self.weight, self.bias, parts)

    cdef ptrdiff_t parts_of(self, ptrdiff_t rows) noexcept nogil:
        return self.weight.parts_of(rows, PART_ROWS, MOST_PARTS)

    cdef Grid cut_gradient(self, ptrdiff_t wanted) noexcept nogil:
        cdef ptrdiff_t most = BLOCK_BYTES // sizeof(real) * self.depth // self.weight.rows
        return cut_weights(
            self.depth, self.channel_unit, self.output.width, self.filter_unit, most, wanted
        )

    cdef void sum_weight_gradient(self, const Step* step, ptrdiff_t parts) noexcept nogil:
        cdef ptrdiff_t k = -1, taps = self.weight.rows // self.depth
        cdef Band band = self.patches.band(step)
        cdef Grid grid = self.cut_gradient(ceil_div(step.threads, parts))
        cdef ptrdiff_t blocks = piece_count(grid)
        cdef Block block
        cdef WeightBlock sums
        sums.sums = band.scratch
        band.scratch += self.block_size
        while (k := claim(step, parts * blocks, k)) < parts * blocks:
            block = piece_of(grid, k % blocks)
            sums = WeightBlock(sums.sums, taps * length(block.rows), block.rows, block.columns)
            self.sum_block(step, &band, &sums, k // blocks, parts)

    cdef void sum_block(
        self, const Step* step, Band* band, WeightBlock* to, ptrdiff_t number, ptrdiff_t parts
    ) noexcept nogil:
        cdef Span rows, piece, own = part(self.output.rows(step), number, parts)
        cdef bint all_channels = length(to.channels) == self.depth
        cdef Span read = self.channels_of(to.filters) if all_channels else to.channels
        cdef ptrdiff_t b, i, bands = ceil_div(length(own), self.patches.band_outputs)
        cdef ptrdiff_t columns = round_up(length(to.filters), PANEL)
        cdef real* bias_sums = to.sums + to.rows * columns
        cdef bint with_bias = self.bias is not None and to.channels.start == 0
        memset(to.sums, 0, (to.rows + 1) * columns * sizeof(real))
        self.begin_weights(band)
        for b in range(bands):
            rows = part_of(own, b, bands)
            self.patches.fill(band, self.source, rows, read)
            for i from rows.start <= i < rows.stop by self.piece:
                if interrupted(step):
                    return
                piece = Span(i, min(i + self.piece, rows.stop))
                self.add_to_weights(step, band, piece, to)
                if with_bias:
                    sum_columns(
                        bias_sums, self.output.gradient_row(i) + to.filters.start, length(piece),
                        length(to.filters), self.output.stride, True,
                    )
        self.end_weights(band, to)
        collect_block(step, self.weight, to, self.depth, number, parts)
        if with_bias:
            self.bias.collect(step, number, parts, to.filters.start, columns, bias_sums)

    cdef void pass_back(self, const Step* step) noexcept nogil:
        """A piece is rows of pixels. Patches that reach into two pieces are made for both."""
        cdef ptrdiff_t k = -1, height = self.patches.height, rows = step.samples * height
        cdef bint whole = self.source.positions == 1 or (
            height <= self.patches.band_rows and step.samples >= 2 * step.threads
        )
        cdef ptrdiff_t unit = height if whole else 1
        cdef Grid grid = cut_grid(step, rows, unit, max(self.patches.band_rows, unit), 1, 1, 0, 0)
        cdef Band band = self.patches.band(step)
        cdef Span own, readers, padded
        while (k := claim(step, grid.down, k, 1)) < grid.down:
            own = piece_of(grid, k).rows
            readers = self.patches.readers_of(own)
            padded = self.patches.clear(&band, own, readers)
            if length(readers) > 0:
                self.add_to_band(step, &band, readers)
            self.patches.drain(&band, padded, self.source, own)


cdef void collect_block(
    const Step* step, Parameter weight, const WeightBlock* block, ptrdiff_t depth,
    ptrdiff_t number, ptrdiff_t parts,
) noexcept nogil:
    """Each tap of the weight has `depth` rows, of which the block has some."""
    cdef ptrdiff_t j, tap, rows = length(block.channels)
    cdef const real* sums = block.sums
    if rows == depth:
        rows = block.rows
    for j from block.filters.start <= j < block.filters.stop by PANEL:
        for tap in range(block.rows // rows):
            weight.collect(
                step, number, parts, weight.offset(tap * depth + block.channels.start, j),
                rows * PANEL, sums,
            )
            sums += rows * PANEL
