# Tokens' vectors. A training step touches the rows of the tokens in its batch, and no others.

@cython.final
cdef class Table(Parameter):
    """A parameter whose stored gradient is valid in the rows `seen` alone."""

    cdef ptrdiff_t* seen
    cdef ptrdiff_t seen_count

    cdef void measure_gradient(self, const Step* step) noexcept nogil:
        cdef Span parts = share(step, self.norm_parts), span
        cdef ptrdiff_t p, k, j
        for p in range(parts.start, parts.stop):
            span, self.squares[p] = part(self.seen_count, p, self.norm_parts), 0
            for k in range(span.start, span.stop):
                for j from 0 <= j < self.columns by PANEL:
                    self.squares[p] += squared_norm(
                        self.gradient + self.offset(self.seen[k], j), PANEL
                    )

    cdef void apply_gradient(self, const Step* step, real factor) noexcept nogil:
        cdef Span mine = share(step, self.seen_count)
        cdef ptrdiff_t k, j, at
        for k in range(mine.start, mine.stop):
            for j from 0 <= j < self.columns by PANEL:
                at = self.offset(self.seen[k], j)
                scale(self.gradient + at, PANEL, factor)
                self.descend(step.rule, at, PANEL, self.gradient + at)


cdef class Embedding(Layer):
    """Output row i is the table's row for the token in row i of `tokens`."""

    cdef Table table
    cdef Tensor tokens
    # The rows that hold each token, as a list: 1 + the first for a token, 1 + the next for a row.
    cdef ptrdiff_t* first
    cdef ptrdiff_t* following

    def __init__(self, Tensor source, Tensor output, Table table, Tensor tokens=None):
        super().__init__(source, output)
        self.table, self.tokens = table, source if tokens is None else tokens
        self.scratch_size = output.stride
        if output.gradient:
            self.first = self.indices(table.rows)
            self.following = self.indices(output.most_rows)
            table.seen = table.indices(output.most_rows)

    @cython.final
    cdef inline ptrdiff_t token(self, ptrdiff_t i) noexcept nogil:
        return <ptrdiff_t>self.tokens.row(i)[0]

    cdef void forward(self, const Step* step) noexcept nogil:
        self.look_up(step, share(step, self.output.rows(step)))

    @cython.final
    cdef void look_up(self, const Step* step, Span rows) noexcept nogil:
        cdef ptrdiff_t i, j, width = self.output.width
        for i in range(rows.start, rows.stop):
            for j from 0 <= j < width by PANEL:
                copy_vectors(
                    self.output.row(i) + j,
                    self.table.values + self.table.offset(self.token(i), j), min(PANEL, width - j),
                )
        if step.training and step.rank == 0:
            self.list_rows(self.output.rows(step))

    @cython.final
    cdef void list_rows(self, ptrdiff_t rows) noexcept nogil:
        cdef ptrdiff_t i, token
        for i in range(self.table.seen_count):
            self.first[self.table.seen[i]] = 0
        self.table.seen_count = 0
        for i in reversed(range(rows)):
            token = self.token(i)
            if not self.first[token]:
                self.table.seen[self.table.seen_count] = token
                self.table.seen_count += 1
            self.following[i], self.first[token] = self.first[token], i + 1

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.table.seen_count)
        cdef ptrdiff_t k, j, link, token, width = self.output.width
        for k in range(mine.start, mine.stop):
            token = self.table.seen[k]
            memset(step.scratch, 0, self.output.stride * sizeof(real))
            link = self.first[token]
            while link:
                add_vectors(step.scratch, self.output.gradient_row(link - 1), width)
                link = self.following[link - 1]
            for j from 0 <= j < width by PANEL:
                self.table.absorb(
                    step, self.table.offset(token, j), min(PANEL, width - j), step.scratch + j
                )
