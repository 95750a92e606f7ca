/* Vectors of `real`. The build defines REAL_BYTES (4 or 8) and VECTOR_BYTES (16, 32 or 64). */
#pragma once

#include <stddef.h>
#include <stdint.h>

#if REAL_BYTES == 4
typedef float real;
typedef int32_t real_bits;
#define BY_PRECISION(single, double_) single
#else
typedef double real;
typedef int64_t real_bits;
#define BY_PRECISION(single, double_) double_
#endif

enum { LANES = VECTOR_BYTES / REAL_BYTES };

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits mask __attribute__((vector_size(VECTOR_BYTES)));
typedef real loose_vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
/* Hides where a pointer or index came from. Otherwise GCC works out every address derived from it
 * ahead and keeps them in vector registers, from where each takes an FMA's slot to come back. */
#define OPAQUE(x) __asm__ volatile("" : "+r"(x))

#if defined(__x86_64__)
#include <immintrin.h>
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
#define X86(op) BY_PRECISION(_mm512_##op##_ps, _mm512_##op##_pd)
#elif VECTOR_BYTES == 32
#define X86(op) BY_PRECISION(_mm256_##op##_ps, _mm256_##op##_pd)
#elif VECTOR_BYTES == 16
#define X86(op) BY_PRECISION(_mm_##op##_ps, _mm_##op##_pd)
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#define NEON(op) BY_PRECISION(v##op##q_f32, v##op##q_f64)
#endif

INLINE vec load(const real *from) { return *(const loose_vec *)from; }
INLINE void store(real *to, vec v) { *(loose_vec *)to = v; }
INLINE vec splat(real x) { return x - (vec){0}; }
INLINE void prefetch(const void *line) { __builtin_prefetch(line); }

/* Lane by lane: a > b ? then : otherwise. */
INLINE vec if_greater(vec a, vec b, vec then, vec otherwise) {
    mask chosen = (mask)(a > b);
    return (vec)((chosen & (mask)then) | (~chosen & (mask)otherwise));
}

INLINE vec if_equal(vec a, vec b, vec then, vec otherwise) {
    mask chosen = (mask)(a == b);
    return (vec)((chosen & (mask)then) | (~chosen & (mask)otherwise));
}

/* Bit i says whether a[i] == b[i]. */
INLINE uint64_t equal_lanes(vec a, vec b) {
#if defined(X86) && VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_EQ_OQ);
#elif defined(X86)
    return X86(movemask)((vec)(a == b));
#else
    uint64_t bits = 0;
    UNROLLED for (int i = 0; i < LANES; i++) bits |= (uint64_t)(a[i] == b[i]) << i;
    return bits;
#endif
}

/* a * b + c. Spelt out, because a compiler may fuse in one loop and not in its neighbour, and
 * a result must not depend on which tile computed it. */
INLINE vec vfma(vec a, vec b, vec c) {
#if defined(X86) && defined(__FMA__)
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(fma)(c, a, b);
#else
    return a * b + c;
#endif
}

/* Both return `x` where it is NaN. */
#if defined(X86)
INLINE vec at_least(vec x, vec low) { return X86(max)(low, x); }
INLINE vec at_most(vec x, vec high) { return X86(min)(high, x); }
#else
INLINE vec at_least(vec x, vec low) { return if_greater(low, x, low, x); }
INLINE vec at_most(vec x, vec high) { return if_greater(x, high, high, x); }
#endif

INLINE vec vsqrt(vec x) {
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(sqrt)(x);
#else
    for (int i = 0; i < LANES; i++) x[i] = __builtin_sqrt(x[i]);
    return x;
#endif
}

/* The square root to within a unit in the last place, leaving the divider free where an estimate
 * and one Newton step can do it. They give NaN for 0 and infinity, which are their own roots. */
INLINE vec quick_sqrt(vec x) {
#if defined(__AVX512F__) && VECTOR_BYTES == 64 && REAL_BYTES == 4
    vec inverse = _mm512_rsqrt14_ps(x), root = x * inverse;
    root = vfma(vfma(root, inverse * splat(-0.5), splat(0.5)), root, root);
    return _mm512_mask_mov_ps(x, _mm512_cmp_ps_mask(root, root, _CMP_ORD_Q), root);
#else
    return vsqrt(x);
#endif
}

/* Exchanges the lanes that are `distance`, a power of two, apart. */
INLINE vec exchange(vec v, const int distance) {
    vec other;
    UNROLLED for (int i = 0; i < LANES; i++) other[i] = v[i ^ distance];
    return other;
}

INLINE real lane_sum(vec v) {
    UNROLLED for (int half = LANES / 2; half; half /= 2) v += exchange(v, half);
    return v[0];
}

INLINE real lane_max(vec v) {
    UNROLLED for (int half = LANES / 2; half; half /= 2) v = at_least(v, exchange(v, half));
    return v[0];
}

