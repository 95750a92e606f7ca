# What a team can be asked to do with a program.

@cython.final
cdef class TrainingRun(Owner):
    """A run of training steps: a task for a team of at most the program's `threads`.

    Step k takes the samples order[bounds[k]:bounds[k + 1]], draws its noise from the stream
    (key, first_step + k), applies row k of `coefficients`, and writes its mean loss and total
    sample weight to `record[k]`. The columns of `coefficients` are the fields of Rule from `rate`
    to `shrink`. With `kind` None, gradients are stored and no step is taken. Without
    `training`, only the loss is computed, as in prediction. With `state`, the recurrent layers
    start each batch's k-th sample from row k of it, and leave their last state there.
    """

    cdef Program program
    cdef Inputs inputs
    cdef Targets targets
    cdef const int64_t* order
    cdef const int64_t* bounds
    cdef const double* coefficients
    cdef double* record
    cdef real* state
    cdef ptrdiff_t steps, state_size
    cdef uint64_t key, first_step
    cdef int kind
    cdef bint descends, training
    cdef double l2, clip_norm

    def __init__(
        self, Program program, Inputs inputs, Targets targets, order, bounds, record, *, training,
        key, first_step, kind=None, coefficients=None, l2=0, clip_norm=None, state=None,
    ):
        self.program, self.inputs, self.targets = program, inputs, targets
        self.steps = len(bounds) - 1
        self.bounds = <int64_t*>self.hold(bounds, 8, self.steps + 1)
        self.order = <int64_t*>self.hold(order, 8, self.bounds[self.steps])
        self.record = <double*>self.hold(record, 8, 2 * self.steps)
        self.coefficients = <double*>self.hold(coefficients, 8, 7 * self.steps)
        self.training, self.key, self.first_step = training, key, first_step
        self.descends, self.kind = kind is not None, RULES.get(kind, 0)
        self.l2, self.clip_norm = l2, clip_norm or INFINITY
        if state is not None:
            self.state, self.state_size = <real*>self.hold(state, sizeof(real), 0), state.shape[1]

    @property
    def function(self):
        return <uintptr_t>&train

    cdef Rule rule(self, ptrdiff_t k, double total_weight) noexcept nogil:
        cdef const double* c = self.coefficients + 7 * k
        cdef double l2 = self.l2 / total_weight if total_weight > 0 else 0
        return Rule(self.kind, c[0], c[1], c[2], c[3], c[4], c[5], c[6], l2)


cdef void train(void* run, Member* member) noexcept nogil:
    (<TrainingRun>run).program.train(<TrainingRun>run, member)


@cython.final
cdef class JointPrediction:
    """`Program.predict` as a task for a team, whose members divide every layer.

    That pays for a few samples through large weights, of which each member reads only its part.
    """

    cdef Program program
    cdef Inputs inputs
    cdef Request request
    cdef object owners
    cdef atomic_int overflows

    def __init__(self, Program program, Inputs inputs, order, samples, out, places, state):
        self.program, self.inputs, self.owners = program, inputs, (order, out, places, state)
        self.request = program.request(order, 0, samples, out, places, state)

    @property
    def function(self):
        return <uintptr_t>&predict_jointly

    @property
    def finite(self):
        return self.overflows == 0

    cdef void take_part(self, Member* member) noexcept nogil:
        if not self.program.answer(self.inputs, &self.request, member):
            count_off(&self.overflows)


cdef void predict_jointly(void* prediction, Member* member) noexcept nogil:
    (<JointPrediction>prediction).take_part(member)
