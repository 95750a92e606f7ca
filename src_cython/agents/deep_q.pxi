# Deep Q-learning from replayed experience.

@cython.final
cdef class Replay(Owner):
    """The latest `capacity` transitions, in a ring.

    Transition i began at before[i] with actions[i], has collected the discounted rewards[i], and
    has got to after[i], whose value counts by factors[i]. The newest `growing` of them still take
    in each further step, so every transition is valid at all times.
    """

    cdef ptrdiff_t capacity, width, size, newest, growing
    cdef double* before
    cdef double* after
    cdef ptrdiff_t* actions
    cdef double* rewards
    cdef double* factors

    def __init__(self, capacity, width):
        self.capacity, self.width, self.newest = capacity, width, -1
        self.before, self.after = self.doubles(capacity * width), self.doubles(capacity * width)
        self.actions = self.indices(capacity)
        self.rewards, self.factors = self.doubles(capacity), self.doubles(capacity)

    cdef void begin(self, const double* start, int64_t action, ptrdiff_t most) noexcept nogil:
        """Add a transition, and let at most `most` grow."""
        cdef ptrdiff_t i = (self.newest + 1) % self.capacity
        self.newest, self.size = i, max(self.size, i + 1)
        self.growing = min(self.growing + 1, most, self.capacity)
        memcpy(self.before + i * self.width, start, self.width * sizeof(double))
        self.actions[i], self.rewards[i], self.factors[i] = action, 0, 1

    cdef void extend(self, const double* reached, double reward, double discount) noexcept nogil:
        cdef ptrdiff_t age, i
        for age in range(self.growing):
            i = (self.newest - age + self.capacity) % self.capacity
            self.rewards[i] += self.factors[i] * reward
            self.factors[i] *= discount
            memcpy(self.after + i * self.width, reached, self.width * sizeof(double))


@cython.final
cdef class DeepQ(Learner):
    """`online` and `trainer` are programs on `weights`, and `target` is one on `lagging`."""

    cdef Network online, trainer, target
    cdef Replay replay
    cdef const real* weights
    cdef real* lagging
    cdef int64_t* ids
    cdef ptrdiff_t size, batch_size, lookahead
    cdef int64_t warmup_steps, train_every, target_every
    cdef double epsilon, exploration_steps
    cdef int64_t run  # how many times in a row the last action was taken, if it was at random
    cdef bint doubled, persistent

    def __init__(
        self, observer, settings, Network online, Network trainer, Network target, weights, lagging
    ):
        super().__init__(observer, settings)
        self.online, self.trainer, self.target, self.size = online, trainer, target, len(weights)
        self.weights = <real*>self.hold(weights, sizeof(real), self.size)
        self.lagging = <real*>self.hold(lagging, sizeof(real), self.size)
        self.replay = Replay(settings.buffer_size, self.width)
        self.batch_size, self.lookahead = trainer.handle.capacity, settings.lookahead
        self.ids = <int64_t*>self.allocate(self.batch_size, sizeof(int64_t))
        self.warmup_steps, self.train_every = settings.warmup_steps, settings.train_every
        self.target_every, self.doubled = settings.target_every, settings.double
        self.persistent = settings.persistent
        self.epsilon, self.exploration_steps = settings.epsilon, settings.exploration_steps

    cdef int64_t act(self) noexcept nogil:
        cdef const real* q = self.outputs(self.online)
        cdef const uint8_t* allowed = self.observer.allowed(self.observation)
        cdef int64_t action = best_action(q, allowed, self.actions)
        if action == DIVERGED:
            return action
        cdef double left = max(1 - self.steps / self.exploration_steps, 0)
        cdef bint explores = self.uniform(0) < self.epsilon + (1 - self.epsilon) * left
        if not explores:
            action, self.run = self.any_action(q, allowed, q[action]), 0
        elif self.persists(allowed):
            action, self.run = self.replay.actions[self.replay.newest], self.run + 1
        else:
            action, self.run = self.any_action(q, allowed, -INFINITY), 1
        if explores or not self.unit:  # what follows a random action is not the policy's doing
            self.replay.growing = 0
        self.replay.begin(self.observation, action, self.lookahead)
        return action

    cdef bint persists(self, const uint8_t* allowed) noexcept nogil:
        """Whether to repeat a random action: a run reaches the length n with chance 1 / n."""
        if not (self.persistent and self.uniform(2) * (self.run + 1) < self.run):
            return False
        return not allowed or allowed[self.replay.actions[self.replay.newest]]

    cdef int64_t any_action(self, const real* q, const uint8_t* allowed, real least) noexcept nogil:
        """One at random of the allowed actions that are worth at least `least`."""
        cdef int64_t a, count = 0
        for a in range(self.actions):
            count += q[a] >= least and (not allowed or allowed[a] != 0)
        count = <int64_t>(self.uniform(1) * count)
        for a in range(self.actions):
            count -= q[a] >= least and (not allowed or allowed[a] != 0)
            if count < 0:
                return a
        return DIVERGED

    cdef void record(self, double reward, int event) noexcept nogil:
        self.replay.extend(self.observation, reward, 0 if event == TERMINATED else self.discount)
        if event != RUNNING:
            self.replay.growing = self.run = 0
        if self.steps > self.warmup_steps and self.steps % self.train_every == 0:
            self.learn()
            if self.updates % self.target_every == 0:
                memcpy(self.lagging, self.weights, self.size * sizeof(real))

    cdef void learn(self) noexcept nogil:
        cdef ptrdiff_t s, i, a, count = self.batch_size
        cdef double goal, per_unit = self.per_unit()
        for s in range(count):
            i = self.ids[s] = <int64_t>(self.uniform(3 + s) * self.replay.size)
            prefetch(self.replay.after + i * self.width)
            prefetch(self.replay.before + i * self.width)
            prefetch(self.replay.actions + i)
            prefetch(self.replay.rewards + i)
            prefetch(self.replay.factors + i)
        self.evaluate(self.target, self.replay.after, self.ids, count)
        if self.doubled:
            self.evaluate(self.online, self.replay.after, self.ids, count)
        self.evaluate(self.trainer, self.replay.before, self.ids, count, True)

        cdef ptrdiff_t stride = self.trainer.handle.output.stride
        memset(self.trainer.gradient(0), 0, count * stride * sizeof(real))
        for s in range(count):
            i = self.ids[s]
            a = best_action(
                self.online.output(s) if self.doubled else self.target.output(s),
                self.observer.allowed(self.replay.after + i * self.width), self.actions,
            )
            goal = self.replay.rewards[i] * per_unit
            goal += self.replay.factors[i] * self.target.output(s)[max(a, 0)]
            a = self.replay.actions[i]
            self.trainer.gradient(s)[a] = (self.trainer.output(s)[a] - goal) / count
        cdef Rule rule = rule_at(&self.optimizer, self.rate(self.steps - 1), self.updates)
        self.trainer.descend(count, rule)
        self.updates += 1
