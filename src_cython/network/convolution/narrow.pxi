# The strategy for so few filters that they would leave most lanes of a vector idle.

@cython.final
cdef class Narrow(PooledDirect):
    """Neighbouring patches are multiplied as one, by copies of the filters at their places in it.

    `kernels.nn.patches.Bundle` has the tables. Without pooling, the window is 1.
    """

    cdef ptrdiff_t bundle_taps, copies, bundle_row
    cdef const ptrdiff_t* bundle_origins
    cdef const ptrdiff_t* taps
    cdef const ptrdiff_t* places  # (copies, weight.rows): where each tap of each copy goes
    cdef const ptrdiff_t* copy_slots

    def __init__(
        self, Tensor source, Tensor output, Parameter weight, Parameter bias, tables, pooling="max"
    ):
        super().__init__(source, output, weight, bias, tables, pooling)
        bundle = tables.bundle(output.width, LANES)
        if bundle is None:
            return
        self.row_unit, self.copies = bundle.outputs, len(bundle.places)
        self.filter_unit = round_up(output.width, PANEL)
        self.bundle_taps = len(bundle.taps)
        self.bundle_row = round_up(self.copies * output.width, LANES)
        self.bundle_origins, self.taps = self.table(bundle.origins), self.table(bundle.taps)
        self.places = self.table(bundle.places * self.bundle_row)
        self.copy_slots = self.table(np.arange(self.window) * output.width)
        rows = self.bundle_taps + 1 + round_up(self.piece, MOMENT_ROWS)
        self.reserve(rows * self.bundle_row + LANES)

    cdef void begin_forward(self, const Band* band) noexcept nogil:
        """The scratch gets the copies of the filters, and then a row of their biases."""
        cdef ptrdiff_t copy, f, filters = self.output.width
        cdef real* column = band.scratch
        if not self.copies:
            return
        memset(column, 0, (self.bundle_taps + 1) * self.bundle_row * sizeof(real))
        for copy in range(self.copies):
            for f in range(filters):
                self.weight.copy_column(f, column, self.places + copy * self.weight.rows)
                if self.start():
                    column[self.bundle_taps * self.bundle_row] = self.start()[f]
                column += 1

    cdef void convolve(self, const Step* step, const Band* band, Block block) noexcept nogil:
        if not self.copies:
            PooledDirect.convolve(self, step, band, block)
            return
        cdef ptrdiff_t i, k, each = self.row_unit, size = self.window * self.output.width
        cdef Product p = product(length(block.rows) // each, each * size, self.bundle_taps)
        p.row_offsets = self.bundle_origins + (block.rows.start - band.base) // each
        p.a, p.step_offsets = band.image, self.taps
        p.relu = self.output.activation == RELU and self.norm is None and self.addend is None
        p.b, p.b_step, p.b_panel = band.scratch, self.bundle_row, PANEL
        p.bias = p.b + p.depth * p.b_step
        p.c, p.c_row = band.scratch + (p.depth + 1) * p.b_step, self.bundle_row
        multiply(&p)
        store(p.c + p.rows * p.c_row, splat(0))  # which the last vector reaches into
        for i in range(p.rows):
            for k in range(each):
                self.pool(
                    block.rows.start + i * each + k, block.columns, p.c + i * p.c_row + k * size,
                    self.copy_slots,
                )
        if not p.relu:
            self.finish(block, NULL)
