# What the agents share. `fastml.reference.rl.learners` is their twin, and explains them.

cdef enum:
    TRUNCATED, TERMINATED, RUNNING  # how an observation came about, as in kernels/worlds.py
    BEGUN = -1

cdef enum:
    DIVERGED = -1  # in place of an action

cdef int64_t FIRST_ROW = 0


cdef class Learner(Owner):
    """An agent that is told each observation in turn, and answers with its action.

    It never calls the environment, so one loop, `learners.converse`, serves all learners.
    It runs on the caller's thread, a step being too short to share. Weights belong to the caller.
    """

    cdef Observer observer
    cdef const double* observation  # the one being answered
    cdef ptrdiff_t width, actions
    cdef uint64_t key
    cdef int64_t steps, all_steps
    cdef readonly int64_t updates
    cdef double discount, learning_rate
    cdef Optimizer optimizer
    cdef readonly double unit  # of reward, in which values are learned; 0 until it is known
    cdef double paid, payments  # the total size and the number of rewards other than zero
    cdef bint repeats

    def __init__(self, Observer observer, settings):
        self.observer, self.width, self.actions = observer, observer.width, observer.actions
        self.key, self.all_steps = settings.key, settings.steps
        self.discount, self.learning_rate = settings.discount, settings.learning_rate
        self.optimizer = optimizer_of(settings.rule)

    cdef void record(self, double reward, int event) noexcept nogil:
        """Learn from the step that has led to `observation`."""

    cdef int64_t act(self) noexcept nogil:
        """The action to take at `observation`."""

    def finish(self):
        """Leave the answer in the weights."""

    @cython.final
    cdef int64_t hear(self, const double* observation, double reward, int event) noexcept nogil:
        """The next action or, at an episode's end, whether the next should have the same luck."""
        mode = flush_denormals()
        self.observation = observation
        self.observer.watch(observation)
        if event != BEGUN:
            self.steps += 1
            self.paid += fabs(reward)
            self.payments += reward != 0
            self.record(reward, event)
        cdef int64_t answer = self.act() if event == BEGUN or event == RUNNING else self.repeats
        restore_float_mode(mode)
        return answer

    @property
    def handle(self):
        """For compiled callers: the address of `respond_at`, and its first argument."""
        return <uintptr_t>&respond_at, <uintptr_t><PyObject*>self

    @cython.final
    cdef void evaluate(
        self, Network network, const double* rows, const int64_t* ids, ptrdiff_t count,
        bint training=False,
    ) noexcept nogil:
        """Fill the network's output for the observations rows[ids[:count]]."""
        self.observer.gather(rows, ids, count, network.handle.input)
        network.handle.forward(network.handle.program, count, training)

    @cython.final
    cdef const real* outputs(self, Network network) noexcept nogil:
        """At the latest observation."""
        self.evaluate(network, self.observation, &FIRST_ROW, 1)
        return network.output(0)

    @cython.final
    cdef inline double uniform(self, uint64_t counter) noexcept nogil:
        """In [0, 1), from this step's stream."""
        return <int64_t>(draw(draw(self.key, self.steps), counter) >> 11) / 9007199254740992.0

    @cython.final
    cdef double per_unit(self) noexcept nogil:
        """1 / unit. The first call after a reward fixes the unit, at the rewards' mean size."""
        if self.unit == 0 and self.payments:
            self.unit = self.paid / self.payments
        return 1 / self.unit if self.unit else 1

    @cython.final
    cdef double rate(self, int64_t steps) noexcept nogil:
        """The step size after so many steps: it falls in a line to zero at the end of the fit."""
        return self.learning_rate * (1 - steps / <double>self.all_steps)


@cython.final
cdef class Greedy(Learner):
    """Takes the best action by the network's outputs, and learns nothing."""

    cdef Network actor

    def __init__(self, Observer observer, Network actor):
        self.observer, self.width, self.actions = observer, observer.width, observer.actions
        self.actor, observer.frozen = actor, True

    cdef int64_t act(self) noexcept nogil:
        return best_action(
            self.outputs(self.actor), self.observer.allowed(self.observation), self.actions
        )


cdef int64_t respond_at(
    void* learner, const double* observation, double reward, int64_t event
) noexcept nogil:
    return (<Learner>learner).hear(observation, reward, event)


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
