from libc.stddef cimport ptrdiff_t

from buffers cimport address


cdef extern from "simd.h" nogil:
    # The C compiler sees the true types. Cython only has to know that arithmetic works on them.
    ctypedef double real
    ctypedef double vec

    const ptrdiff_t LANES

    vec load(const real* source)
    void store(real* target, vec value)
    vec splat(real value)
    void prefetch(const void* line)
    vec if_greater(vec a, vec b, vec then, vec otherwise)
    vec if_equal(vec a, vec b, vec then, vec otherwise)
    vec at_least(vec x, vec low)
    vec at_most(vec x, vec high)
    vec vfma(vec a, vec b, vec c)
    vec vsqrt(vec x)
    vec quick_sqrt(vec x)
    vec vexp(vec x)
    vec vsigmoid(vec x)
    vec vtanh(vec x)
    vec vnormal(vec x, vec* density)
    real lane_sum(vec x)
    real lane_max(vec x)
    void transpose4(real* target, ptrdiff_t target_stride, const real* source, ptrdiff_t stride)


cdef inline real* reals(array, ptrdiff_t count) except? NULL:
    return <real*>address(array, sizeof(real), count)


cdef inline ptrdiff_t ceil_div(ptrdiff_t count, ptrdiff_t unit) noexcept nogil:
    return (count + unit - 1) // unit


cdef inline ptrdiff_t round_up(ptrdiff_t count, ptrdiff_t unit) noexcept nogil:
    return ceil_div(count, unit) * unit


cdef inline real dot(const real* a, const real* b, ptrdiff_t count) noexcept nogil:
    """Long rows take four chains, so that a sum need not await the last."""
    cdef ptrdiff_t j = 0
    cdef vec first = splat(0), second = first, third = first, fourth = first
    cdef real rest = 0
    while j + 4 * LANES <= count:
        first = vfma(load(a + j), load(b + j), first)
        second = vfma(load(a + j + LANES), load(b + j + LANES), second)
        third = vfma(load(a + j + 2 * LANES), load(b + j + 2 * LANES), third)
        fourth = vfma(load(a + j + 3 * LANES), load(b + j + 3 * LANES), fourth)
        j += 4 * LANES
    while j + LANES <= count:
        first = vfma(load(a + j), load(b + j), first)
        j += LANES
    for j in range(j, count):
        rest += a[j] * b[j]
    return lane_sum((first + second) + (third + fourth)) + rest


cdef inline real largest_magnitude(const real* x, ptrdiff_t count) noexcept nogil:
    """Of whole vectors."""
    cdef ptrdiff_t j
    cdef vec most = splat(0)
    for j from 0 <= j < count by LANES:
        most = at_least(at_least(load(x + j), -load(x + j)), most)
    return lane_max(most)


cdef inline void copy_vectors(real* target, const real* source, ptrdiff_t count) noexcept nogil:
    """Like `add_vectors`, it goes on past `count` to the end of the last vector."""
    cdef ptrdiff_t j
    for j from 0 <= j < count by LANES:
        store(target + j, load(source + j))


cdef inline void add_vectors(real* target, const real* source, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    for j from 0 <= j < count by LANES:
        store(target + j, load(target + j) + load(source + j))
