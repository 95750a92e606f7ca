# Seeing Ctrl-C inside a long batch. The caller's thread looks for it now and then. From there on
# kernels skip their work but not their barriers, and the team leaves together after one of those.

cdef double SECONDS_PER_LOOK = 0.05

cdef enum:
    WATCHED_PRODUCTS = 1 << 30  # multiply-adds between two looks at the clock
    WATCHED_ROWS = 64
    WATCHED_STEPS = 16  # of a sequence


cdef inline bint interrupted(const Step* step) noexcept nogil:
    """Whether to skip the rest of this thread's own work."""
    return step.watch != NULL and look(step)


cdef inline bint interrupted_every(const Step* step, ptrdiff_t row) noexcept nogil:
    """For a loop over rows, which take less time than reading the clock."""
    return step.watch != NULL and row % WATCHED_ROWS == 0 and look(step)


cdef inline bint stopped(const Step* step) noexcept nogil:
    """Whether to skip barriers too. Between two of them, all members get the same answer."""
    return interrupted(step) and (step.threads == 1 or step.watch.raised <= step.member.team.phases)


cdef bint look(const Step* step) noexcept nogil:
    cdef Watch* watch = step.watch
    if step.member.rank == 0 and not watch.raised and wall_seconds() > watch.due:
        if (<TrainingRun>watch.run).poll():
            watch.raised = 1 + (step.member.team.phases if step.member.threads > 1 else 0)
        watch.due = wall_seconds() + SECONDS_PER_LOOK
    return watch.raised != 0


cdef void look_while_waiting(void* context) noexcept nogil:
    """The others may pass the barrier meanwhile, so this counts for the phase after it."""
    cdef Watch* watch = <Watch*>context
    if not watch.raised and (<TrainingRun>watch.run).poll():
        watch.raised = 2 + watch.waiting_in


cdef inline void multiply_watched(const Step* step, const Product* whole) noexcept nogil:
    """`multiply_in`, for rows that lie a stride apart."""
    if not step.watch:
        multiply_in(step, whole)
        return
    cdef Product p = whole[0]
    cdef ptrdiff_t i, rows = round_up(WATCHED_PRODUCTS // (p.columns * p.depth + 1) + 1, 24)
    for i from 0 <= i < whole.rows by rows:
        if interrupted(step):
            return
        p.a, p.c, p.rows = whole.a + i * p.a_row, whole.c + i * p.c_row, min(rows, whole.rows - i)
        if p.addend:
            p.addend = whole.addend + i * p.c_row
        multiply_in(step, &p)
