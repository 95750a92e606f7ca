# The gradients of a weight matrix and its bias, handed to the optimiser while they are in cache.

cdef enum:
    # Rows of two panels of the weight gradient made at a time: so few that they, the weights and
    # two moments leave room in L1 for those panels of the output's gradient.
    GRADIENT_ROWS = 12
    # A batch of more rows than this outgrows L2, so it is read once, a slab of rows at a time, for
    # a far larger block of the gradient.
    DEEP = 512
    SLAB_ROWS = 96
    DEEP_BLOCK = 256
    ROWS_AHEAD = 4
    PAGE = 4096


cdef ptrdiff_t gradient_scratch(Parameter weight) noexcept:
    return max(
        min(weight.rows, DEEP_BLOCK) * min(round_up(weight.columns, PANEL), DEEP_BLOCK)
        + SLAB_ROWS * (DEEP_BLOCK + row_stride(DEEP_BLOCK)),
        round_up(weight.columns, PANEL),
    )


cdef void absorb_gradients(
    const Step* step, Parameter weight, Parameter bias, const real* x, ptrdiff_t x_stride,
    const real* g, ptrdiff_t g_stride, ptrdiff_t rows,
) noexcept nogil:
    """Hand `weight` its gradient x^T g, and `bias`, unless None, the sum of the rows of g."""
    absorb_collected(step, weight, bias, collect_gradients(
        step, weight, bias, x, x_stride, g, g_stride, rows
    ))


cdef ptrdiff_t collect_gradients(
    const Step* step, Parameter weight, Parameter bias, const real* x, ptrdiff_t x_stride,
    const real* g, ptrdiff_t g_stride, ptrdiff_t rows,
) noexcept nogil:
    """The same, but for `absorb_collected`. Returns the number of parts to give that."""
    if not weight.trainable:
        return 1
    cdef Product p = product(0, 0, rows)
    p.a, p.a_row, p.a_step = x, 1, x_stride
    p.b, p.b_step, p.b_panel, p.format = g, g_stride, PANEL, weight.gradient_format(rows)
    if weight.parts_of(rows) > 1:
        sum_in_parts(step, weight, bias, p)
        return weight.parts_of(rows)
    cdef Block mine = share_block(step, weight.rows, weight.columns)
    if rows > DEEP or p.format == ROUNDED:
        deep_product(step, weight, p, mine, NULL)
    else:
        absorb_product(step, weight, p, mine)
    if bias is not None:
        absorb_column_sums(step, bias, g, rows, g_stride)
    return 1


cdef void absorb_product(const Step* step, Parameter weight, Product p, Block mine) noexcept nogil:
    """A cache-sized piece at a time, never storing the whole."""
    cdef const real* a = p.a
    cdef const real* g = p.b
    cdef ptrdiff_t i, j
    p.c, p.c_row, p.c_gap = step.scratch, PANEL, (GRADIENT_ROWS - 1) * PANEL
    for j from mine.columns.start <= j < mine.columns.stop by 2 * PANEL:
        if interrupted(step):
            return
        p.b, p.columns = g + j, min(2 * PANEL, mine.columns.stop - j)
        for i from mine.rows.start <= i < mine.rows.stop by GRADIENT_ROWS:
            p.a, p.rows = a + i, min(GRADIENT_ROWS, mine.rows.stop - i)
            multiply(&p)
            absorb_panels(step, weight, &p, i, j)


cdef void absorb_panels(
    const Step* step, Parameter weight, const Product* p, ptrdiff_t i, ptrdiff_t j
) noexcept nogil:
    """Hand over the result of p, which is in panels, as the gradient from element (i, j) on."""
    cdef real* panel = p.c
    cdef ptrdiff_t k, r
    for k from 0 <= k < p.columns by PANEL:
        if p.columns - k <= LANES:  # the tile has not written the second half
            for r in range(p.rows):
                store(panel + r * PANEL + LANES, splat(0))
        weight.absorb(step, weight.offset(i, j + k), p.rows * PANEL, panel)
        panel += PANEL + p.c_gap


cdef void sum_in_parts(
    const Step* step, Parameter weight, Parameter bias, Product whole
) noexcept nogil:
    """Many rows for few weights. In blocks of the gradient alone, a large team would spend its time
    on copying, so crews of threads take parts of the rows, whose sums are then added in order."""
    cdef ptrdiff_t k, parts = weight.parts_of(whole.depth), crews = parts
    while step.threads % crews:
        crews //= 2
    cdef Step crew = step[0]
    crew.rank, crew.threads = step.rank // crews, step.threads // crews
    cdef Block mine = share_block(&crew, weight.rows, weight.columns)
    cdef Span rows, own = part(parts, step.rank % crews, crews)
    cdef Span columns = share(&crew, weight.columns, PANEL)
    cdef Product p = whole
    for k in range(own.start, own.stop):
        rows = part(whole.depth, k, parts)
        p.a, p.b = whole.a + rows.start * p.a_step, whole.b + rows.start * p.b_step
        p.depth = length(rows)
        deep_product(step, weight, p, mine, weight.part_sums + k * weight.size)
        if bias is not None:
            sum_columns(
                bias.part_sums + k * bias.size + columns.start, p.b + columns.start, p.depth,
                length(columns), p.b_step, False,
            )


