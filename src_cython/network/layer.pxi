# The interface of a layer.

cdef class Layer(Owner):
    """Maps the tensor `source` to the tensor `output`.

    All threads of a team call `forward`, then later `backward`, with a barrier after each call.
    Every output element has one writer, and partial sums are cut by sizes alone, so that the bits
    do not depend on the number of threads. `backward` reads the output's gradient, hands the
    parameters' gradients to `Parameter.absorb`, and writes the source's gradient if it has one.
    """

    cdef Tensor source
    cdef readonly Tensor output
    cdef ptrdiff_t scratch_size  # how many reals it needs at `step.scratch`

    def __init__(self, Tensor source, Tensor output):
        self.source, self.output = source, output

    cdef void forward(self, const Step* step) noexcept nogil:
        pass

    cdef void backward(self, const Step* step) noexcept nogil:
        pass
