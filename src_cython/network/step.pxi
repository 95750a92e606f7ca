# What one thread knows about the batch in hand, and how it finds its share of the work.

cdef struct Watch:
    # Lets Ctrl-C end a run within a batch; see watch.pxi.
    PyObject* run
    double due  # when to look for a signal next
    long waiting_in  # the phase at whose end the caller's thread last waited
    atomic_int raised  # 0, or 1 + the team's phase in which the run was interrupted


cdef enum:
    CLAIMED_RANGES = 2


cdef struct Cache:
    # What attention keeps of each sample's `past` steps: `width` reals for each of `room` steps.
    real* memory  # or NULL
    ptrdiff_t width, room, past


cdef struct Step:
    int rank, threads
    Member* member
    Watch* watch  # or NULL, if the run is sure to be short
    # How much of thread r's share of each range is claimed: claims[r * claims_stride + range].
    atomic_int* claims
    ptrdiff_t claims_stride
    real* scratch  # private to the thread, and free for any kernel to use within one phase
    real* common  # rank 0's scratch, which a kernel may have the whole team use instead
    real* packing  # private too, for the operands of a product in bfloat16
    ptrdiff_t samples
    const int64_t* ids  # the samples' numbers in the data set
    ptrdiff_t known  # how many `ids` there are, with those of the batches to come
    real* state  # a row for each sample, that recurrent layers start from and update; or NULL
    ptrdiff_t state_size
    Cache cache
    bint training
    uint64_t number  # of the training steps before this one
    uint64_t key  # of this step's random streams
    bint descends  # `rule` is applied
    bint deferred  # gradients are stored for later, not applied as they are computed
    Rule rule


cdef struct Block:
    Span rows, columns


cdef inline void synchronize(const Step* step) noexcept nogil:
    if step.threads > 1:
        if step.watch and step.member.rank == 0:
            step.watch.waiting_in = step.member.team.phases
        barrier_wait(step.member)


cdef inline void multiply_in(const Step* step, const Product* p) noexcept nogil:
    """`multiply`, in any format."""
    if sizeof(real) == 4 and p.format != EXACT:
        multiply_rounded(p, step.packing)
    else:
        multiply(p)


cdef inline Span part_of(Span span, ptrdiff_t number, ptrdiff_t parts) noexcept nogil:
    cdef Span inside = part(length(span), number, parts)
    return Span(span.start + inside.start, span.start + inside.stop)


cdef inline Span part_in_units(
    ptrdiff_t count, ptrdiff_t unit, ptrdiff_t number, ptrdiff_t parts
) noexcept nogil:
    cdef Span units = part(ceil_div(count, unit), number, parts)
    return Span(min(units.start * unit, count), min(units.stop * unit, count))


cdef inline Span share(const Step* step, ptrdiff_t count, ptrdiff_t unit=1) noexcept nogil:
    """This thread's part of range(count), cut at multiples of `unit`."""
    if step.threads == 1:
        return Span(0, count)
    return part_in_units(count, unit, step.rank, step.threads)


cdef inline ptrdiff_t claim(
    const Step* step, ptrdiff_t count, ptrdiff_t last, int which=0
) noexcept nogil:
    """The piece of range(count) to do after `last`, which is -1 at first; `count` if none is left.

    A thread takes its own share, whose data it has in cache, and then helps log T others: cores
    differ in speed, by design or because another hardware thread shares one. A kernel may go
    through two such ranges, `which` 0 and 1, in each `forward` and `backward`.
    """
    cdef ptrdiff_t k = 0, owner, piece
    cdef Span theirs
    if step.threads == 1:
        return last + 1
    # A timed team may lack cores, and the first thread to get one would take everything.
    while k < (1 if step.member.team.timed else step.threads):
        owner = (step.rank + k) % step.threads
        theirs = part(count, owner, step.threads)
        piece = theirs.start + count_off(step.claims + owner * step.claims_stride + which)
        if piece < theirs.stop:
            return piece
        k = max(2 * k, 1)
    return count


cdef inline Block share_block(
    const Step* step, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_unit=1
) noexcept nogil:
    """This thread's part of a product's output, which the team covers as a grid.

    Many columns of threads are preferred, so that each keeps its panels of the weights in its own
    cache from step to step. A grid with fewer must be an eighth quicker.
    """
    if step.threads == 1:
        return Block(Span(0, rows), Span(0, columns))
    cdef ptrdiff_t panels = ceil_div(columns, PANEL), across = 1, least = -1, wide, high, cost
    for wide in range(min(panels, step.threads), 0, -1):
        high = max(round_up(ceil_div(rows, step.threads // wide), row_unit), TILE_ROWS)
        # Fetching a row from another core takes about a quarter of its product with one panel.
        cost = high * (4 * ceil_div(panels, wide) + (wide > 2))
        if least < 0 or 9 * cost < 8 * least:
            across, least = wide, cost
    cdef ptrdiff_t down = step.threads // across
    if step.rank >= across * down:
        return Block(Span(0, 0), Span(0, 0))
    return Block(
        part_in_units(rows, row_unit, step.rank // across, down),
        part_in_units(columns, PANEL, step.rank % across, across),
    )
