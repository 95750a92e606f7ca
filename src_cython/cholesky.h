/* The Cholesky factor U'U = A by blocks of rows, on the tile.
 *
 * U is kept in panels of columns, and a panel has one writer from start to end. For each block, the
 * members take the products of the rows above from their panels, and meet. Each then factorises the
 * block's diagonal square for itself, which is quicker than waiting for one of them to do so, and
 * solves its panels with that. No item's arithmetic depends on who does it. */
#pragma once

#include <math.h>
#include <string.h>

#include "team.h"
#include "tile.h"

/* Whole tiles and whole panels on every instruction set. */
enum { FACTOR_ROWS = BY_PRECISION(96, 48) };

typedef real Square[FACTOR_ROWS][FACTOR_ROWS];

/* Item (row, column) of a matrix of `size` rows in panels. */
INLINE real *in_panels(real *u, ptrdiff_t size, ptrdiff_t row, ptrdiff_t column) {
    return u + column / PANEL * PANEL * size + row * PANEL + column % PANEL;
}

INLINE ptrdiff_t fewer(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* U[block, panel] -= U[:top, block]' U[:top, panel], for the block of `rows` rows from `top`. */
static void subtract_above(real *u, ptrdiff_t size, ptrdiff_t top, ptrdiff_t rows,
                           ptrdiff_t column) {
    real sums[FACTOR_ROWS * PANEL] __attribute__((aligned(64)));
    ptrdiff_t offsets[FACTOR_ROWS];
    for (ptrdiff_t i = 0; i < rows; i++) offsets[i] = in_panels(u, size, 0, top + i) - u;
    multiply(&(Product){.rows = rows, .columns = PANEL, .depth = top, .a = u, .a_step = PANEL,
                        .row_offsets = offsets, .b = in_panels(u, size, 0, column),
                        .b_step = PANEL, .c = sums, .c_row = PANEL});
    real *block = in_panels(u, size, top, column);
    for (ptrdiff_t i = 0; i < rows * PANEL; i++) block[i] -= sums[i];
}

/* Factorises the upper triangle in place. Returns 0 at a pivot that is not positive and finite. */
static int factorise_square(Square d, ptrdiff_t rows) {
    for (ptrdiff_t k = 0; k < rows; k++) {
        if (!(d[k][k] > 0 && d[k][k] < INFINITY)) return 0;
        const real pivot = sqrt(d[k][k]);
        for (ptrdiff_t j = k / LANES * LANES; j < rows; j += LANES)
            store(d[k] + j, load(d[k] + j) / splat(pivot));
        d[k][k] = pivot;
        for (ptrdiff_t i = k + 1; i < rows; i++) {
            const vec share = splat(-d[k][i]);
            for (ptrdiff_t j = i / LANES * LANES; j < rows; j += LANES)
                store(d[i] + j, vfma(share, load(d[k] + j), load(d[i] + j)));
        }
    }
    return 1;
}

/* block = d'^-1 block, for a whole block of one panel. Four rows at a time hide the latency. */
static void solve_block(Square d, real *block) {
    for (int top = 0; top < FACTOR_ROWS; top += 4) {
        vec x[4][2];
        UNROLLED for (int i = 0; i < 8; i++)
            x[i / 2][i % 2] = load(block + top * PANEL + i * LANES);
        for (int k = 0; k < top; k++)
            UNROLLED for (int i = 0; i < 8; i++) {
                const vec known = load(block + k * PANEL + i % 2 * LANES);
                x[i / 2][i % 2] = vfma(splat(d[k][top + i / 2]), -known, x[i / 2][i % 2]);
            }
        UNROLLED for (int i = 0; i < 4; i++)
            UNROLLED for (int v = 0; v < 2; v++) {
                UNROLLED for (int k = 0; k < i; k++)
                    x[i][v] = vfma(splat(d[top + k][top + i]), -x[k][v], x[i][v]);
                x[i][v] /= splat(d[top + i][top + i]);
                store(block + (top + i) * PANEL + v * LANES, x[i][v]);
            }
    }
}

/* A member's part: every `threads`-th panel, from that of its rank. All return the same verdict. */
static int factorise_panels(real *u, ptrdiff_t size, Member *member) {
    Square d __attribute__((aligned(64)));
    const ptrdiff_t step = member->threads * PANEL;
    ptrdiff_t first = member->rank * PANEL;
    for (ptrdiff_t top = 0; top < size; top += FACTOR_ROWS) {
        const ptrdiff_t rows = fewer(FACTOR_ROWS, size - top), end = top + rows;
        for (ptrdiff_t column = first; top && column < size; column += step)
            subtract_above(u, size, top, fewer(rows, column + PANEL - top), column);
        barrier_wait(member);

        for (ptrdiff_t j = 0; j < rows; j += PANEL)
            for (ptrdiff_t i = 0; i < fewer(rows, j + PANEL); i++)
                memcpy(d[i] + j, in_panels(u, size, top + i, top + j), 2 * sizeof(vec));
        if (!factorise_square(d, rows)) return 0;
        for (ptrdiff_t column = first; column < size; column += step)
            if (column >= end) solve_block(d, in_panels(u, size, top, column));
        barrier_wait(member);

        /* Only now has everyone read the square. Its panels are finished. */
        for (; first < end; first += step)
            for (ptrdiff_t i = 0; i < fewer(rows, first + PANEL - top); i++)
                memcpy(in_panels(u, size, top + i, first), d[i] + first - top, 2 * sizeof(vec));
    }
    return 1;
}

/* Right-hand sides that share one reading of a factor. */
enum { SOLVED_TOGETHER = 4 };

/* x = L^-1 x, or L'^-1 x, for `count` rows of x. L is lower and row-major. */
INLINE void substitute_rows(const real *l, ptrdiff_t size, real *x, ptrdiff_t x_row,
                            const int count, const int forward) {
    for (ptrdiff_t turn = 0; turn < size; turn++) {
        const ptrdiff_t i = forward ? turn : size - 1 - turn, whole = i / PANEL * PANEL;
        const real *row = l + i * size;
        vec held[SOLVED_TOGETHER][2]; /* forward, sums; backward, minus the item just found */
        UNROLLED for (int r = 0; r < count; r++)
            held[r][0] = held[r][1] = splat(forward ? 0 : -(x[r * x_row + i] /= row[i]));
        for (ptrdiff_t j = 0; j < whole; j += PANEL)
            UNROLLED for (int v = 0; v < 2; v++) {
                const vec items = load(row + j + v * LANES);
                UNROLLED for (int r = 0; r < count; r++) {
                    real *at = x + r * x_row + j + v * LANES;
                    if (forward) held[r][v] = vfma(items, load(at), held[r][v]);
                    else store(at, vfma(items, held[r][0], load(at)));
                }
            }
        UNROLLED for (int r = 0; r < count; r++) {
            real *own = x + r * x_row;
            if (forward) {
                real sum = lane_sum(held[r][0] + held[r][1]);
                for (ptrdiff_t j = whole; j < i; j++) sum += row[j] * own[j];
                own[i] = (own[i] - sum) / row[i];
            } else {
                for (ptrdiff_t j = whole; j < i; j++) own[j] += row[j] * held[r][0][0];
            }
        }
    }
}

static void substitute(const real *l, ptrdiff_t size, real *x, ptrdiff_t x_row, int count,
                       int forward) {
#define ROWS(n)                                                                                   \
    if (count == n && forward) substitute_rows(l, size, x, x_row, n, 1);                          \
    else if (count == n) substitute_rows(l, size, x, x_row, n, 0);
    ROWS(1) ROWS(2) ROWS(3) ROWS(4)
#undef ROWS
}
