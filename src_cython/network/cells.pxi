# The gate arithmetic of recurrent cells, for one sequence at one step.
# fastml/reference/nn/recurrent.py has the formulas.

cdef class Cell:
    """A state, and what is `kept` for the backward pass, are blocks of `padded` reals.

    Pre-activations and their gradients follow the weights' columns instead: `gates` blocks of
    `units`, with no padding between. The last vector of a gate's gradient therefore spills into
    the next gate, and `retreat` goes from the last vector to the first, so that the spill is
    overwritten.
    """

    cdef ptrdiff_t units, padded, gates, state_blocks, kept_blocks
    cdef int activation
    cdef bint skips  # the state also reaches the next step by a path without weights

    def __init__(self, units, activation):
        self.units, self.padded = units, round_up(units, LANES)
        self.activation = ACTIVATIONS[activation]

    cdef void advance(self, real* state, real* z, const real* u, real* kept) noexcept nogil:
        """Update the state. z has the pre-activations; a GRU has the state's part apart, in u."""

    cdef void retreat(
        self, real* dz, real* du, real* carried, const real* before, const real* kept
    ) noexcept nogil:
        """From the state's gradient `carried`, make that of z and u. Leave in `carried` what
        reaches the state `before` the step other than through the weights."""


@cython.final
cdef class PlainCell(Cell):
    def __cinit__(self):
        self.gates, self.state_blocks, self.kept_blocks = 1, 1, 1

    cdef void advance(self, real* state, real* z, const real* u, real* kept) noexcept nogil:
        activate(self.activation, z, self.units)
        copy_vectors(state, z, self.units)
        copy_vectors(kept, z, self.units)

    cdef void retreat(
        self, real* dz, real* du, real* carried, const real* before, const real* kept
    ) noexcept nogil:
        copy_vectors(dz, carried, self.units)
        apply_slope(self.activation, dz, kept, self.units)


@cython.final
cdef class GatedCell(Cell):
    def __cinit__(self):
        self.gates, self.state_blocks, self.kept_blocks, self.skips = 2, 1, 2, True

    cdef void advance(self, real* state, real* z, const real* u, real* kept) noexcept nogil:
        cdef ptrdiff_t j, h = self.units, block = self.padded
        cdef vec gate, candidate
        activate(self.activation, z + h, h)
        for j from 0 <= j < h by LANES:
            gate, candidate = vsigmoid(load(z + j)), load(z + h + j)
            store(state + j, vfma(gate, candidate - load(state + j), load(state + j)))
            store(kept + j, gate)
            store(kept + block + j, candidate)

    cdef void retreat(
        self, real* dz, real* du, real* carried, const real* before, const real* kept
    ) noexcept nogil:
        cdef ptrdiff_t j, h = self.units, block = self.padded
        cdef vec g, gate, change, one = splat(1)
        for j from block - LANES >= j >= 0 by LANES:
            g, gate = load(carried + j), load(kept + j)
            change = load(kept + block + j) - load(before + j)
            store(dz + j, g * change * gate * (one - gate))
            store(dz + h + j, g * gate)
            store(carried + j, g * (one - gate))
        apply_slope(self.activation, dz + h, kept + block, h)


@cython.final
cdef class GRUCell(Cell):
    def __cinit__(self):
        self.gates, self.state_blocks, self.kept_blocks, self.skips = 3, 1, 4, True

    cdef void advance(self, real* state, real* z, const real* u, real* kept) noexcept nogil:
        cdef ptrdiff_t j, h = self.units, block = self.padded
        cdef vec recalled, candidate
        for j from 0 <= j < h by LANES:
            store(kept + j, vsigmoid(load(z + j) + load(u + j)))
            store(kept + block + j, vsigmoid(load(z + h + j) + load(u + h + j)))
        for j from 0 <= j < h by LANES:
            recalled = load(u + 2 * h + j)
            candidate = vtanh(vfma(load(kept + j), recalled, load(z + 2 * h + j)))
            store(state + j, vfma(load(kept + block + j), load(state + j) - candidate, candidate))
            store(kept + 2 * block + j, candidate)
            store(kept + 3 * block + j, recalled)

    cdef void retreat(
        self, real* dz, real* du, real* carried, const real* before, const real* kept
    ) noexcept nogil:
        cdef ptrdiff_t j, h = self.units, block = self.padded
        cdef vec g, reset, keep, candidate, d_reset, d_keep, d_candidate, one = splat(1)
        for j from block - LANES >= j >= 0 by LANES:
            g, reset, keep = load(carried + j), load(kept + j), load(kept + block + j)
            candidate = load(kept + 2 * block + j)
            d_candidate = g * (one - keep) * (one - candidate * candidate)
            d_keep = g * (load(before + j) - candidate) * keep * (one - keep)
            d_reset = d_candidate * load(kept + 3 * block + j) * reset * (one - reset)
            store(dz + j, d_reset)
            store(dz + h + j, d_keep)
            store(dz + 2 * h + j, d_candidate)
            store(du + j, d_reset)
            store(du + h + j, d_keep)
            store(du + 2 * h + j, d_candidate * reset)
            store(carried + j, g * keep)


@cython.final
cdef class LSTMCell(Cell):
    """Its state is the output and then the memory."""

    def __cinit__(self):
        self.gates, self.state_blocks, self.kept_blocks = 4, 2, 5

    cdef void advance(self, real* state, real* z, const real* u, real* kept) noexcept nogil:
        cdef ptrdiff_t j, h = self.units, block = self.padded
        cdef vec enter, keep, candidate, show, shown
        # Two loops, since one chain through both tanh would outlast the out-of-order window.
        for j from 0 <= j < h by LANES:
            enter, keep = vsigmoid(load(z + j)), vsigmoid(load(z + h + j))
            candidate = vtanh(load(z + 2 * h + j))
            store(state + block + j, vfma(keep, load(state + block + j), enter * candidate))
            store(kept + j, enter)
            store(kept + block + j, keep)
            store(kept + 2 * block + j, candidate)
        for j from 0 <= j < h by LANES:
            show, shown = vsigmoid(load(z + 3 * h + j)), vtanh(load(state + block + j))
            store(state + j, show * shown)
            store(kept + 3 * block + j, show)
            store(kept + 4 * block + j, shown)

    cdef void retreat(
        self, real* dz, real* du, real* carried, const real* before, const real* kept
    ) noexcept nogil:
        cdef ptrdiff_t j, h = self.units, block = self.padded
        cdef vec g, d_memory, enter, keep, candidate, show, shown, one = splat(1)
        for j from block - LANES >= j >= 0 by LANES:
            enter, keep = load(kept + j), load(kept + block + j)
            candidate, show = load(kept + 2 * block + j), load(kept + 3 * block + j)
            g, shown = load(carried + j), load(kept + 4 * block + j)
            d_memory = vfma(g * show, one - shown * shown, load(carried + block + j))
            store(dz + j, d_memory * candidate * enter * (one - enter))
            store(dz + h + j, d_memory * load(before + block + j) * keep * (one - keep))
            store(dz + 2 * h + j, d_memory * enter * (one - candidate * candidate))
            store(dz + 3 * h + j, g * shown * show * (one - show))
            store(carried + block + j, d_memory * keep)


CELLS = {"RNN": PlainCell, "GatedRNN": GatedCell, "GRU": GRUCell, "LSTM": LSTMCell}
