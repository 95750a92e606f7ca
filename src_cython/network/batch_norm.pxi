# Batch normalisation over all the rows of a batch, channel by channel.

cdef enum:
    # Sums over the rows are taken in parts: a few short ones, or more that are so long that
    # merging them costs next to nothing.
    FEW_PARTS = 16
    SHORT_PART = 32
    SUM_PARTS = 256
    LONG_PART = 256


cdef inline ptrdiff_t sum_parts(ptrdiff_t rows) noexcept nogil:
    return max(1, min(FEW_PARTS, rows // SHORT_PART), min(SUM_PARTS, rows // LONG_PART))


@cython.final
cdef class BatchNorm(Kernel):
    """output = activation((source - mean) / sqrt(variance + epsilon) * weight + bias + addend).

    Each pass has three phases: float64 sums over fixed parts of the rows; their merge, by
    channels, into the coefficients of a linear map; and that map, by rows. The forward pass has no
    first phase if the source comes with its `moments`.
    """

    cdef Parameter weight, bias, running_mean, running_variance
    cdef double momentum, epsilon
    cdef bint learns  # in training it uses the batch's statistics, and moves the running ones
    cdef bint untrained  # those were not brought from elsewhere
    cdef double* sums  # (parts, 2, stride)
    cdef double* inverse_std
    cdef real* mean
    cdef real* gain
    cdef real* slope
    cdef real* shift

    def __init__(
        self, Tensor source, Tensor output, Parameter weight, Parameter bias,
        Parameter running_mean, Parameter running_variance, momentum, epsilon, learns, untrained,
    ):
        super().__init__(source, output)
        self.weight, self.bias = weight, bias
        self.running_mean, self.running_variance = running_mean, running_variance
        self.momentum, self.epsilon = momentum, epsilon
        self.learns, self.untrained, self.scratch_size = learns, untrained, 2 * weight.size
        parts = sum_parts(min(source.most_rows, SUM_PARTS * LONG_PART)) if output.gradient else 0
        self.sums = <double*>self.allocate(parts * 2 * source.stride, sizeof(double))
        self.inverse_std = <double*>self.allocate(source.stride, sizeof(double))
        self.mean, self.gain = self.reals(source.stride), self.reals(source.stride)
        self.slope, self.shift = self.reals(source.stride), self.reals(source.stride)

    cdef void sum_rows(self, const Step* step, const real* centre, bint backward) noexcept nogil:
        """With d = source - centre, leave in `sums`, for this thread's channels, the totals of
        d and d * d; or, backward, of the output's gradient g and g * d."""
        cdef ptrdiff_t rows = self.source.rows(step), stride = self.source.stride
        cdef ptrdiff_t parts = sum_parts(rows), p, i, j
        # Threads beyond the number of parts divide the channels.
        cdef ptrdiff_t across = max(1, step.threads // parts), down = step.threads // across
        cdef Span own = part(parts, step.rank // across, down), span
        cdef Span mine = part_in_units(self.source.width, PANEL, step.rank % across, across)
        cdef double* sums
        cdef real* x
        cdef real* g
        cdef double d, term
        for p in range(own.start, min(own.stop, parts)):
            sums, span = self.sums + p * 2 * stride, part(rows, p, parts)
            for j in range(mine.start, mine.stop):
                sums[j] = sums[stride + j] = 0
            for i in range(span.start, span.stop):
                x = self.source.row(i)
                g = self.output.gradient_row(i) if backward else x
                for j in range(mine.start, mine.stop):
                    d = <double>x[j] - <double>centre[j]
                    term = g[j] if backward else d
                    sums[j] += term
                    sums[stride + j] += term * d
        synchronize(step)
        mine = share(step, self.source.width, PANEL)
        for p in range(1, parts):
            for j in range(mine.start, mine.stop):
                self.sums[j] += self.sums[p * 2 * stride + j]
                self.sums[stride + j] += self.sums[(p * 2 + 1) * stride + j]

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t i, j, rows = self.source.rows(step)
        cdef Span mine = share(step, self.source.width, PANEL)
        cdef real* running_mean = self.running_mean.values
        cdef real* running_variance = self.running_variance.values
        cdef double mean, variance
        # At first the running statistics are plain means, which owe nothing to their start.
        cdef double momentum = max(self.momentum, self.untrained / (<double>step.number + 1))
        cdef bint learning = self.learns and step.training
        if learning and self.source.moments is not None:
            self.source.moments.merge(self.sums, self.sums + self.source.stride, mine)
        elif learning:
            self.sum_rows(step, self.source.values, False)  # around the first row
        for j in range(mine.start, mine.stop):
            if learning:
                mean = self.sums[j] / rows
                variance = max(self.sums[self.source.stride + j] / rows - mean * mean, 0)
                mean += self.source.values[j]
                running_mean[j] += momentum * (mean - running_mean[j])
                running_variance[j] += momentum * (
                    variance * rows / max(rows - 1, 1) - running_variance[j]
                )
            else:
                mean, variance = running_mean[j], running_variance[j]
            self.inverse_std[j] = 1 / sqrt(variance + self.epsilon)
            self.mean[j], self.gain[j] = mean, self.weight.values[j] * self.inverse_std[j]
        synchronize(step)

        mine = share(step, rows)
        for i in reversed(range(mine.start, mine.stop)):  # the last rows may still be in cache
            self.normalize(i)

    cdef inline void normalize(self, ptrdiff_t i) noexcept nogil:
        cdef ptrdiff_t j, width = self.source.width
        cdef const real* x = self.source.row(i)
        cdef const real* addend = NULL if self.addend is None else self.addend.row(i)
        cdef const real* mean = self.mean
        cdef const real* gain = self.gain
        cdef const real* bias = self.bias.values
        cdef real* row = self.output.row(i)
        cdef bint rectifies = self.output.activation == RELU
        cdef vec y, floor = splat(0 if rectifies else -INFINITY)
        for j from 0 <= j < width by LANES:
            y = vfma(load(x + j) - load(mean + j), load(gain + j), load(bias + j))
            store(row + j, at_least(y + load(addend + j) if addend else y, floor))
        if not rectifies:
            activate(self.output.activation, row, width)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t i, j, rows = self.source.rows(step)
        cdef Span mine = share(step, self.source.width, PANEL)
        cdef real* bias_gradient = step.scratch
        cdef real* weight_gradient = step.scratch + self.weight.size
        self.sum_rows(step, self.mean, True)
        memset(step.scratch, 0, self.scratch_size * sizeof(real))
        for j in range(mine.start, mine.stop):
            bias_gradient[j] = self.sums[j]
            weight_gradient[j] = self.sums[self.source.stride + j] * self.inverse_std[j]
            if self.learns:
                self.shift[j] = bias_gradient[j] / rows
                self.slope[j] = weight_gradient[j] * self.inverse_std[j] / rows
        self.bias.absorb(step, mine.start, length(mine), bias_gradient + mine.start)
        self.weight.absorb(step, mine.start, length(mine), weight_gradient + mine.start)
        if not self.source.gradient:
            return
        synchronize(step)

        mine = share(step, rows)
        for i in range(mine.start, mine.stop):
            for j from 0 <= j < self.source.width by LANES:
                store(self.source.gradient_row(i) + j, load(self.gain + j) * (
                    load(self.output.gradient_row(i) + j) - load(self.shift + j)
                    - load(self.slope + j) * (load(self.source.row(i) + j) - load(self.mean + j))
                ))
            self.source.finish_gradient(self.source.whole(Span(i, i + 1)))
