# The copy of a weight matrix by which a kernel multiplies to pass its gradient back.

@cython.final
cdef class Transposed(Owner):
    """In panels, and in pairs if the weights are. Each `run` rows become `padded` columns.

    A kernel takes it in the forward pass. That gives the tile its layout, and lets other threads
    update the weights while the gradient is passed back.
    """

    cdef Parameter weight
    cdef real* values
    cdef ptrdiff_t run, padded, rows, columns

    def __init__(self, Parameter weight, run=None, unit=PANEL):
        self.weight, self.run = weight, run or weight.rows
        self.padded = round_up(self.run, unit)
        self.rows = pairs_in(weight.columns) if weight.pairs else weight.columns
        self.columns = weight.rows // self.run * self.padded
        self.values = self.reals(self.rows * round_up(self.columns, PANEL))

    cdef inline void lend(self, Product* p, ptrdiff_t column) noexcept nogil:
        """Be p's right operand, from this column on."""
        p.b, p.b_panel = self.values + column * self.rows, self.rows * PANEL
        p.format = RIGHT_IN_PAIRS if self.weight.pairs else EXACT

    cdef void take(self, const Step* step) noexcept nogil:
        """This thread's share."""
        cdef ptrdiff_t unit = LANES if self.weight.pairs else 4
        cdef Block mine = share_block(step, ceil_div(self.rows, unit), self.columns)
        cdef Span rows = Span(mine.rows.start * unit, min(mine.rows.stop * unit, self.rows))
        cdef ptrdiff_t i, row, count, strip = LANES if self.padded % PANEL else PANEL
        for i from mine.columns.start <= i < mine.columns.stop by strip:
            row = i // self.padded * self.run + i % self.padded
            count = min(strip, self.run - i % self.padded)
            if self.weight.pairs:
                self.take_pairs(step.packing, Span(row, row + count), rows, i)
            else:
                self.take_reals(Span(row, row + count), rows, i)

    cdef inline void take_reals(self, Span source, Span rows, ptrdiff_t column) noexcept nogil:
        cdef ptrdiff_t j
        for j in range(rows.start, rows.stop, 4):
            transpose_strip(
                self.values + panel_offset(self.rows, j, column),
                self.weight.values + self.weight.offset(source.start, j),
                length(source), min(4, rows.stop - j),
            )

    cdef inline void take_pairs(
        self, real* pairs, Span source, Span rows, ptrdiff_t column
    ) noexcept nogil:
        """Neighbours in a row of the weights make a pair, so a panel's row makes a vector."""
        cdef ptrdiff_t i, j, k
        cdef const real* panel
        for j from rows.start <= j < rows.stop by LANES:
            panel = self.weight.values + self.weight.offset(source.start, 2 * j)
            for i in range(length(source)):
                round_run(pairs + i * PANEL, panel + i * PANEL, PANEL)
            for k in range(0, min(LANES, rows.stop - j), 4):
                transpose_strip(
                    self.values + panel_offset(self.rows, j + k, column), pairs + k,
                    length(source), min(4, rows.stop - j - k),
                )


cdef inline void transpose_strip(
    real* target, const real* source, ptrdiff_t rows, ptrdiff_t columns
) noexcept nogil:
    """From at most four columns of one panel to as many rows of another."""
    cdef ptrdiff_t i, j, whole = rows // 4 * 4 if columns == 4 else 0
    for i in range(0, whole, 4):
        transpose4(target + i, PANEL, source + i * PANEL, PANEL)
    for i in range(whole, rows):
        for j in range(columns):
            target[j * PANEL + i] = source[i * PANEL + j]
