/* The Gram matrix Z'Z of rows that are centred and weighted on their way into the cache. */
#pragma once

#include "tile.h"

/* The rows packed at a time. One panel of them stays in L1 while the others stream from L2. */
enum { PACKED_ROWS = DEPTH_BLOCK };

/* Writes (x - origin) * gain to the columns [column, column + count) of a row of panels. */
#define PUT(name, type)                                                                           \
    INLINE void name(real *restrict row, ptrdiff_t column, const type *restrict x,                \
                     const real *restrict origin, ptrdiff_t count, real gain) {                   \
        for (ptrdiff_t end = column + count, n; column < end; column += n, x += n) {              \
            real *to = row + column / PANEL * PANEL * PACKED_ROWS + column % PANEL;               \
            n = PANEL - column % PANEL < end - column ? PANEL - column % PANEL : end - column;    \
            if (n == PANEL)                                                                       \
                for (int j = 0; j < PANEL; j++) to[j] = (x[j] - origin[column + j]) * gain;       \
            else                                                                                  \
                for (int j = 0; j < n; j++) to[j] = (x[j] - origin[column + j]) * gain;           \
        }                                                                                         \
    }
PUT(put_floats, float)
PUT(put_doubles, double)
#undef PUT

INLINE void prefetch_to_l2(const char *bytes, ptrdiff_t from, ptrdiff_t to) {
    for (; from < to; from += 64) __builtin_prefetch(bytes + from, 0, 2);
}

/* Adds the lower triangle of Z'Z to `lower`, which holds each panel from its diagonal block down.
 * A block is summed from zero: added term by term to a large sum, equal terms would all round the
 * same way. The bytes at `upcoming`, which are packed next, are fetched a few before each block. */
static void add_products(const real *packed, ptrdiff_t depth, ptrdiff_t size, real *lower,
                         const char *upcoming, ptrdiff_t bytes) {
    real block[PANEL * PANEL] __attribute__((aligned(64))) = {0};
    Product p = {.depth = depth, .a_row = 1, .a_step = PANEL, .b_step = PANEL,
                 .c = block, .c_row = PANEL};
    const ptrdiff_t panels = (size + PANEL - 1) / PANEL;
    const ptrdiff_t share = bytes / (panels * (panels + 1) / 2);
    for (ptrdiff_t column = 0; column < size; column += PANEL) {
        p.b = packed + column * PACKED_ROWS;
        p.columns = size - column < PANEL ? size - column : PANEL;
        for (ptrdiff_t row = column; row < size; row += PANEL, upcoming += share) {
            p.a = packed + row * PACKED_ROWS;
            p.rows = size - row < PANEL ? size - row : PANEL;
            prefetch_to_l2(upcoming, 0, share);
            multiply(&p);
            for (ptrdiff_t i = 0; i < p.rows * PANEL; i += LANES, lower += LANES) {
                prefetch_to_l2((const char *)(lower + PANEL * PANEL), 0, 1);
                store(lower, load(lower) + load(block + i));
            }
        }
    }
}
