# What a policy's outputs say about its actions. `fastml.reference.rl.distributions` is the twin.

cdef enum:
    DIVERGED = -1  # in place of an action
    LEAST_LOG_STD = -10
    MOST_LOG_STD = 2
    BOTH_SIDES = 2  # a number's bounds; 1 is only below, -1 only above, and 0 none

cdef double LOG_ROOT_TWO_PI = 0.9189385332046727


cdef class Distribution(Owner):
    """Over actions of `size` numbers. It has working memory, so each thread needs its own.

    `allowed` has a byte for each output, or is NULL. Both ways to choose fill `action`, and return
    its first number if that is a choice, 0 if it is real, or DIVERGED.
    """

    cdef ptrdiff_t size

    cdef int64_t best(
        self, const real* outputs, const uint8_t* allowed, double* action
    ) noexcept nogil:
        pass

    cdef int64_t sample(
        self, const real* outputs, const uint8_t* allowed, uint64_t key, double* action
    ) noexcept nogil:
        pass

    cdef double log_chance(
        self, const real* outputs, const uint8_t* allowed, const double* action
    ) noexcept nogil:
        pass

    cdef void gradient(
        self, const real* outputs, const double* action, double weight, double bonus, real* g
    ) noexcept nogil:
        """Of -(weight * log chance + bonus * entropy), straight after `log_chance`."""


@cython.final
cdef class Categorical(Distribution):
    """Independent choices. Choice p is by the softmax of the next `sizes[p]` outputs."""

    cdef const ptrdiff_t* starts
    cdef real* chances
    cdef real* masked
    cdef double* divisors  # the logarithm of each softmax's

    def __init__(self, sizes):
        self.size, self.starts = len(sizes), self.table(np.cumsum([0, *sizes]))
        self.chances, self.masked = self.reals(sum(sizes) + LANES), self.reals(sum(sizes) + LANES)
        self.divisors = self.doubles(self.size + CACHE_LINE)

    cdef void weigh(self, const real* scores, const uint8_t* allowed) noexcept nogil:
        cdef ptrdiff_t p, a, count = self.starts[self.size]
        if allowed:
            for a in range(count):
                self.masked[a] = scores[a] if allowed[a] else -INFINITY
            scores = self.masked
        for p in range(self.size):  # in order, since each writes whole vectors
            a = self.starts[p]
            self.divisors[p] = softmax(self.chances + a, scores + a, self.starts[p + 1] - a, 1)
        for a in range(count if allowed else 0):
            if not allowed[a]:
                self.chances[a] = 0

    cdef int64_t best(
        self, const real* outputs, const uint8_t* allowed, double* action
    ) noexcept nogil:
        cdef ptrdiff_t p, a
        for p in range(self.size):
            a = self.starts[p]
            action[p] = best_action(
                outputs + a, allowed + a if allowed else NULL, self.starts[p + 1] - a
            )
            if action[p] == DIVERGED:
                return DIVERGED
        return <int64_t>action[0]

    cdef int64_t sample(
        self, const real* outputs, const uint8_t* allowed, uint64_t key, double* action
    ) noexcept nogil:
        cdef ptrdiff_t p, a
        cdef double u
        self.weigh(outputs, allowed)
        for p in range(self.size):
            action[p], u = DIVERGED, uniform(key, p)
            for a in range(self.starts[p], self.starts[p + 1]):
                if self.chances[a] > 0 and u >= 0:
                    action[p], u = a - self.starts[p], u - self.chances[a]
            if action[p] == DIVERGED:
                return DIVERGED
        return <int64_t>action[0]

    cdef double log_chance(
        self, const real* outputs, const uint8_t* allowed, const double* action
    ) noexcept nogil:
        cdef ptrdiff_t p
        cdef double total = 0
        self.weigh(outputs, allowed)
        for p in range(self.size):
            total += outputs[self.starts[p] + <ptrdiff_t>action[p]] - self.divisors[p]
        return total

    cdef void gradient(
        self, const real* outputs, const double* action, double weight, double bonus, real* g
    ) noexcept nogil:
        cdef ptrdiff_t p, a
        cdef double mean  # of the scores: a score less this is its log chance plus the entropy
        for p in range(self.size):
            mean = 0
            for a in range(self.starts[p], self.starts[p + 1]):
                mean += self.chances[a] * outputs[a]
            for a in range(self.starts[p], self.starts[p + 1]):
                g[a] = self.chances[a] * (weight + bonus * (outputs[a] - mean))
            g[self.starts[p] + <ptrdiff_t>action[p]] -= weight


@cython.final
cdef class Gaussian(Distribution):
    """The outputs are `size` means, and then the logarithms of as many standard deviations."""

    cdef real* noise
    cdef double* gains  # the inverse deviations

    def __init__(self, size):
        self.size, self.noise = size, self.reals(size + CACHE_LINE)
        self.gains = self.doubles(size + CACHE_LINE)

    cdef int64_t best(
        self, const real* outputs, const uint8_t* allowed, double* action
    ) noexcept nogil:
        cdef ptrdiff_t j
        for j in range(self.size):
            action[j] = outputs[j]
        return checked(action, self.size)

    cdef int64_t sample(
        self, const real* outputs, const uint8_t* allowed, uint64_t key, double* action
    ) noexcept nogil:
        cdef ptrdiff_t j
        fill_normal(self.noise, self.size, key)
        for j in range(self.size):
            action[j] = outputs[j] + exp(log_std(outputs[self.size + j])) * self.noise[j]
        return checked(action, self.size)

    cdef double log_chance(
        self, const real* outputs, const uint8_t* allowed, const double* action
    ) noexcept nogil:
        cdef ptrdiff_t j
        cdef double z, total = 0
        for j in range(self.size):
            self.gains[j] = exp(-log_std(outputs[self.size + j]))
            z = (action[j] - outputs[j]) * self.gains[j]
            total -= z * z / 2 + log_std(outputs[self.size + j]) + LOG_ROOT_TWO_PI
        return total

    cdef void gradient(
        self, const real* outputs, const double* action, double weight, double bonus, real* g
    ) noexcept nogil:
        cdef ptrdiff_t j
        cdef double z
        for j in range(self.size):
            z = (action[j] - outputs[j]) * self.gains[j]
            g[j] = -weight * z * self.gains[j]
            g[self.size + j] = (weight * (1 - z * z) - bonus) * is_free(outputs[self.size + j])


