# The policy gradient, from Monte Carlo returns less a learned baseline.

@cython.final
cdef class Reinforce(Learner):
    """`actor` and `policy` are programs on the policy's weights, for one step and for training on
    a batch. `critic` and `baseline` are programs on the baseline's, for a whole batch and for
    training on a part of one."""

    cdef Network actor, policy, critic, baseline
    cdef Categorical distribution
    cdef ptrdiff_t batch_size, size
    cdef double entropy
    cdef double* rows
    cdef int64_t* ids
    cdef double* returns  # until `learn`, each step's own reward
    cdef double* tails  # the value, in units, that stands in for what followed the step
    cdef uint8_t* last  # whether the next step of the batch is of another episode

    def __init__(
        self, Observer observer, settings, Categorical distribution, Network actor, Network policy,
        Network critic, Network baseline,
    ):
        super().__init__(observer, settings)
        self.actor, self.policy, self.critic, self.baseline = actor, policy, critic, baseline
        self.batch_size, self.entropy = policy.handle.capacity, settings.entropy
        self.distribution, self.rows = distribution, self.doubles(self.batch_size * observer.stride)
        self.ids = <int64_t*>self.allocate(self.batch_size, sizeof(int64_t))
        self.returns = self.doubles(self.batch_size)
        self.tails = self.doubles(self.batch_size)
        self.last = <uint8_t*>self.allocate(self.batch_size, 1)

    cdef int64_t act(self) noexcept nogil:
        cdef ptrdiff_t stride = self.observer.stride
        cdef int64_t action = self.distribution.sample(
            self.outputs(self.actor), self.allowed(), self.stream(), self.action()
        )
        memcpy(self.rows + self.size * stride, self.row, stride * sizeof(double))
        return action

    cdef void convert(self, double factor) noexcept nogil:
        cdef ptrdiff_t t
        self.baseline.scale_output(factor)
        for t in range(self.size):
            self.tails[t] *= factor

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
        cdef ptrdiff_t t, count = self.size
        cdef double* advantages = self.tails
        cdef double mean = 0, squares = 0
        cdef double bonus = self.entropy * rate / self.learning_rate
        cdef const double* row
        cdef const double* action
        self.evaluate(self.critic, self.rows, self.ids, count)
        for t in range(count):
            advantages[t] = self.returns[t] - self.critic.output(t)[0]
            mean += advantages[t] / count
        for t in range(count):
            advantages[t] -= mean
            squares += advantages[t] * advantages[t] / count
        cdef double gain = 1 / sqrt(squares) if squares > 0 else 0

        self.evaluate(self.policy, self.rows, self.ids, count, True)
        for t in range(count):
            row = self.rows + t * self.observer.stride
            action = row + self.observer.action_at
            self.distribution.weigh(self.policy.output(t), self.observer.allowed(row))
            self.distribution.gradient(
                self.policy.output(t), action, gain * advantages[t] / count, bonus / count,
                self.policy.gradient(t),
            )
        self.policy.backward(NULL, count, rate)

    cdef void fit_baseline(self, double rate) noexcept nogil:
        """One pass, in parts that each sample the whole batch evenly."""
        cdef ptrdiff_t p, s, count, parts = ceil_div(self.size, self.baseline.handle.capacity)
        for p in range(parts):
            count = ceil_div(self.size - p, parts)
            for s in range(count):
                self.ids[s] = p + s * parts
            self.evaluate(self.baseline, self.rows, self.ids, count, True)
            for s in range(count):
                self.baseline.gradient(s)[0] = (
                    self.baseline.output(s)[0] - self.returns[self.ids[s]]
                ) / count
            self.baseline.backward(NULL, count, rate)
