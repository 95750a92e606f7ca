# The strategy for 3x3 filters at stride 1, by the transforms of winograd.h.
#
# A thread transforms what its piece needs into its own scratch, makes a product for each of the 36
# points, and transforms back. That goes for the filters too. Transformed, they are four times as
# large, and but for small layers it is quicker to transform them again than to read them from
# beyond L2.

cdef enum:
    SLICE = 256 // sizeof(real)  # channels, and filters, of one product
    BLOCK_UNIT = 6  # a tile's rows
    # Blocks in a piece: few, if a thread can keep all its transformed filters, and otherwise enough
    # to repay transforming those for each piece.
    KEPT_BYTES = 2400 << 10
    FEW_BLOCKS = 18
    MANY_BLOCKS = 66
    SUMMED_BLOCKS = 36  # added to the weights' gradient at a time
    PART_BLOCKS = 128  # the least that repays transforming a part of that gradient back


cdef inline bint keeps_filters(const Correlation* c) noexcept nogil:
    return POINTS * c.source.channels * c.target.channels * <ptrdiff_t>sizeof(real) <= KEPT_BYTES


cdef inline ptrdiff_t piece_blocks(const Correlation* c, ptrdiff_t samples) noexcept nogil:
    cdef ptrdiff_t most = FEW_BLOCKS if keeps_filters(c) else MANY_BLOCKS
    return min(most, round_up(samples * blocks_in(c.target), BLOCK_UNIT))


cdef inline ptrdiff_t filter_plane(const Correlation* c) noexcept nogil:
    return plane_of(min(c.source.channels, SLICE), min(c.target.channels, SLICE))


