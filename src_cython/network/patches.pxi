# A convolution's view of its input: a few samples at a time, copied into zero-padded images with
# no gap between pixels, in which the tile reads every patch in place through offset tables.

@cython.final
cdef class Patches(Owner):
    """The tables of `kernels.nn.patches.Patches`, and the copies between tensor and images."""

    cdef ptrdiff_t height, width, channels, corner, image_row, image_size, group, window
    cdef const ptrdiff_t* origins
    cdef const ptrdiff_t* taps
    cdef ptrdiff_t tap_count
    # A patch is also whole vectors at the offsets `lines`, with tap k in lane `places[k]` of them.
    cdef const ptrdiff_t* lines
    cdef const ptrdiff_t* places
    cdef ptrdiff_t line_count

    def __init__(self, tables):
        self.height, self.width, self.channels = tables.shape
        self.corner, self.image_row = tables.corner, tables.image_row
        self.image_size, self.group, self.window = tables.image_size, tables.group, tables.window
        lines, places = tables.in_vectors(LANES)
        self.origins, self.taps = self.table(tables.origins), self.table(tables.taps)
        self.lines, self.places = self.table(lines), self.table(places)
        self.tap_count, self.line_count = len(places), len(lines)

    cdef ptrdiff_t size(self, ptrdiff_t samples) noexcept nogil:
        """The room for a group's images, with a vector to spare after the last."""
        return round_up(min(samples, self.group) * self.image_size + LANES, CACHE_LINE)

    cdef inline ptrdiff_t pixel_step(self, Tensor source) noexcept nogil:
        """A source has a row for each pixel, or one for each sample."""
        return source.stride if source.positions > 1 else self.channels

    cdef void fill(self, real* images, Tensor source, Span samples) noexcept nogil:
        """Copy samples into `images`, whose borders are zero and stay so."""
        cdef ptrdiff_t s, y, x, j, step = self.pixel_step(source), channels = self.channels
        cdef const real* pixels
        cdef real* target
        for s in range(length(samples)):
            for y in range(self.height):
                pixels = source.row((samples.start + s) * source.positions) + y * self.width * step
                target = images + s * self.image_size + self.corner + y * self.image_row
                if step == channels:
                    memcpy(target, pixels, self.width * channels * sizeof(real))
                    continue
                for x in range(self.width):  # each pixel overwrites what the last one spilt
                    for j from 0 <= j < channels by LANES:
                        store(target + x * channels + j, load(pixels + x * step + j))
                store(target + self.width * channels, splat(0))

    cdef void drain(self, const real* images, Tensor source, Span samples) noexcept nogil:
        """Make the inside of `images` the gradient of those samples."""
        cdef ptrdiff_t s, y, x, j, step = self.pixel_step(source), channels = self.channels
        cdef const real* pixels
        cdef real* target
        for s in range(length(samples)):
            for y in range(self.height):
                pixels = images + s * self.image_size + self.corner + y * self.image_row
                target = source.gradient_row((samples.start + s) * source.positions)
                target += y * self.width * step
                if step == channels:
                    memcpy(target, pixels, self.width * channels * sizeof(real))
                    continue
                for x in range(self.width):
                    for j from 0 <= j < channels by LANES:
                        store(
                            target + x * step + j,
                            keep_first(load(pixels + x * channels + j), channels - j),
                        )
        source.finish_gradient(source.samples(samples))

    cdef inline void add(self, real* patch, const real* vectors) noexcept nogil:
        cdef ptrdiff_t v
        for v in range(self.line_count):
            store(patch + self.lines[v], load(patch + self.lines[v]) + load(vectors + v * LANES))
