# Deep Q-learning from replayed experience.

@cython.final
cdef class DeepQ(Learner):
    """`online` and `trainer` are programs on `weights`, and `target` is one on `lagging`."""

    cdef Network online, trainer, target
    cdef Replay replay
    cdef const real* weights
    cdef real* lagging
    cdef int64_t* ids
    cdef ptrdiff_t actions, size, batch_size, lookahead
    cdef int64_t warmup_steps, train_every, target_every
    cdef double epsilon, exploration_steps
    cdef int64_t last, run  # the last action, and how many times in a row it was taken at random
    cdef bint doubled, persistent

    def __init__(
        self, observer, settings, Replay replay, Network online, Network trainer, Network target,
        weights, lagging,
    ):
        super().__init__(observer, settings)
        self.online, self.trainer, self.target, self.size = online, trainer, target, len(weights)
        self.weights = <real*>self.hold(weights, sizeof(real), self.size)
        self.lagging = <real*>self.hold(lagging, sizeof(real), self.size)
        self.replay, self.actions = replay, settings.actions
        self.batch_size, self.lookahead = trainer.handle.capacity, settings.lookahead
        self.ids = <int64_t*>self.allocate(self.batch_size, sizeof(int64_t))
        self.warmup_steps, self.train_every = settings.warmup_steps, settings.train_every
        self.target_every, self.doubled = settings.target_every, settings.double
        self.persistent = settings.persistent
        self.epsilon, self.exploration_steps = settings.epsilon, settings.exploration_steps

    cdef int64_t act(self) noexcept nogil:
        cdef const real* q = self.outputs(self.online)
        cdef const uint8_t* allowed = self.allowed()
        cdef int64_t best = best_action(q, allowed, self.actions)
        if best == DIVERGED:
            return best
        cdef double left = max(1 - self.steps / self.exploration_steps, 0)
        cdef bint explores = uniform(self.stream(), 0) < self.epsilon + (1 - self.epsilon) * left
        if not explores:
            self.last, self.run = self.any_action(q, allowed, q[best]), 0
        elif self.persists(allowed):
            self.run += 1
        else:
            self.last, self.run = self.any_action(q, allowed, -INFINITY), 1
        if explores or not self.unit:  # what follows a random action is not the policy's doing
            self.replay.growing = 0
        self.action()[0] = self.last
        self.replay.begin_step(self.row)
        return self.last

    cdef bint persists(self, const uint8_t* allowed) noexcept nogil:
        """Whether to repeat a random action: a run reaches the length n with chance 1 / n."""
        if not (self.persistent and uniform(self.stream(), 2) * (self.run + 1) < self.run):
            return False
        return not allowed or allowed[self.last]

    cdef int64_t any_action(self, const real* q, const uint8_t* allowed, real least) noexcept nogil:
        """One at random of the allowed actions that are worth at least `least`."""
        cdef int64_t a, count = 0
        for a in range(self.actions):
            count += q[a] >= least and (not allowed or allowed[a] != 0)
        count = <int64_t>(uniform(self.stream(), 1) * count)
        for a in range(self.actions):
            count -= q[a] >= least and (not allowed or allowed[a] != 0)
            if count < 0:
                return a
        return DIVERGED

    cdef void convert(self, double factor) noexcept nogil:
        self.trainer.scale_output(factor)
        self.target.scale_output(factor)

    cdef void record(self, double reward, int event) noexcept nogil:
        self.replay.end_step(
            self.row, reward, 0 if event == TERMINATED else self.discount, self.lookahead
        )
        if event != RUNNING:
            self.replay.growing = self.run = 0
        if self.steps > self.warmup_steps and self.steps % self.train_every == 0:
            self.learn()
            if self.trainer.updates % self.target_every == 0:
                memcpy(self.lagging, self.weights, self.size * sizeof(real))

    cdef void learn(self) noexcept nogil:
        cdef ptrdiff_t s, i, a, count = self.batch_size, stride = self.replay.stride
        cdef double goal, per_unit = self.per_unit()
        self.replay.choose(self.stream(), self.ids, Span(0, count))
        self.evaluate(self.target, self.replay.after, self.ids, count)
        if self.doubled:
            self.evaluate(self.online, self.replay.after, self.ids, count)
        self.evaluate(self.trainer, self.replay.before, self.ids, count, True)

        memset(
            self.trainer.gradient(0), 0, count * self.trainer.handle.output.stride * sizeof(real)
        )
        for s in range(count):
            i = self.ids[s]
            a = best_action(
                self.online.output(s) if self.doubled else self.target.output(s),
                self.observer.allowed(self.replay.after + i * stride), self.actions,
            )
            goal = self.replay.rewards[i] * per_unit
            goal += self.replay.factors[i] * self.target.output(s)[max(a, 0)]
            a = <ptrdiff_t>self.replay.before[i * stride + self.observer.action_at]
            self.trainer.gradient(s)[a] = (self.trainer.output(s)[a] - goal) / count
        self.trainer.backward(NULL, count, self.rate(self.steps - 1))
