# A program as another compiled module sees it: on one thread, with the caller filling its input.

cdef struct Matrix:
    real* values
    real* gradient
    ptrdiff_t stride


cdef struct Handle:
    void* program
    ptrdiff_t capacity
    Matrix input, output
    void (*forward)(void* program, ptrdiff_t samples, bint training) noexcept nogil
    # Takes a step against the output's gradient, after a forward pass in training.
    void (*descend)(void* program, ptrdiff_t samples, const Rule* rule) noexcept nogil
