# The interface of a kernel, which does the work of one node of the graph.

cdef class Kernel(Owner):
    """Maps the tensor `source`, and perhaps others, to the tensor `output`.

    It is made from its inputs, its output, its parameters and then its settings. All threads of a
    team call `forward`, and if the output has a gradient later `backward`, with a barrier after
    each call. Every output element has one writer, and partial sums are cut by sizes alone, so that
    the bits do not depend on the number of threads.

    If its operation `_applies_activation`, `forward` calls `finish_values` on what it writes. A
    loop that can take long asks `interrupted`, and then skips all but its barriers.

    `backward` reads the output's gradient and hands the parameters' gradients to `absorb`. It
    overwrites the gradient of each input that has one, and calls `finish_gradient` on that. No
    other kernel writes there: a tensor's readers each get a view of it, and a `Fork` joins those.
    An addend's gradient is the output's, so the `Fork` reads that.
    """

    cdef Tensor source, output
    cdef public Tensor addend  # for an operation that `_takes_addend`: added before the activation
    cdef ptrdiff_t scratch_size  # how many reals it needs at `step.scratch`
    cdef ptrdiff_t cache_width, cache_at  # how much of a step's room in a `Cache` it has, and where

    def __init__(self, Tensor source, Tensor output):
        self.source, self.output = source, output

    cdef void forward(self, const Step* step) noexcept nogil:
        pass

    cdef void backward(self, const Step* step) noexcept nogil:
        pass
