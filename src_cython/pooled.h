/* The backward products of a convolution whose output was max- or min-pooled.
 *
 * For each filter, one patch of a pooling window won and the others have no gradient. The tile
 * would multiply all those zeros; here a vector lies along the patch, so they can be skipped. */
#pragma once

#include "simd.h"

/* Sums in registers at a time: enough to hide FMA latency, few enough for 16 registers. */
enum { MOST_LINES = 10 };

typedef struct {
    ptrdiff_t outputs, window, filters;
    /* (outputs, stride): the gradient of each pooled value, and which of its patches won. */
    const real *gradient, *winners;
    ptrdiff_t stride;
    /* Patch s of output i is the vectors at image + origins[i * window + s] + lines[v]. */
    real *image;
    const ptrdiff_t *origins, *lines;
    ptrdiff_t line_count;
    /* (filters, bank_row): each filter, or its gradient, as line_count vectors in a row. */
    real *bank;
    ptrdiff_t bank_row;
} Pooled;

INLINE void add_to_bank(const Pooled *p, ptrdiff_t first, const int count) {
    const ptrdiff_t *lines = p->lines + first;
    for (ptrdiff_t f = 0; f < p->filters; f++) {
        real *filter = p->bank + f * p->bank_row + first * LANES;
        vec sum[MOST_LINES];
        UNROLLED for (int v = 0; v < count; v++) sum[v] = load(filter + v * LANES);
        for (ptrdiff_t i = 0, at = f; i < p->outputs; i++, at += p->stride) {
            const real *patch = p->image + p->origins[i * p->window + (ptrdiff_t)p->winners[at]];
            vec g = splat(p->gradient[at]);
            UNROLLED for (int v = 0; v < count; v++)
                sum[v] = vfma(g, load(patch + lines[v]), sum[v]);
        }
        UNROLLED for (int v = 0; v < count; v++) store(filter + v * LANES, sum[v]);
    }
}

/* A bit for each of up to 64 filters that patch `slot` won with a gradient other than zero. */
INLINE uint64_t won(const real *gradient, const real *winners, ptrdiff_t filters, real slot) {
    uint64_t bits = 0;
    for (int f = 0; f < filters && f < 64; f += LANES)
        bits |= (equal_lanes(load(winners + f), splat(slot)) &
                 ~equal_lanes(load(gradient + f), splat(0))) << f;
    return bits;
}

INLINE void add_to_image(const Pooled *whole, ptrdiff_t first, const int count) {
    const Pooled p = *whole; /* a copy, which the stores cannot alias */
    for (ptrdiff_t i = 0; i < p.outputs; i++) {
        const real *gradient = p.gradient + i * p.stride, *winners = p.winners + i * p.stride;
        for (ptrdiff_t slot = 0; slot < p.window; slot++) {
            vec sum[MOST_LINES];
            UNROLLED for (int v = 0; v < count; v++) sum[v] = splat(0);
            for (ptrdiff_t f0 = 0; f0 < p.filters; f0 += 64) {
                uint64_t bits = won(gradient + f0, winners + f0, p.filters - f0, slot);
                for (; bits; bits &= bits - 1) {
                    ptrdiff_t f = f0 + __builtin_ctzll(bits);
                    const real *filter = p.bank + f * p.bank_row + first * LANES;
                    vec g = splat(gradient[f]);
                    UNROLLED for (int v = 0; v < count; v++)
                        sum[v] = vfma(g, load(filter + v * LANES), sum[v]);
                }
            }
            real *patch = p.image + p.origins[i * p.window + slot];
            UNROLLED for (int v = 0; v < count; v++) { /* one by one, for lines may overlap */
                real *line = patch + p.lines[first + v];
                store(line, load(line) + sum[v]);
            }
        }
    }
}

/* Adds gradient * patch to the filters of the bank or, with `to_image`, gradient * filter to the
 * patches of the image. */
static __attribute__((noinline, unused)) void multiply_pooled(const Pooled *p, int to_image) {
    ptrdiff_t groups = (p->line_count + MOST_LINES - 1) / MOST_LINES;
    for (ptrdiff_t group = 0; group < groups; group++) {
        ptrdiff_t first = p->line_count * group / groups;
        switch (p->line_count * (group + 1) / groups - first) {
#define OF(n) case n: to_image ? add_to_image(p, first, n) : add_to_bank(p, first, n); break;
            OF(1) OF(2) OF(3) OF(4) OF(5) OF(6) OF(7) OF(8) OF(9) OF(10)
#undef OF
        }
    }
}
