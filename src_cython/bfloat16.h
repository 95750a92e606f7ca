/* bfloat16: the upper half of a float32. It is no third `real`, but a packed form of a product's
 * operands, in which a word of a real's size holds a pair: two consecutive steps of the depth.
 *
 * The AVX-512 build uses the CPU's instructions, and its caller checks that they exist. The other
 * builds emulate them bit for bit, for tests. No float64 build gets here. */
#pragma once

#include "simd.h"

typedef uint16_t bfloat16 __attribute__((may_alias));
typedef uint16_t rounded_vec
    __attribute__((vector_size(LANES * sizeof(bfloat16)), aligned(2), may_alias));

#if REAL_BYTES == 4
typedef uint32_t word __attribute__((may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

/* As `splat`, but by integers: a pair is no number, and arithmetic could flush it to zero. */
INLINE vec splat_pair(const real *pair) { return (vec)(*(const word *)pair + (words){0}); }
#endif

#if REAL_BYTES == 4 && defined(__AVX512BF16__)

INLINE rounded_vec rounded(vec x) { return (rounded_vec)_mm512_cvtneps_pbh(x); }

INLINE vec paired(vec even, vec odd) {
    const words places = (words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001;
    const __m512i both = (__m512i)_mm512_cvtne2ps_pbh(odd, even);
    return (vec)_mm512_permutexvar_epi16((__m512i)(places + (LANES << 16)), both);
}

INLINE void store_in_pairs(real *pairs, vec x, int odd) {
    _mm512_mask_storeu_epi16(pairs, 0x55555555u << odd, (__m512i)paired(x, x));
}

INLINE vec add_pairs(vec a, vec b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#elif REAL_BYTES == 4

/* To the nearest even, in the lower half of each word. Denormals become zero, and NaN stays NaN. */
INLINE words rounded_words(vec x) {
    const words bits = (words)x, size = bits & 0x7fffffff;
    const words is_nan = (words)(size > 0x7f800000), is_tiny = (words)(size < 0x800000);
    const words nearest = (bits + 0x7fff + (bits >> 16 & 1)) & ~(is_tiny >> 1);
    return ((is_nan & (bits | 0x400000)) | (~is_nan & nearest)) >> 16;
}

INLINE rounded_vec rounded(vec x) { return __builtin_convertvector(rounded_words(x), rounded_vec); }

INLINE vec paired(vec even, vec odd) {
    return (vec)(rounded_words(even) | rounded_words(odd) << 16);
}

/* Writes one half of each pair, and does not touch the other, which may be another thread's. */
INLINE void store_in_pairs(real *pairs, vec x, int odd) {
    const words halves = rounded_words(x);
    for (int i = 0; i < LANES; i++) ((bfloat16 *)pairs)[2 * i + odd] = halves[i];
}

/* The odd step comes first, as in the instruction. Products of bfloat16s are exact. */
INLINE vec add_pairs(vec a, vec b, vec sum) {
    sum = vfma((vec)((words)a & 0xffff0000), (vec)((words)b & 0xffff0000), sum);
    return vfma((vec)((words)a << 16), (vec)((words)b << 16), sum);
}

#else
#define splat_pair(pair) (__builtin_trap(), splat(0))
#define rounded(x) (__builtin_trap(), (rounded_vec){0})
#define paired(even, odd) (__builtin_trap(), (void)(even), (odd))
#define store_in_pairs(pairs, x, odd) __builtin_trap()
#define add_pairs(a, b, sum) (__builtin_trap(), (void)(a), (void)(b), (sum))
#endif
