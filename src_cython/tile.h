/* C = A B by register tiles: the one matrix product behind every layer.
 *
 * Each element of C is summed in the order of k, whatever tile, block or thread computes it.
 * That is why any split of C gives the same bits. Nothing is packed or allocated here. */
#pragma once

#include "bfloat16.h"
#include "simd.h"

enum {
    PANEL = 2 * LANES,
    /* Two accumulators a row, two vectors of B and a broadcast must fit the registers. */
#if defined(__AVX512F__) || defined(__aarch64__)
    TILE_ROWS = 8,
#else
    TILE_ROWS = 6,
#endif
    /* With 32 registers a tile can span two panels. It issues a fifth fewer instructions for each
     * FMA, which is what counts when another hardware thread shares the core. */
    HAS_BROAD_TILE = TILE_ROWS == 8,
    BROAD_ROWS = 6,
    /* A single vector of columns needs eight rows to hide the latency of two FMA units. */
    NARROW_ROWS = 8,
    /* This much of a panel of B fills half of L1, and this much of A a third of L2. */
    DEPTH_BLOCK = 18432 / (PANEL * REAL_BYTES),
    BLOCK_ITEMS = 163840 / REAL_BYTES,
    /* A transposed A has a new cache line at every step, which hardware does not foresee. */
    STEPS_AHEAD = 8,
    /* With more rows than this, waiting for B costs less than fetching it ahead. */
    STREAMED_ROWS = 96,
    WIDEST_TILE = (1 + HAS_BROAD_TILE) * PANEL,
};

/* The operands are multiplied as they are, or in bfloat16 (rounded.h), which B may already be. */
enum { EXACT, ROUNDED, RIGHT_IN_PAIRS };

typedef struct {
    ptrdiff_t rows, columns, depth;
    int format;
    /* A[i, k] is a[i * a_row + k * a_step]. A table, where given, replaces its stride:
     * a[row_offsets[i] + step_offsets[k]] reads image patches in place. */
    const real *a;
    ptrdiff_t a_row, a_step;
    const ptrdiff_t *row_offsets, *step_offsets;
    /* B[k, j] is b[j / PANEL * b_panel + k * b_step + j % PANEL]: panels, or plain rows. */
    const real *b;
    ptrdiff_t b_step, b_panel;
    /* C[i, j] is c[i * c_row + j + j / PANEL * c_gap]: plain rows, or with a gap, panels.
     * Rows of B and C are read and written in whole vectors, so they must have the room. */
    real *c;
    ptrdiff_t c_row, c_gap;
    const real *bias; /* or NULL; added to every row */
    int accumulate;   /* add to C instead, ignoring the bias */
    /* What is stored is relu(sum * gain + shift + addend), of which each may be absent. */
    const real *gain, *shift; /* of each column */
    const real *addend;       /* laid out as C, in plain rows */
    int relu;
    int streams;     /* B is in panels, and comes from beyond L2 */
    ptrdiff_t ahead; /* `multiply` sets it: from this part of such a B to the next */
} Product;

/* How a tile walks A: along rows by a stride, by a table, or down a transposed matrix. The last
 * is the first, but also fetches B ahead. */
enum { STRIDED, TABLED, TRANSPOSED, STREAMING };

/* Loads a tile's sums from C, or stores them there, no lower than `floor`. */
INLINE void move_sums(const Product *p, real *c, vec sum[8][8], const int rows, const int vectors,
                      const vec *floor) {
    const ptrdiff_t c_row = p->c_row, c_panel = PANEL + p->c_gap;
    UNROLLED for (int i = 0; i < rows; i++, c += c_row) {
        OPAQUE(c);
        UNROLLED for (int v = 0; v < vectors; v++) {
            real *at = c + v / 2 * c_panel + v % 2 * LANES;
            if (floor) store(at, at_least(sum[i][v], *floor));
            else sum[i][v] = load(at);
        }
    }
}