@cython.final
cdef class SquashedGaussian(Distribution):
    """A `Gaussian` whose numbers are then bent into their bounds, as `sides` and `edges` say.

    Its gradient goes through the draw itself. `squash` and `pull_back` need no working memory.
    """

    cdef const int8_t* sides
    cdef const double* edges
    cdef real* noise

    def __init__(self, sides, edges):
        self.size, self.sides = len(sides), <int8_t*>self.hold(sides, 1, len(sides))
        self.edges = <double*>self.hold(edges, sizeof(double), self.size)
        self.noise = self.reals(self.size + 1)

    cdef int64_t best(
        self, const real* outputs, const uint8_t* allowed, double* action
    ) noexcept nogil:
        cdef ptrdiff_t j
        for j in range(self.size):
            action[j] = outputs[j]
            if self.sides[j] == BOTH_SIDES:
                action[j] = tanh(action[j])
            elif self.sides[j]:
                action[j] += self.sides[j] * self.push(j, action[j])
        return checked(action, self.size)

    cdef int64_t sample(
        self, const real* outputs, const uint8_t* allowed, uint64_t key, double* action
    ) noexcept nogil:
        cdef ptrdiff_t j
        fill_normal(self.noise, self.size, key)
        self.squash(outputs, self.noise, self.noise)
        for j in range(self.size):
            action[j] = self.noise[j]
        return checked(action, self.size)

    cdef inline double push(self, ptrdiff_t j, double u) noexcept nogil:
        """How far a number is moved away from its one bound: also minus the log of the slope."""
        cdef double beyond = self.sides[j] * (self.edges[j] - u)
        return max(beyond, 0) + log1p(exp(-fabs(beyond)))

    cdef double squash(self, const real* outputs, const real* noise, real* action) noexcept nogil:
        """Fill in the action that this noise gives, and return its log density.

        With e = exp(-2 |u|), the slope of tanh is 4 e / (1 + e)^2, whose logarithm needs no
        difference of nearly equal numbers. One logarithm serves the product of all the divisors.
        """
        cdef ptrdiff_t j
        cdef double u, e, spread, total = 0, divisors = 1
        for j in range(self.size):
            spread = log_std(outputs[self.size + j])
            u = outputs[j] + exp(spread) * noise[j]
            total -= noise[j] * noise[j] / 2 + spread + LOG_ROOT_TWO_PI
            if self.sides[j] == BOTH_SIDES:
                e = exp(-2 * fabs(u))
                total, divisors = total + 2 * (fabs(u) - M_LN2), divisors * (1 + e)
                u = copysign((1 - e) / (1 + e), u)
            elif self.sides[j]:
                e = self.push(j, u)
                total, u = total + e, u + self.sides[j] * e
            if divisors > 1e300:
                total, divisors = total + 2 * log(divisors), 1
            action[j] = u
        return total + 2 * log(divisors)

    cdef void pull_back(
        self, const real* outputs, const real* noise, const real* action, const real* by_action,
        double weight, real* g,
    ) noexcept nogil:
        """The gradient of weight * log density, plus a loss whose gradient is `by_action`."""
        cdef ptrdiff_t j
        cdef double by_mean, spread, offset, slope
        for j in range(self.size):
            by_mean, spread = by_action[j], outputs[self.size + j]
            offset = exp(log_std(spread)) * noise[j]
            if self.sides[j] == BOTH_SIDES:
                by_mean = by_mean * (1 - action[j] * action[j]) + 2 * weight * action[j]
            elif self.sides[j]:
                slope = exp(-self.push(j, outputs[j] + offset))
                by_mean = by_mean * slope - weight * self.sides[j] * (1 - slope)
            g[j], g[self.size + j] = by_mean, (by_mean * offset - weight) * is_free(spread)


cdef inline double log_std(double output) noexcept nogil:
    return LEAST_LOG_STD if output < LEAST_LOG_STD else min(output, MOST_LOG_STD)


cdef inline bint is_free(double output) noexcept nogil:
    return LEAST_LOG_STD < output < MOST_LOG_STD


cdef inline int64_t checked(const double* action, ptrdiff_t size) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(size):
        if not isfinite(action[j]):
            return DIVERGED
    return 0


cdef inline double uniform(uint64_t key, uint64_t counter) noexcept nogil:
    """In [0, 1)."""
    return <int64_t>(draw(key, counter) >> 11) / 9007199254740992.0


cdef inline void fill_normal(real* x, ptrdiff_t count, uint64_t key) noexcept nogil:
    """An odd count needs room for one more."""
    memset(x, 0, round_up(count, 2) * sizeof(real))
    add_normal(x, x, count, 1, key)


cdef inline int64_t best_action(
    const real* values, const uint8_t* allowed, ptrdiff_t actions
) noexcept nogil:
    """The first of the allowed actions with the greatest value."""
    cdef int64_t a, best = DIVERGED
    cdef real top = -INFINITY
    for a in range(actions):
        if values[a] > top and (not allowed or allowed[a]):
            best, top = a, values[a]
    return best if top < INFINITY else DIVERGED
