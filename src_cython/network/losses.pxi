# Losses of the last layer's output z. Each is fused with its link function (softmax, sigmoid or
# exp), which keeps it finite where the link saturates.

cdef enum:
    SQUARED, HALF_SQUARED, ABSOLUTE, HUBER, QUANTILE, BINARY_LOG, MULTICLASS_LOG, POISSON, CUSTOM
    GIVEN  # the targets are the output's gradient itself

LOSSES = {
    "squared_error": SQUARED, "half_squared_error": HALF_SQUARED, "absolute_error": ABSOLUTE,
    "huber": HUBER, "quantile": QUANTILE, "binary_log_loss": BINARY_LOG, "log_loss": MULTICLASS_LOG,
    "poisson": POISSON, "custom": CUSTOM, "given": GIVEN,
}

ctypedef double (*RowLoss)(const real* z, const real* y, real* g, ptrdiff_t width) noexcept nogil


@cython.final
cdef class Targets(Owner):
    """A loss, with one target for each output row of the data set and a weight for each sample.

    A target is `width` reals or, for the multiclass loss, may be an int64 class number.
    `row_weights` multiply the terms of a sample's loss.
    """

    cdef int loss
    cdef double setting  # Huber's delta, the quantile, or a log loss's label smoothing
    cdef RowLoss function
    cdef atomic_int failures  # rows on which that function was not finite
    cdef object failed  # the output and the target of its first failure
    cdef real* failed_rows
    cdef const int64_t* labels
    cdef const real* values
    cdef const double* weights
    cdef const double* row_weights

    def __init__(self, loss, y, weights, row_weights, samples, rows, width):
        self.loss, self.setting = LOSSES[loss.name], loss.setting
        if self.loss == CUSTOM:
            self.function = <RowLoss><uintptr_t>loss.function.address
            self.arrays.append(loss.function)
            self.failed = np.empty((2, width), dtype)
            self.failed_rows = <real*>address(self.failed, sizeof(real), 2 * width)
        self.weights = <double*>self.hold(weights, sizeof(double), samples)
        self.row_weights = <double*>self.hold(row_weights, sizeof(double), rows)
        if self.loss == MULTICLASS_LOG and y.dtype.kind == "i":
            self.labels = <int64_t*>self.hold(y, sizeof(int64_t), rows)
        else:
            self.values = <real*>self.hold(y, sizeof(real), rows * width)

    def failure(self):
        return self.failed if self.failures else None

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
                if interrupted_every(step, i):
                    return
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
        """Returns the loss, and fills g with `gain` times its gradient."""
        if self.loss == MULTICLASS_LOG:
            return self.cross_entropy(g, z, width, target, gain)
        cdef const real* y = self.values + target * width
        cdef double loss = 0
        if self.loss == GIVEN:
            memcpy(g, y, width * sizeof(real))
        elif self.loss == CUSTOM:
            loss = self.custom(g, z, y, width, gain)
        elif self.loss == BINARY_LOG or self.loss == POISSON:
            loss = self.deviance(g, z, y, width, gain)
        else:
            loss = self.distance(g, z, y, width, gain)
        return loss

    cdef inline double custom(
        self, real* g, const real* z, const real* y, ptrdiff_t width, real gain
    ) noexcept nogil:
        cdef double loss = self.function(z, y, g, width), zero_or_nan = 0 * loss
        cdef ptrdiff_t j
        for j in range(width):
            zero_or_nan += 0 * g[j]
            g[j] *= gain
        if zero_or_nan != 0 and count_off(&self.failures) == 0:
            memcpy(self.failed_rows, z, width * sizeof(real))
            memcpy(self.failed_rows + width, y, width * sizeof(real))
        return loss

    cdef inline double cross_entropy(
        self, real* g, const real* z, ptrdiff_t width, ptrdiff_t target, real gain
    ) noexcept nogil:
        cdef double log_total = softmax(g, z, width, gain), loss = 0, chance
        cdef ptrdiff_t j
        if self.labels and not self.setting:
            j = self.labels[target]
            g[j] -= gain
            return log_total - z[j]
        for j in range(width):
            if self.labels:
                chance = 1 if j == self.labels[target] else 0
            else:
                chance = self.values[target * width + j]
            chance += self.setting * (1.0 / width - chance)
            g[j] -= gain * chance
            loss += chance * (log_total - z[j])
        return loss

    cdef inline double deviance(
        self, real* g, const real* z, const real* targets, ptrdiff_t width, real gain
    ) noexcept nogil:
        cdef double loss = 0
        cdef real y
        cdef ptrdiff_t j
        for j from 0 <= j < width by LANES:
            store(g + j, keep_first(
                vsigmoid(load(z + j)) if self.loss == BINARY_LOG else vexp(load(z + j)), width - j
            ))
        for j in range(width):
            y = targets[j]
            if self.loss == BINARY_LOG:  # log(1 + exp(-|z|)) is -log of the likelier probability
                y += self.setting * (0.5 - y)
                loss += max(z[j], 0) - y * z[j] - log(g[j] if z[j] > 0 else 1 - g[j])
            else:  # half the Poisson deviance
                loss += g[j] - y + (y * (log(y) - z[j]) if y > 0 else 0)
            g[j] = gain * (g[j] - y)
        return loss

    cdef inline double distance(
        self, real* g, const real* z, const real* y, ptrdiff_t width, real gain
    ) noexcept nogil:
        cdef double error, slope, loss = 0, factor = 1 if self.loss == SQUARED else 0.5
        cdef ptrdiff_t j
        if self.loss == SQUARED or self.loss == HALF_SQUARED:
            gain *= 2 * factor
            for j in range(width):
                g[j] = gain * (z[j] - y[j])
                loss += <double>(z[j] - y[j]) * <double>(z[j] - y[j])
            return factor * loss
        for j in range(width):
            error = z[j] - y[j]
            if self.loss == HUBER:
                slope = min(max(error, -self.setting), self.setting)
                loss -= slope * slope / 2
            elif self.loss == QUANTILE:
                slope = (error > 0) * (1 - self.setting) - (error < 0) * self.setting
            else:
                slope = (error > 0) - (error < 0)
            g[j] = gain * slope
            loss += slope * error
        return loss