INLINE void tile(const Product *p, ptrdiff_t row, ptrdiff_t column, const int rows,
                 const int vectors, const int walk, const int pairs) {
    const real *a[8], *b = p->b + column / PANEL * p->b_panel;
    real *c = p->c + row * p->c_row + column + column / PANEL * p->c_gap;
    const ptrdiff_t a_step = p->a_step, b_step = p->b_step, b_panel = p->b_panel;
    const ptrdiff_t *offsets = p->step_offsets;
    vec sum[8][8];

    const real *next = p->a + row * (walk == TRANSPOSED ? 1 : p->a_row);
    if (walk != TRANSPOSED && p->row_offsets) {
        UNROLLED for (int i = 0; i < rows; i++) {
            a[i] = p->a + p->row_offsets[row + i];
            OPAQUE(a[i]);
        }
    } else {
        UNROLLED for (int i = 0; i < rows; i++, next += p->a_row) {
            if (walk != TRANSPOSED) OPAQUE(next);
            a[i] = next;
        }
    }
    if (p->accumulate) {
        move_sums(p, c, sum, rows, vectors, NULL);
    } else {
        UNROLLED for (int v = 0; v < vectors; v++) {
            vec start = p->bias ? load(p->bias + column + v * LANES) : splat(0);
            UNROLLED for (int i = 0; i < rows; i++) sum[i][v] = start;
        }
    }

    /* The tiles of a column each fetch one vector of B's next part. */
    const ptrdiff_t turn = row / rows % vectors;
    const ptrdiff_t ahead = p->ahead + turn / 2 * b_panel + turn % 2 * LANES;

    /* Two steps a turn leave more of the front end to another hardware thread of the core. */
    _Pragma("GCC unroll 2")
    for (ptrdiff_t k = 0, at = 0, depth = p->depth; k < depth; k++, at += a_step, b += b_step) {
        if (walk == TABLED) at = offsets[k];
        if (walk == STRIDED || walk == STREAMING) OPAQUE(at);
        if (walk == STREAMING) __builtin_prefetch(b + ahead, 0, 2);
        const real *across = a[0] + at;
        if (walk == TRANSPOSED) OPAQUE(across);
        if (walk == TRANSPOSED) prefetch(across + STEPS_AHEAD * a_step);
        UNROLLED for (int i = 0; i < rows; i++) {
            const real *from = walk == TRANSPOSED ? across + i : a[i] + at;
            const vec left = pairs ? splat_pair(from) : splat(*from);
            UNROLLED for (int v = 0; v < vectors; v++) {
                const vec right = load(b + v / 2 * b_panel + v % 2 * LANES);
                sum[i][v] = pairs ? add_pairs(left, right, sum[i][v]) : vfma(left, right, sum[i][v]);
            }
        }
    }

    if (walk != TRANSPOSED && p->gain)
        UNROLLED for (int v = 0; v < vectors; v++) {
            const ptrdiff_t j = column + v * LANES;
            const vec gain = load(p->gain + j), shift = load(p->shift + j);
            UNROLLED for (int i = 0; i < rows; i++) sum[i][v] = vfma(sum[i][v], gain, shift);
        }
    if (walk != TRANSPOSED && p->addend) {
        const real *addend = p->addend + (c - p->c);
        UNROLLED for (int i = 0; i < rows; i++, addend += p->c_row) {
            OPAQUE(addend);
            UNROLLED for (int v = 0; v < vectors; v++) sum[i][v] += load(addend + v * LANES);
        }
    }
    const vec floor = splat(p->relu ? 0 : -__builtin_inf());
    move_sums(p, c, sum, rows, vectors, &floor);
}

/* Rows [row, end) of one panel. The last two tiles share their rows evenly, since a tile of one
 * or two rows would wait on FMA latency. */
INLINE void tile_column(const Product *p, ptrdiff_t row, ptrdiff_t end, ptrdiff_t column,
                        const int most, const int vectors, const int walk, const int pairs) {
    while (row < end) {
        ptrdiff_t left = end - row;
        int rows = left <= most ? left : left < 2 * most - 2 ? (left + 1) / 2 : most;
        if (rows == most) tile(p, row, column, most, vectors, walk, pairs);
#define FEWER(n) else if (n < most && rows == n) tile(p, row, column, n, vectors, walk, pairs);
        FEWER(7) FEWER(6) FEWER(5) FEWER(4) FEWER(3) FEWER(2) FEWER(1)
#undef FEWER
        row += rows;
    }
}

/* A function for each kind of column. Inlined into the loops around them, they would find too few
 * integer registers left for their rows' addresses. */
#define COLUMN(name, most, vectors, walk, pairs)                                                  \
    static __attribute__((noinline)) void name(const Product *p, ptrdiff_t row, ptrdiff_t end,    \
                                               ptrdiff_t column) {                                \
        tile_column(p, row, end, column, most, vectors, walk, pairs);                             \
    }
