# A fully connected layer on sparse rows, at a cost that follows their entries.

cdef enum:
    ENTRIES_AHEAD = 8


@cython.final
cdef class SparseDense(Linear):
    """`Dense`, with the same terms in the same order, less those that are zero."""

    cdef LaggingTable table  # the weight
    cdef ptrdiff_t* samples  # of each entry of the batch
    cdef real* entries

    def __init__(self, Tensor source, Tensor output, LaggingTable weight, Parameter bias):
        super().__init__(source, output, weight, bias)
        self.table = weight
        self.scratch_size = weight.scratch_size() + PANEL
        if weight.trainable:
            weight.reserve(source.most_rows)
            self.samples = self.indices(source.most_rows)
            self.entries = self.reals(source.most_rows)

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef bint measures = self.begin_moments(step)
        cdef Span mine = share(step, step.samples, MOMENT_ROWS if measures else 1)
        cdef ptrdiff_t s
        if step.training and self.table.trainable:
            if step.rank == 0:
                self.list_entries(step)
            if step.descends:
                synchronize(step)
                self.table.update_seen(step)
                synchronize(step)
        for s in range(mine.start, mine.stop):
            if interrupted_every(step, s):
                return
            self.multiply_row(self.output.row(s), entries_of(self.source.sparse, step.ids[s]))
            self.finish(self.output.whole(Span(s, s + 1)), NULL)
        if measures:
            self.take_moments(self.output.whole(mine))

    cdef void list_entries(self, const Step* step) noexcept nogil:
        cdef const Csr* X = self.source.sparse
        cdef ptrdiff_t s, k, count = 0
        cdef Span row
        self.table.forget_uses()
        for s in reversed(range(step.samples)):
            row = entries_of(X, step.ids[s])
            for k in range(row.start, row.stop):
                self.samples[count], self.entries[count] = s, value_at(X, k)
                self.table.note_use(count, index_at(X, X.indices, k))
                count += 1
        if step.descends:
            self.table.begin_step(step.rule)

    cdef void multiply_row(self, real* y, Span row) noexcept nogil:
        cdef const Csr* X = self.source.sparse
        cdef ptrdiff_t k, j, column, width = self.output.width
        copy_vectors(y, self.start(), width)
        for k in range(row.start, row.stop):
            if k + ENTRIES_AHEAD < row.stop:
                column = index_at(X, X.indices, k + ENTRIES_AHEAD)
                self.table.request_row(self.table.values, column)
            column = index_at(X, X.indices, k)
            for j from 0 <= j < width by PANEL:
                add_scaled(
                    y + j, value_at(X, k), self.table.values + self.table.offset(column, j),
                    min(PANEL, width - j),
                )

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.table.seen_count)
        cdef ptrdiff_t k, use, ahead
        for k in range(mine.start, mine.stop):
            if interrupted_every(step, k):
                return
            ahead = self.table.seen[min(k + ENTRIES_AHEAD, mine.stop - 1)]
            self.table.request_row(self.table.first, ahead)
            self.table.request_row(self.table.second, ahead)
            memset(step.scratch, 0, round_up(self.output.width, LANES) * sizeof(real))
            use = self.table.first_use[self.table.seen[k]] - 1
            while use >= 0:
                add_scaled(
                    step.scratch, self.entries[use], self.output.gradient_row(self.samples[use]),
                    self.output.width,
                )
                use = self.table.next_use[use] - 1
            self.table.absorb_row(step, self.table.seen[k], step.scratch)
        absorb_column_sums(step, self.bias, self.output.gradient, step.samples, self.output.stride)
