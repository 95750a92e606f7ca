# PPO's passes over a rollout. The two networks share nothing, so each has a team of its own.

cdef double MOST_LOG_RATIO = 20  # of an action's chance to its old one; it keeps gradients finite


cdef class Batches(Owner):
    """A task for a team: the network takes the entries order[bounds[k]:bounds[k + 1]] for each k.

    `network` is a program for training, so that its input and its output are apart.
    """

    cdef Rollout rollout
    cdef Network network
    cdef const int64_t* order
    cdef const int64_t* bounds
    cdef ptrdiff_t batches
    cdef double rate
    cdef object planned
    cdef bint training

    def __init__(self, Rollout rollout, Network network, training=True):
        self.rollout, self.network, self.training = rollout, network, training

    def plan(self, order, bounds, rate=0):
        self.planned, self.batches, self.rate = (order, bounds), len(bounds) - 1, rate
        self.bounds = <int64_t*>address(bounds, sizeof(int64_t), len(bounds))
        self.order = <int64_t*>address(order, sizeof(int64_t), self.bounds[self.batches])

    @property
    def function(self):
        return <uintptr_t>&take_batches

    cdef void use(self, int rank, ptrdiff_t sample, ptrdiff_t entry, double share) noexcept nogil:
        """Read the sample's output and, in training, write `share` of its loss's gradient."""

    @cython.final
    cdef void take(self, Member* member) noexcept nogil:
        cdef ptrdiff_t k, s, count
        cdef const int64_t* ids
        cdef Span mine
        mode = flush_denormals()
        for k in range(self.batches):
            ids, count = self.order + self.bounds[k], self.bounds[k + 1] - self.bounds[k]
            mine = share_of(member, count)
            self.rollout.observer.gather(self.rollout.rows, ids, mine, self.network)
            self.network.forward(member, count, self.training)
            for s in range(mine.start, mine.stop):
                self.use(member.rank, s, ids[s], 1.0 / count)
            if self.training:
                self.network.backward(member, count, self.rate)
        restore_float_mode(mode)


cdef void take_batches(void* batches, Member* member) noexcept nogil:
    (<Batches>batches).take(member)


@cython.final
cdef class ValueBatches(Batches):
    """Descends half the squared error or, outside training, fills in the rollout's `values`."""

    cdef void use(self, int rank, ptrdiff_t sample, ptrdiff_t entry, double share) noexcept nogil:
        cdef double value = self.network.output(sample)[0]
        if self.training:
            self.network.gradient(sample)[0] = share * (value - self.rollout.targets[entry])
        else:
            self.rollout.values[entry] = value


@cython.final
cdef class PolicyBatches(Batches):
    """Ascends the clipped objective. `distributions` has one for each thread."""

    cdef PyObject** distributions
    cdef double clip_range, entropy

    def __init__(self, rollout, network, tuple distributions, clip_range, entropy):
        super().__init__(rollout, network)
        self.arrays.append(distributions)
        self.distributions = PySequence_Fast_ITEMS(distributions)
        self.clip_range, self.entropy = clip_range, entropy

    cdef void use(self, int rank, ptrdiff_t sample, ptrdiff_t entry, double share) noexcept nogil:
        cdef const real* outputs = self.network.output(sample)
        cdef const double* row = self.rollout.row(entry)
        cdef const double* action = row + self.rollout.observer.action_at
        cdef double advantage = self.rollout.advantages[entry]
        cdef double log_chance = (<Distribution>self.distributions[rank]).log_chance(
            outputs, self.rollout.observer.allowed(row), action
        )
        cdef double ratio = exp(min(log_chance - self.rollout.logs[entry], MOST_LOG_RATIO))
        cdef bint clipped = (ratio - 1 if advantage > 0 else 1 - ratio) > self.clip_range
        (<Distribution>self.distributions[rank]).gradient(
            outputs, action, 0 if clipped else share * advantage * ratio, share * self.entropy,
            self.network.gradient(sample),
        )
