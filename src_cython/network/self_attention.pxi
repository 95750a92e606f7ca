# Scaled dot-product attention within each sequence, a block of scores at a time.

cdef enum:
    # A block of scores stays in L1 or L2. Short blocks of queries skip more of a causal mask.
    QUERY_BLOCK = 24
    BACKWARD_QUERIES = 48  # the depth of the products that give the keys' and values' gradients
    KEY_BLOCK = 192
    SCORE_ROW = KEY_BLOCK + 16


cdef struct Head:
    # One head of one sequence. Each pointer is to its columns of the first step.
    Span rows
    ptrdiff_t number, past  # the steps before `rows`, which are in the cache
    const real* queries
    real* keys  # transposed, in panels
    const real* values
    ptrdiff_t value_stride
    bint rounds  # its products are in bfloat16, and what is packed is in pairs


cdef struct Total:
    # Of a query's terms exp(scale * (score - top)).
    real top, inverse


@cython.final
cdef class SelfAttention(Kernel):
    """A row of the source holds a step's queries, keys and values, each head by head.

    The softmax runs along the keys: each block rescales what the earlier ones have summed. The
    backward pass makes the scores again, and needs only each row's `Total`. Whole vectors
    reach into the next head, so results are made in the scratch and then copied out.

    With a cache it stays in float32, since a few queries would not repay the rounding.
    """

    cdef ptrdiff_t heads, depth, padded  # `depth` is a head's width, and `padded` in whole vectors
    cdef bint causal
    cdef public bint rounds
    cdef real scale
    cdef Total* totals  # (heads, most_rows)
    cdef ptrdiff_t most_rows

    def __init__(self, Tensor source, Tensor output, heads, causal):
        super().__init__(source, output)
        self.heads, self.depth, self.causal = heads, output.width // heads, causal
        self.padded, self.scale = round_up(self.depth, LANES), 1 / sqrt(self.depth)
        self.most_rows, self.cache_width = source.most_rows, output.width + output.stride
        longest = round_up(source.positions if source.steps is None else self.most_rows, PANEL)
        self.scratch_size = BACKWARD_QUERIES * (2 * SCORE_ROW + self.padded)
        self.scratch_size += longest * self.padded * (4 if output.gradient else 2)
        if output.gradient:
            self.totals = <Total*>self.allocate(heads * self.most_rows, sizeof(Total))

    cdef Head prepare(self, const Step* step, ptrdiff_t piece, real* keys) noexcept nogil:
        """Pack a head's keys into `keys`, or add them and its values to the cache."""
        cdef ptrdiff_t i, sample = piece // self.heads, width = self.output.width
        cdef ptrdiff_t column = piece % self.heads * self.depth, stride = self.source.stride
        cdef Span rows = self.source.rows_of(sample)
        cdef const real* queries = self.source.row(rows.start) + column
        cdef Cache cache = step.cache
        cdef Head head = Head(
            rows, piece % self.heads, 0, queries, keys, queries + 2 * width, stride,
            self.rounds and not cache.memory,
        )
        cdef real* values
        if cache.memory:
            keys = cache.memory + (sample * cache.width + self.cache_at) * cache.room
            values = keys + width * cache.room + column
            for i in range(length(rows)):
                memcpy(
                    values + (cache.past + i) * self.output.stride, head.values + i * stride,
                    self.depth * sizeof(real),
                )
            head.past, head.keys = cache.past, keys + column * cache.room
            head.values, head.value_stride = values, self.output.stride
        self.pack(step, &head, head.keys, queries + width)
        return head

    cdef void pack(
        self, const Step* step, const Head* head, real* panels, const real* x
    ) noexcept nogil:
        """Make the head's keys or values, which begin at x, columns of `panels`."""
        cdef ptrdiff_t i, j, steps = length(head.rows), stride = self.source.stride
        if not head.rounds:
            pack_transposed(panels, x, stride, Span(head.past, head.past + steps), self.depth)
            return
        for j from 0 <= j < steps by PANEL:
            for i in range(min(PANEL, steps - j)):
                round_run(step.scratch + i * self.padded, x + (j + i) * stride, self.depth)
            pack_transposed(
                panels, step.scratch, self.padded, Span(j, min(j + PANEL, steps)),
                pairs_in(self.depth),
            )

    cdef Product mixing(self, const Head* head, real* pairs) noexcept nogil:
        """A product whose B is the head's values."""
        cdef Product p = product(0, self.depth, length(head.rows))
        p.b, p.b_step, p.b_panel = head.values, head.value_stride, PANEL
        if head.rounds:
            pack_right(&p, pairs)
        return p

    cdef void forward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t i, k = -1, heads = step.samples * self.heads
        # Threads that would have no head take turns at its blocks of queries.
        cdef ptrdiff_t turns = 1 if step.cache.memory else ceil_div(step.threads, heads)
        cdef real* keys = step.scratch + QUERY_BLOCK * (SCORE_ROW + self.padded)
        cdef Head head
        cdef Product mixing
        while (k := claim(step, heads * turns, k)) < heads * turns:
            head = self.prepare(step, k // turns, keys)
            mixing = self.mixing(&head, keys + round_up(length(head.rows), PANEL) * self.padded)
            for i from k % turns * QUERY_BLOCK <= i < length(head.rows) by turns * QUERY_BLOCK:
                if interrupted(step):
                    return
                self.attend(step, &head, Span(i, min(i + QUERY_BLOCK, length(head.rows))), mixing)

    cdef inline ptrdiff_t visible(self, const Head* head, ptrdiff_t query) noexcept nogil:
        """How many keys it sees."""
        return head.past + (query + 1 if self.causal else length(head.rows))

    cdef void attend(
        self, const Step* step, const Head* head, Span queries, Product p
    ) noexcept nogil:
        cdef real tops[QUERY_BLOCK]
        cdef real totals[QUERY_BLOCK]
        cdef real* scores = step.scratch
        cdef real* sums = scores + QUERY_BLOCK * SCORE_ROW
        cdef ptrdiff_t i, first, row, end = self.visible(head, queries.stop - 1)
        cdef Span keys
        cdef real fading
        cdef const real* own = head.queries + queries.start * self.source.stride
        p.rows, p.a, p.a_row, p.c, p.c_row = length(queries), scores, SCORE_ROW, sums, self.padded
        for first from 0 <= first < end by KEY_BLOCK:
            keys = Span(first, min(first + KEY_BLOCK, end))
            self.compare(step, head, scores, own, self.source.stride, p.rows, head.keys, keys)
            for i in range(p.rows):
                if first == 0:
                    tops[i], totals[i] = -INFINITY, 0
                fading = extend_softmax(
                    scores + i * SCORE_ROW, self.visible(head, queries.start + i) - first,
                    length(keys), self.scale, tops + i, totals + i,
                )
                if first:
                    scale(sums + i * self.padded, self.depth, fading)
            p.depth, p.accumulate = length(keys), first > 0
            multiply_in(step, &p)
            p.b += (KEY_BLOCK >> head.rounds) * p.b_step
        for i in range(p.rows):
            row = head.rows.start + queries.start + i
            copy_scaled(
                self.output.row(row) + head.number * self.depth, sums + i * self.padded, self.depth,
                1 / totals[i],
            )
            if self.totals:
                self.totals[head.number * self.most_rows + row] = Total(tops[i], 1 / totals[i])

    cdef inline void compare(
        self, const Step* step, const Head* head, real* scores, const real* rows, ptrdiff_t stride,
        ptrdiff_t count, const real* packed, Span keys,
    ) noexcept nogil:
        """The products of some of a head's rows with some of its packed ones."""
        cdef Product p = product(count, length(keys), self.depth)
        if head.rounds:
            p.format, p.b_panel = RIGHT_IN_PAIRS, pairs_in(self.depth) * PANEL
        p.a, p.a_row, p.b = rows, stride, packed + keys.start // PANEL * p.b_panel
        p.c, p.c_row = scores, SCORE_ROW
        multiply_in(step, &p)

    cdef void backward(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t i, size, steps, k = -1, heads = step.samples * self.heads
        cdef real* keys = step.scratch + BACKWARD_QUERIES * (2 * SCORE_ROW + self.padded)
        cdef real* row
        cdef Head head
        while (k := claim(step, heads, k)) < heads:
            head = self.prepare(step, k, keys)
            steps = length(head.rows)
            size = round_up(steps, PANEL) * self.padded
            # After the keys come the values, likewise packed, and the gradients of both.
            self.pack(step, &head, keys + size, head.values)
            memset(keys + 2 * size, 0, 2 * size * sizeof(real))
            for i from 0 <= i < steps by BACKWARD_QUERIES:
                if interrupted(step):
                    return
                self.retreat(step, &head, Span(i, min(i + BACKWARD_QUERIES, steps)), size)
            for i in range(steps):
                row = self.source.gradient_row(head.rows.start + i) + head.number * self.depth
                row += self.output.width
                copy_scaled(row, keys + 2 * size + i * self.padded, self.depth, self.scale)
                row += self.output.width
                copy_scaled(row, keys + 3 * size + i * self.padded, self.depth, 1)

    cdef void retreat(
        self, const Step* step, const Head* head, Span queries, ptrdiff_t size
    ) noexcept nogil:
        """With the shares P and the output's gradient G, the scores' gradient is
        S = P * (G V' - rowsum(G * output)). Then V gets P' G, K gets S' Q, and Q gets S K."""
        cdef real baselines[BACKWARD_QUERIES]
        cdef real* shares = step.scratch
        cdef real* slopes = shares + BACKWARD_QUERIES * SCORE_ROW
        cdef real* sums = slopes + BACKWARD_QUERIES * SCORE_ROW
        cdef ptrdiff_t i, first, end = self.visible(head, queries.stop - 1), count = length(queries)
        cdef ptrdiff_t row = head.rows.start + queries.start, column = head.number * self.depth
        cdef ptrdiff_t stride = self.source.stride, g_stride = self.output.stride
        cdef const real* g = self.output.gradient_row(row) + column
        cdef const real* own = head.queries + queries.start * stride
        cdef const Total* totals = self.totals + head.number * self.most_rows + row
        cdef Span keys
        cdef Product p
        for i in range(count):
            baselines[i] = dot(g + i * g_stride, self.output.row(row + i) + column, self.depth)
        for first from 0 <= first < end by KEY_BLOCK:
            keys = Span(first, min(first + KEY_BLOCK, end))
            self.compare(step, head, shares, own, stride, count, head.keys, keys)
            self.compare(step, head, slopes, g, g_stride, count, head.keys + size, keys)
            for i in range(count):
                softmax_slopes(
                    shares + i * SCORE_ROW, slopes + i * SCORE_ROW,
                    self.visible(head, queries.start + i) - first, length(keys), self.scale,
                    totals[i], baselines[i],
                )
            p = product(length(keys), self.depth, count)
            p.format = ROUNDED if head.rounds else EXACT
            p.a_row, p.a_step, p.b_panel = 1, SCORE_ROW, PANEL
            p.c_row, p.accumulate = self.padded, True
            p.a, p.b, p.b_step = shares, g, g_stride
            p.c = head.keys + 3 * size + first * self.padded
            multiply_in(step, &p)
            p.a, p.b, p.b_step = slopes, own, stride
            p.c -= size
            multiply_in(step, &p)
            p.rows, p.depth, p.a_row, p.a_step = count, length(keys), SCORE_ROW, 1
            p.b, p.c = head.queries + self.output.width + first * stride, sums
            p.accumulate = first > 0
            multiply_in(step, &p)
        for i in range(count):
            copy_scaled(
                self.source.gradient_row(row + i) + column, sums + i * self.padded, self.depth,
                self.scale,
            )


cdef void pack_transposed(
    real* panels, const real* x, ptrdiff_t stride, Span columns, ptrdiff_t depth
) noexcept nogil:
    """Make the rows of x these columns of a matrix in panels."""
    cdef ptrdiff_t k, j = columns.start, whole = depth // 4 * 4
    cdef real* target
    while j < columns.stop:
        target = panels + panel_offset(depth, 0, j)
        if j % 4 or j + 4 > columns.stop:
            for k in range(depth):
                target[k * PANEL] = x[k]
            j, x = j + 1, x + stride
            continue
        for k in range(0, whole, 4):
            transpose4(target + k * PANEL, PANEL, x + k, stride)
        for k in range(4 * whole, 4 * depth):
            target[k // 4 * PANEL + k % 4] = x[k % 4 * stride + k // 4]
        j, x = j + 4, x + 4 * stride


cdef inline real extend_softmax(
    real* x, ptrdiff_t visible, ptrdiff_t count, real gain, real* top, real* total
) noexcept nogil:
    """Replace `count` scores by exp(gain * (x - top)), or 0 from `visible` on, and add them to the
    total. Returns the factor by which a new top has shrunk all earlier terms."""
    cdef ptrdiff_t j, seen = max(min(visible, count), 0)
    cdef vec e, sums = splat(0), tops = splat(top[0])
    for j from 0 <= j < seen by LANES:
        tops = at_least(tops, if_greater(splat(seen - j), load(LANE_NUMBERS), load(x + j), tops))
    cdef real highest = lane_max(tops), fading = 1
    if -INFINITY < top[0] < highest:
        fading = lane_max(vexp(splat(gain * (top[0] - highest))))
    for j from 0 <= j < seen by LANES:
        e = keep_first(vexp((load(x + j) - splat(highest)) * splat(gain)), seen - j)
        store(x + j, e)
        sums += e
    for j from round_up(seen, LANES) <= j < count by LANES:
        store(x + j, splat(0))
    top[0], total[0] = highest, total[0] * fading + lane_sum(sums)
    return fading


cdef inline void softmax_slopes(
    real* x, real* g, ptrdiff_t visible, ptrdiff_t count, real gain, Total total, real baseline
) noexcept nogil:
    """Replace scores by their shares, and the shares' gradient by that of gain * x."""
    cdef ptrdiff_t j, seen = max(min(visible, count), 0)
    cdef vec share
    for j from 0 <= j < seen by LANES:
        share = vexp((load(x + j) - splat(total.top)) * splat(gain)) * splat(total.inverse)
        store(x + j, keep_first(share, seen - j))
        store(g + j, keep_first(share * (load(g + j) - splat(baseline)), seen - j))
    for j from round_up(seen, LANES) <= j < count by LANES:
        store(x + j, splat(0))
        store(g + j, splat(0))


cdef inline void copy_scaled(
    real* target, const real* x, ptrdiff_t count, real gain
) noexcept nogil:
    """Exactly `count` values."""
    cdef ptrdiff_t j, whole = count // LANES * LANES
    for j from 0 <= j < whole by LANES:
        store(target + j, load(x + j) * splat(gain))
    for j in range(whole, count):
        target[j] = x[j] * gain
