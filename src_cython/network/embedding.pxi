# Tokens' vectors. A training step touches the rows of the tokens in its batch, and no others.

@cython.final
cdef class Embedding(Kernel):
    """Output row i is the table's row for the token in row i of the source."""

    cdef Table table

    def __init__(self, Tensor source, Tensor output, Table table):
        super().__init__(source, output)
        self.table, self.scratch_size = table, output.stride
        if table.trainable:
            table.reserve(output.most_rows)

    cdef inline ptrdiff_t token(self, ptrdiff_t i) noexcept nogil:
        """The caller has checked them, but an interrupted run leaves its tensors half written."""
        cdef real token = self.source.row(i)[0]
        return <ptrdiff_t>token if 0 <= token < self.table.rows else 0

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t i, rows = self.output.rows(step)
        cdef Span mine = share(step, rows)
        for i in range(mine.start, mine.stop):
            self.table.read_row(self.output.row(i), self.table.values, self.token(i))
        if step.training and step.rank == 0 and self.table.trainable:
            self.table.forget_uses()
            for i in reversed(range(rows)):
                self.table.note_use(i, self.token(i))

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.table.seen_count)
        cdef ptrdiff_t k, link
        for k in range(mine.start, mine.stop):
            memset(step.scratch, 0, self.output.stride * sizeof(real))
            link = self.table.first_use[self.table.seen[k]]
            while link:
                add_vectors(step.scratch, self.output.gradient_row(link - 1), self.output.width)
                link = self.table.next_use[link - 1]
            self.table.absorb_row(step, self.table.seen[k], step.scratch)


@cython.final
cdef class PositionEmbedding(Kernel):
    """Adds row t of `weight` to step t of each sample. The caller has checked their lengths."""

    cdef Parameter weight

    def __init__(self, Tensor source, Tensor output, Parameter weight):
        super().__init__(source, output)
        self.weight, self.scratch_size = weight, output.stride

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span rows, mine = share(step, self.source.rows(step))
        cdef ptrdiff_t s, i, position
        for s in range(step.samples):
            rows = self.source.rows_of(s)
            for i in range(max(rows.start, mine.start), min(rows.stop, mine.stop)):
                position = min(step.cache.past + i - rows.start, self.weight.rows - 1)
                self.weight.read_row(self.output.row(i), self.weight.values, position)
                add_vectors(self.output.row(i), self.source.row(i), self.source.width)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.weight.trainable * self.weight.rows)
        cdef ptrdiff_t s, i, position, width = self.source.width
        for position in range(mine.start, mine.stop):
            memset(step.scratch, 0, self.output.stride * sizeof(real))
            for s in range(step.samples):
                i = self.source.first_row(s) + position
                if i < self.source.first_row(s + 1):
                    add_vectors(step.scratch, self.output.gradient_row(i), width)
            self.weight.absorb_row(step, position, step.scratch)
        if self.source.gradient:
            mine = share(step, self.source.rows(step))
            for i in range(mine.start, mine.stop):
                copy_vectors(self.source.gradient_row(i), self.output.gradient_row(i), width)
            self.source.finish_gradient(self.source.whole(mine))
