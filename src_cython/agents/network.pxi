# A program of the engine, as an agent uses it. A `member` of NULL stands for one thread alone.

@cython.final
cdef class Network(Owner):
    """`rule` is the optimiser of its trainable weights, and `last_layer` the end of those."""

    cdef object program
    cdef Handle handle
    cdef Optimizer optimizer
    cdef double clip_norm
    cdef real* last_layer
    cdef ptrdiff_t last_size
    cdef public int64_t updates

    def __init__(self, program, last_layer, rule, clip_norm):
        self.last_size = len(last_layer)
        self.last_layer = <real*>self.hold(last_layer, sizeof(real), self.last_size)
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

    cdef void scale_output(self, real factor) noexcept nogil:
        cdef ptrdiff_t j
        for j in range(self.last_size):
            self.last_layer[j] *= factor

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
