# Kernels that treat each row on its own.

cdef class RowKernel(Kernel):
    """Splits the rows among the threads; a subclass maps one row."""

    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        memcpy(self.output.row(i), self.source.row(i), self.source.width * sizeof(real))

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        memcpy(
            self.source.gradient_row(i), self.output.gradient_row(i),
            self.source.width * sizeof(real),
        )

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.source.rows(step))
        cdef ptrdiff_t i
        for i in range(mine.start, mine.stop):
            if interrupted_every(step, i):
                return
            self.forward_row(step, i)
            activate(self.output.activation, self.output.row(i), self.output.width)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.source.rows(step))
        cdef ptrdiff_t i
        for i in range(mine.start, mine.stop):
            if interrupted_every(step, i):
                return
            self.backward_row(step, i)
            apply_slope(
                self.source.activation, self.source.gradient_row(i), self.source.row(i),
                self.source.width,
            )


@cython.final
cdef class Activation(RowKernel):
    """One that is not fused into the kernel before it."""

    cdef int kind

    def __init__(self, Tensor source, Tensor output, name):
        super().__init__(source, output)
        self.kind = ACTIVATIONS[name]

    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        RowKernel.forward_row(self, step, i)
        activate(self.kind, self.output.row(i), self.output.width)

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef const real* argument = self.source.row(i) if self.kind >= GELU else self.output.row(i)
        RowKernel.backward_row(self, step, i)
        apply_slope(self.kind, self.source.gradient_row(i), argument, self.source.width)


@cython.final
cdef class Softmax(RowKernel):
    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        softmax(self.output.row(i), self.source.row(i), self.source.width, 1)

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef const real* p = self.output.row(i)
        cdef const real* g = self.output.gradient_row(i)
        cdef real* target = self.source.gradient_row(i)
        cdef vec total = splat(0)
        cdef ptrdiff_t j
        for j from 0 <= j < self.source.width by LANES:
            total = vfma(load(p + j), load(g + j), total)
        total = splat(lane_sum(total))
        for j from 0 <= j < self.source.width by LANES:
            store(target + j, load(p + j) * (load(g + j) - total))


@cython.final
cdef class Rescale(RowKernel):
    """output = source * gain + offset, with one of each for each column."""

    cdef real* gain
    cdef real* offset

    def __init__(self, Tensor source, Tensor output, gain, offset):
        super().__init__(source, output)
        self.gain, self.offset = self.padded(gain), self.padded(offset)

    cdef real* padded(self, values) except NULL:
        row = np.pad(values.astype(dtype), (0, self.source.stride - self.source.width))
        return <real*>self.hold(row, sizeof(real), self.source.stride)

    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef const real* x = self.source.row(i)
        cdef real* y = self.output.row(i)
        cdef ptrdiff_t j
        for j from 0 <= j < self.source.width by LANES:
            store(y + j, vfma(load(x + j), load(self.gain + j), load(self.offset + j)))

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        RowKernel.backward_row(self, step, i)
        multiply_vectors(self.source.gradient_row(i), self.gain, self.source.width)


cdef inline void multiply_vectors(real* target, const real* x, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    for j from 0 <= j < count by LANES:
        store(target + j, load(target + j) * load(x + j))
