cdef enum:
    PAIRS_AHEAD = 16  # enough to cover the latency of memory


cdef inline real dot(const real* a, const real* b, ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t j, whole = count // LANES * LANES
    cdef vec sums = splat(0)
    cdef real rest = 0
    for j from 0 <= j < whole by LANES:
        sums = vfma(load(a + j), load(b + j), sums)
    for j in range(whole, count):
        rest += a[j] * b[j]
    return lane_sum(sums) + rest


def predict(model, users, items, out):
    """out[i] = the model's rating of items[i] by users[i]. The number -1 is a stranger."""
    cdef ptrdiff_t i, user, item, count = len(out), width = model.user_factors.shape[1]
    cdef const real* U = reals(model.user_factors, len(model.user_bias) * width)
    cdef const real* V = reals(model.item_factors, len(model.item_bias) * width)
    cdef const real* user_bias = reals(model.user_bias, 0)
    cdef const real* item_bias = reals(model.item_bias, 0)
    cdef const real* stranger = reals(model.stranger, width)
    cdef const int32_t* user_at = <int32_t*>address(users, 4, count)
    cdef const int32_t* item_at = <int32_t*>address(items, 4, count)
    cdef real* ratings = reals(out, count)
    cdef real rating, mean = model.mean
    cdef uint64_t mode
    with nogil:
        mode = flush_denormals()
        for i in range(count):
            if i + PAIRS_AHEAD < count:
                if user_at[i + PAIRS_AHEAD] != user_at[i + PAIRS_AHEAD - 1]:
                    prefetch_row(U + user_at[i + PAIRS_AHEAD] * width, width)
                prefetch_row(V + item_at[i + PAIRS_AHEAD] * width, width)
            user, item, rating = user_at[i], item_at[i], 0
            if item >= 0:
                rating = dot(U + user * width if user >= 0 else stranger, V + item * width, width)
                rating += item_bias[item]
            ratings[i] = rating + (mean + user_bias[user] if user >= 0 else mean)
        restore_float_mode(mode)
