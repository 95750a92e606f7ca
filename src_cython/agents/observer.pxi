# How an environment's observations become a network's input.

cdef enum:
    MOST_DEVIATIONS = 10  # a feature that seldom moves must not swamp the rest when it does


@cython.final
cdef class Observer(Owner):
    """Standardises features by all that it has watched; discrete observations pass as they are.

    `moments` is None for the latter. Otherwise it is the caller's (3, width) float64 array of each
    feature's mean, inverse standard deviation (zero for a constant) and sum of squared deviations.
    `available` is None, or if an observation is a state's number, a row of booleans for each.
    """

    cdef ptrdiff_t width, actions
    cdef int64_t seen
    cdef bint frozen
    cdef double* means
    cdef double* squares
    cdef double* gains
    cdef const uint8_t* available

    def __init__(self, width, actions, moments, available):
        self.width, self.actions = width, actions
        self.means = <double*>self.hold(moments, sizeof(double), 3 * self.width)
        if self.means:
            self.gains, self.squares = self.means + self.width, self.means + 2 * self.width
        self.available = <uint8_t*>self.hold(available, 1, self.actions)

    cdef void watch(self, const double* x) noexcept nogil:
        cdef ptrdiff_t j
        cdef double change
        if self.frozen or not self.means:
            return
        self.seen += 1
        for j in range(self.width):  # Welford's update
            change = x[j] - self.means[j]
            self.means[j] += change / self.seen
            self.squares[j] += change * (x[j] - self.means[j])
            self.gains[j] = sqrt(self.seen / self.squares[j]) if self.squares[j] > 0 else 0

    cdef void gather(
        self, const double* rows, const int64_t* ids, ptrdiff_t count, Matrix batch
    ) noexcept nogil:
        cdef ptrdiff_t s, j, width = self.width
        cdef double z, most = MOST_DEVIATIONS
        cdef const double* x
        cdef real* target
        for s in range(count):
            x, target = rows + ids[s] * width, batch.values + s * batch.stride
            if not self.means:
                for j in range(width):
                    target[j] = x[j]
                continue
            for j in range(width):
                z = (x[j] - self.means[j]) * self.gains[j]
                target[j] = min(max(z, -most), most)

    cdef inline const uint8_t* allowed(self, const double* x) noexcept nogil:
        """Which actions may be taken at the observation x; NULL for all."""
        return self.available + <ptrdiff_t>x[0] * self.actions if self.available else NULL
