# A convolution's view of its input: a band of rows at a time, copied into zero-padded images with
# no gap between pixels, in which the tile reads every patch in place through offset tables.

cdef struct Band:
    real* memory
    ptrdiff_t cleared  # how much of that has zeros in its borders
    # The first patch of output row i is at image + origins[(i - base) * window].
    real* image
    ptrdiff_t base
    real* scratch  # the rest of the thread's


@cython.final
cdef class Patches(Owner):
    """The tables of `kernels.nn.patches.Patches`, and the copies between tensor and band.

    Rows of pixels are numbered through the batch, either with their padding or without.
    """

    cdef ptrdiff_t height, width, channels, top, left, padded_height, image_row
    cdef ptrdiff_t outputs, line, advance, reach, window, band_outputs, band_rows, band_samples
    cdef const ptrdiff_t* origins
    cdef const ptrdiff_t* taps
    # A patch is also whole vectors at the offsets `lines`, with tap k in lane `places[k]` of them.
    cdef const ptrdiff_t* lines
    cdef const ptrdiff_t* places
    cdef ptrdiff_t line_count, run

    def __init__(self, tables):
        self.height, self.width, self.channels = tables.shape
        self.top, self.left = tables.corner
        self.padded_height, self.image_row = tables.padded_height, tables.image_row
        self.outputs, self.line, self.window = tables.outputs, tables.line, tables.window
        self.advance, self.reach, self.run = tables.advance, tables.reach, tables.run
        self.band_outputs, self.band_rows, self.band_samples = tables.band
        lines, places = tables.in_vectors(LANES)
        self.origins, self.taps = self.table(tables.origins), self.table(tables.taps)
        self.lines, self.places, self.line_count = self.table(lines), self.table(places), len(lines)

    cdef ptrdiff_t size(self, ptrdiff_t samples) noexcept nogil:
        """The room for a band, with a vector to spare."""
        samples = min(samples, self.band_samples)
        return round_up(samples * self.padded_height * self.image_row + LANES, CACHE_LINE)

    cdef inline Band band(self, const Step* step) noexcept nogil:
        return Band(step.scratch, 0, NULL, 0, step.scratch + self.size(step.samples))

    cdef inline const ptrdiff_t* origins_of(self, const Band* band, ptrdiff_t i) noexcept nogil:
        return self.origins + (i - band.base) * self.window

    cdef inline ptrdiff_t first_read(self, ptrdiff_t i) noexcept nogil:
        """The padded row at which the patches of output row i begin."""
        return i // self.outputs * self.padded_height + i % self.outputs // self.line * self.advance

    cdef inline ptrdiff_t padded(self, ptrdiff_t row) noexcept nogil:
        return row // self.height * self.padded_height + self.top + row % self.height

    cdef inline Span read_by(self, Span outputs) noexcept nogil:
        return Span(self.first_read(outputs.start), self.first_read(outputs.stop - 1) + self.reach)

    cdef Span readers_of(self, Span rows) noexcept nogil:
        """The rows of the output that depend on these unpadded rows of pixels."""
        cdef ptrdiff_t last = rows.stop - 1, lines = self.outputs // self.line
        cdef ptrdiff_t above = max(rows.start % self.height + self.top - self.reach + 1, 0)
        cdef ptrdiff_t start = min(ceil_div(above, self.advance), lines)
        cdef ptrdiff_t stop = min((last % self.height + self.top) // self.advance + 1, lines)
        return Span(
            rows.start // self.height * self.outputs + start * self.line,
            last // self.height * self.outputs + stop * self.line,
        )

    cdef inline ptrdiff_t place(self, Band* band, Span padded) noexcept nogil:
        """Let the band stand for these padded rows. Returns how much of its memory they take."""
        band.base = padded.start // self.padded_height * self.outputs
        band.image = band.memory - padded.start % self.padded_height * self.image_row
        return length(padded) * self.image_row + LANES

    cdef void fill(self, Band* band, Tensor source, Span outputs, Span channels) noexcept nogil:
        """Copy in what these rows of the output read, or at least these channels of it."""
        cdef Span padded = self.read_by(outputs)
        cdef ptrdiff_t size = self.place(band, padded), left = length(padded), count
        cdef ptrdiff_t sample = padded.start // self.padded_height
        cdef ptrdiff_t y = padded.start % self.padded_height - self.top
        cdef real* target = band.memory
        if size > band.cleared:
            memset(target + band.cleared, 0, (size - band.cleared) * sizeof(real))
            band.cleared = size
        while left:
            if 0 <= y < self.height:
                count = min(self.height - y, left)
                self.copy_in(target, source, sample, Span(y, y + count), channels)
            else:
                count = min((0 if y < 0 else self.padded_height - self.top) - y, left)
                memset(target, 0, count * self.image_row * sizeof(real))
            target, y, left = target + count * self.image_row, y + count, left - count
            if y == self.padded_height - self.top:
                sample, y = sample + 1, -self.top

    cdef inline ptrdiff_t pixel_step(self, Tensor source) noexcept nogil:
        """A source has a row for each pixel, or one for each sample."""
        return source.stride if source.positions > 1 else self.channels

    cdef inline void copy_in(
        self, real* target, Tensor source, ptrdiff_t sample, Span rows, Span channels
    ) noexcept nogil:
        cdef ptrdiff_t _, x, j, step = self.pixel_step(source), depth = self.channels
        cdef ptrdiff_t width = self.width, count = length(rows)
        cdef const real* pixels = source.row(sample * source.positions) + rows.start * width * step
        if self.image_row == width * depth:  # no borders part the rows
            width, count = width * count, 1
        target += self.left * depth
        for _ in range(count):
            if step == depth == length(channels):
                memcpy(target, pixels, width * depth * sizeof(real))
            else:
                for x in range(width):  # each pixel overwrites what the last one spilt
                    for j from channels.start <= j < channels.stop by LANES:
                        store(target + x * depth + j, load(pixels + x * step + j))
                store(target + width * depth, splat(0))
            target, pixels = target + self.image_row, pixels + width * step

    cdef Span clear(self, Band* band, Span rows, Span outputs) noexcept nogil:
        """Make room to add the patches of `outputs` to unpadded `rows`. Returns the padded rows."""
        cdef Span read, padded = Span(self.padded(rows.start), self.padded(rows.stop - 1) + 1)
        if length(outputs) > 0:
            read = self.read_by(outputs)
            padded = Span(min(padded.start, read.start), max(padded.stop, read.stop))
        memset(band.memory, 0, self.place(band, padded) * sizeof(real))
        return padded

    cdef void drain(self, const Band* band, Span padded, Tensor source, Span rows) noexcept nogil:
        """Make the band the gradient of these unpadded rows."""
        cdef ptrdiff_t _, x, j, y, count, width, row = rows.start
        cdef ptrdiff_t step = self.pixel_step(source), depth = self.channels
        cdef const real* pixels
        cdef real* target
        cdef const real* values
        while row < rows.stop:
            y, width = row % self.height, self.width
            pixels = band.memory + (self.padded(row) - padded.start) * self.image_row
            pixels += self.left * depth
            x = row // self.height * source.positions * source.stride + y * width * step
            target, values = source.gradient + x, source.values + x
            count = min(self.height - y, rows.stop - row)
            row += count
            if self.image_row == width * depth:
                width, count = width * count, 1
            for _ in range(count):
                if source.positions == 1:
                    memcpy(target, pixels, width * depth * sizeof(real))
                else:
                    for x in range(width):
                        for j from 0 <= j < depth by LANES:
                            store(
                                target + x * step + j,
                                keep_first(load(pixels + x * depth + j), depth - j),
                            )
                        apply_slope(source.activation, target + x * step, values + x * step, depth)
                pixels += self.image_row
                target, values = target + width * step, values + width * step
        if source.positions == 1:  # then `rows` are whole samples
            source.finish_gradient(
                source.samples(Span(rows.start // self.height, rows.stop // self.height))
            )
