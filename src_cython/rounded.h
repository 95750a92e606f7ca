/* C = A B with both operands rounded to bfloat16, and sums in float32.
 *
 * Blocks of the operands are packed into pairs, which the tile reads as it reads reals, at half the
 * depth. Pairs always begin at an even step, so any split of C still gives the same bits.
 *
 * Another format needs its packers, and its own way to add a word's products. B's packed form, with
 * consecutive steps of a column in one word, is also the one that AMX, Arm's BFDOT and the int8
 * dot products read. */
#pragma once

#include "tile.h"

enum {
    /* The blocks that are packed at a time, which together fill a third of L2. */
    PACKED_DEPTH = 512,
    PACKED_ROWS = 96,
    PACKED_COLUMNS = 256,
    /* An odd number of cache lines, with room for the vector that a row's last run spills. */
    PACKED_ROW = PACKED_DEPTH / 2 + 16,
    PACKED_STEP = PACKED_ROWS + 16,
    PACKED_LEFT = PACKED_DEPTH / 2 * PACKED_STEP,
    PACKING_SIZE = PACKED_LEFT + PACKED_DEPTH / 2 * PACKED_COLUMNS,
};

INLINE ptrdiff_t pairs_in(ptrdiff_t depth) { return (depth + 1) / 2; }
INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* The size of the fewest even blocks of at most `most`, in whole units. */
INLINE ptrdiff_t even_block(ptrdiff_t count, ptrdiff_t most, ptrdiff_t unit) {
    if (count <= most) return most;
    const ptrdiff_t blocks = (count + most - 1) / most;
    return ((count + blocks - 1) / blocks + unit - 1) / unit * unit;
}

/* How many of the `count` offsets go up by one from the first. No table is one run. */
INLINE ptrdiff_t run_length(const ptrdiff_t *offsets, ptrdiff_t first, ptrdiff_t count) {
    ptrdiff_t end = offsets ? first + 1 : count;
    while (end < count && offsets[end] == offsets[end - 1] + 1) end++;
    return end - first;
}

INLINE ptrdiff_t place(const ptrdiff_t *offsets, ptrdiff_t i, ptrdiff_t stride) {
    return offsets ? offsets[i] : i * stride;
}

/* Like all that follow, it reads and writes whole vectors. */
INLINE void round_run(void *to, const real *from, ptrdiff_t count) {
    for (ptrdiff_t k = 0; k < count; k += LANES)
        *(rounded_vec *)((bfloat16 *)to + k) = rounded(load(from + k));
}

/* A last step without a partner is paired with zero. */
INLINE void pair_runs(real *to, const real *even, const real *odd, ptrdiff_t count) {
    for (ptrdiff_t j = 0; j < count; j += LANES)
        store(to + j, paired(load(even + j), odd ? load(odd + j) : splat(0)));
}

/* An A whose rows are runs of adjacent steps. */
INLINE void pack_rows(Product *packed, real *to, const Product *p) {
    for (ptrdiff_t k = 0, run; k < p->depth; k += run) {
        const real *from = p->a + place(p->step_offsets, k, 1);
        run = run_length(p->step_offsets, k, p->depth);
        for (ptrdiff_t i = 0; i < p->rows; i++)
            round_run((bfloat16 *)(to + i * PACKED_ROW) + k,
                      from + place(p->row_offsets, i, p->a_row), run);
    }
    for (ptrdiff_t i = 0; i < p->rows && p->depth % 2; i++)
        ((bfloat16 *)(to + i * PACKED_ROW))[p->depth] = 0;
    packed->a = to, packed->a_row = PACKED_ROW, packed->a_step = 1;
}

/* A transposed A, whose steps are runs of adjacent rows. It stays transposed. */
INLINE void pack_steps(Product *packed, real *to, const Product *p) {
    for (ptrdiff_t i = 0, run; i < p->rows; i += run) {
        const real *from = p->a + place(p->row_offsets, i, 1);
        run = run_length(p->row_offsets, i, p->rows);
        for (ptrdiff_t k = 0; k < p->depth; k += 2)
            pair_runs(to + k / 2 * PACKED_STEP + i, from + place(p->step_offsets, k, p->a_step),
                      k + 1 < p->depth ? from + place(p->step_offsets, k + 1, p->a_step) : NULL,
                      run);
    }
    packed->a = to, packed->a_row = 1, packed->a_step = PACKED_STEP;
}

