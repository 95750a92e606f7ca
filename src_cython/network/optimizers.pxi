# The update rules. fastml/reference/nn/optimizers.py states them as their papers do.

from libc.math cimport pow, sqrt

from simd cimport quick_sqrt, vsqrt


cdef enum:
    DESCENT, MOMENTUM, NESTEROV, ADAPTIVE, ADADELTA, ADAM

RULES = {
    "descent": DESCENT, "momentum": MOMENTUM, "nesterov": NESTEROV,
    "adaptive": ADAPTIVE, "adadelta": ADADELTA, "adam": ADAM,
}


cdef struct Optimizer:
    # The fields of `optimizers.UpdateRule`, which explains them.
    int kind
    double epsilon, first_decay, first_gain, second_decay, second_gain, weight_decay
    bint as_scikit_learn


cdef struct Rule:
    # One step, with all that depends only on its number folded in.
    int kind
    real rate, epsilon
    real first_decay, first_gain, second_decay, second_gain
    real shrink, l2  # decoupled and coupled weight decay


cdef Optimizer optimizer_of(rule):
    return Optimizer(
        RULES[rule.kind], rule.epsilon, rule.first_decay, rule.first_gain, rule.second_decay,
        rule.second_gain, rule.weight_decay, rule.as_scikit_learn,
    )


cdef inline double power(double decay, int64_t steps) noexcept nogil:
    """Or 0, once that is lost beside 1: a step of a small network would feel the call."""
    return pow(decay, steps) if steps * (1 - decay) < 40 else 0


cdef inline Rule rule_at(const Optimizer* o, double rate, int64_t steps) noexcept nogil:
    """For the step that follows so many, counted from when the moments were zero."""
    cdef double root
    cdef Rule rule = Rule(
        o.kind, rate, o.epsilon, o.first_decay, o.first_gain, o.second_decay, o.second_gain,
        1 - rate * o.weight_decay, 0,
    )
    if o.kind == ADAM:  # with both bias corrections here, a weight needs one root and one division
        root = sqrt(1 - power(o.second_decay, steps + 1))
        rule.rate = rate * root / (1 - power(o.first_decay, steps + 1))
        rule.epsilon = o.epsilon if o.as_scikit_learn else o.epsilon * root
    elif o.as_scikit_learn:
        rule.rate, rule.first_gain = 1, rate
    return rule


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
