# A program as another compiled module sees it, with the caller filling its input.

cdef struct Matrix:
    real* values
    real* gradient
    ptrdiff_t stride


cdef struct Handle:
    # All members of a team make the same calls, or one thread does with a `member` of NULL.
    # A call begins and ends with a barrier, so any member may write or read any row around it.
    void* program
    ptrdiff_t capacity
    Matrix input, output
    void (*forward)(void* program, Member* member, ptrdiff_t samples, bint training) noexcept nogil
    # After a forward pass in training: passes the output's gradient back, and takes a step against
    # it in any trainable weights. A finite `clip_norm` needs a program that can store gradients.
    void (*backward)(
        void* program, Member* member, ptrdiff_t samples, const Rule* rule, double clip_norm
    ) noexcept nogil
