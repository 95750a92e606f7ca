# The strategy for filters in groups, each of which reads its own channels.

@cython.final
cdef class Grouped(Sliding):
    """Groups are joined until their filters fill whole vectors, and multiplied by the tile as one.

    The weights of such a union have zeros off their diagonal blocks. Their rows go channel by
    channel, so that a last union of fewer groups has the first rows of a whole one.
    """

    cdef ptrdiff_t group_filters, union_filters, union_channels, tap_count
    cdef const ptrdiff_t* taps
    # For the input's gradient: each filter as vectors, and the offsets of those in a patch.
    cdef real* bank
    cdef const ptrdiff_t* lines
    cdef const ptrdiff_t* places
    cdef ptrdiff_t line_count, bank_row

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables):
        super().__init__(source, output, weight, bias, tables)
        groups, slots = self.patches.channels // self.depth, tables.taps[::self.patches.channels]
        self.group_filters, self.tap_count = output.width // groups, tables.tap_count
        joined = min(LANES // np.gcd(self.group_filters, LANES), groups)
        self.union_filters, self.union_channels = joined * self.group_filters, joined * self.depth
        self.filter_unit, self.channel_unit = np.lcm(self.union_filters, PANEL), self.depth
        self.taps = self.table(np.add.outer(np.arange(self.union_channels), slots))
        self.reserve(max(self.union_channels * self.tap_count * self.union_row(), scatter_size()))
        if source.gradient:
            starts = np.arange(0, self.union_channels, LANES)
            self.lines = self.table(np.add.outer(slots, starts))
            self.line_count = len(slots) * len(starts)
            self.places = self.table(
                np.add.outer(np.arange(len(slots)) * len(starts) * LANES, np.arange(self.depth))
            )
            self.bank_row = row_stride(self.line_count * LANES)
            self.bank = self.reals(output.width * self.bank_row)

    cdef inline ptrdiff_t union_row(self) noexcept nogil:
        return row_stride(self.union_filters)

    cdef inline ptrdiff_t channel_of(self, ptrdiff_t column) noexcept nogil:
        return column // self.group_filters * self.depth

    cdef Span channels_of(self, Span filters) noexcept nogil:
        return Span(self.channel_of(filters.start) // LANES * LANES, self.channel_of(filters.stop))

    cdef void exchange(
        self, real* joined, real* panels, ptrdiff_t first, ptrdiff_t filters, bint gathers
    ) noexcept nogil:
        """Make the union's weights of the columns from `first` on, or add its blocks to those."""
        cdef ptrdiff_t channel, tap, j, low, row
        cdef real* own
        cdef vec x
        for channel in range(self.channel_of(filters)):
            low = channel // self.depth * self.group_filters
            for tap in range(self.tap_count):
                row = tap * self.depth + channel % self.depth
                for j from 0 <= j < filters by LANES:
                    own = panels + self.weight.offset(row, first + j)
                    x = load(own if gathers else joined + j)
                    x = keep_first(x, low + self.group_filters - j)
                    x = if_greater(splat(low - j), load(LANE_NUMBERS), splat(0), x)
                    if gathers:
                        store(joined + j, x)
                    else:
                        store(own, load(own) + x)
                joined += self.union_row()

    cdef void convolve(self, const Step* step, const Band* band, Block block) noexcept nogil:
        cdef ptrdiff_t j
        cdef Product p = product(length(block.rows), 0, 0)
        p.row_offsets, p.step_offsets = self.patches.origins_of(band, block.rows.start), self.taps
        p.b, p.b_step, p.b_panel = band.scratch, self.union_row(), PANEL
        for j from block.columns.start <= j < block.columns.stop by self.union_filters:
            p.columns = min(self.union_filters, block.columns.stop - j)
            p.depth = self.channel_of(p.columns) * self.tap_count
            p.a = band.image + self.channel_of(j)
            self.aim(&p, Block(block.rows, Span(j, j + p.columns)))
            self.exchange(band.scratch, self.weight.values, j, p.columns, True)
            multiply(&p)
        self.finish_aimed(block)

    cdef void add_to_weights(
        self, const Step* step, const Band* band, Span rows, WeightBlock* to
    ) noexcept nogil:
        cdef ptrdiff_t j
        cdef Product p = product(0, 0, length(rows))
        p.row_offsets, p.step_offsets = self.taps, self.patches.origins_of(band, rows.start)
        p.b_step, p.b_panel = self.output.stride, PANEL
        p.c, p.c_row = band.scratch, self.union_row()
        for j from to.filters.start <= j < to.filters.stop by self.union_filters:
            p.columns = min(self.union_filters, to.filters.stop - j)
            p.rows = self.channel_of(p.columns) * self.tap_count
            p.a, p.b = band.image + self.channel_of(j), self.output.gradient_row(rows.start) + j
            multiply(&p)
            self.exchange(band.scratch, to.sums, j - to.filters.start, p.columns, False)

    cdef void derive(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.output.width)
        cdef ptrdiff_t f, first
        for f in range(mine.start, mine.stop):
            first = f * self.bank_row + self.channel_of(f % self.union_filters)
            self.weight.copy_column(f, self.bank + first, self.places)

    cdef void add_to_band(self, const Step* step, const Band* band, Span rows) noexcept nogil:
        cdef ptrdiff_t j, first
        cdef Product p = product(length(rows), 0, 0)
        p.a_row, p.b_step, p.b_panel = self.output.stride, self.bank_row, PANEL
        for j from 0 <= j < self.output.width by self.union_filters:
            p.a = self.output.gradient_row(rows.start) + j
            p.depth = min(self.union_filters, self.output.width - j)
            for first from 0 <= first < self.line_count by SCATTER_LINES:
                p.b = self.bank + j * self.bank_row + first * LANES
                p.columns = min(SCATTER_LINES, self.line_count - first) * LANES
                scatter(
                    step, p, band.scratch, band.image + self.channel_of(j),
                    self.patches.origins_of(band, rows.start), self.lines + first,
                )
