# Data sets, and the gathering of a batch from them. The caller has checked every index.

cdef enum:
    BYTES_AHEAD = 4096  # between a prefetch and its use: enough to cover the latency of memory


ctypedef fused stored:
    float
    double
    uint8_t


cdef inline void convert(real* target, const stored* source, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(count):
        target[j] = source[j]


cdef inline void convert_sample(
    Tensor batch, ptrdiff_t sample, const char* source, ptrdiff_t itemsize
) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(batch.first_row(sample), batch.first_row(sample + 1)):
        if itemsize == 1:
            convert(batch.row(i), <const uint8_t*>source, batch.width)
        elif itemsize == 4:
            convert(batch.row(i), <const float*>source, batch.width)
        else:
            convert(batch.row(i), <const double*>source, batch.width)
        source += batch.width * itemsize


cdef class Inputs(Owner):
    cdef readonly ptrdiff_t samples

    cdef ptrdiff_t fitting(self, const Step* step, Tensor batch) noexcept nogil:
        """How many of the samples `step.ids` there is room for in `batch`."""
        return step.samples

    cdef void gather(self, const Step* step, Tensor batch) noexcept nogil:
        """Copy this thread's share of the samples `step.ids` into `batch`."""


@cython.final
cdef class DenseInputs(Inputs):
    """A C-contiguous float32, float64 or uint8 array, converted as it is gathered."""

    cdef const char* data
    cdef ptrdiff_t itemsize, sample_bytes, ahead

    def __init__(self, array, ptrdiff_t sample_size):
        self.samples, self.itemsize = len(array), array.itemsize
        self.sample_bytes = sample_size * self.itemsize
        self.ahead = min(max(BYTES_AHEAD // self.sample_bytes, 2), 32)
        self.data = <char*>self.hold(array, self.itemsize, self.samples * sample_size)

    cdef void gather(self, const Step* step, Tensor batch) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s, at
        cdef const char* source
        for s in range(mine.start, mine.stop):
            if interrupted_every(step, s):
                return
            if s + self.ahead < step.known:  # hardware cannot guess where a shuffled row starts
                source = self.data + step.ids[s + self.ahead] * self.sample_bytes
                for at from 0 <= at <= min(self.sample_bytes, 8 * CACHE_LINE) by CACHE_LINE:
                    prefetch(source + at)
            convert_sample(batch, s, self.data + step.ids[s] * self.sample_bytes, self.itemsize)


@cython.final
cdef class SparseInputs(Inputs):
    """A CSR matrix. A batch of it is made dense, unless its readers can take it as it is."""

    cdef Csr matrix

    def __init__(self, matrix):
        self.samples, index_size = matrix.shape[0], matrix.indices.itemsize
        self.matrix = Csr(
            self.hold(matrix.data, matrix.data.itemsize, matrix.nnz),
            self.hold(matrix.indices, index_size, matrix.nnz),
            self.hold(matrix.indptr, index_size, self.samples + 1),
            matrix.data.itemsize == 8,
            index_size == 8,
        )

    cdef void gather(self, const Step* step, Tensor batch) noexcept nogil:
        cdef const Csr* X = &self.matrix
        cdef Span row, mine = share(step, step.samples)
        cdef ptrdiff_t s, k, j
        cdef real* target
        if not batch.width:
            if step.rank == 0:
                batch.sparse = X
            return
        for s in range(mine.start, mine.stop):
            target, row = batch.row(s * batch.positions), entries_of(X, step.ids[s])
            memset(target, 0, batch.positions * batch.stride * sizeof(real))
            for k in range(row.start, row.stop):
                j = index_at(X, X.indices, k)
                if batch.positions > 1:
                    j = j // batch.width * batch.stride + j % batch.width
                target[j] += value_at(X, k)
