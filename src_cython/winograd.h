/* The transforms of Winograd's F(4x4, 3x3), with channels along the vector.
 *
 * A block of 4x4 outputs of the filter g on the 6x6 patch d is A' [(G g G') * (B' d B)] A. The
 * product in the middle is elementwise: 36 multiplications, where the plain sum takes 144.
 * The matrices evaluate and interpolate polynomials at 0, +-NEAR, +-FAR and infinity. These points
 * lose about a third as much to rounding as the usual 1 and 2. All divisors are in A, which keeps
 * G short: with few patches for each filter, transforming the filters is much of the work. */
#pragma once

#include "simd.h"

enum { BLOCK_SIDE = 4, PATCH_SIDE = 6, POINTS = PATCH_SIDE * PATCH_SIDE };

#define NEAR 0.625
#define FAR 1.5
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define AT_ZERO (1 / (NEAR2 * FAR2))
#define AT_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define AT_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE vec plus(vec x, real factor, vec y) { return vfma(splat(factor), y, x); }

/* Each matrix, on a short column of vectors. */

INLINE void times_Bt(vec *y, const vec *d) {
    const vec near_even = plus(d[4], -FAR2, d[2]), near_odd = plus(d[3], -FAR2, d[1]);
    const vec far_even = plus(d[4], -NEAR2, d[2]), far_odd = plus(d[3], -NEAR2, d[1]);
    y[0] = plus(plus(d[4], -NEAR2 - FAR2, d[2]), NEAR2 * FAR2, d[0]);
    y[1] = plus(near_even, NEAR, near_odd), y[2] = plus(near_even, -NEAR, near_odd);
    y[3] = plus(far_even, FAR, far_odd), y[4] = plus(far_even, -FAR, far_odd);
    y[5] = plus(plus(d[5], -NEAR2 - FAR2, d[3]), NEAR2 * FAR2, d[1]);
}

INLINE void times_G(vec *y, const vec *g) {
    const vec near = plus(g[0], NEAR2, g[2]), far = plus(g[0], FAR2, g[2]);
    y[0] = g[0], y[5] = g[2];
    y[1] = plus(near, NEAR, g[1]), y[2] = plus(near, -NEAR, g[1]);
    y[3] = plus(far, FAR, g[1]), y[4] = plus(far, -FAR, g[1]);
}

INLINE void times_Gt(vec *y, const vec *m) {
    const vec near = m[1] + m[2], far = m[3] + m[4];
    y[0] = m[0] + near + far;
    y[1] = plus(splat(NEAR) * (m[1] - m[2]), FAR, m[3] - m[4]);
    y[2] = plus(plus(m[5], NEAR2, near), FAR2, far);
}

INLINE void times_At(vec *y, const vec *m) {
    const vec near_even = m[1] + m[2], near_odd = m[1] - m[2];
    const vec far_even = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = plus(plus(splat(AT_ZERO) * m[0], AT_NEAR, near_even), AT_FAR, far_even);
    y[1] = plus(splat(AT_NEAR * NEAR) * near_odd, AT_FAR * FAR, far_odd);
    y[2] = plus(splat(AT_NEAR * NEAR2) * near_even, AT_FAR * FAR2, far_even);
    y[3] = plus(plus(m[5], AT_NEAR * NEAR2 * NEAR, near_odd), AT_FAR * FAR2 * FAR, far_odd);
}

INLINE void times_A(vec *y, const vec *x) {
    const vec near_even = splat(AT_NEAR) * plus(x[0], NEAR2, x[2]);
    const vec far_even = splat(AT_FAR) * plus(x[0], FAR2, x[2]);
    const vec near_odd = plus(x[1], NEAR2, x[3]), far_odd = plus(x[1], FAR2, x[3]);
    y[0] = splat(AT_ZERO) * x[0], y[5] = x[3];
    y[1] = plus(near_even, AT_NEAR * NEAR, near_odd);
    y[2] = plus(near_even, -AT_NEAR * NEAR, near_odd);
    y[3] = plus(far_even, AT_FAR * FAR, far_odd), y[4] = plus(far_even, -AT_FAR * FAR, far_odd);
}

/* y = M x M' for a square x of `in` vectors a side, and a y of `out`. Each square is given as the
 * address of its element number k, row by row. */
#define BOTH_SIDES(times, in, out, x_at, y_at)                                                    \
    do {                                                                                          \
        vec half[in][out], column[in], result[out];                                               \
        UNROLLED for (int j = 0; j < in; j++) {                                                   \
            UNROLLED for (int i = 0, k = j; i < in; i++, k += in) column[i] = load(x_at);         \
            times(half[j], column);                                                               \
        }                                                                                         \
        UNROLLED for (int i = 0; i < out; i++) {                                                  \
            UNROLLED for (int j = 0; j < in; j++) column[j] = half[j][i];                         \
            times(result, column);                                                                \
            UNROLLED for (int j = 0, k = i * out; j < out; j++, k++) store(y_at, result[j]);      \
        }                                                                                         \
    } while (0)

/* Value k of a transformed square is at `points + k * plane`. `pixels` has a row of channels for
 * each pixel of a patch or block, and `taps` one for each weight of a filter. */
#define TRANSFORM static __attribute__((noinline, unused)) void

TRANSFORM patch_to_points(real *points, ptrdiff_t plane, real *const *pixels, ptrdiff_t channels) {
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        OPAQUE(plane);
        BOTH_SIDES(times_Bt, 6, 6, pixels[k] + c, points + c + k * plane);
    }
}

TRANSFORM points_to_block(real *const *pixels, const real *points, ptrdiff_t plane,
                          ptrdiff_t channels) {
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        OPAQUE(plane);
        BOTH_SIDES(times_At, 6, 4, points + c + k * plane, pixels[k] + c);
    }
}

TRANSFORM block_to_points(real *points, ptrdiff_t plane, real *const *pixels, ptrdiff_t channels) {
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        OPAQUE(plane);
        BOTH_SIDES(times_A, 4, 6, pixels[k] + c, points + c + k * plane);
    }
}

TRANSFORM filters_to_points(real *points, ptrdiff_t plane, const real *taps, ptrdiff_t tap_step,
                            ptrdiff_t count) {
    for (ptrdiff_t c = 0; c < count; c += LANES) {
        OPAQUE(plane);
        BOTH_SIDES(times_G, 3, 6, taps + c + k * tap_step, points + c + k * plane);
    }
}

TRANSFORM points_to_filters(real *taps, ptrdiff_t tap_step, const real *points, ptrdiff_t plane,
                            ptrdiff_t count) {
    for (ptrdiff_t c = 0; c < count; c += LANES) {
        OPAQUE(plane);
        BOTH_SIDES(times_Gt, 6, 3, points + c + k * plane, taps + c + k * tap_step);
    }
}
