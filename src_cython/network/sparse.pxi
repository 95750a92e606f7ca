# A fully connected layer on sparse rows, at a cost that follows their entries.

cdef enum:
    ENTRIES_AHEAD = 8


@cython.final
cdef class SparseDense(Kernel):
    """`Dense`, with the same terms in the same order, less those that are zero."""

    cdef LaggingTable weight
    cdef Parameter bias
    cdef ptrdiff_t* samples  # of each entry of the batch
    cdef real* entries

    def __init__(self, Tensor source, Tensor output, LaggingTable weight, Parameter bias):
        super().__init__(source, output)
        self.weight, self.bias = weight, bias
        self.scratch_size = weight.scratch_size() + PANEL
        if weight.trainable:
            weight.reserve(source.most_rows)
            self.samples = self.indices(source.most_rows)
            self.entries = self.reals(source.most_rows)

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s
        if step.training and self.weight.trainable:
            if step.rank == 0:
                self.list_entries(step)
            if step.descends:
                synchronize(step)
                self.weight.update_seen(step)
                synchronize(step)
        for s in range(mine.start, mine.stop):
            if interrupted_every(step, s):
                return
            self.multiply_row(self.output.row(s), entries_of(self.source.sparse, step.ids[s]))
            activate(self.output.activation, self.output.row(s), self.output.width)

    cdef void list_entries(self, const Step* step) noexcept nogil:
        cdef const Csr* X = self.source.sparse
        cdef ptrdiff_t s, k, count = 0
        cdef Span row
        self.weight.forget_uses()
        for s in reversed(range(step.samples)):
            row = entries_of(X, step.ids[s])
            for k in range(row.start, row.stop):
                self.samples[count], self.entries[count] = s, value_at(X, k)
                self.weight.note_use(count, index_at(X, X.indices, k))
                count += 1
        if step.descends:
            self.weight.begin_step(step.rule)

    cdef void multiply_row(self, real* y, Span row) noexcept nogil:
        cdef const Csr* X = self.source.sparse
        cdef ptrdiff_t k, j, column, width = self.output.width
        copy_vectors(y, self.bias.values, width)
        for k in range(row.start, row.stop):
            if k + ENTRIES_AHEAD < row.stop:
                column = index_at(X, X.indices, k + ENTRIES_AHEAD)
                self.weight.request_row(self.weight.values, column)
            column = index_at(X, X.indices, k)
            for j from 0 <= j < width by PANEL:
                add_scaled(
                    y + j, value_at(X, k), self.weight.values + self.weight.offset(column, j),
                    min(PANEL, width - j),
                )

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.weight.seen_count)
        cdef ptrdiff_t k, use, ahead
        for k in range(mine.start, mine.stop):
            if interrupted_every(step, k):
                return
            ahead = self.weight.seen[min(k + ENTRIES_AHEAD, mine.stop - 1)]
            self.weight.request_row(self.weight.first, ahead)
            self.weight.request_row(self.weight.second, ahead)
            memset(step.scratch, 0, round_up(self.output.width, LANES) * sizeof(real))
            use = self.weight.first_use[self.weight.seen[k]] - 1
            while use >= 0:
                add_scaled(
                    step.scratch, self.entries[use], self.output.gradient_row(self.samples[use]),
                    self.output.width,
                )
                use = self.weight.next_use[use] - 1
            self.weight.absorb_row(step, self.weight.seen[k], step.scratch)
        absorb_column_sums(step, self.bias, self.output.gradient, step.samples, self.output.stride)