/* Writes exp(x) as power * (1 + rest), with power = 2^n and |log(1 + rest)| <= log(2) / 2.
 * x is clamped so that `power` is a normal number. The Taylor series of `rest` is cut where its
 * next term is below half a unit in the last place. */
INLINE vec exp_parts(vec x, vec *power) {
    static const real inverse_factorial[] = {
        1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    enum { DEGREE = BY_PRECISION(7, 13), MANTISSA = BY_PRECISION(23, 52) };
    const real limit = BY_PRECISION(87, 708);
    /* Adding 1.5 * 2^MANTISSA rounds to an integer and leaves it, biased, in the low bits. */
    const vec rounder = splat(BY_PRECISION(0x1.8p23 + 127, 0x1.8p52 + 1023));
    /* log(2) in two parts, the first so short that its product with n is exact. */
    const real log2_high = BY_PRECISION(0x1.62ep-1, 0x1.62e42feep-1);
    const real log2_low = BY_PRECISION(3.1946184945309417e-05, 1.9082149292705877e-10);

    x = at_most(at_least(x, splat(-limit)), splat(limit));
    vec biased = vfma(x, splat(1.4426950408889634), rounder), n = biased - rounder;
    vec r = vfma(n, splat(-log2_low), vfma(n, splat(-log2_high), x));
    vec series = splat(inverse_factorial[DEGREE]);
    UNROLLED for (int k = DEGREE - 1; k >= 1; k--)
        series = vfma(series, r, splat(inverse_factorial[k]));
    *power = (vec)(((mask)biased & BY_PRECISION(0xff, 0x7ff)) << MANTISSA);
    return series * r;
}

INLINE vec vexp(vec x) {
    vec power, rest = exp_parts(x, &power);
    return vfma(power, rest, power);
}

INLINE vec vsigmoid(vec x) { return splat(1) / (splat(1) + vexp(-x)); }

/* By way of exp(2x) - 1, which keeps the relative error small near zero. */
INLINE vec vtanh(vec x) {
    vec power, rest = exp_parts(x + x, &power);
    vec grown = vfma(power, rest, power - splat(1));
    return grown / (grown + splat(2));
}

/* The normal distribution function and its density. The tail beyond u is exp(-u^2 / 2) P(t) / (u + 5)
 * with t = (u - 5) / (u + 5), where P interpolates the rest at Chebyshev's points in [-1, 1]. */
INLINE vec vnormal(vec x, vec *density) {
#if REAL_BYTES == 4
    static const real p[] = {
        0.76919305, -0.665382935, 0.495305732, -0.313524484, 0.165018034, -0.0691677066,
        0.0208084144, -0.0028788876, -0.000829746655, 0.000425189259, -2.43519837e-05};
#else
    static const real p[] = {
        0.769193049750063, -0.6653825028900568, 0.49530561596998063, -0.31353315667128584,
        0.16502036617018967, -0.06911863870695671, 0.02079506680331947, -0.002993376760347635,
        -0.0007978694284287862, 0.0005448989774454366, -5.9375585163440916e-05,
        -4.976236467507681e-05, 1.6680843519640492e-05, 3.979457180792049e-06,
        -2.768861633372941e-06, -3.337060350835977e-07, 4.334561019475754e-07,
        3.87533092243584e-08, -6.740161179772032e-08, -7.068045653980906e-09,
        9.268659037027118e-09, 1.322102962781694e-09, -7.842796363635921e-10,
        -1.4191921893580604e-10};
#endif
    enum { DEGREE = sizeof p / sizeof *p - 1 };
    const vec u = at_least(x, -x), inverse = splat(1) / (u + splat(5));
    const vec t = vfma(inverse, splat(-10), splat(1)), last = splat(BY_PRECISION(13, 37));
    const vec bell = if_greater(u, last, splat(0), vexp(u * u * splat(-0.5)));
    vec series = splat(p[DEGREE]);
    _Pragma("GCC unroll 24")
    for (int k = DEGREE - 1; k >= 0; k--) series = vfma(series, t, splat(p[k]));
    const vec tail = bell * series * inverse;
    *density = bell * splat(0.3989422804014327);
    return if_greater(x, splat(0), splat(1) - tail, tail);
}

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef real_bits quad_index __attribute__((vector_size(4 * REAL_BYTES)));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_index){__VA_ARGS__})
#endif

/* to[j][i] = from[i][j] for a 4 x 4 block. */
INLINE void transpose4(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride) {
    typedef real quad __attribute__((vector_size(4 * REAL_BYTES), aligned(REAL_BYTES), may_alias));
    quad a = *(const quad *)from, b = *(const quad *)(from + from_stride);
    quad c = *(const quad *)(from + 2 * from_stride), d = *(const quad *)(from + 3 * from_stride);
    quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
    quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
    *(quad *)to = SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
    *(quad *)(to + to_stride) = SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
    *(quad *)(to + 2 * to_stride) = SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
    *(quad *)(to + 3 * to_stride) = SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}
