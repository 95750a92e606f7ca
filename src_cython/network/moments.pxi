# The sums from which `BatchNorm` gets a batch's statistics, taken by the kernel before it.

cdef enum:
    MOMENT_ROWS = 48  # in a group: few enough to sum in `real`, and whole tiles of either height


@cython.final
cdef class Moments(Owner):
    """For each group of a tensor's rows: the first, and the sums of d and d * d around that one."""

    cdef real* sums  # (groups, 3, stride)
    cdef ptrdiff_t* counts
    cdef ptrdiff_t groups, stride

    def __init__(self, most_groups, stride):
        self.sums, self.counts = self.reals(most_groups * 3 * stride), self.indices(most_groups)
        self.stride = stride

    cdef void add(self, ptrdiff_t group, Tensor x, Block block, bint first) noexcept nogil:
        cdef ptrdiff_t i, j, stride = self.stride
        cdef real* sums = self.sums + group * 3 * stride
        cdef const real* values = x.values
        cdef vec d, centre, total, squares
        for j from block.columns.start <= j < block.columns.stop by LANES:
            centre, total, squares = load(x.row(block.rows.start) + j), splat(0), splat(0)
            if not first:
                centre, total = load(sums + j), load(sums + stride + j)
                squares = load(sums + 2 * stride + j)
            for i in range(block.rows.start, block.rows.stop):
                d = load(values + i * stride + j) - centre
                total, squares = total + d, vfma(d, d, squares)
            store(sums + j, centre)
            store(sums + stride + j, total)
            store(sums + 2 * stride + j, squares)
        if block.columns.start == 0:
            self.counts[group] = length(block.rows) + (0 if first else self.counts[group])

    cdef void merge(self, double* totals, double* squares, Span columns) noexcept nogil:
        """The same two sums over all the groups, around the tensor's first row."""
        cdef ptrdiff_t group, j, stride = self.stride
        cdef const real* origin = self.sums
        cdef const real* sums
        cdef double count, shift, total
        for j in range(columns.start, columns.stop):
            totals[j] = squares[j] = 0
        for group in range(self.groups):
            sums, count = self.sums + group * 3 * stride, self.counts[group]
            for j in range(columns.start, columns.stop):
                shift, total = <double>sums[j] - <double>origin[j], sums[stride + j]
                totals[j] += total + count * shift
                squares[j] += sums[2 * stride + j] + shift * (2 * total + count * shift)
