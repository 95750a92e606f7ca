cdef enum:
    PAIRS_AHEAD = 16  # enough to cover the latency of memory
    SHORT_DOT = 256  # squares summed in `real` before the sum moves to a double


@cython.final
cdef class Pairs:
    """A loop over pieces of `size` pairs of a user and an item. The number -1 is a stranger.

    It writes the model's ratings to `out` or, given the `observed` ones, each piece's weighted sum
    of squared errors, as a double. The caller keeps the arrays alive.
    """

    cdef ptrdiff_t count, size, width
    cdef real mean
    cdef const real* U
    cdef const real* V
    cdef const real* user_bias
    cdef const real* item_bias
    cdef const real* stranger
    cdef const int32_t* users
    cdef const int32_t* items
    cdef const real* observed
    cdef const real* weights
    cdef real* ratings
    cdef double* errors

    def __init__(self, model, users, items, size, out, observed=None, weights=None):
        self.count, self.size, self.width = len(users), size, model.user_factors.shape[1]
        self.U = reals(model.user_factors, len(model.user_bias) * self.width)
        self.V = reals(model.item_factors, len(model.item_bias) * self.width)
        self.user_bias, self.item_bias = reals(model.user_bias, 0), reals(model.item_bias, 0)
        self.stranger, self.mean = reals(model.stranger, self.width), model.mean
        self.users = <int32_t*>address(users, 4, self.count)
        self.items = <int32_t*>address(items, 4, self.count)
        self.observed, self.weights = reals(observed, self.count), reals(weights, self.count)
        if observed is None:
            self.ratings = reals(out, self.count)
        else:
            self.errors = <double*>address(out, 8, ceil_div(self.count, self.size))

    @property
    def function(self):
        return <uintptr_t>&rate_piece

    cdef void rate(self, ptrdiff_t piece) noexcept nogil:
        cdef ptrdiff_t i, user, item, width = self.width, count = self.count
        cdef const int32_t* users = self.users
        cdef const int32_t* items = self.items
        cdef const real* U = self.U
        cdef const real* V = self.V
        cdef real rating, mean = self.mean
        cdef double error = 0
        for i in range(piece * self.size, min((piece + 1) * self.size, count)):
            if i + PAIRS_AHEAD < count:
                if users[i + PAIRS_AHEAD] != users[i + PAIRS_AHEAD - 1]:
                    prefetch_row(U + users[i + PAIRS_AHEAD] * width, width)
                prefetch_row(V + items[i + PAIRS_AHEAD] * width, width)
            user, item, rating = users[i], items[i], 0
            if item >= 0:
                rating = dot(
                    U + user * width if user >= 0 else self.stranger, V + item * width, width
                )
                rating += self.item_bias[item]
            rating += mean + self.user_bias[user] if user >= 0 else mean
            if self.errors:
                rating -= self.observed[i]
                error += rating * rating * self.weights[i] if self.weights else rating * rating
            else:
                self.ratings[i] = rating
        if self.errors:
            self.errors[piece] = error


cdef void rate_piece(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    (<Pairs>context).rate(piece)
    restore_float_mode(mode)


@cython.final
cdef class Squares:
    """A loop that writes the sum of squares of each `size` values to the float64 `out`."""

    cdef ptrdiff_t count, size
    cdef const real* values
    cdef double* out

    def __init__(self, values, size, out):
        self.count, self.size, self.values = values.size, size, reals(values, values.size)
        self.out = <double*>address(out, 8, ceil_div(self.count, self.size))

    @property
    def function(self):
        return <uintptr_t>&square_piece


cdef void square_piece(void* context, ptrdiff_t piece, int rank) noexcept nogil:
    cdef const real* values = (<Squares>context).values
    cdef ptrdiff_t at, size = (<Squares>context).size
    cdef ptrdiff_t stop = min((piece + 1) * size, (<Squares>context).count)
    cdef uint64_t mode = flush_denormals()
    cdef double total = 0
    for at from piece * size <= at < stop by SHORT_DOT:
        total += dot(values + at, values + at, min(SHORT_DOT, stop - at))
    (<Squares>context).out[piece] = total
    restore_float_mode(mode)
