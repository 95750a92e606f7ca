/* The backward products of a convolution whose output was max- or min-pooled.
 *
 * For each filter, one patch of a pooling window won and the others have no gradient. The tile
 * would multiply all those zeros; here a vector lies along the patch, so they can be skipped. */
#pragma once

#include "simd.h"

/* Sums in registers at a time: enough to hide FMA latency, few enough for 16 registers. */
enum { MOST_LINES = 10 };
/* Outputs taken at a time: a bit for each. */
enum { MOST_TERMS = 64 };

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

/* For a vector of filters from f on, a bit for each of up to 64 outputs from i on whose gradient is
 * not zero. A list would do too, but loads wait for stores whose address depends on the data. */
INLINE void mark_terms(uint64_t *terms, const Pooled *p, ptrdiff_t f, ptrdiff_t i, ptrdiff_t count) {
    enum { RUN = 16 }; /* bits that a lane gathers at a time */
    UNROLLED for (int lane = 0; lane < LANES; lane++) terms[lane] = 0;
    for (ptrdiff_t first = 0; first < count; first += RUN) {
        mask bits = {0};
        for (ptrdiff_t k = (first + RUN < count ? first + RUN : count) - 1; k >= first; k--)
            bits = bits + bits - (mask)(load(p->gradient + (i + k) * p->stride + f) != splat(0));
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            terms[lane] |= (uint64_t)bits[lane] << first;
    }
}

INLINE void add_terms(const Pooled *p, ptrdiff_t f, ptrdiff_t i, uint64_t terms, ptrdiff_t first,
                      const int count) {
    const ptrdiff_t window = p->window, stride = p->stride;
    const ptrdiff_t *origins = p->origins + i * window, *lines = p->lines + first;
    const real *gradient = p->gradient + i * stride + f, *winners = p->winners + i * stride + f;
    real *filter = p->bank + f * p->bank_row + first * LANES;
    vec sum[MOST_LINES];
    UNROLLED for (int v = 0; v < count; v++) sum[v] = load(filter + v * LANES);
    for (; terms; terms &= terms - 1) {
        const ptrdiff_t k = __builtin_ctzll(terms);
        const real *patch = p->image + origins[k * window + (ptrdiff_t)winners[k * stride]];
        const vec g = splat(gradient[k * stride]);
        UNROLLED for (int v = 0; v < count; v++) sum[v] = vfma(g, load(patch + lines[v]), sum[v]);
    }
    UNROLLED for (int v = 0; v < count; v++) store(filter + v * LANES, sum[v]);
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
                    OPAQUE(filter);
                    vec g = splat(gradient[f]);
                    UNROLLED for (int v = 0; v < count; v++)
                        sum[v] = vfma(g, load(filter + v * LANES), sum[v]);
                }
            }
            real *patch = p.image + p.origins[i * p.window + slot];
            OPAQUE(patch);
            UNROLLED for (int v = 0; v < count; v++) { /* one by one, for lines may overlap */
                real *line = patch + p.lines[first + v];
                store(line, load(line) + sum[v]);
            }
        }
    }
}

/* Runs `call` on the lines in even groups, each of a constant `count` from `first` on. */
#define GROUP_OF(n, call) case n: { enum { count = n }; call; break; }
#define BY_GROUPS(lines, call)                                                                    \
    for (ptrdiff_t first = 0, left = (lines + MOST_LINES - 1) / MOST_LINES, size; left;           \
         left--, first += size)                                                                   \
        switch (size = left == 1 ? lines - first : (lines - first) / left) {                      \
            GROUP_OF(1, call) GROUP_OF(2, call) GROUP_OF(3, call) GROUP_OF(4, call)               \
            GROUP_OF(5, call) GROUP_OF(6, call) GROUP_OF(7, call) GROUP_OF(8, call)               \
            GROUP_OF(9, call) GROUP_OF(10, call)                                                  \
        }

/* Not inlined, so that every offset of a group finds an integer register. */
static __attribute__((noinline)) void add_to_filter(const Pooled *p, ptrdiff_t f, ptrdiff_t i,
                                                    uint64_t terms) {
    BY_GROUPS(p->line_count, add_terms(p, f, i, terms, first, count))
}

/* Adds gradient * patch to the filters of the bank. */
static __attribute__((noinline, unused)) void pooled_to_bank(const Pooled *p) {
    uint64_t terms[LANES];
    for (ptrdiff_t i = 0; i < p->outputs; i += MOST_TERMS)
        for (ptrdiff_t f = 0; f < p->filters; f++) {
            const ptrdiff_t left = p->outputs - i;
            if (f % LANES == 0) mark_terms(terms, p, f, i, left < MOST_TERMS ? left : MOST_TERMS);
            add_to_filter(p, f, i, terms[f % LANES]);
        }
}

/* Adds gradient * filter to the patches of the image. */
static __attribute__((noinline, unused)) void pooled_to_image(const Pooled *p) {
    BY_GROUPS(p->line_count, add_to_image(p, first, count))
}
#undef BY_GROUPS
#undef GROUP_OF
