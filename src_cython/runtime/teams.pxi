# Python's handles on `workers.h`.

cdef extern from "workers.h" nogil:
    const double SECONDS_PER_POLL

    ctypedef struct Loop:
        team.Piece piece
        void* context
        ptrdiff_t count
        int (*poll)(void*) noexcept
        void* poll_context
        double polled_at

    team.Team* team_new()
    team.Member* team_enrol(team.Team* team, int rank)
    void team_run(team.Team* team, int threads, team.Task task, void* context, bint optional)
    void serve(team.Member* member)
    void take_pieces(void* context, team.Member* member) noexcept


@cython.final
cdef class Member:
    """One thread's place in a team. Kernels reach it through its `address`."""

    cdef team.Member* state

    @property
    def rank(self):
        return self.state.rank

    @property
    def threads(self):
        return self.state.threads

    @property
    def address(self):
        return <uintptr_t>self.state

    def share(self, count):
        """This member's part of `count` items."""
        rank, threads = self.state.rank, self.state.threads
        return slice(count * rank // threads, count * (rank + 1) // threads)

    def wait(self):
        """The barrier."""
        with nogil:
            team.barrier_wait(self.state)

    def serve(self):
        """Give this thread to the team for good."""
        with nogil:
            serve(self.state)


@cython.final
cdef class Team:
    """The caller, and the workers that have been enrolled. One thread uses it at a time."""

    cdef team.Team* state
    cdef readonly list members
    cdef Loop running  # not on the caller's stack, which a daemon thread loses at exit
    cdef object function, error
    cdef list results

    def __init__(self):
        self.state, self.members = team_new(), []
        if not self.state:
            raise MemoryError
        self.members.append(self.next_member())
        self.state.members[0].threads = 1

    def next_member(self):
        """One for the next rank. It belongs in `members` once a thread serves it."""
        cdef Member member = Member.__new__(Member)
        member.state = team_enrol(self.state, len(self.members))
        if not member.state:
            raise MemoryError
        return member

    def prepare(self, double patience, bint timed):
        self.state.patience, self.state.timed = patience, timed

    def account(self, int threads):
        """Of the last run: its phases, their `span`, and the members' seconds without a CPU."""
        return self.state.phases, self.state.span, sum(
            [self.state.members[rank].delayed for rank in range(threads)]
        )

    def call(self, function, int threads, bint optional):
        """The results of a Python function of each member."""
        results = [None] * threads
        self.function, self.results = function, results
        self.launch(threads, call_function, <void*>self, optional)
        return results

    def run(self, uintptr_t task, context, int threads):
        self.launch(threads, <team.Task>task, <void*>context, False)

    def loop(self, uintptr_t piece, context, ptrdiff_t count, int threads, poll):
        """`poll` may raise to end the loop, as may a signal's handler."""
        self.running = Loop(
            <team.Piece>piece, <void*>context, count, call_poll, <void*>self, team.wall_seconds()
        )
        self.function = poll
        self.launch(threads, take_pieces, &self.running, True)

    cdef launch(self, int threads, team.Task task, void* context, bint optional):
        if not 1 <= threads <= len(self.members):
            raise ValueError(f"A team of {len(self.members)} cannot run {threads} threads.")
        with nogil:
            team_run(self.state, threads, task, context, optional)
        error = self.error
        self.function = self.results = self.error = None  # or they would keep the caller's data
        if error is not None:
            raise error

    cdef void fail(self, error) noexcept:
        """The first error is the cause. Later ones may come from passing a broken barrier."""
        if self.error is None:
            self.error = error
        team.barrier_break(self.state)


cdef void call_function(void* context, team.Member* member) noexcept with gil:
    cdef Team self = <Team>context
    try:
        self.results[member.rank] = self.function(self.members[member.rank])
    except BaseException as error:
        self.fail(error)


cdef int call_poll(void* context) noexcept with gil:
    cdef Team self = <Team>context
    try:
        PyErr_CheckSignals()
        self.function()
    except BaseException as error:
        self.fail(error)
    return self.error is not None


def run_alone(uintptr_t task, context):
    cdef team.Member alone
    alone.rank, alone.threads = 0, 1
    with nogil:
        (<team.Task>task)(<void*>context, &alone)


def loop_alone(uintptr_t piece, context, ptrdiff_t count, poll):
    """`Team.loop` on this thread, without the microseconds that borrowing a team takes."""
    cdef ptrdiff_t number = 0
    cdef double until
    while number < count:
        PyErr_CheckSignals()
        poll()
        with nogil:
            until = team.wall_seconds() + SECONDS_PER_POLL
            while number < count and team.wall_seconds() < until:
                (<team.Piece>piece)(<void*>context, number, 0)
                number += 1


def time_piece(uintptr_t piece, context, ptrdiff_t number):
    """Do one piece of a loop as rank 0, and return its CPU time."""
    cdef double began = team.cpu_seconds()
    with nogil:
        (<team.Piece>piece)(<void*>context, number, 0)
    return team.cpu_seconds() - began


def barrier_wait_address():
    """The C function `void (Member*)`, for Numba kernels to link against."""
    return <uintptr_t>&team.barrier_wait
