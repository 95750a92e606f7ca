# Gram matrices: the products of runs of terms, band by band, and the whole matrix from their sum.

cdef extern from "gram.h" nogil:
    const ptrdiff_t PACKED_ROWS, STRIP
    void put_floats(real*, ptrdiff_t, const float*, const real*, ptrdiff_t, real)
    void put_doubles(real*, ptrdiff_t, const double*, const real*, ptrdiff_t, real)

    ctypedef struct Band:
        ptrdiff_t size, first, stop, items

    void add_products(const real*, ptrdiff_t, Band, real*, const char*, ptrdiff_t)

strip = STRIP


cdef inline Band band_of(ptrdiff_t size, ptrdiff_t first, ptrdiff_t stop) noexcept nogil:
    cdef ptrdiff_t strips = ceil_div(stop - first, STRIP)
    cdef ptrdiff_t rows = strips * (size - first) - STRIP * strips * (strips - 1) // 2
    return Band(size, first, stop, STRIP * rows)


cdef Band checked_band(ptrdiff_t size, ptrdiff_t first, ptrdiff_t stop) except *:
    if first % STRIP or not 0 <= first < stop <= size:
        raise ValueError(f"{first}:{stop} is no band of strips in {size} columns.")
    return band_of(size, first, stop)


def band_items(size, first, stop):
    return checked_band(size, first, stop).items


cdef inline void pack(
    const Table* t, ptrdiff_t row, ptrdiff_t skipped, const real* origin, real* to
) noexcept nogil:
    cdef real gain = sqrt(t.weights[row]) if t.weights else 1
    cdef const char* x = t.x + row * t.row_bytes
    to[0] = gain
    if t.single:
        put_floats(to, 1 + skipped, <float*>x + skipped, origin, t.columns - skipped, gain)
    else:
        put_doubles(to, 1 + skipped, <double*>x + skipped, origin, t.columns - skipped, gain)
    put_doubles(to, 1 + t.columns, t.y + row * t.targets, origin, t.targets, gain)


cdef void add_gram(
    const Table* t, const real* origin, Band band, real* packed, real* lower
) noexcept nogil:
    """Add a band of the Gram matrix of sqrt(weights) * ([1, X, Y] - origin) to `lower`."""
    cdef ptrdiff_t row = 0, depth, skipped = min(max(band.first - 1, 0), t.columns)
    while row < t.rows:
        depth = 0
        while depth < PACKED_ROWS and row < t.rows:
            if not t.weights or t.weights[row]:
                pack(t, row, skipped, origin, packed + depth * PANEL)
                depth += 1
            row += 1
        add_products(
            packed, depth, band, lower,
            t.x + row * t.row_bytes, min(PACKED_ROWS, t.rows - row) * t.row_bytes,
        )


cdef inline void subtract(
    real* to, const stored* x, const double* centre, ptrdiff_t count
) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(count):
        to[j] = x[j] - centre[j]


cdef Table centred_columns(X, centre) except *:
    """X, which may be columns of a wider array, with its `centre` in the place of Y."""
    cdef Table t
    t.rows, t.columns, t.row_bytes, t.single = len(X), X.shape[1], X.strides[0], X.itemsize == 4
    t.x = <char*>address(X[0], 4 if t.single else 8, t.columns)
    t.y, t.size, t.targets, t.weights = <double*>address(centre, 8, t.columns), t.rows, 0, NULL
    return t


cdef void add_row_products(
    const Table* t, Band band, real* packed, real* staged, real* lower
) noexcept nogil:
    """Add a band of Z Z' to `lower`, where Z is a table of `centred_columns`."""
    cdef ptrdiff_t start, first, i, depth, rows
    cdef const char* row
    for start from 0 <= start < t.columns by PACKED_ROWS:
        depth = min(PACKED_ROWS, t.columns - start)
        for first from band.first <= first < band.size by PANEL:
            rows = min(PANEL, band.size - first)
            for i in range(rows):
                row = t.x + (first + i) * t.row_bytes
                if t.single:
                    subtract(staged + i * PACKED_ROWS, <float*>row + start, t.y + start, depth)
                else:
                    subtract(staged + i * PACKED_ROWS, <double*>row + start, t.y + start, depth)
            transpose(packed + first * PACKED_ROWS, PANEL, staged, PACKED_ROWS, rows, depth)
        add_products(packed, depth, band, lower, NULL, 0)


