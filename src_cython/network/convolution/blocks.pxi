# Maps cut into Winograd's blocks of 4x4 pixels, which are numbered through the batch.

cdef struct Maps:
    real* pixels
    ptrdiff_t stride, height, width, channels


cdef struct Corner:
    ptrdiff_t sample, y, x


cdef Maps maps_of(Tensor tensor, real* pixels, size):
    return Maps(pixels, tensor.stride, size[0], size[1], tensor.width)


cdef inline ptrdiff_t blocks_in(Maps maps) noexcept nogil:
    return ceil_div(maps.height, BLOCK_SIDE) * ceil_div(maps.width, BLOCK_SIDE)


cdef inline Corner corner_of(Maps maps, ptrdiff_t block) noexcept nogil:
    cdef ptrdiff_t across = ceil_div(maps.width, BLOCK_SIDE), own = block % blocks_in(maps)
    return Corner(block // blocks_in(maps), own // across * BLOCK_SIDE, own % across * BLOCK_SIDE)


cdef inline void advance(Corner* at, Maps maps) noexcept nogil:
    at.x += BLOCK_SIDE
    if at.x >= maps.width:
        at.x, at.y = 0, at.y + BLOCK_SIDE
        if at.y >= maps.height:
            at.y, at.sample = 0, at.sample + 1


cdef inline void locate(
    real** pixels, ptrdiff_t side, Maps maps, Corner at, ptrdiff_t channel, real* outside
) noexcept nogil:
    """The addresses of a square of pixels, with `outside` for those beyond the edge."""
    cdef ptrdiff_t i, j, first = (at.sample * maps.height + at.y) * maps.width + at.x
    cdef real* corner = maps.pixels + first * maps.stride + channel
    for i in range(side):
        for j in range(side):
            pixels[i * side + j] = corner + (i * maps.width + j) * maps.stride
    if at.y >= 0 and at.x >= 0 and at.y + side <= maps.height and at.x + side <= maps.width:
        return
    for i in range(side):
        if not 0 <= at.y + i < maps.height:
            for j in range(side):
                pixels[i * side + j] = outside
        if not 0 <= at.x + i < maps.width:
            for j in range(side):
                pixels[j * side + i] = outside


cdef struct Correlation:
    # Of the source's values with the filters, or of the output's gradient with them turned round.
    Maps source, target
    ptrdiff_t top, left  # the source's padding, which may be negative
    real* zeros  # a pixel of that
    # Channel c of tap k and panel p is at filters + k * tap_step + p * panel_step + c * PANEL.
    const real* filters
    ptrdiff_t tap_step, panel_step


cdef struct Points:
    # A matrix for each of the 36 points, `plane` apart.
    real* first
    ptrdiff_t plane


cdef inline ptrdiff_t plane_of(ptrdiff_t rows, ptrdiff_t columns) noexcept nogil:
    return row_stride(rows * round_up(columns, PANEL))


cdef inline Points after(Points points, ptrdiff_t plane, ptrdiff_t count=1) noexcept nogil:
    """Those that begin after `count` like these."""
    return Points(points.first + count * POINTS * points.plane, plane)


cdef void transform_patches(
    Points to, const Correlation* c, Span blocks, Span channels
) noexcept nogil:
    """A row of whole vectors for each block."""
    cdef real* pixels[POINTS]
    cdef Corner patch, at = corner_of(c.target, blocks.start)
    cdef ptrdiff_t i, count = length(channels)
    for i in range(length(blocks)):
        patch = Corner(at.sample, at.y - c.top, at.x - c.left)
        locate(pixels, PATCH_SIDE, c.source, patch, channels.start, c.zeros)
        patch_to_points(to.first + i * round_up(count, LANES), to.plane, pixels, count)
        advance(&at, c.target)


cdef void transform_gradients(
    Points to, Maps gradient, Span blocks, Span filters, real* zeros, real* sums
) noexcept nogil:
    """Likewise. The pixels are also added to `sums`, unless that is NULL."""
    cdef real* pixels[POINTS]
    cdef Corner at = corner_of(gradient, blocks.start)
    cdef ptrdiff_t i, j, k, count = length(filters)
    cdef vec total
    for i in range(length(blocks)):
        locate(pixels, BLOCK_SIDE, gradient, at, filters.start, zeros)
        block_to_points(to.first + i * round_up(count, LANES), to.plane, pixels, count)
        for j from 0 <= j < (count if sums else 0) by LANES:
            total = splat(0)
            for k in range(BLOCK_SIDE * BLOCK_SIDE):
                total += load(pixels[k] + j)
            store(sums + j, load(sums + j) + total)
        advance(&at, gradient)


cdef void transform_filters(
    Points to, const Correlation* c, Span channels, Span filters
) noexcept nogil:
    """Into panels."""
    cdef ptrdiff_t j
    for j from filters.start <= j < filters.stop by PANEL:
        filters_to_points(
            to.first + (j - filters.start) * length(channels), to.plane,
            c.filters + j // PANEL * c.panel_step + channels.start * PANEL, c.tap_step,
            length(channels) * PANEL,
        )


cdef void multiply_points(Product p, Points a, Points b, Points c) noexcept nogil:
    cdef ptrdiff_t k
    for k in range(POINTS):
        p.a, p.b, p.c = a.first + k * a.plane, b.first + k * b.plane, c.first + k * c.plane
        multiply(&p)
