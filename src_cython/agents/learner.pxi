# What the agents share. `fastml.reference.rl.learners` is their twin, and explains them.

cdef enum:
    TRUNCATED, TERMINATED, RUNNING  # how an observation came about, as in kernels/rl/worlds.py
    BEGUN = -1
    SILENT = -2  # there was none

cdef int64_t FIRST_ROW = 0
cdef double OUTGROWN = 32  # Adam would take too long to reach values of many more units


cdef class Player(Owner):
    """An agent that is told each observation in turn, and answers with its action.

    It never calls the environment, so one loop, `learners.converse`, serves all players.
    Weights belong to the caller.
    """

    cdef Observer observer
    cdef double* row  # the observation being answered, with room for the action
    cdef bint repeats

    cdef void observe(self, double reward, int event) noexcept nogil:
        """Take note of the step, or the reset, that has led to `row`."""

    cdef int64_t act(self) noexcept nogil:
        """Write the action into `row`, and answer as a `Distribution` does."""

    @cython.final
    cdef int64_t respond(self, double* row, double reward, int event) noexcept nogil:
        """The next action or, at an episode's end, whether the next should have the same luck."""
        mode = flush_denormals()
        self.row = row
        self.observe(reward, event)
        cdef int64_t answer = self.act() if event == BEGUN or event == RUNNING else self.repeats
        restore_float_mode(mode)
        return answer

    @property
    def handle(self):
        """For compiled callers: the address of `respond_at`, and its first argument."""
        return <uintptr_t>&respond_at, <uintptr_t><PyObject*>self

    @cython.final
    cdef inline double* action(self) noexcept nogil:
        return self.row + self.observer.action_at

    @cython.final
    cdef inline const uint8_t* allowed(self) noexcept nogil:
        return self.observer.allowed(self.row)

    @cython.final
    cdef void evaluate(
        self, Network network, const double* rows, const int64_t* ids, ptrdiff_t count,
        bint training=False,
    ) noexcept nogil:
        """Fill the network's output for the observations rows[ids[:count]]."""
        self.observer.gather(rows, ids, Span(0, count), network)
        network.forward(NULL, count, training)

    @cython.final
    cdef real* outputs(self, Network network) noexcept nogil:
        """At the latest observation."""
        self.evaluate(network, self.row, &FIRST_ROW, 1)
        return network.output(0)


cdef int64_t respond_at(void* player, double* row, double reward, int64_t event) noexcept nogil:
    return (<Player>player).respond(row, reward, event)


@cython.final
cdef class Greedy(Player):
    """Takes the best action by the network's outputs.

    `available` is None or, if an observation is a state's number, a row of booleans for each.
    The actions that it rules out are taken only where the mask leaves no other.
    """

    cdef Network actor
    cdef Distribution distribution
    cdef const uint8_t* available
    cdef ptrdiff_t actions

    def __init__(self, Observer observer, Network actor, Distribution distribution, available):
        self.observer, self.actor, self.distribution = observer, actor, distribution
        if available is not None:
            self.available = <uint8_t*>self.hold(available, 1, available.size)
            self.actions = available.shape[1]

    cdef int64_t act(self) noexcept nogil:
        cdef real* outputs = self.outputs(self.actor)
        cdef ptrdiff_t a
        for a in range(self.actions):
            if not self.available[<ptrdiff_t>self.row[0] * self.actions + a]:
                outputs[a] = -FLT_MAX
        return self.distribution.best(outputs, self.allowed(), self.action())


cdef class Learner(Player):
    """A player that learns between its steps, from `first_step` to `last_step` of its life."""

    cdef uint64_t key
    cdef int64_t steps, first_step, last_step
    cdef double discount, learning_rate
    cdef public double unit  # of reward, in which values are learned; 0 until it is known
    cdef public double paid, payments  # the total size and the number of rewards other than zero

    def __init__(self, Observer observer, settings):
        self.observer, self.key = observer, settings.key
        self.steps = self.first_step = settings.first_step
        self.last_step = settings.first_step + settings.steps
        self.discount, self.learning_rate = settings.discount, settings.learning_rate

    cdef void record(self, double reward, int event) noexcept nogil:
        """Learn from the step that has led to `row`."""

    cdef void convert(self, double factor) noexcept nogil:
        """Multiply every value that has been learned."""

    cdef void observe(self, double reward, int event) noexcept nogil:
        self.observer.watch(self.row)
        if event != BEGUN:
            self.steps += 1
            self.paid += fabs(reward)
            self.payments += reward != 0
            self.record(reward, event)

    @cython.final
    cdef inline uint64_t stream(self) noexcept nogil:
        """The key of this step's random numbers."""
        return draw(self.key, self.steps)

    @cython.final
    cdef double per_unit(self) noexcept nogil:
        """1 / unit. That is the rewards' mean size at first, and again once they outgrow it."""
        cdef double size = self.paid / self.payments if self.payments else 0
        if size > OUTGROWN * self.unit:
            self.convert(self.unit / size)
            self.unit = size
        return 1 / self.unit if self.unit else 1

    @cython.final
    cdef double rate(self, int64_t steps) noexcept nogil:
        """The step size after so many steps: it falls in a line to zero at `last_step`."""
        cdef double planned = self.last_step - self.first_step
        return self.learning_rate * (1 - (steps - self.first_step) / planned)
