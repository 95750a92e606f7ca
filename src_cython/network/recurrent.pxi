# A recurrent layer: one sweep over time, or one each way.

cdef enum:
    ADVANCE, RETREAT, ABSORB


@cython.final
cdef class Recurrent(Kernel):
    cdef Sweep ahead, back

    def __init__(self, Tensor source, Tensor output, *operands):
        *weights, (kind, units, function, every_step, both_ways, state_at) = operands
        super().__init__(source, output)
        cell, own = CELLS[kind](units, function), len(weights) // (2 if both_ways else 1)
        self.ahead = Sweep(source, output, weights[:own], cell, every_step, False, state_at)
        if both_ways:
            self.back = Sweep(source, output, weights[own:], cell, every_step, True, 0)
        self.scratch_size = self.ahead.scratch_size

    cdef void forward(self, const Step* step) noexcept nogil:
        self.run(step, ADVANCE)

    cdef void backward(self, const Step* step) noexcept nogil:
        self.run(step, RETREAT)
        synchronize(step)
        self.run(step, ABSORB)
        if not self.source.gradient:
            return
        cdef Block mine = share_block(step, self.source.rows(step), self.source.width)
        self.ahead.pass_back(step, mine)
        if self.back is not None:
            self.back.pass_back(step, mine)
        self.source.finish_gradient(mine)

    cdef void run(self, const Step* step, int phase) noexcept nogil:
        """An even team gives each direction a half, which then caches only its own weights.

        The halves share the team's barrier, and reach it equally often.
        """
        cdef Step team = step[0]
        cdef bint halves = self.back is not None and step.threads % 2 == 0
        halves = halves and not self.ahead.is_joint(step)
        if halves:
            team.rank, team.threads = step.rank // 2, step.threads // 2
        if not halves or step.rank % 2 == 0:
            run_phase(self.ahead, &team, phase)
        if self.back is not None and (not halves or step.rank % 2 == 1):
            run_phase(self.back, &team, phase)


cdef inline void run_phase(Sweep sweep, const Step* step, int phase) noexcept nogil:
    if phase == ADVANCE:
        sweep.forward(step)
    elif phase == RETREAT:
        sweep.sweep(step, True)
    else:
        sweep.absorb(step)
