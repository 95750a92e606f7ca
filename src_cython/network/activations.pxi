# Elementwise activations on runs of whole vectors. Most slopes are a function of the output, so
# that the backward pass needs no copy of the input.

from libc.math cimport log, logf

from simd cimport at_least, if_greater, lane_max, lane_sum, vexp, vnormal, vsigmoid, vtanh


cdef enum:
    IDENTITY, RELU, SIGMOID, TANH, STEP
    GELU, SILU  # these two's slopes are a function of the input

ACTIVATIONS = {
    None: IDENTITY, "identity": IDENTITY, "relu": RELU, "sigmoid": SIGMOID, "tanh": TANH,
    "step": STEP, "gelu": GELU, "silu": SILU,
}


cdef inline void activate(int kind, real* x, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    cdef vec slope, zero = splat(0)
    if kind == RELU:
        for j from 0 <= j < count by LANES:
            store(x + j, at_least(load(x + j), zero))
    elif kind == SIGMOID:
        for j from 0 <= j < count by LANES:
            store(x + j, vsigmoid(load(x + j)))
    elif kind == TANH:
        for j from 0 <= j < count by LANES:
            store(x + j, vtanh(load(x + j)))
    elif kind == STEP:
        for j from 0 <= j < count by LANES:
            store(x + j, if_greater(load(x + j), zero, splat(1), zero))
    elif kind >= GELU:
        for j from 0 <= j < count by LANES:
            store(x + j, gated(kind, load(x + j), &slope))


cdef inline void apply_slope(int kind, real* g, const real* y, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j
    cdef vec slope, zero = splat(0), one = splat(1)
    if kind == RELU:
        for j from 0 <= j < count by LANES:
            store(g + j, if_greater(load(y + j), zero, load(g + j), zero))
    elif kind == SIGMOID:
        for j from 0 <= j < count by LANES:
            store(g + j, load(g + j) * load(y + j) * (one - load(y + j)))
    elif kind == TANH:
        for j from 0 <= j < count by LANES:
            store(g + j, load(g + j) * (one - load(y + j) * load(y + j)))
    elif kind == STEP:
        for j from 0 <= j < count by LANES:
            store(g + j, zero)
    elif kind >= GELU:
        for j from 0 <= j < count by LANES:
            gated(kind, load(y + j), &slope)
            store(g + j, load(g + j) * slope)


cdef inline vec gated(int kind, vec x, vec* slope) noexcept nogil:
    """GELU or SiLU, and its slope."""
    cdef vec density, gate
    if kind == GELU:
        gate = vnormal(x, &density)
    else:
        gate = vsigmoid(x)
        density = gate * (splat(1) - gate)
    slope[0] = vfma(x, density, gate)
    return x * gate


cdef inline void activate_with_slopes(
    int kind, real* x, real* slopes, ptrdiff_t count
) noexcept nogil:
    cdef ptrdiff_t j
    cdef vec slope
    for j from 0 <= j < count by LANES:
        store(x + j, gated(kind, load(x + j), &slope))
        store(slopes + j, slope)


cdef inline double softmax(real* p, const real* z, ptrdiff_t count, real gain) noexcept nogil:
    """p = gain * softmax(z), with zeros in the padding. Returns log(sum(exp(z)))."""
    cdef ptrdiff_t j
    cdef vec e, total = splat(0), tops = splat(z[0])
    for j from 0 <= j < count by LANES:
        tops = at_least(tops, if_greater(splat(count - j), load(LANE_NUMBERS), load(z + j), tops))
    cdef real top = lane_max(tops)
    for j from 0 <= j < count by LANES:
        e = keep_first(vexp(load(z + j) - splat(top)), count - j)
        store(p + j, e)
        total += e
    cdef real norm = lane_sum(total)
    for j from 0 <= j < count by LANES:
        store(p + j, load(p + j) * splat(gain / norm))
    return top + (logf(<float>norm) if sizeof(real) == 4 else log(norm))


cdef real LANE_NUMBERS[16]
LANE_NUMBERS[:] = list(range(16))


cdef inline vec keep_first(vec x, ptrdiff_t count) noexcept nogil:
    return if_greater(splat(count), load(LANE_NUMBERS), x, splat(0))
