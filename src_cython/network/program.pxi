# The loops over batches.

@cython.final
cdef class Lesson(Owner):
    """A run of training steps, shared by the threads of a team.

    Step k takes the samples order[bounds[k]:bounds[k + 1]], draws its noise from the stream
    (key, first_step + k), applies row k of `coefficients`, and writes its mean loss and total
    sample weight to `record[k]`. The columns of `coefficients` are the fields of Rule from `rate`
    to `shrink`. With `kind` None, gradients are stored and no step is taken. Without
    `training`, only the loss is computed, as in prediction. With `state`, the recurrent layers
    start each batch's k-th sample from row k of it, and leave their last state there.
    """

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
        self, Inputs inputs, Targets targets, order, bounds, record, *, training, key, first_step,
        kind=None, coefficients=None, l2=0, clip_norm=None, state=None,
    ):
        self.inputs, self.targets, self.steps = inputs, targets, len(bounds) - 1
        self.bounds = <int64_t*>self.hold(bounds, 8, self.steps + 1)
        self.order = <int64_t*>self.hold(order, 8, self.bounds[self.steps])
        self.record = <double*>self.hold(record, 8, 2 * self.steps)
        self.coefficients = <double*>self.hold(coefficients, 8, 7 * self.steps)
        self.training, self.key, self.first_step = training, key, first_step
        self.descends, self.kind = kind is not None, RULES.get(kind, 0)
        self.l2, self.clip_norm = l2, clip_norm or INFINITY
        if state is not None:
            self.state, self.state_size = <real*>self.hold(state, sizeof(real), 0), state.shape[1]

    cdef Rule rule(self, ptrdiff_t k, double total_weight) noexcept nogil:
        cdef const double* c = self.coefficients + 7 * k
        cdef double l2 = self.l2 / total_weight if total_weight > 0 else 0
        return Rule(self.kind, c[0], c[1], c[2], c[3], c[4], c[5], c[6], l2)


