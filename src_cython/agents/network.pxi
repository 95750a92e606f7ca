# A program of the engine, as an agent uses it. A `member` of NULL stands for one thread alone.

@cython.final
cdef class Network:
    """`rule` is the optimiser of its trainable weights."""

    cdef object program
    cdef Handle handle
    cdef Optimizer optimizer
    cdef double clip_norm
    cdef public int64_t updates

    def __init__(self, program, rule, clip_norm=None):
        self.program, self.handle = program, (<Handle*><uintptr_t>program.handle)[0]
        self.optimizer, self.clip_norm = optimizer_of(rule), clip_norm or INFINITY

    cdef inline real* input(self, ptrdiff_t sample) noexcept nogil:
        return self.handle.input.values + sample * self.handle.input.stride

    cdef inline real* input_gradient(self, ptrdiff_t sample) noexcept nogil:
        return self.handle.input.gradient + sample * self.handle.input.stride

    cdef inline real* output(self, ptrdiff_t sample) noexcept nogil:
        return self.handle.output.values + sample * self.handle.output.stride

    cdef inline real* gradient(self, ptrdiff_t sample) noexcept nogil:
        return self.handle.output.gradient + sample * self.handle.output.stride

    cdef inline void forward(self, Member* member, ptrdiff_t samples, bint training) noexcept nogil:
        self.handle.forward(self.handle.program, member, samples, training)

    cdef inline void backward(self, Member* member, ptrdiff_t samples, double rate) noexcept nogil:
        cdef Rule rule = rule_at(&self.optimizer, rate, self.updates)
        self.handle.backward(self.handle.program, member, samples, &rule, self.clip_norm)
        if leads(member):
            self.updates += 1


cdef inline bint leads(const Member* member) noexcept nogil:
    return not member or member.rank == 0


cdef inline Span share_of(const Member* member, ptrdiff_t count) noexcept nogil:
    return part(count, member.rank, member.threads) if member else Span(0, count)
