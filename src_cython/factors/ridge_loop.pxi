# Shares the rows of a matrix among threads.

@cython.final
cdef class RidgeLoop:
    """A loop whose piece i is `order[cuts[i]:cuts[i + 1]]`, with a solver for each rank.

    The caller keeps the arrays alive.
    """

    cdef list solvers
    cdef void** by_rank
    cdef const int64_t* order
    cdef const int64_t* cuts

    def __init__(self, list solvers, order, cuts):
        self.solvers = solvers
        self.order = <int64_t*>address(order, 8, cuts[len(cuts) - 1])
        self.cuts = <int64_t*>address(cuts, 8, 1)
        self.by_rank = <void**>malloc(len(solvers) * sizeof(void*))
        if not self.by_rank:
            raise MemoryError
        for rank, solver in enumerate(solvers):
            self.by_rank[rank] = <void*><Ridges?>solver

    def __dealloc__(self):
        free(self.by_rank)

    @property
    def function(self):
        return <uintptr_t>&solve_piece

    def pose(self, problem):
        """Set what changes from one sweep to the next."""
        cdef const real* features = reals(problem.features, problem.features.size)
        cdef const real* offsets = reals(problem.offsets, len(problem.features))
        cdef real alpha = problem.alpha, constant = problem.constant
        cdef Ridges solver
        for solver in self.solvers:
            solver.features, solver.offsets = features, offsets
            solver.alpha, solver.constant = alpha, constant


cdef void solve_piece(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef const int64_t* cut = (<RidgeLoop>context).cuts + piece
    cdef const int64_t* rows = (<RidgeLoop>context).order + cut[0]
    (<Ridges>(<RidgeLoop>context).by_rank[rank]).solve(rows, cut[1] - cut[0])
