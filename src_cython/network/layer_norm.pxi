# Normalisation of each row on its own.

cdef struct Spread:
    real mean, inverse_std


@cython.final
cdef class LayerNorm(RowKernel):
    """output = z * weight + bias, where z = (source - mean) / sqrt(variance + epsilon)."""

    cdef Parameter weight, bias
    cdef real epsilon
    cdef Spread* spreads  # of each row, if there is a backward pass

    def __init__(self, Tensor source, Tensor output, Parameter weight, Parameter bias, epsilon):
        super().__init__(source, output)
        self.weight, self.bias, self.epsilon = weight, bias, epsilon
        if output.gradient:
            self.spreads = <Spread*>self.allocate(source.most_rows, sizeof(Spread))
        if weight.trainable:
            parts = sum_parts(min(source.most_rows, SUM_PARTS * LONG_PART))
            weight.part_sums = weight.reals(parts * weight.size)
            bias.part_sums = bias.reals(parts * bias.size)
            self.scratch_size = weight.size

    cdef inline vec standard(self, const real* x, ptrdiff_t j, Spread spread) noexcept nogil:
        cdef vec z = (load(x + j) - splat(spread.mean)) * splat(spread.inverse_std)
        return keep_first(z, self.source.width - j)

    cdef void forward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        cdef const real* x = self.source.row(i)
        cdef real* y = self.output.row(i)
        cdef ptrdiff_t j, width = self.source.width
        cdef Spread spread = Spread(x[0], 1)  # about a value of the row, the sum keeps its digits
        cdef vec z, total = splat(0), squares = splat(0)
        for j from 0 <= j < width by LANES:
            total += self.standard(x, j, spread)
        spread.mean += lane_sum(total) / width
        for j from 0 <= j < width by LANES:
            z = self.standard(x, j, spread)
            squares = vfma(z, z, squares)
        cdef real variance = lane_sum(squares) / width
        # An overflow must not pass for a row of zeros.
        spread.inverse_std = 1 / sqrt(variance + self.epsilon) + 0 * variance
        for j from 0 <= j < width by LANES:
            z = self.standard(x, j, spread)
            store(y + j, vfma(z, load(self.weight.values + j), load(self.bias.values + j)))
        if self.spreads:
            self.spreads[i] = spread

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t p, rows = self.source.rows(step), parts = sum_parts(rows)
        cdef Span mine = share(step, parts)
        if self.source.gradient:
            RowKernel.backward(self, step)
        if not self.weight.trainable:
            return
        for p in range(mine.start, mine.stop):
            self.sum_part(part(rows, p, parts), p * self.weight.size)
        synchronize(step)
        absorb_part_sums(step, self.weight, parts)
        absorb_part_sums(step, self.bias, parts)

    cdef void backward_row(self, const Step* step, ptrdiff_t i) noexcept nogil:
        """The mean and the variance move with each value, which takes two terms away."""
        cdef const real* x = self.source.row(i)
        cdef const real* g = self.output.gradient_row(i)
        cdef real* target = self.source.gradient_row(i)
        cdef ptrdiff_t j, width = self.source.width
        cdef Spread spread = self.spreads[i]
        cdef vec dz, shift = splat(0), slope = splat(0)
        for j from 0 <= j < width by LANES:
            dz = load(g + j) * load(self.weight.values + j)
            shift, slope = shift + dz, vfma(dz, self.standard(x, j, spread), slope)
        shift, slope = splat(lane_sum(shift) / width), splat(lane_sum(slope) / width)
        for j from 0 <= j < width by LANES:
            dz = load(g + j) * load(self.weight.values + j) - shift
            dz -= slope * self.standard(x, j, spread)
            store(target + j, keep_first(dz * splat(spread.inverse_std), width - j))

    cdef void sum_part(self, Span rows, ptrdiff_t at) noexcept nogil:
        cdef real* of_weight = self.weight.part_sums + at
        cdef ptrdiff_t i, j, width = self.source.width
        cdef vec z
        memset(of_weight, 0, self.weight.size * sizeof(real))
        for i in range(rows.start, rows.stop):
            for j from 0 <= j < width by LANES:
                z = self.standard(self.source.row(i), j, self.spreads[i])
                store(
                    of_weight + j,
                    vfma(z, load(self.output.gradient_row(i) + j), load(of_weight + j)),
                )
        sum_columns(
            self.bias.part_sums + at, self.output.gradient_row(rows.start), length(rows), width,
            self.output.stride, False,
        )
