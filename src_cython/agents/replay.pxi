# Experience that is learned from many times.

@cython.final
cdef class Replay(Owner):
    """The latest transitions, in a ring over the caller's arrays, of which `size` rows are filled.

    Transition i began at the row before[i], which has its action, has collected the discounted
    rewards[i], and has got to after[i], whose value counts by factors[i]. The newest `growing` of
    them still take in each further step, so every transition is valid at all times.
    """

    cdef ptrdiff_t capacity, stride, growing
    cdef readonly ptrdiff_t size, newest
    cdef double* before
    cdef double* after
    cdef double* rewards
    cdef double* factors
    cdef double* pending  # the row of the step that is being taken

    def __init__(self, before, after, rewards, factors, size):
        self.capacity, self.stride = before.shape
        self.size, self.newest = size, size - 1
        self.before = <double*>self.hold(before, sizeof(double), before.size)
        self.after = <double*>self.hold(after, sizeof(double), before.size)
        self.rewards = <double*>self.hold(rewards, sizeof(double), self.capacity)
        self.factors = <double*>self.hold(factors, sizeof(double), self.capacity)
        self.pending = self.doubles(self.stride)

    cdef inline void begin_step(self, const double* row) noexcept nogil:
        memcpy(self.pending, row, self.stride * sizeof(double))

    cdef void end_step(
        self, const double* reached, double reward, double discount, ptrdiff_t most
    ) noexcept nogil:
        """Add its transition, and extend at most `most` by it, itself included."""
        cdef ptrdiff_t _, i = (self.newest + 1) % self.capacity
        self.newest, self.size = i, max(self.size, i + 1)
        self.growing = min(self.growing + 1, most, self.capacity)
        memcpy(self.before + i * self.stride, self.pending, self.stride * sizeof(double))
        self.rewards[i], self.factors[i] = 0, 1
        for _ in range(self.growing):
            self.rewards[i] += self.factors[i] * reward
            self.factors[i] *= discount
            memcpy(self.after + i * self.stride, reached, self.stride * sizeof(double))
            i = (i or self.capacity) - 1

    cdef void choose(self, uint64_t key, int64_t* ids, Span samples) noexcept nogil:
        """A batch, by the draws from 3 on: the action has the first ones of a step's stream."""
        cdef ptrdiff_t s, i
        for s in range(samples.start, samples.stop):
            i = ids[s] = <int64_t>(uniform(key, 3 + s) * self.size)
            prefetch(self.after + i * self.stride)
            prefetch(self.before + i * self.stride)
            prefetch(self.before + (i + 1) * self.stride - 1)
            prefetch(self.rewards + i)
            prefetch(self.factors + i)
