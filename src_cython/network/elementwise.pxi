# Layers without weights that treat each row on its own.

cdef class RowLayer(Layer):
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
            self.forward_row(step, i)
            activate(self.output.activation, self.output.row(i), self.output.width)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef Span mine = share(step, self.source.rows(step))
        cdef ptrdiff_t i
        for i in range(mine.start, mine.stop):
            self.backward_row(step, i)
            apply_slope(
                self.source.activation, self.source.gradient_row(i), self.source.row(i),
                self.source.width,
            )


cdef class Activation(RowLayer):
    """A copy, which the output tensor's activation then changes."""


@cython.final
cdef class Softmax(RowLayer):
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


cdef class NoisyLayer(RowLayer):
    """Draws from the stream (step, layer, row), so no mask is stored and threads do not matter."""

    cdef uint64_t stream

    @cython.final
    cdef inline uint64_t row_key(self, const Step* step, ptrdiff_t i) noexcept nogil:
        return draw(draw(step.key, self.stream), i)

    cdef void perturb_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        pass

    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        if step.training:
            self.perturb_row(step, i)
        else:
            RowLayer.forward_row(self, step, i)


@cython.final
cdef class Dropout(NoisyLayer):
    cdef uint32_t threshold
    cdef real gain

    def __init__(self, Tensor source, Tensor output, stream, double rate):
        super().__init__(source, output)
        self.stream, self.threshold, self.gain = stream, int(rate * 2**32), 1 / (1 - rate)

    cdef void mask(self, real* target, const real* x, uint64_t key) noexcept nogil:
        cdef uint32_t threshold = self.threshold
        cdef real gain = self.gain, zero = 0
        cdef ptrdiff_t j
        for j in range(self.source.width):
            target[j] = x[j] * (gain if draw32(key, j) >= threshold else zero)

    cdef void perturb_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        self.mask(self.output.row(i), self.source.row(i), self.row_key(step, i))

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        self.mask(self.source.gradient_row(i), self.output.gradient_row(i), self.row_key(step, i))


@cython.final
cdef class GaussianNoise(NoisyLayer):
    cdef double std

    def __init__(self, Tensor source, Tensor output, stream, std):
        super().__init__(source, output)
        self.stream, self.std = stream, std

    cdef void perturb_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        add_normal(
            self.output.row(i), self.source.row(i), self.source.width, self.std,
            self.row_key(step, i),
        )


cdef inline void add_normal(
    real* y, const real* x, ptrdiff_t count, double std, uint64_t key
) noexcept nogil:
    # Box-Muller gives two values at a time; an odd count puts the last one in the padding.
    cdef uint64_t bits
    cdef double radius, angle, unit = 1.0 / 4294967296.0
    cdef ptrdiff_t j
    for j in range(0, count, 2):
        bits = draw(key, j // 2)
        radius = std * sqrt(-2 * log(((bits >> 32) + 0.5) * unit))
        angle = <uint32_t>bits * unit * 6.283185307179586
        y[j], y[j + 1] = x[j] + radius * cos(angle), x[j + 1] + radius * sin(angle)
