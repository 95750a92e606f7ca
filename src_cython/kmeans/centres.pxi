# What happens between two passes, on one thread: centres move, and are laid out anew.

def step_to_means(points, sums, kept, squares):
    """Move the `kept` points to their means, in float64; add their squared steps by column."""
    cdef ptrdiff_t i, j, k = len(points), columns = points.shape[1]
    cdef double* point = <double*>address(points, 8, k * columns)
    cdef const double* total = <double*>address(sums, 8, k * (columns + 1))
    cdef const char* moving = <char*>address(kept, 1, k)
    cdef double* shifts = <double*>address(squares, 8, columns)
    cdef double mass, mean
    for i in range(k):
        mass = total[columns]
        if moving[i]:
            for j in range(columns):
                mean = total[j] / mass
                shifts[j] += (mean - point[j]) * (mean - point[j])
                point[j] = mean
        point, total = point + columns, total + columns + 1


def move_centres(centres, points, ptrdiff_t groups):
    """Overwrite `centres` with the float64 `points`, and note at least how far each has moved."""
    cdef ptrdiff_t k = len(centres.points), columns = len(centres.origin)
    cdef ptrdiff_t i, j, width = round_up(columns, LANES)
    cdef const double* source = <double*>address(points, 8, k * columns)
    cdef real* rows = reals(centres.points, k * width)
    cdef real* panels = reals(centres.panels, round_up(k, PANEL) * columns)
    cdef real* norms = reals(centres.norms, k)
    cdef real* drifts = reals(centres.drifts, k)
    cdef real* farthest = reals(centres.group_drifts, groups)
    cdef real slack = centres.slack, tiny = centres.tiny
    cdef real[MOST_LANES] rounded
    cdef vec steps, squares, point, step
    with nogil:
        memset(farthest, 0, groups * sizeof(real))
        for i in range(k):
            steps = squares = splat(0)
            for j from 0 <= j < width by LANES:
                point = round_vector(source + i * columns + j, columns - j, rounded)
                step = point - load(rows + i * width + j)
                steps, squares = vfma(step, step, steps), vfma(point, point, squares)
                store(rows + i * width + j, point)
            norms[i] = lane_sum(squares) * (1 - slack)
            drifts[i] = <real>sqrt(lane_sum(steps) + tiny) * (1 + slack)
            if not drifts[i] < INFINITY:
                drifts[i] = INFINITY
            farthest[i % groups] = max(farthest[i % groups], drifts[i])
        for i from 0 <= i < k by PANEL:
            fill_panel(panels + i * columns, rows + i * width, min(PANEL, k - i), columns)


cdef inline vec round_vector(const double* source, ptrdiff_t count, real* room) noexcept nogil:
    """The first of `count` values, padded with zeros."""
    cdef ptrdiff_t j
    if count >= LANES:
        for j in range(LANES):
            room[j] = <real>source[j]
    else:
        for j in range(LANES):
            room[j] = <real>source[j] if j < count else 0
    return load(room)


cdef inline void fill_panel(
    real* panel, const real* rows, ptrdiff_t count, ptrdiff_t columns
) noexcept nogil:
    cdef ptrdiff_t i, j, width = round_up(columns, LANES)
    for j in range(columns):
        for i in range(count):
            panel[j * PANEL + i] = -2 * rows[i * width + j]
