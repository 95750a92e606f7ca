# Evolution strategies: a gradient from the ranks of perturbed policies' returns.

@cython.final
cdef class Evolution(Learner):
    """Tries one perturbation of origin + shift an episode, in pairs of opposite sign.

    `actor` is a program on `weights`, in which element j lies at places[j]. `vectors` are the
    origin, the shift and Adam's two moments: compact, with room for whole SIMD vectors.
    """

    cdef Network actor
    cdef Categorical distribution
    cdef Optimizer optimizer
    cdef public int64_t updates
    cdef real* weights
    cdef real* origin
    cdef real* shift
    cdef real* noise
    cdef real* gradient
    cdef real* first
    cdef real* second
    cdef const ptrdiff_t* places
    cdef double* returns
    cdef ptrdiff_t size, stride, population, member
    cdef int64_t began  # the step at which this generation did
    cdef double sigma, factor

    def __init__(
        self, observer, settings, Categorical distribution, Network actor, weights, places, vectors
    ):
        super().__init__(observer, settings)
        self.actor, self.population, self.sigma = actor, settings.population, settings.sigma
        self.distribution, self.optimizer = distribution, optimizer_of(settings.rule)
        self.optimizer.weight_decay = settings.weight_decay
        self.size, self.places = len(places), self.table(places)
        self.stride = round_up(self.size, LANES)
        self.weights = <real*>self.hold(weights, sizeof(real), self.size)
        self.origin = <real*>self.hold(vectors[0], sizeof(real), self.stride)
        self.shift = <real*>self.hold(vectors[1], sizeof(real), self.stride)
        self.first = <real*>self.hold(vectors[2], sizeof(real), self.stride)
        self.second = <real*>self.hold(vectors[3], sizeof(real), self.stride)
        self.noise = self.reals(self.population // 2 * self.stride)
        self.gradient = self.reals(self.stride)
        self.returns, self.began = self.doubles(self.population), self.steps
        self.perturb()

    cdef void perturb(self) noexcept nogil:
        cdef real* noise = self.noise + self.member // 2 * self.stride
        self.repeats = self.member % 2
        if not self.repeats:
            fill_normal(noise, self.size, self.stream())
        cdef real sigma = -self.sigma if self.repeats else self.sigma
        cdef ptrdiff_t j
        for j in range(self.size):
            self.weights[self.places[j]] = self.origin[j] + self.shift[j] + sigma * noise[j]
        self.returns[self.member], self.factor = 0, 1

    cdef int64_t act(self) noexcept nogil:
        return self.distribution.best(self.outputs(self.actor), self.allowed(), self.action())

    cdef void record(self, double reward, int event) noexcept nogil:
        self.returns[self.member] += self.factor * reward
        self.factor *= self.discount
        if event != RUNNING:
            self.member = (self.member + 1) % self.population
            if self.member == 0:
                self.learn()
            self.perturb()

    cdef void learn(self) noexcept nogil:
        cdef ptrdiff_t pair, j
        cdef real* noise
        cdef vec lead
        memset(self.gradient, 0, self.stride * sizeof(real))
        for pair in range(self.population // 2):
            noise = self.noise + pair * self.stride
            lead = splat((self.rank(2 * pair + 1) - self.rank(2 * pair)) / self.population)
            for j from 0 <= j < self.size by LANES:
                store(self.gradient + j, vfma(lead, load(noise + j), load(self.gradient + j)))
        cdef Rule rule = rule_at(&self.optimizer, self.rate(self.began), self.updates)
        self.updates += 1
        update(&rule, self.shift, self.first, self.second, self.gradient, self.size)
        self.began = self.steps

    cdef double rank(self, ptrdiff_t member) noexcept nogil:
        """The share of the population that did worse, less the share that did better."""
        cdef ptrdiff_t k, lead = 0
        for k in range(self.population):
            lead += self.returns[k] < self.returns[member]
            lead -= self.returns[k] > self.returns[member]
        return lead / <double>self.population
