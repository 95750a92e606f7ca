# The loops over batches.

cdef struct Request:
    # The arguments of `Program.predict`.
    ptrdiff_t start, stop
    const int64_t* ids
    const int64_t* places
    real* out
    real* state
    ptrdiff_t state_size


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
            for p in range((<Parameter>self.parameters[i]).norm_parts):
                total += (<Parameter>self.parameters[i]).squares[p]
        cdef real factor = clip_norm / max(sqrt(total), clip_norm)
        for i in range(self.parameter_count):
            (<Parameter>self.parameters[i]).apply_gradient(step, factor)
        synchronize(step)

    cdef void learn(self, Step* step, TrainingRun run, ptrdiff_t k) noexcept nogil:
        cdef ptrdiff_t s
        step.ids = run.order + run.bounds[k]
        step.samples = run.bounds[k + 1] - run.bounds[k]
        step.known = run.bounds[run.steps] - run.bounds[k]
        step.number = run.first_step + k
        step.key = draw(run.key, step.number)
        cdef double loss = 0, total_weight = run.targets.total_weight(step)
        if run.descends:
            step.rule = run.rule(k, total_weight)

        self.forward(step, run.inputs)
        run.targets.evaluate(step, self.output, total_weight, self.losses)
        synchronize(step)
        if step.rank == 0:
            for s in range(step.samples):
                loss += self.losses[s]
            run.record[2 * k], run.record[2 * k + 1] = loss, total_weight
        if not step.training:
            return
        self.backward(step)
        if run.descends and step.deferred:
            self.descend_clipped(step, run.clip_norm)

    cdef void join(self, Step* step, Member* member) noexcept nogil:
        memset(step, 0, sizeof(Step))
        step.member, step.threads = member, 1
        if member:
            step.rank, step.threads = member.rank, member.threads
        step.scratch, step.common = self.scratch + step.rank * self.scratch_size, self.scratch

    cdef void train(self, TrainingRun run, Member* member) noexcept nogil:
        cdef Step step
        cdef ptrdiff_t k
        self.join(&step, member)
        step.state, step.state_size = run.state, run.state_size
        step.training = run.training
        step.deferred = not run.descends or run.clip_norm < INFINITY
        cdef uint64_t mode = flush_denormals()
        for k in range(run.steps):
            self.learn(&step, run, k)
        restore_float_mode(mode)

    def predict(
        self, Inputs inputs, order, ptrdiff_t start, ptrdiff_t stop, out, places=None, state=None
    ):
        """Compute the outputs of the samples order[start:stop], on this thread.

        `order` None stands for all samples in turn. The k-th sample's rows go to `out` from row
        `places[k]` on, or without `places` to out[k]; its recurrent layers use state[k].
        Returns whether the outputs are all finite.
        """
        cdef Request request = self.request(order, start, stop, out, places, state)
        cdef bint finite
        with nogil:
            finite = self.answer(inputs, &request, NULL)
        return finite

    cdef Request request(self, order, ptrdiff_t start, ptrdiff_t stop, out, places, state):
        cdef Request found = Request(
            start, stop, <int64_t*>address(order, 8, stop), <int64_t*>address(places, 8, stop),
            NULL, NULL, 0,
        )
        cdef ptrdiff_t size = 0 if found.places else self.output.positions * self.output.width
        found.out = <real*>address(out, sizeof(real), stop * size)
        if state is not None:
            found.state_size = state.shape[1]
            found.state = <real*>address(state, sizeof(real), stop * found.state_size)
        return found

    cdef bint answer(self, Inputs inputs, const Request* request, Member* member) noexcept nogil:
        """As one member of a team, or alone if that is NULL."""
        cdef ptrdiff_t s, row, start = request.start
        cdef bint finite = True
        cdef Span mine
        cdef Step step
        self.join(&step, member)
        step.ids, step.state_size = self.ids, request.state_size
        cdef uint64_t mode = flush_denormals()
        while start < request.stop:
            step.samples = min(self.batch.capacity, request.stop - start)
            if request.state:
                step.state = request.state + start * step.state_size
            for s in range(step.samples if step.rank == 0 else 0):
                self.ids[s] = request.ids[start + s] if request.ids else start + s
            synchronize(&step)
            step.samples = inputs.fitting(&step, self.batch)
            self.forward(&step, inputs)
            mine = share(&step, step.samples)
            for s in range(start + mine.start, start + mine.stop):
                row = request.places[s] if request.places else s * self.output.positions
                finite &= self.copy_output(s - start, request.out + row * self.output.width)
            start += step.samples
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