COLUMN(broad_strided, BROAD_ROWS, 4, STRIDED, 0)
COLUMN(broad_tabled, BROAD_ROWS, 4, TABLED, 0)
COLUMN(broad_transposed, BROAD_ROWS, 4, TRANSPOSED, 0)
COLUMN(streaming, BROAD_ROWS, WIDEST_TILE / LANES, STREAMING, 0)
COLUMN(wide_strided, TILE_ROWS, 2, STRIDED, 0)
COLUMN(wide_tabled, TILE_ROWS, 2, TABLED, 0)
COLUMN(wide_transposed, TILE_ROWS, 2, TRANSPOSED, 0)
COLUMN(narrow_strided, NARROW_ROWS, 1, STRIDED, 0)
COLUMN(narrow_tabled, NARROW_ROWS, 1, TABLED, 0)

INLINE void tile_block(const Product *p, ptrdiff_t row, ptrdiff_t end, ptrdiff_t column,
                       ptrdiff_t columns, const int tabled) {
    const int transposed = p->a_row == 1 && !p->row_offsets && !p->gain && !p->addend;
    /* With very few rows, independent sums have to come from several panels at once. */
    if (!tabled && end - row == 1)
        for (; column + 4 * PANEL <= columns; column += 4 * PANEL)
            tile(p, row, column, 1, 8, STRIDED, 0);
    if (!tabled && end - row <= 2)
        for (; column + 2 * PANEL <= columns; column += 2 * PANEL)
            tile_column(p, row, end, column, 2, 4, STRIDED, 0);
    if (!tabled && p->streams && column + WIDEST_TILE == columns) {
        streaming(p, row, end, column);
        return;
    }
    if (HAS_BROAD_TILE && (end - row <= BROAD_ROWS || end - row > TILE_ROWS))
        for (; column + 2 * PANEL <= columns; column += 2 * PANEL)
            (tabled       ? broad_tabled
             : transposed ? broad_transposed
                          : broad_strided)(p, row, end, column);
    for (; column + PANEL <= columns; column += PANEL)
        (tabled ? wide_tabled : transposed ? wide_transposed : wide_strided)(p, row, end, column);
    if (column < columns) (tabled ? narrow_tabled : narrow_strided)(p, row, end, column);
}

/* Makes p's A at most `most` steps of the whole's, from k on. Only the last ones finish C. */
INLINE void take_steps(Product *p, const Product *whole, ptrdiff_t k, ptrdiff_t most) {
    const int last = k + most >= whole->depth;
    p->depth = last ? whole->depth - k : most;
    p->gain = last ? whole->gain : NULL, p->addend = last ? whole->addend : NULL;
    p->relu = last && whole->relu, p->accumulate = k || whole->accumulate;
    if (whole->step_offsets) p->step_offsets = whole->step_offsets + k;
    else p->a = whole->a + k * whole->a_step;
}

/* Columns [first, stop), a block of the depth at a time. */
INLINE void multiply_strip(const Product *whole, ptrdiff_t first, ptrdiff_t stop, int streams) {
    Product p = *whole;
    p.streams = streams;
    ptrdiff_t depth_block = whole->depth, row_block = p.rows, k = 0;
    if (p.rows > TILE_ROWS && depth_block > DEPTH_BLOCK) {
        ptrdiff_t blocks = (depth_block + DEPTH_BLOCK - 1) / DEPTH_BLOCK;
        depth_block = (depth_block + blocks - 1) / blocks;
    }
    if (p.rows > TILE_ROWS && p.rows * depth_block > BLOCK_ITEMS)
        row_block = BLOCK_ITEMS / depth_block / 24 * 24; /* whole tiles of either height */

    do {
        take_steps(&p, whole, k, depth_block);
        const int last = k + p.depth == whole->depth;
        p.ahead = p.depth * p.b_step + last * (WIDEST_TILE / PANEL - 1) * p.b_panel;
        for (ptrdiff_t row = 0; row < p.rows; row += row_block) {
            ptrdiff_t end = row + row_block < p.rows ? row + row_block : p.rows;
            if (p.step_offsets) tile_block(&p, row, end, first, stop, 1);
            else tile_block(&p, row, end, first, stop, 0);
        }
        p.b += p.depth * p.b_step;
    } while ((k += p.depth) < whole->depth);
}

/* A B that streams past a few rows is read in the order in which it lies, a strip at a time. */
static __attribute__((noinline, unused)) void multiply(const Product *p) {
    if (p->rows <= 0 || p->columns <= 0) return;
    const ptrdiff_t columns = (p->columns + LANES - 1) / LANES * LANES;
    const int streams = p->streams && p->rows > 2 && p->rows <= STREAMED_ROWS;
    const ptrdiff_t strip = streams ? WIDEST_TILE : columns;
    for (ptrdiff_t first = 0; first < columns; first += strip)
        multiply_strip(p, first, first + strip < columns ? first + strip : columns, streams);
}