@cython.final
cdef class Products:
    """A loop whose pieces each make one band of one run's products.

    With an `origin` a run is (X, Y, weights), and its columns are multiplied. With None it is
    (X, centre), and its rows are.
    """

    cdef Table* tables
    cdef Band* bands
    cdef const real* origin
    cdef real* packed  # for each rank, `room` items
    cdef real* lowers  # for each run, the items of `whole`
    cdef Band whole
    cdef ptrdiff_t size, room, runs
    cdef list owners, held

    def __init__(self, ptrdiff_t size, origin, ptrdiff_t threads):
        self.size, self.origin, self.owners = size, reals(origin, size), [origin]
        self.room = PACKED_ROWS * (round_up(size, PANEL) + PANEL)
        self.packed = scratch(self.owners, threads * self.room)

    def assign(self, list runs, list edges, lowers):
        """Set the next loop's work: the bands between `edges`, into a row of `lowers` a run."""
        cdef ptrdiff_t k, count = len(edges) - 1
        self.held, self.runs = [runs, lowers], len(runs)
        self.whole = checked_band(self.size, edges[0], edges[count])
        self.lowers = reals(lowers, self.runs * self.whole.items)
        self.bands = <Band*>records(self.held, count * sizeof(Band))
        self.tables = <Table*>records(self.held, self.runs * sizeof(Table))
        for k in range(count):
            self.bands[k] = checked_band(self.size, edges[k], edges[k + 1])
        for k, run in enumerate(runs):
            if self.origin:
                self.tables[k] = table(run[0], run[1], run[2])
            else:
                self.tables[k] = centred_columns(run[0], run[1])
            if self.tables[k].size != self.size:
                raise ValueError(f"Run {k} does not make a matrix of size {self.size}.")

    @property
    def function(self):
        return <uintptr_t>&make_band

    cdef void make(self, ptrdiff_t run, Band band, real* packed) noexcept nogil:
        cdef ptrdiff_t before = band_of(self.size, self.whole.first, band.first).items
        cdef real* lower = self.lowers + run * self.whole.items + before
        cdef real* staged = packed + self.room - PANEL * PACKED_ROWS
        memset(lower, 0, band.items * sizeof(real))
        memset(staged - PANEL * PACKED_ROWS, 0, PANEL * PACKED_ROWS * sizeof(real))  # the padding
        if self.origin:
            add_gram(self.tables + run, self.origin, band, packed, lower)
        else:
            add_row_products(self.tables + run, band, packed, staged, lower)


cdef void make_band(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef ptrdiff_t runs = (<Products>context).runs
    cdef real* packed = (<Products>context).packed + rank * (<Products>context).room
    (<Products>context).make(piece % runs, (<Products>context).bands[piece // runs], packed)


@cython.final
cdef class Unpacking:
    """A loop over the strips of a float64 band, which go to both halves of a symmetric matrix."""

    cdef Band band
    cdef const double* lower
    cdef double* matrix
    cdef tuple owners

    def __init__(self, lower, first, stop, matrix):
        self.band, self.owners = checked_band(len(matrix), first, stop), (lower, matrix)
        self.lower = <double*>address(lower, 8, self.band.items)
        self.matrix = <double*>address(matrix, 8, self.band.size * self.band.size)

    @property
    def function(self):
        return <uintptr_t>&unpack_strip

    @property
    def pieces(self):
        return ceil_div(self.band.stop - self.band.first, STRIP)


cdef void unpack_strip(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef Band band = (<Unpacking>context).band
    cdef ptrdiff_t i, j, size = band.size, first = band.first + piece * STRIP
    cdef const double* source = (<Unpacking>context).lower + band_of(size, band.first, first).items
    cdef double* full = (<Unpacking>context).matrix
    for i in range(first, size):
        for j in range(first, min(first + STRIP, i + 1)):
            full[i * size + j] = full[j * size + i] = source[j - first]
        source += STRIP


@cython.final
cdef class Centring:
    """A loop over the rows of `out`, which become gain * (rows[:, 1:] - rows[:, :1] * shift)."""

    cdef const real* rows
    cdef const real* shift
    cdef real* out
    cdef real gain
    cdef ptrdiff_t columns
    cdef tuple owners

    def __init__(self, rows, shift, gain, out):
        self.columns, self.gain, self.owners = len(shift), gain, (rows, shift, out)
        self.rows, self.shift = reals(rows, len(out) * (self.columns + 1)), reals(shift, 0)
        self.out = reals(out, len(out) * self.columns)

    @property
    def function(self):
        return <uintptr_t>&centre_row


cdef void centre_row(void* context, ptrdiff_t i, int rank) noexcept nogil:
    cdef ptrdiff_t j, columns = (<Centring>context).columns
    cdef const real* row = (<Centring>context).rows + i * (columns + 1)
    cdef const real* shift = (<Centring>context).shift
    cdef real* out = (<Centring>context).out + i * columns
    cdef real gain = (<Centring>context).gain, total = row[0]
    for j in range(columns):
        out[j] = gain * (row[1 + j] - total * shift[j])
