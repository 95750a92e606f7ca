from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from simd cimport real


cdef extern from "tile.h" nogil:
    const ptrdiff_t PANEL, TILE_ROWS

    enum:
        EXACT, ROUNDED, RIGHT_IN_PAIRS

    ctypedef struct Product:
        ptrdiff_t rows, columns, depth
        int format
        const real* a
        ptrdiff_t a_row, a_step
        const ptrdiff_t* row_offsets
        const ptrdiff_t* step_offsets
        const real* b
        ptrdiff_t b_step, b_panel
        real* c
        ptrdiff_t c_row, c_gap
        const real* bias
        bint accumulate
        const real* gain
        const real* shift
        const real* addend
        bint relu, streams

    void multiply(const Product* product)


cdef inline Product product(ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t depth) noexcept nogil:
    """A product of this size, with a row-major A, a B in panels and no options."""
    cdef Product p
    memset(&p, 0, sizeof(p))
    p.rows, p.columns, p.depth = rows, columns, depth
    p.a_row, p.a_step = depth, 1
    p.b_step, p.b_panel = PANEL, depth * PANEL
    return p
