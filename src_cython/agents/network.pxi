# A program of the engine, as an agent uses it.

@cython.final
cdef class Network:
    cdef object program
    cdef Handle handle

    def __init__(self, program):
        self.program, self.handle = program, (<Handle*><uintptr_t>program.handle)[0]

    cdef inline real* output(self, ptrdiff_t sample) noexcept nogil:
        return self.handle.output.values + sample * self.handle.output.stride

    cdef inline real* gradient(self, ptrdiff_t sample) noexcept nogil:
        return self.handle.output.gradient + sample * self.handle.output.stride

    cdef inline void descend(self, ptrdiff_t samples, Rule rule) noexcept nogil:
        self.handle.descend(self.handle.program, samples, &rule)
