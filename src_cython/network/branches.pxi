# Where a graph branches, and where its branches meet.

cdef enum:
    CONCATENATE, ADD, MULTIPLY

MERGES = {"concat": CONCATENATE, "add": ADD, "multiply": MULTIPLY}


@cython.final
cdef class Fork(Kernel):
    """Has no forward pass. Backward, it adds up what the readers of a tensor owe it: the gradients
    of `views`."""

    cdef tuple owners
    cdef PyObject** views
    cdef ptrdiff_t count

    def __init__(self, Tensor source, tuple views):
        super().__init__(source, source)
        self.owners, self.views, self.count = views, PySequence_Fast_ITEMS(views), len(views)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.source.rows(step))
        cdef ptrdiff_t i, k, width = self.source.width
        cdef real* g
        for i in range(mine.start, mine.stop):
            g = self.source.gradient_row(i)
            copy_vectors(g, (<Tensor>self.views[0]).gradient_row(i), width)
            for k in range(1, self.count):
                add_vectors(g, (<Tensor>self.views[k]).gradient_row(i), width)
            apply_slope(self.source.activation, g, self.source.row(i), width)


@cython.final
cdef class Merge(Kernel):
    """Joins, adds or multiplies the rows of any number of tensors."""

    cdef tuple owners
    cdef PyObject** parts
    cdef ptrdiff_t count
    cdef int kind

    def __init__(self, *operands):
        *parts, output, kind = operands
        super().__init__(parts[0], output)
        self.owners, self.count, self.kind = tuple(parts), len(parts), MERGES[kind]
        self.parts = PySequence_Fast_ITEMS(self.owners)

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.output.rows(step))
        cdef ptrdiff_t i, k, width, last = round_up(self.output.width, LANES) - LANES
        cdef const real* x
        cdef real* y
        for i in range(mine.start, mine.stop):
            y = self.output.row(i)
            for k in range(self.count):
                x, width = (<Tensor>self.parts[k]).row(i), (<Tensor>self.parts[k]).width
                if self.kind == CONCATENATE:
                    memcpy(y, x, width * sizeof(real))
                    y += width
                elif k == 0:
                    copy_vectors(y, x, width)
                elif self.kind == ADD:
                    add_vectors(y, x, width)
                else:
                    multiply_vectors(y, x, width)
            # Or what a reused buffer holds past the width could grow from batch to batch.
            y = self.output.row(i) + last
            store(y, keep_first(load(y), self.output.width - last))
            activate(self.output.activation, self.output.row(i), self.output.width)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.output.rows(step))
        cdef ptrdiff_t i, k, column
        for i in range(mine.start, mine.stop):
            column = 0
            for k in range(self.count):
                if (<Tensor>self.parts[k]).gradient:
                    self.pass_back(<Tensor>self.parts[k], k, i, column)
                if self.kind == CONCATENATE:
                    column += (<Tensor>self.parts[k]).width

    cdef inline void pass_back(
        self, Tensor to, ptrdiff_t number, ptrdiff_t i, ptrdiff_t column
    ) noexcept nogil:
        cdef real* g = to.gradient_row(i)
        cdef ptrdiff_t k
        memcpy(g, self.output.gradient_row(i) + column, to.width * sizeof(real))
        for k in range(self.count if self.kind == MULTIPLY else 0):
            if k != number:
                multiply_vectors(g, (<Tensor>self.parts[k]).row(i), to.width)
        apply_slope(to.activation, g, to.row(i), to.width)


@cython.final
cdef class AddToSteps(Kernel):
    """Adds each sample's one row of `addend` to all of its rows of the source."""

    def __init__(self, Tensor source, Tensor addend, Tensor output):
        super().__init__(source, output)
        self.addend = addend

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s, i
        for s in range(mine.start, mine.stop):
            for i in range(self.output.first_row(s), self.output.first_row(s + 1)):
                copy_vectors(self.output.row(i), self.source.row(i), self.output.width)
                add_vectors(self.output.row(i), self.addend.row(s), self.output.width)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span rows, mine = share(step, step.samples)
        cdef ptrdiff_t s, stride = self.output.stride
        for s in range(mine.start, mine.stop):
            rows = self.output.rows_of(s)
            if self.source.gradient:
                memcpy(
                    self.source.gradient_row(rows.start), self.output.gradient_row(rows.start),
                    length(rows) * stride * sizeof(real),
                )
                self.source.finish_gradient(self.source.whole(rows))
            if self.addend.gradient:
                sum_columns(
                    self.addend.gradient_row(s), self.output.gradient_row(rows.start), length(rows),
                    self.output.width, stride, False,
                )
                self.addend.finish_gradient(self.addend.whole(Span(s, s + 1)))
