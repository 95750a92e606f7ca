# The loops over batches.

cdef struct Items:
    # Those of a tuple, which can be reached without the GIL.
    PyObject** at
    ptrdiff_t count


cdef struct Request:
    # The arguments of `Program.predict`.
    PyObject** data
    ptrdiff_t start, stop
    const int64_t* ids
    const int64_t* places
    real* out
    real* state
    ptrdiff_t state_size
    Cache cache


@cython.final
cdef class Program(Owner):
    """Kernels in the order in which they run, with the working memory for `threads` threads.

    `inputs` are tensors. The program's `data` are a tuple with an `Inputs` for each. It `rounds`
    if any kernel multiplies in bfloat16.
    """

    cdef Tensor batch  # the first input
    cdef Tensor output
    cdef Items inputs, forwards, backwards, parameters, lagging, folded
    cdef ptrdiff_t scratch_size, packing_size
    cdef real* scratch
    cdef double* losses
    cdef int64_t* ids
    cdef atomic_int* claims  # a row for each thread, with some for each kernel of either list
    cdef ptrdiff_t claims_stride
    cdef Handle exported
    cdef readonly int threads
    cdef readonly ptrdiff_t cache_width

    def __init__(
        self, inputs, Tensor output, forwards, backwards, parameters, int threads, bint rounds
    ):
        self.batch, self.output, self.threads = inputs[0], output, threads
        self.inputs, self.parameters = self.listed(inputs), self.listed(parameters)
        self.forwards, self.backwards = self.listed(forwards), self.listed(backwards)
        self.lagging = self.listed([p for p in parameters if isinstance(p, LaggingTable)])
        linear = [kernel for kernel in forwards if isinstance(kernel, Linear)]
        self.folded = self.listed([kernel for kernel in linear if kernel.norm])
        for kernel in forwards:
            self.scratch_size = max(self.scratch_size, (<Kernel?>kernel).scratch_size)
            (<Kernel>kernel).cache_at = self.cache_width
            self.cache_width += (<Kernel>kernel).cache_width
        self.packing_size = rounds * PACKING_SIZE
        self.scratch_size = round_up(self.scratch_size + CACHE_LINE, CACHE_LINE) + self.packing_size
        self.scratch = self.reals(threads * self.scratch_size)
        self.losses = <double*>self.allocate(self.batch.capacity, sizeof(double))
        self.ids = <int64_t*>self.allocate(self.batch.capacity, sizeof(int64_t))
        self.claims_stride = round_up(CLAIMED_RANGES * len(forwards + backwards), CACHE_LINE)
        self.claims = <atomic_int*>self.allocate(threads * self.claims_stride, sizeof(atomic_int))

    cdef Items listed(self, objects):
        self.arrays.append(objects := tuple(objects))
        return Items(PySequence_Fast_ITEMS(objects), len(objects))

    cdef PyObject** data_of(self, tuple data) except NULL:
        if len(data) != self.inputs.count:
            raise ValueError(f"The program has {self.inputs.count} inputs, not {len(data)}.")
        return PySequence_Fast_ITEMS(data)

    @property
    def capacity(self):
        return self.batch.capacity

    @property
    def most_rows(self):
        return self.batch.most_rows

    @property
    def handle(self):
        """The address of its `Handle`."""
        self.exported = Handle(
            <void*>self, self.batch.capacity, matrix_of(self.batch), matrix_of(self.output),
            lent_forward, lent_backward,
        )
        return <uintptr_t>&self.exported

    cdef inline void release_claims(self, const Step* step) noexcept nogil:
        cdef ptrdiff_t i
        for i in range(self.claims_stride if step.threads > 1 else 0):
            self.claims[step.rank * self.claims_stride + i] = 0

    cdef void gather(self, const Step* step, PyObject** data) noexcept nogil:
        cdef ptrdiff_t i
        self.release_claims(step)
        for i in range(self.inputs.count):
            (<Inputs>data[i]).gather(step, <Tensor>self.inputs.at[i])
        synchronize(step)

    cdef void forward(self, Step* step) noexcept nogil:
        cdef ptrdiff_t i
        if self.folded.count:
            for i from step.rank <= i < self.folded.count by step.threads:
                (<Linear>self.folded.at[i]).norm.refresh((<Linear>self.folded.at[i]).bias)
            synchronize(step)
        for i in range(self.forwards.count):
            if stopped(step):
                return
            step.claims = self.claims + CLAIMED_RANGES * i
            (<Kernel>self.forwards.at[i]).forward(step)
            synchronize(step)

    cdef void backward(self, Step* step) noexcept nogil:
        cdef ptrdiff_t i
        for i in range(self.backwards.count):
            if stopped(step):
                return
            step.claims = self.claims + CLAIMED_RANGES * (self.forwards.count + i)
            (<Kernel>self.backwards.at[i]).backward(step)
            synchronize(step)

    cdef void descend_clipped(self, const Step* step, double clip_norm) noexcept nogil:
        cdef ptrdiff_t i, p
        cdef double total = 0
        for i in range(self.parameters.count):
            (<Parameter>self.parameters.at[i]).measure_gradient(step)
        synchronize(step)
        for i in range(self.parameters.count):
            for p in range((<Parameter>self.parameters.at[i]).norm_parts):
                total += (<Parameter>self.parameters.at[i]).squares[p]
        cdef real factor = clip_norm / max(sqrt(total), clip_norm)
        for i in range(self.parameters.count):
            (<Parameter>self.parameters.at[i]).apply_gradient(step, factor)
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

        self.gather(step, run.data)
        self.forward(step)
        if stopped(step):
            return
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

    cdef void end_lag(self, const Step* step, ptrdiff_t least) noexcept nogil:
        """Bring the tables up to date that lag by at least so many steps."""
        cdef ptrdiff_t i
        for i in range(self.lagging.count):
            if (<LaggingTable>self.lagging.at[i]).steps >= least:
                (<LaggingTable>self.lagging.at[i]).update_all(step)

    cdef void join(self, Step* step, Member* member) noexcept nogil:
        memset(step, 0, sizeof(Step))
        step.member, step.threads, step.claims_stride = member, 1, self.claims_stride
        if member:
            step.rank, step.threads = member.rank, member.threads
        step.scratch, step.common = self.scratch + step.rank * self.scratch_size, self.scratch
        step.packing = step.scratch + self.scratch_size - self.packing_size

    cdef void train(self, TrainingRun run, Member* member) noexcept nogil:
        cdef Step step
        cdef ptrdiff_t k
        self.join(&step, member)
        step.state, step.state_size = run.state, run.state_size
        step.training, step.descends = run.training, run.descends
        step.watch = &run.watch if run.watch.run else NULL
        if step.watch and member.rank == 0:
            member.chore = Chore(look_while_waiting, step.watch)
        step.deferred = not run.descends or run.clip_norm < INFINITY
        cdef uint64_t mode = flush_denormals()
        for k in range(run.steps):
            self.learn(&step, run, k)
            if stopped(&step):
                break
            self.end_lag(&step, 1 if run.is_last and k == run.steps - 1 else MOST_LAG)
        member.chore.call = NULL
        restore_float_mode(mode)

    def input_gradient(self, ptrdiff_t samples):
        """Of the last batch, which had so many samples, as a matrix."""
        cdef ptrdiff_t i, rows = self.batch.first_row(samples), width = self.batch.width
        out = np.empty((rows, width), dtype)
        cdef real* target = <real*>address(out, sizeof(real), 0)
        for i in range(rows):
            memcpy(target + i * width, self.batch.gradient_row(i), width * sizeof(real))
        return out

    def predict(
        self, tuple data, order, ptrdiff_t start, ptrdiff_t stop, out, places=None, state=None,
        cache=None, ptrdiff_t room=0, ptrdiff_t past=0,
    ):
        """Compute the outputs of the samples order[start:stop], on this thread.

        `order` None stands for all samples in turn. The k-th sample's rows go to `out` from row
        `places[k]` on, or without `places` to out[k]; its recurrent layers use state[k].
        With a `cache` for `room` steps of each sample, and one to spare, its steps follow `past`.
        Returns whether the outputs are all finite.
        """
        cdef Request request = self.request(data, order, start, stop, out, places, state)
        cdef bint finite
        if cache is not None:
            memory = <real*>address(cache, sizeof(real), (stop * room + 1) * self.cache_width)
            request.cache = Cache(memory, self.cache_width, room, past)
        with nogil:
            finite = self.answer(&request, NULL)
        return finite

    cdef Request request(self, data, order, ptrdiff_t start, ptrdiff_t stop, out, places, state):
        cdef Request found = Request(
            self.data_of(data), start, stop, <int64_t*>address(order, 8, stop),
            <int64_t*>address(places, 8, stop), NULL, NULL, 0, Cache(NULL, 0, 0, 0),
        )
        cdef ptrdiff_t size = 0 if found.places else self.output.positions * self.output.width
        found.out = <real*>address(out, sizeof(real), stop * size)
        if state is not None:
            found.state_size = state.shape[1]
            found.state = <real*>address(state, sizeof(real), stop * found.state_size)
        return found

    cdef bint answer(self, const Request* request, Member* member) noexcept nogil:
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
            step.cache = request.cache
            if step.cache.memory:
                step.cache.memory += start * step.cache.room * step.cache.width
            for s in range(step.samples if step.rank == 0 else 0):
                self.ids[s] = request.ids[start + s] if request.ids else start + s
            synchronize(&step)
            step.samples = (<Inputs>request.data[0]).fitting(&step, self.batch)
            self.gather(&step, request.data)
            self.forward(&step)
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


cdef Matrix matrix_of(Tensor tensor):
    return Matrix(tensor.values, tensor.gradient, tensor.stride)


cdef void lent_forward(
    void* program, Member* member, ptrdiff_t samples, bint training
) noexcept nogil:
    cdef Step step
    (<Program>program).join(&step, member)
    step.samples, step.training = samples, training
    (<Program>program).release_claims(&step)
    synchronize(&step)
    (<Program>program).forward(&step)


cdef void lent_backward(
    void* program, Member* member, ptrdiff_t samples, const Rule* rule, double clip_norm
) noexcept nogil:
    cdef Step step
    (<Program>program).join(&step, member)
    step.samples, step.training, step.descends, step.rule = samples, True, True, rule[0]
    step.deferred = clip_norm < INFINITY
    synchronize(&step)
    (<Program>program).backward(&step)
    if step.deferred:
        (<Program>program).descend_clipped(&step, clip_norm)
