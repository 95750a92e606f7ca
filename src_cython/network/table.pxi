# Weights of which a training step uses a few rows.

cdef enum:
    MOST_LAG = 4096  # steps, after which every row of a lagging table is brought up to date
    REPLAYED_AT_ONCE = 8


cdef class Table(Parameter):
    """A step updates only the rows `seen`, and a stored gradient is valid in those alone."""

    cdef ptrdiff_t* seen
    cdef ptrdiff_t seen_count
    # The batch's uses of each row, as a list: 1 + the first for a row, and 1 + the next for a use.
    cdef ptrdiff_t* first_use
    cdef ptrdiff_t* next_use

    cdef reserve(self, uses):
        self.first_use = self.indices(self.rows)
        self.seen, self.next_use = self.indices(uses), self.indices(uses)

    @cython.final
    cdef void forget_uses(self) noexcept nogil:
        cdef ptrdiff_t k
        for k in range(self.seen_count):
            self.first_use[self.seen[k]] = 0
        self.seen_count = 0

    @cython.final
    cdef inline void note_use(self, ptrdiff_t use, ptrdiff_t row) noexcept nogil:
        """The list of a row has its uses in the reverse order of these calls."""
        if not self.first_use[row]:
            self.seen[self.seen_count] = row
            self.seen_count += 1
        self.next_use[use], self.first_use[row] = self.first_use[row], use + 1

    @cython.final
    cdef inline void write_row(self, real* array, ptrdiff_t row, const real* source) noexcept nogil:
        cdef ptrdiff_t j
        for j from 0 <= j < self.columns by PANEL:
            copy_vectors(array + self.offset(row, j), source + j, min(PANEL, self.columns - j))

    @cython.final
    cdef inline void request_row(self, const real* array, ptrdiff_t row) noexcept nogil:
        cdef ptrdiff_t j
        for j from 0 <= j < (self.columns if array else 0) by PANEL:
            request(array + self.offset(row, j), min(PANEL, self.columns - j))

    cdef void measure_gradient(self, const Step* step) noexcept nogil:
        cdef Span parts = share(step, self.norm_parts), span
        cdef ptrdiff_t p, k, j
        for p in range(parts.start, parts.stop):
            span, self.squares[p] = part(self.seen_count, p, self.norm_parts), 0
            for k in range(span.start, span.stop):
                for j from 0 <= j < self.columns by PANEL:
                    self.squares[p] += squared_norm(
                        self.gradient + self.offset(self.seen[k], j), PANEL
                    )

    cdef void apply_gradient(self, const Step* step, real factor) noexcept nogil:
        cdef Span mine = share(step, self.seen_count)
        cdef ptrdiff_t k, j, at
        for k in range(mine.start, mine.stop):
            for j from 0 <= j < self.columns by PANEL:
                at = self.offset(self.seen[k], j)
                scale(self.gradient + at, PANEL, factor)
                self.descend(step.rule, at, PANEL, self.gradient + at)


