# PPO's experience: what several copies of an environment did under one policy.

@cython.final
cdef class Rollout(Owner):
    """Each copy has `room` entries, one for each observation in turn, and the rest are SILENT.

    An entry's `events` and `rewards` are of the step that led to it. So entry i is a *step* if
    entry i + 1 is neither BEGUN nor SILENT, and then its row has the action, taken with the log
    chance logs[i]. `values` and `targets` are in the unit of reward that `estimate` was given.
    """

    cdef Observer observer
    cdef ptrdiff_t room, entries
    cdef double* rows
    cdef int8_t* events
    cdef double* rewards
    cdef double* logs
    cdef double* values
    cdef double* targets
    cdef double* advantages

    def __init__(self, Observer observer, events):
        """`events` is the caller's (copies, room) array."""
        self.observer, self.room, self.entries = observer, events.shape[1], events.size
        self.events = <int8_t*>self.hold(events, 1, self.entries)
        self.rows = self.doubles(self.entries * observer.stride)
        self.rewards, self.logs = self.doubles(self.entries), self.doubles(self.entries)
        self.values, self.targets = self.doubles(self.entries), self.doubles(self.entries)
        self.advantages = self.doubles(self.entries)

    cdef inline double* row(self, ptrdiff_t i) noexcept nogil:
        return self.rows + i * self.observer.stride

    cdef inline bint is_step(self, ptrdiff_t i) noexcept nogil:
        return self.events[i + 1] >= 0

    def watch(self):
        """Let the observer see every step, in an order that no thread's timing affects."""
        cdef ptrdiff_t i
        with nogil:
            for i in range(self.entries - 1):
                if self.is_step(i):
                    self.observer.watch(self.row(i))

    def estimate(self, double discount, double decay, double unit):
        """Generalised advantages, standardised, from `values`. Returns the targets' mean square."""
        cdef ptrdiff_t i, steps = 0
        cdef double ahead = 0, later, mean = 0, variance = 0, squares = 0
        with nogil:
            for i in reversed(range(self.entries - 1)):
                if not self.is_step(i):
                    ahead = 0
                    continue
                later = 0 if self.events[i + 1] == TERMINATED else self.values[i + 1]
                self.targets[i] = self.rewards[i + 1] / unit + discount * (later + decay * ahead)
                self.advantages[i] = ahead = self.targets[i] - self.values[i]
                steps, mean, squares = steps + 1, mean + ahead, squares + self.targets[i] ** 2
            for i in range(self.entries - 1):
                self.advantages[i] = self.advantages[i] - mean / steps if self.is_step(i) else 0
                variance += self.advantages[i] ** 2 / steps
            for i in range(self.entries - 1 if variance > 0 else 0):
                self.advantages[i] /= sqrt(variance)
        return squares / steps


@cython.final
cdef class Collector(Player):
    """Samples the actions of one copy, and writes its entries. Copies may run side by side."""

    cdef Rollout rollout
    cdef Network actor
    cdef Distribution distribution
    cdef uint64_t key
    cdef int64_t steps
    cdef ptrdiff_t first, entry
    cdef char padding[2 * CACHE_LINE]  # from the next collector, which another thread may have

    def __init__(self, Rollout rollout, copy, Network actor, Distribution distribution, key):
        self.rollout, self.observer, self.key = rollout, rollout.observer, key
        self.actor, self.distribution, self.first = actor, distribution, copy * rollout.room
        self.rewind()

    def rewind(self):
        """Begin a rollout. It must next be told its observation as BEGUN, even in an episode."""
        memset(self.rollout.events + self.first, SILENT, self.rollout.room)
        self.entry = self.first - 1

    cdef void observe(self, double reward, int event) noexcept nogil:
        self.entry += 1
        self.steps += event != BEGUN
        self.rollout.events[self.entry], self.rollout.rewards[self.entry] = event, reward
        memcpy(self.rollout.row(self.entry), self.row, self.observer.action_at * sizeof(double))

    cdef int64_t act(self) noexcept nogil:
        cdef const real* outputs = self.outputs(self.actor)
        cdef double* action = self.action()
        cdef int64_t answer = self.distribution.sample(
            outputs, self.allowed(), draw(self.key, self.steps), action
        )
        if answer != DIVERGED:
            self.rollout.logs[self.entry] = self.distribution.log_chance(
                outputs, self.allowed(), action
            )
            memcpy(
                self.rollout.row(self.entry) + self.observer.action_at, action,
                self.distribution.size * sizeof(double),
            )
        return answer


def respond_to_all(list players, rows, rewards, events):
    """Tell each player its row, unless its event is SILENT. False if any has diverged."""
    cdef ptrdiff_t i, count = len(players), stride = rows.shape[1]
    cdef double* row = <double*>address(rows, sizeof(double), count * stride)
    cdef const double* reward = <double*>address(rewards, sizeof(double), count)
    cdef const int64_t* event = <int64_t*>address(events, sizeof(int64_t), count)
    cdef bint sound = True
    for i in range(count):
        if event[i] != SILENT:
            sound &= (<Player?>players[i]).respond(row + i * stride, reward[i], event[i]) >= 0
    return sound
