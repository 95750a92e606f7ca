# How an environment's observations become a network's input.

cdef enum:
    MOST_DEVIATIONS = 10  # a feature that seldom moves must not swamp the rest when it does


@cython.final
cdef class Observer(Owner):
    """Standardises features by all that it has watched; discrete observations pass as they are.

    It reads rows of `stride` doubles: the features, any mask and the action, as `layout` says.
    `moments` is None for discrete observations. Otherwise it is the caller's (3, width) array of
    each feature's mean, inverse standard deviation (zero for a constant) and sum of squared
    deviations.
    """

    cdef ptrdiff_t width, stride, action_at
    cdef public int64_t seen
    cdef double* means
    cdef double* squares
    cdef double* gains

    def __init__(self, layout, moments):
        self.width, self.stride = layout.features, layout.size
        self.action_at = layout.size - layout.action
        self.means = <double*>self.hold(moments, sizeof(double), 3 * self.width)
        if self.means:
            self.gains, self.squares = self.means + self.width, self.means + 2 * self.width

    cdef void watch(self, const double* x) noexcept nogil:
        cdef ptrdiff_t j
        cdef double change
        if not self.means:
            return
        self.seen += 1
        for j in range(self.width):  # Welford's update
            change = x[j] - self.means[j]
            self.means[j] += change / self.seen
            self.squares[j] += change * (x[j] - self.means[j])
            self.gains[j] = sqrt(self.seen / self.squares[j]) if self.squares[j] > 0 else 0

    cdef void gather(
        self, const double* rows, const int64_t* ids, Span samples, Network network
    ) noexcept nogil:
        """Sample s of the network's input is to be the observation in rows[ids[s]]."""
        cdef ptrdiff_t s, j, width = self.width
        cdef double z, most = MOST_DEVIATIONS
        cdef const double* x
        cdef real* target
        for s in range(samples.start, samples.stop):
            x, target = rows + ids[s] * self.stride, network.input(s)
            if not self.means:
                for j in range(width):
                    target[j] = x[j]
                continue
            for j in range(width):
                z = (x[j] - self.means[j]) * self.gains[j]
                target[j] = min(max(z, -most), most)

    cdef inline const uint8_t* allowed(self, const double* row) noexcept nogil:
        """Which actions may be taken; NULL for all."""
        return <const uint8_t*>(row + self.width) if self.action_at > self.width else NULL