cdef void absorb_collected(
    const Step* step, Parameter weight, Parameter bias, ptrdiff_t parts
) noexcept nogil:
    """Once every thread has written its `part_sums`, add them up in order."""
    if parts > 1 and weight.trainable:
        synchronize(step)
        absorb_part_sums(step, weight, parts)
        if bias is not None:
            absorb_part_sums(step, bias, parts)


cdef void absorb_part_sums(const Step* step, Parameter weight, ptrdiff_t parts) noexcept nogil:
    cdef Span mine = share(step, weight.size, PANEL)
    cdef ptrdiff_t at, count
    for at from mine.start <= at < mine.stop by SLAB_ROWS * PANEL:
        count = min(SLAB_ROWS * PANEL, mine.stop - at)
        sum_columns(step.scratch, weight.part_sums + at, parts, count, weight.size, False)
        weight.absorb(step, at, count, step.scratch)


cdef void deep_product(
    const Step* step, Parameter weight, Product p, Block mine, real* sums
) noexcept nogil:
    """A block of the gradient goes to `sums`, laid out as the weights are, or else to `weight`."""
    cdef Product whole = p
    cdef real* slab = step.scratch
    cdef ptrdiff_t i, j, k, slab_rows = SLAB_ROWS if p.format == EXACT else DEEP
    p.c, p.c_row = slab + SLAB_ROWS * (DEEP_BLOCK + row_stride(DEEP_BLOCK)), PANEL
    for i from mine.rows.start <= i < mine.rows.stop by DEEP_BLOCK:
        p.rows = min(DEEP_BLOCK, mine.rows.stop - i)
        p.c_gap = ((weight.rows if sums else p.rows) - 1) * PANEL
        for j from mine.columns.start <= j < mine.columns.stop by DEEP_BLOCK:
            p.columns = min(DEEP_BLOCK, mine.columns.stop - j)
            if sums:
                p.c = sums + weight.offset(i, j)
            for k from 0 <= k < whole.depth by slab_rows:
                if interrupted(step):
                    return
                p.depth, p.accumulate = min(slab_rows, whole.depth - k), k > 0
                pack_slab(&p, &whole, i, j, k, slab)
                multiply_in(step, &p)
            if not sums:
                absorb_panels(step, weight, &p, i, j)


cdef inline void pack_slab(
    Product* p, const Product* whole, ptrdiff_t i, ptrdiff_t j, ptrdiff_t k, real* slab
) noexcept nogil:
    """Point p at its part of `whole`, or at copies if each row lies on a page of its own."""
    cdef real* b = slab + SLAB_ROWS * row_stride(DEEP_BLOCK)
    cdef ptrdiff_t r, c
    if max(whole.a_step, whole.b_step) * sizeof(real) < PAGE or p.format == ROUNDED:
        p.a, p.b = whole.a + k * whole.a_step + i, whole.b + k * whole.b_step + j
        return
    p.a, p.a_step = slab, row_stride(p.rows)
    p.b, p.b_step, p.b_panel = b, PANEL, p.depth * PANEL
    for r in range(p.depth):
        if k + r + ROWS_AHEAD < whole.depth:  # hardware does not look beyond a page
            request(whole.a + (k + r + ROWS_AHEAD) * whole.a_step + i, p.rows)
            request(whole.b + (k + r + ROWS_AHEAD) * whole.b_step + j, p.columns)
        copy_vectors(slab + r * p.a_step, whole.a + (k + r) * whole.a_step + i, p.rows)
        for c from 0 <= c < p.columns by PANEL:
            copy_vectors(
                b + c * p.depth + r * PANEL, whole.b + (k + r) * whole.b_step + j + c,
                min(PANEL, p.columns - c),
            )


cdef inline void request(const real* x, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    for j from 0 <= j < count by CACHE_LINE // sizeof(real):
        prefetch(x + j)


cdef void sum_columns(
    real* sums, const real* x, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t stride, bint accumulate
) noexcept nogil:
    cdef real one = 1
    cdef Product p = product(1, columns, rows)
    p.a, p.a_step = &one, 0
    p.b, p.b_step, p.b_panel = x, stride, PANEL
    p.c, p.accumulate = sums, accumulate
    multiply(&p)


cdef void absorb_column_sums(
    const Step* step, Parameter bias, const real* g, ptrdiff_t rows, ptrdiff_t stride
) noexcept nogil:
    """Hand `bias` its gradient, the sum of the rows of g."""
    cdef Span mine = share(step, bias.columns, PANEL)
    if length(mine):
        sum_columns(step.scratch, g + mine.start, rows, length(mine), stride, False)
        bias.absorb(step, mine.start, length(mine), step.scratch)
