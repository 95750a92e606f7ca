# Soft actor-critic. The thread that plays leads a team, whose other members wait for each update.

@cython.final
cdef class Critic(Owner):
    """Values an observation followed by an action.

    `trainer` and `judge` are programs on `weights`, the latter for its input's gradient alone.
    `target` is one on `lagging`.
    """

    cdef Network trainer, judge, target
    cdef const real* weights
    cdef real* lagging
    cdef ptrdiff_t size

    def __init__(self, Network trainer, Network judge, Network target, weights, lagging):
        self.trainer, self.judge, self.target, self.size = trainer, judge, target, len(weights)
        self.weights = <real*>self.hold(weights, sizeof(real), self.size)
        self.lagging = <real*>self.hold(lagging, sizeof(real), self.size)

    cdef void learn(
        self, Member* member, const double* goals, ptrdiff_t count, double rate, real tau
    ) noexcept nogil:
        """Descend half the squared error at the trainer's input, and let the target follow."""
        cdef Span mine = share_of(member, count)
        cdef ptrdiff_t s, j
        cdef vec old
        self.trainer.forward(member, count, True)
        for s in range(mine.start, mine.stop):
            self.trainer.gradient(s)[0] = (self.trainer.output(s)[0] - goals[s]) / count
        self.trainer.backward(member, count, rate)
        mine = share_of(member, self.size // LANES)
        for j from mine.start * LANES <= j < mine.stop * LANES by LANES:
            old = load(self.lagging + j)
            store(self.lagging + j, vfma(splat(tau), load(self.weights + j) - old, old))


@cython.final
cdef class SoftActorCritic(Learner):
    """`actor` and `policy` are programs on the policy's weights, for one step and for training.

    `tuned` has three vectors, whose first lanes are the temperature's logarithm and Adam's moments
    for it. They are used unless the settings fix the temperature.
    """

    cdef Network actor, policy
    cdef Critic first, second
    cdef SquashedGaussian distribution
    cdef Replay replay
    cdef Optimizer optimizer
    cdef Member* leader  # or NULL, while it plays alone
    cdef bint dismissed
    cdef ptrdiff_t batch_size
    cdef int64_t warmup_steps, train_every
    cdef double tau, target_entropy, fixed_temperature, temperature, gain
    cdef real* tuned[3]
    cdef real* slope
    cdef int64_t* ids
    cdef real* noise  # for each sample, that of its next action and then that of a fresh one
    cdef double* goals
    cdef double* logs

    def __init__(
        self, observer, settings, Replay replay, SquashedGaussian distribution, Network actor,
        Network policy, critics, tuned,
    ):
        super().__init__(observer, settings)
        self.replay, self.distribution = replay, distribution
        self.actor, self.policy, (self.first, self.second) = actor, policy, critics
        self.batch_size, self.optimizer = policy.handle.capacity, optimizer_of(settings.rule)
        self.warmup_steps, self.train_every = settings.warmup_steps, settings.train_every
        self.tau, self.target_entropy = settings.tau, settings.target_entropy
        self.fixed_temperature = -1 if settings.temperature is None else settings.temperature
        for i in range(3):
            self.tuned[i] = <real*>self.hold(tuned[i], sizeof(real), LANES)
        self.slope = self.reals(LANES)
        self.ids = <int64_t*>self.allocate(self.batch_size, sizeof(int64_t))
        self.noise = self.reals(2 * self.batch_size * distribution.size)
        self.goals, self.logs = self.doubles(self.batch_size), self.doubles(self.batch_size)

    def lead(self, uintptr_t member):
        """From now until `dismiss`, updates are shared with the members that `assist`."""
        self.leader = <Member*>member

    def dismiss(self):
        cdef Member* leader = self.leader
        self.leader, self.dismissed = NULL, True
        with nogil:
            barrier_wait(leader)

    def assist(self, uintptr_t address):
        cdef Member* member = <Member*>address
        with nogil:
            mode = flush_denormals()
            barrier_wait(member)
            while not (self.dismissed or member.team.broken):
                self.update(member)
                barrier_wait(member)
            restore_float_mode(mode)

    cdef int64_t act(self) noexcept nogil:
        cdef ptrdiff_t j
        cdef int64_t answer = 0
        if self.steps < self.warmup_steps:
            for j in range(self.distribution.size):
                self.action()[j] = 2 * uniform(draw(self.stream(), 0), j) - 1
        else:
            answer = self.distribution.sample(
                self.outputs(self.actor), NULL, draw(self.stream(), 0), self.action()
            )
        self.replay.begin_step(self.row)
        return answer

    cdef void convert(self, double factor) noexcept nogil:
        self.first.trainer.scale_output(factor)
        self.first.target.scale_output(factor)
        self.second.trainer.scale_output(factor)
        self.second.target.scale_output(factor)

    cdef void record(self, double reward, int event) noexcept nogil:
        self.replay.end_step(self.row, reward, 0 if event == TERMINATED else self.discount, 1)
        if self.steps <= self.warmup_steps or self.steps % self.train_every:
            return
        self.gain, self.dismissed = self.per_unit(), False
        self.temperature = self.fixed_temperature * self.gain
        if self.fixed_temperature < 0:
            self.temperature = exp(self.tuned[0][0])
        if self.leader:
            barrier_wait(self.leader)
        self.update(self.leader)
        if self.fixed_temperature < 0:
            self.tune_temperature()

    cdef void update(self, Member* member) noexcept nogil:
        """Between the networks' passes, a member touches only its own samples."""
        cdef ptrdiff_t s, count = self.batch_size, size = self.distribution.size
        cdef Span mine = share_of(member, count)
        cdef double rate = self.rate(self.steps - 1)
        self.replay.choose(self.stream(), self.ids, mine)
        for s in range(mine.start, mine.stop):
            fill_normal(self.noise + 2 * s * size, 2 * size, draw(draw(self.stream(), 1), s))
        self.find_goals(member, mine)
        self.recall(mine)
        self.first.learn(member, self.goals, count, rate, self.tau)
        self.second.learn(member, self.goals, count, rate, self.tau)
        self.improve_policy(member, mine, rate)

    cdef void find_goals(self, Member* member, Span mine) noexcept nogil:
        cdef ptrdiff_t s, i
        cdef double later
        self.observer.gather(self.replay.after, self.ids, mine, self.policy)
        self.judge_policy(member, mine, False, self.first.target, self.second.target)
        for s in range(mine.start, mine.stop):
            i = self.ids[s]
            later = min(self.first.target.output(s)[0], self.second.target.output(s)[0])
            later -= self.temperature * self.logs[s]
            self.goals[s] = self.replay.rewards[i] * self.gain + self.replay.factors[i] * later

    cdef void recall(self, Span mine) noexcept nogil:
        """Give the policy the batch's observations, and the critics those and their actions."""
        cdef ptrdiff_t s, j, width = self.observer.width, size = self.distribution.size
        cdef const double* action
        cdef real* row
        self.observer.gather(self.replay.before, self.ids, mine, self.policy)
        for s in range(mine.start, mine.stop):
            row = self.first.trainer.input(s)
            action = self.replay.before + (self.ids[s] + 1) * self.replay.stride - size
            memcpy(row, self.policy.input(s), width * sizeof(real))
            for j in range(size):
                row[width + j] = action[j]
            memcpy(self.second.trainer.input(s), row, (width + size) * sizeof(real))

    cdef void judge_policy(
        self, Member* member, Span mine, bint training, Network one, Network other
    ) noexcept nogil:
        """Draw an action for each of the policy's inputs, fill `logs`, and have both value it."""
        cdef ptrdiff_t s, width = self.observer.width, size = self.distribution.size
        self.policy.forward(member, self.batch_size, training)
        for s in range(mine.start, mine.stop):
            memcpy(one.input(s), self.policy.input(s), width * sizeof(real))
            self.logs[s] = self.distribution.squash(
                self.policy.output(s), self.noise + (2 * s + training) * size, one.input(s) + width
            )
            memcpy(other.input(s), one.input(s), (width + size) * sizeof(real))
        one.forward(member, self.batch_size, training)
        other.forward(member, self.batch_size, training)

    cdef void improve_policy(self, Member* member, Span mine, double rate) noexcept nogil:
        """Descend temperature * log density - the lesser value."""
        cdef ptrdiff_t s, j, count = self.batch_size
        cdef ptrdiff_t width = self.observer.width, size = self.distribution.size
        cdef bint lesser
        cdef real* by_action
        self.judge_policy(member, mine, True, self.first.judge, self.second.judge)
        for s in range(mine.start, mine.stop):
            lesser = self.first.judge.output(s)[0] <= self.second.judge.output(s)[0]
            self.first.judge.gradient(s)[0] = -1.0 / count if lesser else 0
            self.second.judge.gradient(s)[0] = 0 if lesser else -1.0 / count
        self.first.judge.backward(member, count, 0)
        self.second.judge.backward(member, count, 0)
        for s in range(mine.start, mine.stop):
            by_action = self.first.judge.input_gradient(s) + width
            for j in range(size):
                by_action[j] += self.second.judge.input_gradient(s)[width + j]
            self.distribution.pull_back(
                self.policy.output(s), self.noise + (2 * s + 1) * size,
                self.first.judge.input(s) + width, by_action, self.temperature / count,
                self.policy.gradient(s),
            )
        self.policy.backward(member, count, rate)

    cdef void tune_temperature(self) noexcept nogil:
        """It falls while the policy's entropy is above the target."""
        cdef ptrdiff_t s
        cdef double entropy = 0
        for s in range(self.batch_size):
            entropy -= self.logs[s] / self.batch_size
        self.slope[0] = entropy - self.target_entropy
        cdef Rule rule = rule_at(
            &self.optimizer, self.rate(self.steps - 1), self.policy.updates - 1
        )
        update(&rule, self.tuned[0], self.tuned[1], self.tuned[2], self.slope, 1)