/* Writes p's B to `to` as panels of pairs, and makes that its B. */
static __attribute__((noinline, unused)) void pack_right(Product *p, real *to) {
    const ptrdiff_t panel = pairs_in(p->depth) * PANEL;
    for (ptrdiff_t k = 0; k < p->depth; k += 2)
        for (ptrdiff_t j = 0; j < p->columns; j += PANEL) {
            const real *even = p->b + j / PANEL * p->b_panel + k * p->b_step;
            pair_runs(to + j / PANEL * panel + k / 2 * PANEL, even,
                      k + 1 < p->depth ? even + p->b_step : NULL, least(PANEL, p->columns - j));
        }
    p->b = to, p->b_step = PANEL, p->b_panel = panel, p->format = RIGHT_IN_PAIRS;
}

#if REAL_BYTES == 4
COLUMN(pairs_broad, BROAD_ROWS, WIDEST_TILE / LANES, STRIDED, 1)
COLUMN(pairs_streaming, BROAD_ROWS, WIDEST_TILE / LANES, STREAMING, 1)
COLUMN(pairs_transposed, BROAD_ROWS, WIDEST_TILE / LANES, TRANSPOSED, 1)
COLUMN(pairs_wide, TILE_ROWS, 2, STRIDED, 1)
COLUMN(pairs_narrow, NARROW_ROWS, 1, STRIDED, 1)

/* Both operands are packed, and `depth` counts pairs. */
INLINE void multiply_pairs(const Product *p) {
    const ptrdiff_t columns = (p->columns + LANES - 1) / LANES * LANES;
    ptrdiff_t j = 0;
    for (; j + WIDEST_TILE <= columns; j += WIDEST_TILE)
        (p->a_row == 1 ? pairs_transposed : p->streams ? pairs_streaming : pairs_broad)(
            p, 0, p->rows, j);
    for (; j + PANEL <= columns; j += PANEL) pairs_wide(p, 0, p->rows, j);
    if (j < columns) pairs_narrow(p, 0, p->rows, j);
}
#else
#define multiply_pairs(p) __builtin_trap()
#endif

/* For a B in pairs, and a block of the depth. */
INLINE void multiply_by_pairs(const Product *whole, real *packing) {
    const ptrdiff_t block = even_block(whole->rows, PACKED_ROWS, BROAD_ROWS);
    Product p = *whole, packed = *whole;
    packed.row_offsets = packed.step_offsets = NULL, packed.depth = pairs_in(p.depth);
    packed.ahead = WIDEST_TILE / PANEL * p.b_panel;
    for (ptrdiff_t i = 0; i < whole->rows; i += block) {
        packed.rows = p.rows = least(block, whole->rows - i);
        if (p.row_offsets) p.row_offsets = whole->row_offsets + i;
        else p.a = whole->a + i * p.a_row;
        if (p.a_row == 1) pack_steps(&packed, packing, &p);
        else pack_rows(&packed, packing, &p);
        packed.c = whole->c + i * p.c_row;
        if (p.addend) packed.addend = whole->addend + i * p.c_row;
        multiply_pairs(&packed);
    }
}

/* For a block of the depth. */
INLINE void multiply_by_reals(const Product *whole, real *packing) {
    const ptrdiff_t block = even_block(whole->columns, PACKED_COLUMNS, WIDEST_TILE);
    for (ptrdiff_t j = 0; j < whole->columns; j += block) {
        Product p = *whole;
        p.columns = least(block, whole->columns - j), p.streams = 0;
        p.b += j / PANEL * p.b_panel, p.c += j + j / PANEL * p.c_gap;
        if (p.bias) p.bias += j;
        if (p.gain) p.gain += j, p.shift += j;
        if (p.addend) p.addend += j;
        pack_right(&p, packing + PACKED_LEFT);
        multiply_by_pairs(&p, packing);
    }
}

/* A is transposed if `a_row` is 1, with tables or without. `packing` has PACKING_SIZE reals. */
static __attribute__((noinline, unused)) void multiply_rounded(const Product *whole,
                                                               real *packing) {
    if (whole->rows <= 0 || whole->columns <= 0) return;
    const ptrdiff_t block = even_block(whole->depth, PACKED_DEPTH, 2 * LANES);
    Product p = *whole;
    ptrdiff_t k = 0;
    do {
        take_steps(&p, whole, k, block);
        if (p.format == RIGHT_IN_PAIRS) {
            p.b = whole->b + k / 2 * p.b_step;
            multiply_by_pairs(&p, packing);
        } else {
            p.b = whole->b + k * p.b_step;
            multiply_by_reals(&p, packing);
        }
    } while ((k += block) < whole->depth);
}