@cython.final
cdef class LaggingTable(Table):
    """Takes the steps of a dense matrix whose gradient is zero outside the rows `seen`.

    Momentum and decay move the other rows too. Those steps are put off until a row is needed, and
    then replayed in cache. Once the moments no longer move it, the rest have a closed form, so a
    use of a row costs a bounded number of steps. Adam with an L2 penalty is the exception: it goes
    on moving a row until that is as good as zero.
    """

    cdef ptrdiff_t steps  # since all rows were up to date
    cdef ptrdiff_t* taken  # how many of those each row has had
    cdef Rule* rules
    cdef real* peaks  # the highest rate from each step on
    cdef double* kept  # the product of the `shrink` of all steps before each

    cdef reserve(self, uses):
        Table.reserve(self, uses)
        self.taken = self.indices(self.rows)
        self.rules = <Rule*>self.allocate(MOST_LAG, sizeof(Rule))
        self.peaks, self.kept = self.reals(MOST_LAG), self.doubles(MOST_LAG + 1)
        self.kept[0] = 1

    cdef ptrdiff_t scratch_size(self) noexcept:
        return 5 * round_up(self.columns, LANES)

    cdef void begin_step(self, Rule rule) noexcept nogil:
        """One thread calls this."""
        cdef ptrdiff_t k = self.steps
        self.rules[k], self.peaks[k], self.kept[k + 1] = rule, rule.rate, self.kept[k] * rule.shrink
        self.steps += 1
        while k and self.peaks[k - 1] < rule.rate:
            k -= 1
            self.peaks[k] = rule.rate

    cdef void update_seen(self, const Step* step) noexcept nogil:
        """Bring the batch's rows up to the present step, which they will take with a gradient."""
        cdef Span mine = share(step, self.seen_count)
        cdef ptrdiff_t k, ahead
        for k in range(mine.start, mine.stop):
            if interrupted_every(step, k):
                return
            ahead = self.seen[min(k + 2, mine.stop - 1)]
            prefetch(self.taken + ahead)
            self.request_row(self.values, ahead)
            self.request_row(self.first, ahead)
            self.request_row(self.second, ahead)
            self.replay(self.seen[k], self.steps - 1, step.scratch)
            self.taken[self.seen[k]] = self.steps

    cdef void update_all(self, const Step* step) noexcept nogil:
        """The whole team calls this between two steps."""
        cdef Span mine = share(step, self.rows)
        cdef ptrdiff_t row
        for row in range(mine.start, mine.stop):
            if interrupted_every(step, row):
                break
            self.replay(row, self.steps, step.scratch)
            self.taken[row] = 0
        synchronize(step)
        if step.rank == 0:
            self.steps = 0
        synchronize(step)

    cdef void replay(self, ptrdiff_t row, ptrdiff_t stop, real* scratch) noexcept nogil:
        cdef ptrdiff_t end, k = self.taken[row], count = round_up(self.columns, LANES)
        if k >= stop:
            return
        cdef real* w = scratch
        cdef real* m = w + count
        cdef real* v = m + count
        cdef real* zero = v + count
        cdef real* only_shrunk = zero + count
        memset(m, 0, 3 * count * sizeof(real))
        self.read_row(w, self.values, row)
        if self.first:
            self.read_row(m, self.first, row)
        if self.second:
            self.read_row(v, self.second, row)
        while k < stop:
            copy_vectors(only_shrunk, w, count)
            end = min(k + REPLAYED_AT_ONCE, stop)
            while k < end:
                update(self.rules + k, w, m, v, zero, count)
                scale(only_shrunk, count, self.rules[k].shrink)
                k += 1
            if k < stop and self.is_at_rest(k, w, only_shrunk):
                self.fade(w, m, v, k, stop)
                break
        self.write_row(self.values, row, w)
        if self.first:
            self.write_row(self.first, row, m)
        if self.second:
            self.write_row(self.second, row, v)

    cdef inline bint is_at_rest(self, ptrdiff_t k, real* w, real* before) noexcept nogil:
        """Whether the moves before step k were too small to count, and will stay so."""
        cdef const Rule* rule = self.rules + k - 1
        cdef double nothing = 1e-12 if sizeof(real) == 4 else 1e-21
        if not fabs(self.kept[k]) > 1e-200:
            return False
        if rule.l2 and rule.kind == ADAM:  # its moves grow as the second moment decays
            return all_below(w, self.columns, nothing) and all_below(before, self.columns, nothing)
        return self.peaks[k] <= 2 * rule.rate and not memcmp(w, before, self.columns * sizeof(real))

    cdef void fade(self, real* w, real* m, real* v, ptrdiff_t k, ptrdiff_t stop) noexcept nogil:
        cdef const Rule* rule = self.rules + k
        cdef real first_decay = rule.second_decay if rule.kind == ADADELTA else rule.first_decay
        scale(w, self.columns, self.kept[stop] / self.kept[k])
        scale(m, self.columns, pow(first_decay, stop - k))
        scale(v, self.columns, pow(rule.second_decay, stop - k))


cdef inline bint all_below(const real* x, ptrdiff_t count, double bound) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(count):
        if not fabs(x[j]) < bound:
            return False
    return True
