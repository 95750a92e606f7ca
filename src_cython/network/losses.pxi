# Losses of the last layer's output z. Each is fused with its link function (softmax, sigmoid or
# exp), which keeps it finite where the link saturates.

cdef enum:
    SQUARED, HALF_SQUARED, BINARY_LOG, MULTICLASS_LOG, POISSON

LOSSES = {
    "squared_error": SQUARED, "half_squared_error": HALF_SQUARED, "poisson": POISSON,
    "binary_log_loss": BINARY_LOG, "log_loss": MULTICLASS_LOG,
}


@cython.final
cdef class Targets(Owner):
    """A loss, with one target for each output row of the data set and a weight for each sample.

    A target is an int64 class number for the multiclass loss, and `width` reals for the others.
    `row_weights` multiply the terms of a sample's loss.
    """

    cdef int loss
    cdef const int64_t* labels
    cdef const real* values
    cdef const double* weights
    cdef const double* row_weights

    def __init__(self, loss, y, weights, row_weights, samples, rows, width):
        self.loss = LOSSES[loss]
        self.weights = <double*>self.hold(weights, sizeof(double), samples)
        self.row_weights = <double*>self.hold(row_weights, sizeof(double), rows)
        if self.loss == MULTICLASS_LOG:
            self.labels = <int64_t*>self.hold(y, sizeof(int64_t), rows)
        else:
            self.values = <real*>self.hold(y, sizeof(real), rows * width)

    cdef inline double weight(self, int64_t sample) noexcept nogil:
        return self.weights[sample] if self.weights else 1

    cdef double total_weight(self, const Step* step) noexcept nogil:
        cdef double total = 0
        cdef ptrdiff_t s
        for s in range(step.samples):
            total += self.weight(step.ids[s])
        return total

    cdef void evaluate(
        self, const Step* step, Tensor output, double total_weight, double* losses
    ) noexcept nogil:
        """For this thread's samples, write their terms of the batch's loss, and its gradient."""
        cdef Span mine = share(step, step.samples)
        cdef ptrdiff_t s, i, target
        cdef double loss, weight, gain
        for s in range(mine.start, mine.stop):
            weight = self.weight(step.ids[s]) / total_weight if total_weight > 0 else 0
            loss, target = 0, step.ids[s] * output.positions
            if output.steps is not None:
                target = output.steps.origins[s]
            for i in range(output.first_row(s), output.first_row(s + 1)):
                gain = weight * self.row_weights[target] if self.row_weights else weight
                loss += gain * self.row_loss(
                    output.gradient_row(i), output.row(i), output.width, target, gain
                )
                target += 1
            losses[s] = loss
        output.finish_gradient(output.samples(mine))

    cdef inline double row_loss(
        self, real* g, const real* z, ptrdiff_t width, ptrdiff_t target, real gain
    ) noexcept nogil:
        cdef double loss = 0
        cdef ptrdiff_t j
        if self.loss == MULTICLASS_LOG:
            j = self.labels[target]
            loss = softmax(g, z, width, gain) - z[j]
            g[j] -= gain
            return loss

        cdef const real* y = self.values + target * width
        if self.loss == SQUARED or self.loss == HALF_SQUARED:
            if self.loss == SQUARED:
                gain *= 2
            for j in range(width):
                g[j] = gain * (z[j] - y[j])
                loss += <double>(z[j] - y[j]) * <double>(z[j] - y[j])
            return loss if self.loss == SQUARED else loss / 2

        for j from 0 <= j < width by LANES:
            store(g + j, keep_first(
                vsigmoid(load(z + j)) if self.loss == BINARY_LOG else vexp(load(z + j)), width - j
            ))
        for j in range(width):
            if self.loss == BINARY_LOG:  # log(1 + exp(-|z|)) is -log of the likelier probability
                loss += max(z[j], 0) - y[j] * z[j] - log(g[j] if z[j] > 0 else 1 - g[j])
            else:  # half the Poisson deviance
                loss += g[j] - y[j] + (y[j] * (log(y[j]) - z[j]) if y[j] > 0 else 0)
            g[j] = gain * (g[j] - y[j])
        return loss
