/* A model's residuals and their products with the columns, for refining a least-squares fit.
 *
 * Near the optimum both sums cancel almost wholly, so they need about twice the data's digits.
 * For float32 data plain float64 has them. For float64 data the sums are `compensated`: they carry
 * their own rounding errors (Ogita, Rump and Oishi's Dot2). */
#pragma once

#include "simd.h"

/* Rows that share each load of the model and of the sums, and hide each other's latency. */
enum { STAGED_ROWS = 4 };

typedef struct {
    vec high, low;
} Sum;

/* Unlike `vfma`, this rounds once even where the CPU cannot fuse. */
INLINE vec fused(vec a, vec b, vec c) {
#if defined(__FMA__) || defined(NEON)
    return vfma(a, b, c);
#else
    for (int i = 0; i < LANES; i++) c[i] = BY_PRECISION(__builtin_fmaf, __builtin_fma)(a[i], b[i], c[i]);
    return c;
#endif
}

/* Knuth's two-sum. */
INLINE Sum plus(Sum sum, vec high, vec low) {
    vec total = sum.high + high, taken = total - sum.high;
    return (Sum){total, sum.low + (((sum.high - (total - taken)) + (high - taken)) + low)};
}

INLINE Sum plus_product(Sum sum, vec a, vec b, const int compensated) {
    if (!compensated) return (Sum){vfma(a, b, sum.high), sum.low};
    vec product = fused(a, b, splat(0)); /* a plain a * b might be fused into the addition */
    return plus(sum, product, fused(a, b, -product));
}

/* With r = rows . model, adds the sum of w r rows to (high, low) and returns that of w r r. */
INLINE real add_staged(const real *rows, const real *weights, ptrdiff_t width, const real *model,
                       real *high, real *low, const int compensated) {
    Sum dots[STAGED_ROWS] = {0};
    for (ptrdiff_t j = 0; j < width; j += LANES)
        UNROLLED for (int i = 0; i < STAGED_ROWS; i++)
            dots[i] = plus_product(dots[i], load(rows + i * width + j), load(model + j), compensated);

    vec pulls[STAGED_ROWS];
    real squares = 0;
    UNROLLED for (int i = 0; i < STAGED_ROWS; i++) {
        Sum dot = dots[i];
        UNROLLED for (int half = LANES / 2; half && compensated; half /= 2)
            dot = plus(dot, exchange(dot.high, half), exchange(dot.low, half));
        real residual = compensated ? dot.high[0] + dot.low[0] : lane_sum(dot.high);
        pulls[i] = splat(weights[i] * residual);
        squares += pulls[i][0] * residual;
    }

    for (ptrdiff_t j = 0; j < width; j += LANES) {
        Sum sum = {load(high + j), load(low + j)};
        UNROLLED for (int i = 0; i < STAGED_ROWS; i++)
            sum = plus_product(sum, load(rows + i * width + j), pulls[i], compensated);
        store(high + j, sum.high);
        if (compensated) store(low + j, sum.low);
    }
    return squares;
}

/* Makes `high` the rounded products with the columns less their origin. Column 0 is all ones. */
static void centre_sums(real *high, const real *low, const real *origin, ptrdiff_t width) {
    const vec total_high = splat(high[0]), total_low = splat(low[0]);
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        vec shift = -load(origin + j);
        Sum sum = plus_product((Sum){load(high + j), load(low + j)}, shift, total_high, 1);
        store(high + j, sum.high + (sum.low + shift * total_low));
    }
}
