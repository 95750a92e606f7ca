# The policy gradient, from Monte Carlo returns less a learned baseline.

@cython.final
cdef class Reinforce(Learner):
    """`actor` and `policy` are programs on the policy's weights, for one step and for training on
    a batch. `critic` and `baseline` are programs on the baseline's, for a whole batch and for
    training on a part of one."""

    cdef Network actor, policy, critic, baseline
    cdef ptrdiff_t batch_size, size
    cdef int64_t baseline_updates
    cdef double entropy
    cdef real* chances
    cdef double* observations
    cdef int64_t* taken
    cdef int64_t* ids
    cdef double* returns  # until `learn`, each step's own reward
    cdef double* tails  # the value, in units, that stands in for what followed the step
    cdef uint8_t* last  # whether the next step of the batch is of another episode

    def __init__(
        self, observer, settings, Network actor, Network policy, Network critic, Network baseline
    ):
        super().__init__(observer, settings)
        self.actor, self.policy, self.critic, self.baseline = actor, policy, critic, baseline
        self.batch_size, self.entropy = policy.handle.capacity, settings.entropy
        self.chances = self.reals(2 * actor.handle.output.stride)
        self.observations = self.doubles(self.batch_size * self.width)
        self.taken = <int64_t*>self.allocate(self.batch_size, sizeof(int64_t))
        self.ids = <int64_t*>self.allocate(self.batch_size, sizeof(int64_t))
        self.returns = self.doubles(self.batch_size)
        self.tails = self.doubles(self.batch_size)
        self.last = <uint8_t*>self.allocate(self.batch_size, 1)

    cdef double weigh(self, const real* scores, const double* observation) noexcept nogil:
        """Fill `chances` with the softmax of the allowed scores; return the log of its divisor."""
        cdef const uint8_t* allowed = self.observer.allowed(observation)
        cdef real* masked = self.chances + self.actor.handle.output.stride
        cdef ptrdiff_t a
        if not allowed:
            return softmax(self.chances, scores, self.actions, 1)
        for a in range(self.actions):
            masked[a] = scores[a] if allowed[a] else -INFINITY
        cdef double divisor = softmax(self.chances, masked, self.actions, 1)
        for a in range(self.actions):
            if not allowed[a]:
                self.chances[a] = 0
        return divisor

    cdef int64_t act(self) noexcept nogil:
        cdef int64_t a, action = DIVERGED
        cdef double u = self.uniform(0)
        self.weigh(self.outputs(self.actor), self.observation)
        for a in range(self.actions):
            if self.chances[a] > 0 and u >= 0:
                action, u = a, u - self.chances[a]
        self.taken[self.size] = action
        cdef double* kept = self.observations + self.size * self.width
        memcpy(kept, self.observation, self.width * sizeof(double))
        return action

    cdef void record(self, double reward, int event) noexcept nogil:
        cdef ptrdiff_t t = self.size
        self.size += 1
        self.returns[t], self.last[t] = reward, event != RUNNING or self.size == self.batch_size
        if self.last[t]:
            self.tails[t] = 0 if event == TERMINATED else self.outputs(self.critic)[0]
        if self.size == self.batch_size:
            self.learn()
            self.size = 0

    cdef void learn(self) noexcept nogil:
        cdef ptrdiff_t t
        cdef double ahead = 0, per_unit = self.per_unit(), rate = self.rate(self.steps - self.size)
        for t in reversed(range(self.size)):
            ahead = self.returns[t] * per_unit + self.discount * (
                self.tails[t] if self.last[t] else ahead
            )
            self.returns[t], self.ids[t] = ahead, t
        self.improve_policy(rate)
        self.fit_baseline(rate)

    cdef void improve_policy(self, double rate) noexcept nogil:
        cdef ptrdiff_t t, a, count = self.size
        cdef double* advantages = self.tails
        cdef double mean = 0, squares = 0, advantage, divisor, entropy
        cdef double bonus = self.entropy * rate / self.learning_rate
        cdef const real* z
        cdef real* g
        self.evaluate(self.critic, self.observations, self.ids, count)
        for t in range(count):
            advantages[t] = self.returns[t] - self.critic.output(t)[0]
            mean += advantages[t] / count
        for t in range(count):
            advantages[t] -= mean
            squares += advantages[t] * advantages[t] / count
        cdef double gain = 1 / sqrt(squares) if squares > 0 else 0

        self.evaluate(self.policy, self.observations, self.ids, count, True)
        for t in range(count):
            z, g = self.policy.output(t), self.policy.gradient(t)
            entropy = divisor = self.weigh(z, self.observations + t * self.width)
            advantage = gain * advantages[t]
            for a in range(self.actions):
                entropy -= self.chances[a] * z[a]
            for a in range(self.actions):
                g[a] = (
                    self.chances[a] * (advantage + bonus * (z[a] - divisor + entropy))
                    - advantage * (a == self.taken[t])
                ) / count
        self.policy.descend(count, rule_at(&self.optimizer, rate, self.updates))
        self.updates += 1

    cdef void fit_baseline(self, double rate) noexcept nogil:
        """One pass, in parts that each sample the whole batch evenly."""
        cdef ptrdiff_t p, s, count, parts = ceil_div(self.size, self.baseline.handle.capacity)
        for p in range(parts):
            count = ceil_div(self.size - p, parts)
            for s in range(count):
                self.ids[s] = p + s * parts
            self.evaluate(self.baseline, self.observations, self.ids, count, True)
            for s in range(count):
                self.baseline.gradient(s)[0] = (
                    self.baseline.output(s)[0] - self.returns[self.ids[s]]
                ) / count
            self.baseline.descend(count, rule_at(&self.optimizer, rate, self.baseline_updates))
            self.baseline_updates += 1
