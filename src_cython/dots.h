/* Dot products of a few rows with a few vectors. With fewer vectors than lanes, the tile would
 * leave lanes idle; here the lanes run along the rows instead, and are added up at the end. */
#pragma once

#include "tile.h"

/* The sums, a vector of each row and one of the weights must fit the registers. */
enum { DOT_ROWS = TILE_ROWS == 8 ? 4 : 2, DOT_VECTORS = 5 };

typedef struct {
    ptrdiff_t width;     /* of a row and of a vector: a multiple of LANES */
    const real *rows;    /* (DOT_ROWS, width) */
    const real *vectors; /* (count, width) */
    const real *bias;    /* (count,) */
    real *out;           /* out[i * out_row + k] = rows[i] . vectors[k] + bias[k] */
    ptrdiff_t out_row;
    const real *upcoming; /* rows of this width to prefetch, one for each group of vectors */
} Dots;

INLINE void dot_group(const Dots *d, ptrdiff_t first, const int count) {
    const ptrdiff_t width = d->width;
    const real *rows = d->rows, *vectors = d->vectors + first * width;
    const real *upcoming = d->upcoming + first / DOT_VECTORS * width;
    vec sum[DOT_ROWS][DOT_VECTORS] = {0}, x[DOT_ROWS];
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        __builtin_prefetch(upcoming + j, 0, 2);
        UNROLLED for (int i = 0; i < DOT_ROWS; i++) x[i] = load(rows + i * width + j);
        UNROLLED for (int k = 0; k < count; k++) {
            vec weights = load(vectors + k * width + j);
            UNROLLED for (int i = 0; i < DOT_ROWS; i++) sum[i][k] = vfma(x[i], weights, sum[i][k]);
        }
    }
    UNROLLED for (int i = 0; i < DOT_ROWS; i++)
        UNROLLED for (int k = 0; k < count; k++)
            d->out[i * d->out_row + first + k] = lane_sum(sum[i][k]) + d->bias[first + k];
}

static __attribute__((noinline)) void dots(const Dots *d, ptrdiff_t count) {
    for (ptrdiff_t first = 0; first < count; first += DOT_VECTORS) switch (count - first) {
        case 1: dot_group(d, first, 1); break;
        case 2: dot_group(d, first, 2); break;
        case 3: dot_group(d, first, 3); break;
        case 4: dot_group(d, first, 4); break;
        default: dot_group(d, first, DOT_VECTORS);
    }
}
