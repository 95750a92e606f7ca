/* The tip of a triangle of D' D is one vector wide. `multiply` would walk it by strides, with a
 * register for each row's address and an index in every multiply-add. */
#pragma once

#include "tile.h"

static __attribute__((noinline)) void narrow_transposed(const Product *p, ptrdiff_t row,
                                                        ptrdiff_t end, ptrdiff_t column) {
    tile_column(p, row, end, column, NARROW_ROWS, 1, TRANSPOSED, 0);
}
