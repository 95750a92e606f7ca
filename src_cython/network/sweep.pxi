# One direction of a recurrent layer: the loops over time, forward and backward.

cdef enum:
    # Sequences advance together in groups of at most this many, and their inputs are projected
    # this many rows at a time: enough to reuse the weights, few enough to stay in L2 with them.
    GROUP = 48
    # A thread's multiply-adds in one step that repay the two barriers of a joint sweep.
    JOINT_PRODUCTS = 65536


cdef struct Group:
    # Sequences, the longest first, so that those still running at any step are the first ones.
    ptrdiff_t count
    ptrdiff_t samples[GROUP]
    ptrdiff_t lengths[GROUP]
    ptrdiff_t first_rows[GROUP]  # in the order of the sweep


cdef inline ptrdiff_t running(const Group* group, ptrdiff_t t, ptrdiff_t most) noexcept nogil:
    while most and group.lengths[most - 1] <= t:
        most -= 1
    return most


@cython.final
cdef class Sweep(Owner):
    """Threads take whole sequences through time, so they do not wait for each other.

    With fewer sequences than threads and large weights they sweep jointly, dividing each step.

    In training, each step leaves a row on the `tape`: the state before it, then what the cell
    keeps. The backward pass replaces the latter with the gradient of the pre-activations, from
    which all weight gradients are then single products over every step of the batch.
    """

    cdef Cell cell
    cdef Tensor source, output
    cdef Parameter input_weight, state_weight, bias, state_bias  # the last is a GRU's alone
    cdef bint every_step
    cdef ptrdiff_t direction  # 1 or -1
    cdef ptrdiff_t column, state_at  # where its part of an output row and of `step.state` begins
    cdef ptrdiff_t state_size, state_stride, width, du_at, gate_stride, tape_stride, scratch_size
    cdef real* tape
    cdef Transposed input_transposed, state_transposed

    def __init__(
        self, Tensor source, Tensor output, weights, Cell cell, every_step, bint reverse, state_at
    ):
        self.source, self.output, self.cell, self.every_step = source, output, cell, every_step
        self.input_weight, self.state_weight, self.bias, self.state_bias = (*weights, None)[:4]
        self.direction, self.column = -1 if reverse else 1, reverse * cell.units
        self.state_at, self.state_size = state_at, cell.state_blocks * cell.padded
        self.state_stride = row_stride(self.state_size)
        self.width = cell.gates * cell.units
        room = round_up(self.width, LANES) + LANES
        self.du_at = 0 if self.state_bias is None else room
        self.gate_stride = row_stride(self.du_at + room)
        self.tape_stride = row_stride(
            self.state_size + max(cell.kept_blocks * cell.padded, self.du_at + room)
        )
        self.scratch_size = max(
            GROUP * (self.state_stride + self.gate_stride) + self.tape_stride,
            gradient_scratch(self.input_weight), gradient_scratch(self.state_weight),
        )
        if output.gradient:
            self.tape = self.reals(source.most_rows * self.tape_stride)
            self.state_transposed = Transposed(self.state_weight)
            rows = source.most_rows
            self.input_weight.reserve_parts(self.bias, self.input_weight.parts_of(rows))
            self.state_weight.reserve_parts(self.state_bias, self.state_weight.parts_of(rows))
        if source.gradient:
            self.input_transposed = Transposed(self.input_weight)

    cdef bint is_joint(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t products = step.samples * self.state_weight.size
        cdef bint whole = step.threads > 1 and step.threads == step.member.threads  # no half team
        return whole and step.samples < step.threads and products >= step.threads * JOINT_PRODUCTS

    cdef void sweep(self, const Step* step, bint backward) noexcept nogil:
        """Deal the sequences out to the crews by length, and take this one's by groups.

        A crew is one thread, or the whole team.
        """
        cdef Step crew = step[0]
        cdef ptrdiff_t first = 0, crews = 1
        if not self.is_joint(step):
            first, crews = step.rank, step.threads
            crew.rank, crew.threads, crew.common = 0, 1, step.scratch
        cdef ptrdiff_t g, k, s, mine = ceil_div(step.samples - first, crews)
        cdef ptrdiff_t groups = ceil_div(mine, GROUP)
        cdef Group group
        cdef Span span, rows
        for g in range(groups):
            span = part(mine, g, groups)
            group.count = length(span)
            for k in range(group.count):
                s = self.source.by_length(first + (span.start + k) * crews)
                rows = self.source.rows_of(s)
                group.samples[k], group.lengths[k] = s, length(rows)
                group.first_rows[k] = rows.start if self.direction == 1 else rows.stop - 1
            if backward:
                self.retreat(&crew, &group)
            else:
                self.advance(&crew, &group)

    cdef void forward(self, const Step* step) noexcept nogil:
        self.sweep(step, False)
        if self.output.gradient and step.training:
            self.state_transposed.take(step)
        if self.source.gradient and step.training:
            self.input_transposed.take(step)

    cdef void advance(self, const Step* step, const Group* group) noexcept nogil:
        cdef real* states = step.common
        cdef real* projected = states + GROUP * self.state_stride
        # Stands in for a missing tape.
        cdef real* record = step.scratch + GROUP * (self.state_stride + self.gate_stride)
        cdef real* z = projected
        cdef real* gates
        cdef real* state
        cdef ptrdiff_t t, k, row, ready = 0, alive = group.count, h = self.cell.units
        cdef Span mine, columns = share(step, self.width, PANEL)
        cdef Product p = product(0, length(columns), h)
        p.a, p.a_row = states, self.state_stride
        self.state_weight.lend(&p, columns.start)
        p.c_row, p.accumulate = self.gate_stride, self.state_bias is None
        if self.state_bias is not None:
            p.bias = self.state_bias.values + columns.start

        self.clear_states(step, group)
        self.exchange_states(step, group, False)
        for t in range(group.lengths[0]):
            if t % WATCHED_STEPS == 0 and stopped(step):
                return
            alive = running(group, t, alive)
            if t == ready:
                z, ready = projected, self.project(step, group, t, alive, columns, projected)
            p.rows, p.c = alive, z + self.du_at + columns.start
            p.depth = h if t or step.state else 0
            multiply_in(step, &p)
            synchronize(step)
            mine = share(step, alive)
            for k in range(mine.start, mine.stop):
                gates = z + k * self.gate_stride
                row = group.first_rows[k] + t * self.direction
                state = states + k * self.state_stride
                if self.tape:
                    record = self.tape + row * self.tape_stride
                    copy_vectors(record, state, self.state_size)
                self.cell.advance(state, gates, gates + self.du_at, record + self.state_size)
                if self.every_step or t == group.lengths[k] - 1:
                    row = row if self.every_step else group.samples[k]
                    memcpy(self.output.row(row) + self.column, state, h * sizeof(real))
            z += alive * self.gate_stride
            synchronize(step)
        self.exchange_states(step, group, True)

    cdef void clear_states(self, const Step* step, const Group* group) noexcept nogil:
        cdef Span mine = share(step, group.count)
        cdef ptrdiff_t stride = self.state_stride
        memset(step.common + mine.start * stride, 0, length(mine) * stride * sizeof(real))

    cdef ptrdiff_t project(
        self, const Step* step, const Group* group, ptrdiff_t t, ptrdiff_t alive, Span columns,
        real* z,
    ) noexcept nogil:
        """Fill z with the inputs' part of as many steps from t on as fit. Returns the next step."""
        cdef ptrdiff_t offsets[GROUP]
        cdef ptrdiff_t k, stride = self.source.stride
        cdef Product p = product(0, length(columns), self.source.width)
        while alive and p.rows + alive <= GROUP:
            for k in range(alive):
                offsets[p.rows + k] = (group.first_rows[k] + t * self.direction) * stride
            p.rows, t = p.rows + alive, t + 1
            alive = running(group, t, alive)
        p.a, p.row_offsets = self.source.values, offsets
        self.input_weight.lend(&p, columns.start)
        p.bias, p.c, p.c_row = self.bias.values + columns.start, z + columns.start, self.gate_stride
        multiply_in(step, &p)
        return t

    cdef void exchange_states(self, const Step* step, const Group* group, bint out) noexcept nogil:
        """Copy the group's states from `step.state`, if there is one, or back `out` to it."""
        cdef ptrdiff_t k, b, h = self.cell.units
        cdef real* inner
        cdef real* outer
        cdef Span mine = share(step, group.count if step.state else 0)
        for k in range(mine.start, mine.stop):
            for b in range(self.cell.state_blocks):
                inner = step.common + k * self.state_stride + b * self.cell.padded
                outer = step.state + group.samples[k] * step.state_size + self.state_at + b * h
                memcpy(outer if out else inner, inner if out else outer, h * sizeof(real))
        synchronize(step)

    cdef void retreat(self, const Step* step, const Group* group) noexcept nogil:
        cdef real* gradients = step.common + GROUP * self.state_stride
        cdef real* carried
        cdef real* record
        cdef real* dz
        cdef ptrdiff_t t, k, row, h = self.cell.units
        cdef Span mine, columns = share(step, h, PANEL)
        cdef Product p = product(0, length(columns), self.width)
        p.a, p.a_row = gradients + self.du_at, self.gate_stride
        self.state_transposed.lend(&p, columns.start)
        p.c, p.c_row, p.accumulate = step.common + columns.start, self.state_stride, self.cell.skips

        self.clear_states(step, group)
        for t in reversed(range(group.lengths[0])):
            synchronize(step)
            if t % WATCHED_STEPS == 0 and stopped(step):
                return
            p.rows = running(group, t, group.count)
            mine = share(step, p.rows)
            for k in range(mine.start, mine.stop):
                row = group.first_rows[k] + t * self.direction
                carried, dz = step.common + k * self.state_stride, gradients + k * self.gate_stride
                record = self.tape + row * self.tape_stride
                if self.every_step or t == group.lengths[k] - 1:
                    row = row if self.every_step else group.samples[k]
                    add_vectors(carried, self.output.gradient_row(row) + self.column, h)
                self.cell.retreat(dz, dz + self.du_at, carried, record, record + self.state_size)
                store(dz + self.width, splat(0))
                store(dz + self.du_at + self.width, splat(0))
                copy_vectors(record + self.state_size, dz, self.du_at + self.width)
            synchronize(step)
            if t:
                multiply_in(step, &p)

    cdef void absorb(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t rows = self.source.rows(step), stride = self.tape_stride
        cdef const real* dz = self.tape + self.state_size
        absorb_gradients(
            step, self.input_weight, self.bias, self.source.values, self.source.stride,
            dz, stride, rows,
        )
        absorb_gradients(
            step, self.state_weight, self.state_bias, self.tape, stride,
            dz + self.du_at, stride, rows,
        )

    cdef void pass_back(self, const Step* step, Block block) noexcept nogil:
        """Write a block of the source's gradient, or add to it in the reverse direction."""
        cdef ptrdiff_t i = block.rows.start, j = block.columns.start
        cdef Product p = product(length(block.rows), length(block.columns), self.width)
        p.a, p.a_row = self.tape + i * self.tape_stride + self.state_size, self.tape_stride
        self.input_transposed.lend(&p, j)
        p.accumulate = self.direction == -1
        p.c, p.c_row = self.source.gradient_row(i) + j, self.source.stride
        multiply_watched(step, &p)
