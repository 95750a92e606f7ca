# Evolution strategies: a gradient from the ranks of perturbed policies' returns.

@cython.final
cdef class Evolution(Learner):
    """Tries one perturbation of `centre` an episode, in pairs of opposite sign and equal luck.

    `actor` is a program on `weights`, in which element j of `centre` lies at places[j]. Like
    `centre`, the rows of `noise` have room for whole vectors.
    """

    cdef Program actor
    cdef real* weights
    cdef real* centre
    cdef real* noise
    cdef real* gradient
    cdef real* first
    cdef real* second
    cdef const ptrdiff_t* places
    cdef double* returns
    cdef ptrdiff_t size, stride, population, member
    cdef int64_t began  # the step at which this generation did
    cdef double sigma, factor

    def __init__(self, observer, settings, Program actor, weights, places, centre):
        super().__init__(observer, settings)
        self.actor, self.population, self.sigma = actor, settings.population, settings.sigma
        self.size, self.places = len(places), self.table(places)
        self.stride = round_up(self.size, LANES)
        self.weights = <real*>self.hold(weights, sizeof(real), self.size)
        self.centre = <real*>self.hold(centre, sizeof(real), self.stride)
        self.noise = self.reals(self.population // 2 * self.stride)
        self.gradient = self.reals(self.stride)
        self.first, self.second = self.reals(self.stride), self.reals(self.stride)
        self.returns = self.doubles(self.population)
        self.perturb()

    cdef void perturb(self) noexcept nogil:
        cdef real* noise = self.noise + self.member // 2 * self.stride
        cdef real sigma = -self.sigma if self.member % 2 else self.sigma
        cdef ptrdiff_t j
        self.repeats = self.member % 2
        if not self.repeats:
            memset(noise, 0, self.stride * sizeof(real))
            add_normal(noise, noise, self.size, 1, draw(self.key, self.steps))
        for j in range(self.size):
            self.weights[self.places[j]] = self.centre[j] + sigma * noise[j]
        self.returns[self.member], self.factor = 0, 1

    cdef int64_t act(self) noexcept nogil:
        return best_action(
            self.outputs(self.actor), self.observer.allowed(self.observation), self.actions
        )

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
        self.updates += 1
        cdef Rule rule = adam(self.rate(self.began), self.updates)
        update(&rule, self.centre, self.first, self.second, self.gradient, self.size)
        self.began = self.steps

    cdef double rank(self, ptrdiff_t member) noexcept nogil:
        """The share of the population that did worse, less the share that did better."""
        cdef ptrdiff_t k, lead = 0
        for k in range(self.population):
            lead += self.returns[k] < self.returns[member]
            lead -= self.returns[k] > self.returns[member]
        return lead / <double>self.population
