# What training does at random to a batch.

cdef class NoisyKernel(RowKernel):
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
            RowKernel.forward_row(self, step, i)


@cython.final
cdef class Dropout(NoisyKernel):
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
cdef class GaussianNoise(NoisyKernel):
    cdef double std

    def __init__(self, Tensor source, Tensor output, stream, std):
        super().__init__(source, output)
        self.stream, self.std = stream, std

    cdef void perturb_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        add_normal(
            self.output.row(i), self.source.row(i), self.source.width, self.std,
            self.row_key(step, i),
        )


cdef class ImageKernel(NoisyKernel):
    """Moves the pixels of images, each of which is one row of its tensor."""

    cdef ptrdiff_t height, width, channels

    def __init__(self, Tensor source, Tensor output, stream, shape):
        super().__init__(source, output)
        self.stream, (self.height, self.width, self.channels) = stream, shape

    cdef void move(self, real* target, const real* x, uint64_t key, bint back) noexcept nogil:
        pass

    cdef void perturb_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        self.move(self.output.row(i), self.source.row(i), self.row_key(step, i), False)

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef uint64_t key = self.row_key(step, i)
        self.move(self.source.gradient_row(i), self.output.gradient_row(i), key, True)


@cython.final
cdef class Flip(ImageKernel):
    cdef void move(self, real* target, const real* x, uint64_t key, bint back) noexcept nogil:
        cdef ptrdiff_t line, j, c, channels = self.channels, size = self.width * channels
        if draw(key, 0) >> 63 == 0:
            memcpy(target, x, self.source.width * sizeof(real))
            return
        for line from 0 <= line < self.source.width by size:
            for c in range(channels):
                for j from c <= j < size by channels:
                    target[line + j] = x[line + size - channels + 2 * c - j]


@cython.final
cdef class Shift(ImageKernel):
    """By up to `pixels` down and across. Zeros come in at the edges."""

    cdef ptrdiff_t most_down, most_across

    def __init__(self, Tensor source, Tensor output, stream, shape, pixels):
        super().__init__(source, output, stream, shape)
        self.most_down, self.most_across = pixels

    cdef void move(self, real* target, const real* x, uint64_t key, bint back) noexcept nogil:
        cdef ptrdiff_t y, sign = -1 if back else 1, size = self.width * self.channels
        cdef ptrdiff_t down = sign * between(draw(key, 0), self.most_down)
        cdef ptrdiff_t across = sign * between(draw(key, 1), self.most_across) * self.channels
        cdef ptrdiff_t left = max(across, 0), right = min(size + across, size)
        memset(target, 0, self.source.width * sizeof(real))
        for y in range(max(down, 0), min(self.height + down, self.height)):
            memcpy(
                target + y * size + left, x + (y - down) * size + left - across,
                (right - left) * sizeof(real),
            )


cdef inline ptrdiff_t between(uint64_t bits, ptrdiff_t most) noexcept nogil:
    """A whole number from -most to most."""
    return <ptrdiff_t>(bits % <uint64_t>(2 * most + 1)) - most