@cython.final
cdef class Program(Owner):
    """A chain of layers from the tensor `batch`, with the working memory for `threads` threads."""

    cdef Tensor batch, output
    cdef list members
    cdef PyObject** layers
    cdef PyObject** parameters
    cdef ptrdiff_t depth, parameter_count, scratch_size
    cdef real* scratch
    cdef double* losses
    cdef int64_t* ids
    cdef atomic_int* claims  # a row for each thread, with two for each layer
    cdef ptrdiff_t claims_stride
    cdef readonly int threads

    def __init__(self, Tensor batch, list layers, list parameters, int threads):
        self.batch, self.threads, self.members = batch, threads, layers + parameters
        self.output = layers[len(layers) - 1].output if layers else batch
        self.depth, self.parameter_count = len(layers), len(parameters)
        self.layers = <PyObject**>self.allocate(len(self.members), sizeof(void*))
        self.parameters = self.layers + self.depth
        for i, member in enumerate(self.members):
            self.layers[i] = <PyObject*>member
        for layer in layers:
            self.scratch_size = max(self.scratch_size, (<Layer?>layer).scratch_size)
        self.scratch_size = round_up(self.scratch_size + CACHE_LINE, CACHE_LINE)
        self.scratch = self.reals(threads * self.scratch_size)
        self.losses = <double*>self.allocate(batch.capacity, sizeof(double))
        self.ids = <int64_t*>self.allocate(batch.capacity, sizeof(int64_t))
        self.claims_stride = round_up(2 * self.depth, CACHE_LINE)
        self.claims = <atomic_int*>self.allocate(threads * self.claims_stride, sizeof(atomic_int))

    @property
    def capacity(self):
        return self.batch.capacity

    @property
    def most_rows(self):
        return self.batch.most_rows

    cdef void forward(self, Step* step, Inputs inputs) noexcept nogil:
        cdef ptrdiff_t i
        step.claims_stride = self.claims_stride
        for i in range(2 * self.depth if step.threads > 1 else 0):
            self.claims[step.rank * self.claims_stride + i] = 0
        inputs.gather(step, self.batch)
        synchronize(step)
        for i in range(self.depth):
            step.claims = self.claims + 2 * i
            (<Layer>self.layers[i]).forward(step)
            synchronize(step)

    cdef void backward(self, Step* step) noexcept nogil:
        cdef ptrdiff_t i
        for i in reversed(range(self.depth)):
            if not (<Layer>self.layers[i]).output.gradient:
                break
            step.claims = self.claims + 2 * i + 1
            (<Layer>self.layers[i]).backward(step)
            synchronize(step)

    cdef void descend_clipped(self, const Step* step, double clip_norm) noexcept nogil:
        cdef ptrdiff_t i, p
        cdef double total = 0
        for i in range(self.parameter_count):
            (<Parameter>self.parameters[i]).measure_gradient(step)
        synchronize(step)
        for i in range(self.parameter_count):
            for p in range(NORM_PARTS):
                total += (<Parameter>self.parameters[i]).squares[p]
        cdef real factor = clip_norm / max(sqrt(total), clip_norm)
        for i in range(self.parameter_count):
            (<Parameter>self.parameters[i]).apply_gradient(step, factor)
        synchronize(step)

    cdef void learn(self, Step* step, Lesson lesson, ptrdiff_t k) noexcept nogil:
        cdef ptrdiff_t s
        step.ids = lesson.order + lesson.bounds[k]
        step.samples = lesson.bounds[k + 1] - lesson.bounds[k]
        step.known = lesson.bounds[lesson.steps] - lesson.bounds[k]
        step.number = lesson.first_step + k
        step.key = draw(lesson.key, step.number)
        cdef double loss = 0, total_weight = lesson.targets.total_weight(step)
        if lesson.descends:
            step.rule = lesson.rule(k, total_weight)

        self.forward(step, lesson.inputs)
        lesson.targets.evaluate(step, self.output, total_weight, self.losses)
        synchronize(step)
        if step.rank == 0:
            for s in range(step.samples):
                loss += self.losses[s]
            lesson.record[2 * k], lesson.record[2 * k + 1] = loss, total_weight
        if not step.training:
            return
        self.backward(step)
        if lesson.descends and step.deferred:
            self.descend_clipped(step, lesson.clip_norm)

    def train(self, Lesson lesson, member):
        """Run the lesson as one member of a team of `threads`."""
        cdef Step step
        cdef ptrdiff_t k
        memset(&step, 0, sizeof(step))
        step.rank, step.threads = member.rank, self.threads
        step.barrier = <Barrier*><uintptr_t>member.barrier.address
        step.scratch = self.scratch + step.rank * self.scratch_size
        step.state, step.state_size = lesson.state, lesson.state_size
        step.training = lesson.training
        step.deferred = not lesson.descends or lesson.clip_norm < INFINITY
        with nogil:
            mode = flush_denormals()
            for k in range(lesson.steps):
                self.learn(&step, lesson, k)
            restore_float_mode(mode)

    def predict(
        self, Inputs inputs, order, ptrdiff_t start, ptrdiff_t stop, out, places=None, state=None
    ):
        """Compute the outputs of the samples order[start:stop], on this thread.

        `order` None stands for all samples in turn. The k-th sample's rows go to `out` from row
        `places[k]` on, or without `places` to out[k]; its recurrent layers use state[k].
        Returns whether the outputs are all finite.
        """
        cdef const int64_t* ids = <int64_t*>address(order, 8, stop)
        cdef const int64_t* place = <int64_t*>address(places, 8, stop)
        cdef ptrdiff_t s, row, width = self.output.width, rows = self.output.positions
        cdef real* target = <real*>address(out, sizeof(real), 0 if place else stop * rows * width)
        cdef bint finite = True
        cdef Step step
        memset(&step, 0, sizeof(step))
        step.threads, step.scratch, step.ids = 1, self.scratch, self.ids
        if state is not None:
            step.state_size = state.shape[1]
            step.state = <real*>address(state, sizeof(real), stop * step.state_size)
            step.state += start * step.state_size
        with nogil:
            mode = flush_denormals()
            while start < stop:
                step.samples = min(self.batch.capacity, stop - start)
                for s in range(step.samples):
                    self.ids[s] = ids[start + s] if ids else start + s
                step.samples = inputs.fitting(&step, self.batch)
                self.forward(&step, inputs)
                for s in range(step.samples):
                    row = place[start + s] if place else (start + s) * rows
                    finite &= self.copy_output(s, target + row * width)
                start += step.samples
                if step.state:
                    step.state += step.samples * step.state_size
            restore_float_mode(mode)
        return finite

    cdef inline bint copy_output(self, ptrdiff_t sample, real* target) noexcept nogil:
        cdef ptrdiff_t i, j, width = self.output.width
        cdef bint finite = True
        for i in range(self.output.first_row(sample), self.output.first_row(sample + 1)):
            for j in range(width):
                target[j] = self.output.row(i)[j]
                finite &= fabs(target[j]) < INFINITY
            target += width
        return finite
