/* The Gram matrix Z'Z of rows that are centred and weighted on their way into the cache. */
#pragma once

#include "tile.h"

/* The rows packed at a time. One strip of them stays in L1 while the rest streams from L2. */
enum { PACKED_ROWS = DEPTH_BLOCK };
/* The columns of the result that are made together. */
enum { STRIP = HAS_BROAD_TILE ? 2 * PANEL : PANEL };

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

/* The columns [first, stop) of the lower triangle of a square matrix; `first` starts a strip.
 * Its items are stored strip after strip, each from its diagonal block down. */
typedef struct {
    ptrdiff_t size, first, stop, items;
} Band;

/* Adds a band of Z'Z to `lower`; the columns of Z before the band are not read. A block is summed
 * from zero: added term by term to a large sum, equal terms would all round the same way. The
 * bytes at `upcoming`, which are packed next, are fetched a few before each block. */
static void add_products(const real *packed, ptrdiff_t depth, Band band, real *lower,
                         const char *upcoming, ptrdiff_t bytes) {
    real block[PANEL * STRIP] __attribute__((aligned(64))) = {0};
    Product p = {.depth = depth, .a_row = 1, .a_step = PANEL, .b_step = PANEL,
                 .b_panel = PANEL * PACKED_ROWS, .c = block, .c_row = STRIP};
    const ptrdiff_t size = band.size, share = bytes / (band.items / (PANEL * STRIP) + 1);
    for (ptrdiff_t column = band.first; column < band.stop; column += STRIP) {
        p.b = packed + column * PACKED_ROWS;
        for (ptrdiff_t row = column; row < size; row += PANEL, upcoming += share) {
            p.a = packed + row * PACKED_ROWS;
            p.rows = size - row < PANEL ? size - row : PANEL;
            p.columns = row + p.rows - column < STRIP ? row + p.rows - column : STRIP;
            prefetch_to_l2(upcoming, 0, share);
            multiply(&p);
            for (ptrdiff_t i = 0; i < p.rows; i++, lower += STRIP)
                for (ptrdiff_t j = 0; j < p.columns; j += LANES) {
                    prefetch_to_l2((const char *)(lower + j + PANEL * STRIP), 0, 1);
                    store(lower + j, load(lower + j) + load(block + i * STRIP + j));
                }
        }
    }
}
