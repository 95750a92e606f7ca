# Cholesky factors, and the triangular systems that they leave.

cdef extern from "cholesky.h" nogil:
    const ptrdiff_t FACTOR_ROWS, SOLVED_TOGETHER
    bint factorise_panels(real* u, ptrdiff_t size, Member* member)
    void substitute(const real*, ptrdiff_t size, real* x, ptrdiff_t x_row, int count, bint forward)

factor_rows = FACTOR_ROWS
solved_together = SOLVED_TOGETHER


@cython.final
cdef class Cholesky:
    """A task that makes `lower`, the factor of gain * matrix with another `diagonal`.

    It reads the lower triangle of `matrix`, whose rows may be apart. A panel of U = lower' lies in
    the rows of `lower` that it will become.
    """

    cdef const real* matrix
    cdef const real* diagonal
    cdef real* u
    cdef real* spare  # a panel for each rank
    cdef ptrdiff_t size, stride
    cdef real gain
    cdef list owners
    cdef readonly bint definite
    cdef readonly object lower

    def __init__(self, matrix, gain, diagonal, ptrdiff_t threads):
        cdef ptrdiff_t size = len(matrix)
        self.size, self.gain, self.stride = size, gain, matrix.strides[0] // matrix.itemsize
        self.matrix, self.diagonal = reals(matrix[0], size), reals(diagonal, size)
        self.owners = [matrix, diagonal]
        self.spare = scratch(self.owners, threads * PANEL * size)
        room = aligned_empty(round_up(size, PANEL) * size)
        self.u, self.lower = reals(room, 0), room[: size * size].reshape(size, size)

    @property
    def function(self):
        return <uintptr_t>&factorise

    cdef void to_panel(self, ptrdiff_t first) noexcept nogil:
        cdef ptrdiff_t i, width = min(PANEL, self.size - first), rows = first + width
        cdef real* u = self.u + first * self.size
        cdef real gain = self.gain
        if width < PANEL:
            memset(u, 0, rows * PANEL * sizeof(real))
        transpose(u, PANEL, self.matrix + first * self.stride, self.stride, width, rows)
        for i in range(rows * PANEL):
            u[i] *= gain
        for i in range(width):
            u[(first + i) * PANEL + i] = self.diagonal[first + i]

    cdef void to_rows(self, ptrdiff_t first, real* spare) noexcept nogil:
        cdef ptrdiff_t i, size = self.size, width = min(PANEL, size - first)
        memcpy(spare, self.u + first * size, (first + width) * PANEL * sizeof(real))
        transpose(self.u + first * size, size, spare, PANEL, first + width, width)
        for i in range(first, first + width):
            memset(self.u + i * size + i + 1, 0, (size - i - 1) * sizeof(real))


cdef void factorise(void* context, Member* member) noexcept nogil:
    cdef ptrdiff_t first, size = (<Cholesky>context).size, step = member.threads * PANEL
    cdef real* spare = (<Cholesky>context).spare + member.rank * PANEL * size
    for first from member.rank * PANEL <= first < size by step:
        (<Cholesky>context).to_panel(first)
    if not factorise_panels((<Cholesky>context).u, size, member):
        return
    for first from member.rank * PANEL <= first < size by step:
        (<Cholesky>context).to_rows(first, spare)
    if member.rank == 0:
        (<Cholesky>context).definite = True


cdef struct System:
    const real* lower
    ptrdiff_t first, count


@cython.final
cdef class Substitution:
    """A loop that solves, in place, for the leading items of `rows`.

    Each piece is one of `systems`: a lower factor, and a slice of at most `solved_together` rows.
    """

    cdef System* systems
    cdef real* rows
    cdef ptrdiff_t size, stride
    cdef bint forward
    cdef list owners

    def __init__(self, list systems, rows, forward):
        self.size, self.stride, self.forward = len(systems[0][0]), rows.shape[1], forward
        self.rows, self.owners = reals(rows, len(rows) * self.size), [systems, rows]
        self.systems = <System*>records(self.owners, len(systems) * sizeof(System))
        for k, (lower, part) in enumerate(systems):
            if not 0 <= part.start < part.stop <= min(len(rows), part.start + SOLVED_TOGETHER):
                raise ValueError(f"{part} is no group of {len(rows)} right-hand sides.")
            self.systems[k].lower = reals(lower, self.size * self.size)
            self.systems[k].first, self.systems[k].count = part.start, part.stop - part.start

    @property
    def function(self):
        return <uintptr_t>&solve_system

    cdef void solve(self, System system) noexcept nogil:
        cdef real* rows = self.rows + system.first * self.stride
        substitute(system.lower, self.size, rows, self.stride, system.count, self.forward)


cdef void solve_system(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    (<Substitution>context).solve((<Substitution>context).systems[piece])
