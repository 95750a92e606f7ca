# The update rules. fastml/reference/nn/optimizers.py states them as their papers do; here, whatever
# depends only on the step's number (schedule, bias correction) is already folded into the Rule.

cdef enum:
    DESCENT, MOMENTUM, NESTEROV, ADAPTIVE, ADADELTA, ADAM

RULES = {
    "descent": DESCENT, "momentum": MOMENTUM, "nesterov": NESTEROV,
    "adaptive": ADAPTIVE, "adadelta": ADADELTA, "adam": ADAM,
}


cdef void update(
    const Rule* rule, real* weights, real* first, real* second, const real* gradient,
    ptrdiff_t count,
) noexcept nogil:
    cdef vec rate = splat(rule.rate), shrink = splat(rule.shrink), l2 = splat(rule.l2)
    cdef vec epsilon = splat(rule.epsilon)
    cdef vec keep1 = splat(rule.first_decay), take1 = splat(rule.first_gain)
    cdef vec keep2 = splat(rule.second_decay), take2 = splat(rule.second_gain)
    cdef vec w, g, m, v, move
    cdef int kind = rule.kind
    cdef ptrdiff_t j
    for j from 0 <= j < count by LANES:
        w = load(weights + j)
        g = vfma(l2, w, load(gradient + j))
        if kind == DESCENT:
            move = take1 * g
        elif kind == MOMENTUM or kind == NESTEROV:
            m = vfma(keep1, load(first + j), take1 * g)
            store(first + j, m)
            move = m if kind == MOMENTUM else vfma(keep1, m, take1 * g)
        else:
            v = vfma(keep2, load(second + j), take2 * g * g)
            store(second + j, v)
            if kind == ADAM:
                m = vfma(keep1, load(first + j), take1 * g)
                store(first + j, m)
                move = m / (quick_sqrt(v) + epsilon)
            elif kind == ADADELTA:
                m = load(first + j)
                move = g * vsqrt((m + epsilon) / (v + epsilon))
                store(first + j, vfma(keep2, m, take2 * move * move))
            else:  # Adagrad, and RMSprop, which differs only in forgetting
                move = g / (quick_sqrt(v) + epsilon)
        store(weights + j, vfma(-rate, move, shrink * w))
