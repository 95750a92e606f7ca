# Convolution, with the max or min pooling that follows it where its windows do not overlap.

cdef enum:
    PIECE_PATCHES = 256  # convolved at a time, so that their results are used while in cache
    SCATTER_PATCHES = 24  # whose gradients, a whole filter's length each, are made at a time
    # The weight gradient is summed in at most so many parts of the batch, and so many bytes.
    MOST_PARTS = 16
    MOST_PART_BYTES = 4 << 20


cdef struct Workspace:
    # A thread's scratch, cut up.
    real* images
    real* image_gradients
    real* unpooled  # (patches of a piece, output.stride)
    real* scattered  # (SCATTER_PATCHES, bank_row)


@cython.final
cdef class Convolution(Kernel):
    """Output row i pools the products of `weight` with the patches i * window + s of the tables.

    Without pooling the window is 1. Pooling comes before the activation, which is monotonic, so
    the unpooled maps exist only a piece at a time. Threads take whole samples.
    """

    cdef Parameter weight, bias
    cdef Patches patches
    cdef int pooling
    cdef ptrdiff_t window, piece
    cdef const ptrdiff_t* slots
    cdef real* winners
    cdef real* bank  # the weights as a row of patch vectors for each filter
    cdef ptrdiff_t bank_row
    # Each part's bias gradient, and then its weight gradient: a bank if `skips_zeros`, and
    # otherwise (taps, output.stride).
    cdef real* sums
    cdef ptrdiff_t most_parts, part_size
    cdef bint skips_zeros

    def __init__(
        self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables, pooling
    ):
        super().__init__(source, output)
        self.weight, self.bias, self.patches = weight, bias, Patches(tables)
        self.pooling, self.window = POOLINGS[pooling or "max"], tables.window
        self.piece = max(PIECE_PATCHES // self.window, 1)
        self.slots = self.table(np.arange(self.window) * output.stride)
        self.bank_row = row_stride(self.patches.line_count * LANES)
        self.scratch_size = (
            2 * self.patches.size(output.capacity) + self.piece * self.window * output.stride
            + SCATTER_PATCHES * self.bank_row + PANEL
        )
        if not output.gradient:
            return
        if self.window > 1:
            self.winners = self.reals(output.size())
        if source.gradient:
            self.bank = self.reals(output.width * self.bank_row)

        # Half-cycles for one output row. A patch vector is seldom aligned, and a sum of few of
        # them waits on FMA latency.
        by_tile = self.window * (weight.rows + 4) * ceil_div(output.width, LANES)
        by_winners = output.width * max(3 * self.patches.line_count // 2, 8)
        self.skips_zeros = self.window > 1 and by_winners < by_tile
        self.part_size = round_up(output.stride + (
            output.width * self.bank_row if self.skips_zeros else weight.rows * output.stride
        ), CACHE_LINE)
        self.most_parts = MOST_PARTS
        while self.most_parts > 2 and (
            self.most_parts * self.part_size * sizeof(real) > MOST_PART_BYTES
            or self.most_parts * tables.group > output.capacity
        ):
            self.most_parts //= 2
        self.sums = self.reals(self.most_parts * self.part_size)

    cdef Workspace workspace(self, const Step* step) noexcept nogil:
        cdef Workspace w
        cdef ptrdiff_t size = self.patches.size(step.samples)
        w.images, w.image_gradients = step.scratch, step.scratch + size
        w.unpooled = step.scratch + 2 * size
        w.scattered = w.unpooled + self.piece * self.window * self.output.stride
        memset(w.images, 0, size * sizeof(real))
        return w

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span group
        cdef Workspace w = self.workspace(step)
        cdef ptrdiff_t g = -1, k, pieces, rows
        cdef ptrdiff_t each = ceil_div(step.samples, step.threads * self.patches.group)
        cdef ptrdiff_t groups = min(step.threads * each, step.samples)
        while (g := claim(step, groups, g)) < groups:
            group = part(step.samples, g, groups)
            self.patches.fill(w.images, self.source, group)
            rows = length(group) * self.output.positions
            pieces = ceil_div(rows, self.piece)
            for k in range(pieces):
                if interrupted(step):
                    return
                self.convolve(&w, group.start * self.output.positions, part(rows, k, pieces))
        if self.bank and step.training:
            self.fill_bank(step)

    cdef void convolve(self, Workspace* w, ptrdiff_t first, Span rows) noexcept nogil:
        """Make `rows` of a group whose output starts at row `first`."""
        cdef ptrdiff_t i, at, stride = self.output.stride
        cdef Product p = product(length(rows) * self.window, self.output.width, self.weight.rows)
        p.a, p.row_offsets = w.images, self.patches.origins + rows.start * self.window
        p.step_offsets, p.b, p.bias = self.patches.taps, self.weight.values, self.bias.values
        p.c = w.unpooled if self.window > 1 else self.output.row(first + rows.start)
        p.c_row, p.relu = stride, self.output.activation == RELU
        multiply(&p)
        if self.window > 1:
            for i in range(length(rows)):
                at = (first + rows.start + i) * stride
                pool_row(
                    self.pooling, self.output.values + at,
                    self.winners + at if self.winners else NULL,
                    w.unpooled + i * self.window * stride, self.slots, self.window, p.columns,
                )
        if not p.relu:
            rows = Span(first + rows.start, first + rows.stop)
            self.output.finish_values(self.output.whole(rows))

    cdef void fill_bank(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.output.width)
        cdef ptrdiff_t f, k
        cdef const real* column
        for f in range(mine.start, mine.stop):
            column = self.weight.values + self.weight.offset(0, f)
            for k in range(self.weight.rows):
                self.bank[f * self.bank_row + self.patches.places[k]] = column[k * PANEL]

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t k = -1, g, groups, parts = min(self.most_parts, step.samples)
        cdef Span samples
        cdef Workspace w = self.workspace(step)
        while (k := claim(step, parts, k)) < parts:
            memset(self.sums + k * self.part_size, 0, self.part_size * sizeof(real))
            samples = part(step.samples, k, parts)
            groups = ceil_div(length(samples), self.patches.group)
            for g in range(groups):
                if interrupted(step):
                    break
                self.backward_group(
                    step, &w, part_of(samples, g, groups), self.sums + k * self.part_size
                )
        if not self.weight.trainable:
            return
        synchronize(step)
        add_parts(step, self.sums, parts, self.part_size)
        synchronize(step)
        self.absorb_sums(step)

    cdef void backward_group(
        self, const Step* step, Workspace* w, Span group, real* sums
    ) noexcept nogil:
        cdef ptrdiff_t k, rows = length(group) * self.output.positions
        cdef ptrdiff_t pieces = ceil_div(rows, self.piece), stride = self.output.stride
        cdef ptrdiff_t first = group.start * self.output.positions
        cdef Span piece
        cdef Pooled p
        p.window, p.filters, p.stride = self.window, self.output.width, stride
        p.lines, p.line_count = self.patches.lines, self.patches.line_count
        p.bank_row = self.bank_row

        self.patches.fill(w.images, self.source, group)
        if self.bank:
            memset(w.image_gradients, 0, self.patches.size(length(group)) * sizeof(real))
        for k in range(pieces):
            if k and interrupted(step):
                return
            piece = part(rows, k, pieces)
            p.outputs, p.origins = length(piece), self.patches.origins + piece.start * self.window
            p.gradient = self.output.gradient_row(first + piece.start)
            p.winners = self.winners + (first + piece.start) * stride if self.winners else NULL
            if self.weight.trainable:
                self.add_to_sums(w, p, sums)
            if self.bank and self.window > 1:
                p.image, p.bank = w.image_gradients, self.bank
                pooled_to_image(&p)
            elif self.bank:
                self.add_to_images(w, &p)
        if self.bank:
            self.patches.drain(w.image_gradients, self.source, group)

    cdef void add_to_sums(self, Workspace* w, Pooled p, real* sums) noexcept nogil:
        sum_columns(sums, p.gradient, p.outputs, p.filters, p.stride, True)
        if self.skips_zeros:
            p.image, p.bank = w.images, sums + p.stride
            pooled_to_bank(&p)
        else:
            self.add_to_weights(w, &p, sums + p.stride)

    cdef void add_to_weights(self, Workspace* w, const Pooled* piece, real* sums) noexcept nogil:
        """sums += patches^T gradient, by the tile."""
        cdef ptrdiff_t i, s, j, stride = piece.stride, window = piece.window
        cdef Product p = product(self.weight.rows, piece.filters, piece.outputs * window)
        p.a, p.row_offsets, p.step_offsets = w.images, self.patches.taps, piece.origins
        p.b, p.b_step, p.b_panel = piece.gradient, stride, PANEL
        p.c, p.c_row, p.accumulate = sums, stride, True
        if window > 1:
            p.b = w.unpooled
            for i in range(piece.outputs):
                for s in range(window):
                    for j from 0 <= j < p.columns by LANES:
                        store(w.unpooled + (i * window + s) * stride + j, unpooled(
                            MAXIMUM, piece.gradient + i * stride + j,
                            piece.winners + i * stride + j, s, window,
                        ))
        multiply(&p)

    cdef void add_to_images(self, Workspace* w, const Pooled* piece) noexcept nogil:
        """patches += gradient weight^T, by the tile."""
        cdef ptrdiff_t first, i
        cdef Product p = product(0, piece.line_count * LANES, piece.filters)
        p.a_row, p.c, p.c_row = piece.stride, w.scattered, self.bank_row
        p.b, p.b_step, p.b_panel = self.bank, self.bank_row, PANEL
        for first from 0 <= first < piece.outputs by SCATTER_PATCHES:
            p.a = piece.gradient + first * p.a_row
            p.rows = min(SCATTER_PATCHES, piece.outputs - first)
            multiply(&p)
            for i in range(p.rows):
                self.patches.add(w.image_gradients + piece.origins[first + i], p.c + i * p.c_row)

    cdef void absorb_sums(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.weight.rows)
        cdef real* sums = self.sums + self.output.stride
        cdef ptrdiff_t k, j, f, count
        for j from 0 <= j < self.output.width by PANEL:
            count = min(PANEL, self.output.width - j)
            memset(step.scratch, 0, PANEL * sizeof(real))
            for k in range(mine.start, mine.stop):
                if self.skips_zeros:
                    for f in range(count):
                        step.scratch[f] = sums[(j + f) * self.bank_row + self.patches.places[k]]
                self.weight.absorb(
                    step, self.weight.offset(k, j), count,
                    step.scratch if self.skips_zeros else sums + k * self.output.stride + j,
                )
        if step.rank == 0:
            self.bias.absorb(step, 0, self.output.width, self.sums)


cdef void add_parts(const Step* step, real* sums, ptrdiff_t parts, ptrdiff_t size) noexcept nogil:
    """Add the rows of `sums` (parts, size), in order, into the first."""
    cdef Span mine = share(step, size, CACHE_LINE)
    sum_columns(sums + mine.start, sums + size + mine.start, parts - 1, length(mine), size, True)
