# What a team can be asked to do with a program.

@cython.final
cdef class TrainingRun(Owner):
    """A run of training steps: a task for a team of at most the program's `threads`.

    Step k takes the samples order[bounds[k]:bounds[k + 1]], draws its noise from the stream
    (key, first_step + k), and writes its mean loss and total sample weight to `record[k]`. With
    `descent` None, gradients are stored and no step is taken. Without `training`, only the loss is
    computed, as in prediction. With `state`, the recurrent layers start each batch's k-th sample
    from row k of it, and leave their last state there. The weights are whole after a run that
    `is_last`.

    With `check`, the run calls that and the signals' handlers now and then. If one raises, it ends
    early, with its weights half updated.
    """

    cdef Program program
    cdef PyObject** data
    cdef Targets targets
    cdef const int64_t* order
    cdef const int64_t* bounds
    cdef const double* rates
    cdef double* record
    cdef real* state
    cdef ptrdiff_t steps, state_size
    cdef uint64_t key, first_step
    cdef int64_t rule_steps
    cdef Optimizer optimizer
    cdef bint descends, training, is_last
    cdef double l2, clip_norm
    cdef Watch watch
    cdef object check, error

    def __init__(
        self, Program program, tuple data, Targets targets, order, bounds, record, *, training,
        key, first_step, descent, state, is_last, check,
    ):
        self.program, self.data, self.targets = program, program.data_of(data), targets
        self.arrays.append(data)
        self.steps = len(bounds) - 1
        self.bounds = <int64_t*>self.hold(bounds, 8, self.steps + 1)
        self.order = <int64_t*>self.hold(order, 8, self.bounds[self.steps])
        self.record = <double*>self.hold(record, 8, 2 * self.steps)
        self.training, self.key, self.first_step, self.is_last = training, key, first_step, is_last
        if descent is not None:
            self.descends, self.optimizer = True, optimizer_of(descent.rule)
            self.rates = <double*>self.hold(descent.rates, 8, self.steps)
            self.rule_steps = descent.steps
            self.l2, self.clip_norm = descent.l2, descent.clip_norm or INFINITY
        if state is not None:
            self.state, self.state_size = <real*>self.hold(state, sizeof(real), 0), state.shape[1]
        if check is not None:
            self.check, self.watch.run = check, <PyObject*>self
            self.watch.due = wall_seconds() + SECONDS_PER_LOOK

    @property
    def function(self):
        return <uintptr_t>&train

    def raise_if_interrupted(self):
        error, self.error = self.error, None
        if error is not None:
            raise error

    cdef Rule rule(self, ptrdiff_t k, double total_weight) noexcept nogil:
        cdef Rule rule = rule_at(&self.optimizer, self.rates[k], self.rule_steps + k)
        rule.l2 = self.l2 / total_weight if total_weight > 0 else 0
        return rule

    cdef bint poll(self) noexcept with gil:
        try:
            PyErr_CheckSignals()
            self.check()
        except BaseException as error:
            self.error = error
        return self.error is not None


cdef void train(void* run, Member* member) noexcept nogil:
    (<TrainingRun>run).program.train(<TrainingRun>run, member)


@cython.final
cdef class JointPrediction:
    """`Program.predict` as a task for a team, whose members divide every layer.

    That pays for a few samples through large weights, of which each member reads only its part.
    """

    cdef Program program
    cdef Request request
    cdef object owners
    cdef atomic_int overflows

    def __init__(self, Program program, tuple data, order, samples, out, places, state):
        self.program, self.owners = program, (data, order, out, places, state)
        self.request = program.request(data, order, 0, samples, out, places, state)

    @property
    def function(self):
        return <uintptr_t>&predict_jointly

    @property
    def finite(self):
        return self.overflows == 0

    cdef void take_part(self, Member* member) noexcept nogil:
        if not self.program.answer(&self.request, member):
            count_off(&self.overflows)


cdef void predict_jointly(void* prediction, Member* member) noexcept nogil:
    (<JointPrediction>prediction).take_part(member)