cdef inline Span slice_from(ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
    return Span(start, min(start + SLICE, stop))


cdef ptrdiff_t correlation_scratch(const Correlation* c, ptrdiff_t samples) noexcept:
    cdef ptrdiff_t slices = ceil_div(c.source.channels, SLICE)
    cdef ptrdiff_t kept = slices * ceil_div(c.target.channels, SLICE) if keeps_filters(c) else 1
    cdef ptrdiff_t plane = plane_of(piece_blocks(c, samples), SLICE)
    return SLICE + POINTS * ((slices + 1) * plane + kept * filter_plane(c))


@cython.final
cdef class Winograd(Linear):
    """The source's gradient reads a transposed copy of each tap, which `forward` takes."""

    cdef Correlation ahead, back
    cdef Transposed transposed

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias, window):
        super().__init__(source, output, weight, bias)
        cdef ptrdiff_t top = window.before[0], left = window.before[1]
        cdef ptrdiff_t tap = round_up(source.width, PANEL) * output.width
        cdef real* zeros = self.reals(max(source.stride, output.stride))
        self.ahead = Correlation(
            maps_of(source, source.values, window.image),
            maps_of(output, output.values, window.output),
            top, left, zeros, weight.values, source.width * PANEL, weight.rows * PANEL,
        )
        self.scratch_size = correlation_scratch(&self.ahead, output.capacity)
        if source.gradient:
            self.transposed = Transposed(weight, source.width)
            self.back = Correlation(
                maps_of(output, output.gradient, window.output),
                maps_of(source, source.gradient, window.image),
                2 - top, 2 - left, zeros, self.transposed.values + 8 * tap, -tap,
                output.width * PANEL,
            )
            size = correlation_scratch(&self.back, output.capacity)
            self.scratch_size = max(self.scratch_size, size)
        if weight.trainable:
            weight.reserve_parts(bias, self.parts_of(output.capacity))
            self.scratch_size = max(self.scratch_size, self.gradient_scratch(), SLAB_ROWS * PANEL)

    cdef ptrdiff_t moment_groups(self, ptrdiff_t samples, ptrdiff_t rows) noexcept nogil:
        return ceil_div(samples * blocks_in(self.ahead.target), BLOCK_UNIT)

    cdef void forward(self, const Step* step) noexcept nogil:
        self.begin_moments(step)
        self.correlate(step, &self.ahead)
        if self.source.gradient and step.training:
            self.transposed.take(step)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t k = -1, parts = self.parts_of(step.samples)
        cdef Grid grid = self.cut_gradient(ceil_div(step.threads, parts))
        cdef ptrdiff_t each = piece_count(grid), pieces = self.weight.trainable * parts * each
        while (k := claim(step, pieces, k)) < pieces:
            self.sum_weight_gradient(step, piece_of(grid, k % each), k // each, parts)
        if self.source.gradient:
            self.correlate(step, &self.back)
        absorb_collected(step, self.weight, self.bias, parts)

    cdef void correlate(self, const Step* step, const Correlation* c) noexcept nogil:
        cdef ptrdiff_t k = -1, kept = -1, most = piece_blocks(c, step.samples)
        # Transforming a patch takes as long as multiplying it by 4 panels, and a panel of filters
        # as long as multiplying it by 16 patches.
        cdef Grid grid = cut_grid(
            step, step.samples * blocks_in(c.target), BLOCK_UNIT, most, c.target.channels, PANEL,
            4, 16,
        )
        cdef Block piece
        while (k := claim(step, piece_count(grid), k, 1)) < piece_count(grid):
            piece = piece_of(grid, k)
            self.correlate_piece(step, c, piece, plane_of(most, SLICE), kept == piece.columns.start)
            if keeps_filters(c):
                kept = piece.columns.start

    cdef void correlate_piece(
        self, const Step* step, const Correlation* c, Block piece, ptrdiff_t plane, bint has_filters
    ) noexcept nogil:
        cdef ptrdiff_t i, j, depth = c.source.channels
        cdef Points products = Points(step.scratch + SLICE, plane)
        cdef Points patches = after(products, plane)  # for each slice of the channels
        cdef Points filters = after(patches, filter_plane(c), ceil_div(depth, SLICE))
        cdef Span channels, columns
        cdef Product p
        for i from 0 <= i < depth by SLICE:
            channels = slice_from(i, depth)
            transform_patches(after(patches, plane, i // SLICE), c, piece.rows, channels)
        for j from piece.columns.start <= j < piece.columns.stop by SLICE:
            if interrupted(step):
                return
            columns = slice_from(j, piece.columns.stop)
            for i from 0 <= i < depth by SLICE:
                channels = slice_from(i, depth)
                if not has_filters:
                    transform_filters(filters, c, channels, columns)
                p = product(length(piece.rows), length(columns), length(channels))
                p.a_row, p.c_row = round_up(p.depth, LANES), round_up(p.columns, LANES)
                p.accumulate = i > 0
                multiply_points(p, after(patches, plane, i // SLICE), filters, products)
                filters = after(filters, filters.plane, keeps_filters(c))
            self.store_blocks(step, c, Block(piece.rows, columns), products)

    cdef void store_blocks(
        self, const Step* step, const Correlation* c, Block piece, Points products
    ) noexcept nogil:
        """Pixels beyond the edge go to the start of the scratch."""
        cdef real* pixels[POINTS]
        cdef Corner at = corner_of(c.target, piece.rows.start)
        cdef ptrdiff_t block, y, first, count = length(piece.columns)
        cdef ptrdiff_t height = c.target.height, width = c.target.width
        cdef bint measures = self.output.moments is not None and step.training
        cdef Block line = piece
        for block in range(piece.rows.start, piece.rows.stop):
            locate(pixels, BLOCK_SIDE, c.target, at, piece.columns.start, step.scratch)
            points_to_block(pixels, products.first, products.plane, count)
            for y in range(at.y, min(at.y + BLOCK_SIDE, height)):
                first = (at.sample * height + y) * width
                line.rows = Span(first + at.x, first + min(at.x + BLOCK_SIDE, width))
                if c == &self.back:
                    self.source.finish_gradient(line)
                    continue
                self.finish(line, self.start())
                if measures:
                    self.output.moments.add(
                        block // BLOCK_UNIT, self.output, line,
                        y == at.y and block % BLOCK_UNIT == 0,
                    )
            products.first += round_up(count, LANES)
            advance(&at, c.target)

    cdef ptrdiff_t parts_of(self, ptrdiff_t samples) noexcept nogil:
        return self.weight.parts_of(samples * blocks_in(self.ahead.target), PART_BLOCKS)

    cdef Grid cut_gradient(self, ptrdiff_t wanted) noexcept nogil:
        return cut_weights(
            self.source.width, PANEL, self.output.width, PANEL, 2 * SLICE * SLICE, wanted
        )

    cdef ptrdiff_t gradient_scratch(self) noexcept:
        cdef Block piece = largest_piece(self.cut_gradient(1))
        cdef ptrdiff_t high = length(piece.rows), wide = length(piece.columns)
        cdef ptrdiff_t operands = plane_of(SUMMED_BLOCKS, high) + plane_of(SUMMED_BLOCKS, wide)
        return wide + POINTS * (plane_of(high, wide) + operands)

    cdef void sum_weight_gradient(
        self, const Step* step, Block piece, ptrdiff_t number, ptrdiff_t parts
    ) noexcept nogil:
        """For some channels and filters, and one part of the blocks, with the gradients g:
        G' [the sum of (B' d B) * (A g A')] G."""
        cdef ptrdiff_t k, j, high = length(piece.rows)
        cdef ptrdiff_t wide = round_up(length(piece.columns), PANEL)
        cdef bint with_bias = self.bias is not None and piece.rows.start == 0
        cdef Points sums = Points(step.scratch + wide, plane_of(high, wide))
        cdef Points patches = after(sums, plane_of(SUMMED_BLOCKS, high))
        cdef Points gradients = after(patches, plane_of(SUMMED_BLOCKS, wide))
        cdef Maps maps = self.ahead.target
        cdef Span blocks, own = part(step.samples * blocks_in(maps), number, parts)
        cdef ptrdiff_t turns = ceil_div(length(own), SUMMED_BLOCKS)
        cdef Product p = product(high, length(piece.columns), 0)
        p.a_row, p.a_step = 1, round_up(high, LANES)
        p.b_step, p.b_panel = round_up(p.columns, LANES), PANEL
        p.c_row, p.c_gap = PANEL, (high - 1) * PANEL
        maps.pixels = self.output.gradient
        # The tile does not write the second half of a last panel that needs only the first.
        memset(step.scratch, 0, (wide + (p.b_step < wide) * POINTS * sums.plane) * sizeof(real))
        for k in range(turns):
            if interrupted(step):
                return
            blocks = part_of(own, k, turns)
            transform_patches(patches, &self.ahead, blocks, piece.rows)
            transform_gradients(
                gradients, maps, blocks, piece.columns, self.ahead.zeros,
                step.scratch if with_bias else NULL,
            )
            p.depth, p.accumulate = length(blocks), k > 0
            multiply_points(p, patches, gradients, sums)
        if with_bias:
            self.bias.collect(step, number, parts, piece.columns.start, wide, step.scratch)
        cdef WeightBlock panel = WeightBlock(patches.first, 9 * high, piece.rows, piece.columns)
        for j from 0 <= j < wide by PANEL:
            panel.filters = Span(piece.columns.start + j, piece.columns.start + j + PANEL)
            points_to_filters(
                panel.sums, high * PANEL, sums.first + j * high, sums.plane, high * PANEL
            )
            collect_block(step, self.weight, &panel, self.source.width, number, parts)
