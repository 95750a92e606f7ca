# Data sets of sequences. The caller has checked that a batch's steps fit its tensors.

@cython.final
cdef class SequenceInputs(Inputs):
    """Sample i is the `lengths[i]` rows of `values` from `firsts[i]` on.

    Where `restarts[i]` is set, it begins a sequence and does not take over its slot's state.
    """

    cdef const char* data
    cdef const int64_t* firsts
    cdef const int64_t* lengths
    cdef const uint8_t* restarts
    cdef ptrdiff_t itemsize

    def __init__(self, values, firsts, lengths, restarts=None):
        self.samples, self.itemsize = len(lengths), values.itemsize
        self.data = <char*>self.hold(values, self.itemsize, 0)
        self.firsts = <int64_t*>self.hold(firsts, 8, self.samples)
        self.lengths = <int64_t*>self.hold(lengths, 8, self.samples)
        self.restarts = <uint8_t*>self.hold(restarts, 1, self.samples)

    cdef ptrdiff_t fitting(self, const Step* step, Tensor batch) noexcept nogil:
        cdef ptrdiff_t s, rows = 0
        for s in range(step.samples):
            rows += self.lengths[step.ids[s]]
            if rows > batch.steps.capacity:
                return s
        return step.samples

    cdef void gather(self, const Step* step, Tensor batch) noexcept nogil:
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s
        if step.rank == 0:
            batch.steps.arrange(step, self.firsts, self.lengths)
        synchronize(step)
        for s in range(mine.start, mine.stop):
            convert_sample(
                batch, s, self.data + self.firsts[step.ids[s]] * batch.width * self.itemsize,
                self.itemsize,
            )
            if self.restarts and self.restarts[step.ids[s]]:
                memset(step.state + s * step.state_size, 0, step.state_size * sizeof(real))
