# Solves LANES positive definite systems at once, one in each lane of a vector.
#
# A small factorisation on its own waits for a square root and a division at every column, and
# half fills its vectors. Side by side, the scalar algorithm runs at the speed of a matrix product.
# Each element is summed in the order of the columns, so a system's bits depend on no other lane,
# nor on rows of the identity that pad it.

cdef enum:
    BAND = 4  # rows factorised together; a system is stored to the end of its last band


cdef struct Systems:
    # Element (i, j) of the lower triangles is the vector at a + i * row + j * LANES.
    # The right-hand sides are row `size`, so that factorising also substitutes forwards.
    real* a
    ptrdiff_t row, size
    real* inverses  # of the factors' diagonals, a vector each


cdef inline void factorise_block(Systems s, ptrdiff_t i, ptrdiff_t j) noexcept nogil:
    """The factors' rows from i in the columns from j, as many as the registers hold."""
    cdef ptrdiff_t r, c, k, columns = block_columns()
    cdef real* band = s.a + i * s.row
    cdef const real* above = s.a + j * s.row
    cdef vec sums[BAND][BAND]
    for r in range(BAND):
        for c in range(columns):
            sums[r][c] = load(band + r * s.row + (j + c) * LANES)
    for k from 0 <= k < j * LANES by LANES:
        for r in range(BAND):
            for c in range(columns):
                sums[r][c] = vfma(
                    -load(band + r * s.row + k), load(above + c * s.row + k), sums[r][c]
                )
    for c in range(columns):
        for r in range(BAND):
            for k in range(c):
                sums[r][c] = vfma(
                    -sums[r][k], load(above + c * s.row + (j + k) * LANES), sums[r][c]
                )
            if i + r == j + c:
                store(s.inverses + (j + c) * LANES, splat(1) / vsqrt(sums[r][c]))
        for r in range(BAND):
            sums[r][c] = sums[r][c] * load(s.inverses + (j + c) * LANES)
            store(band + r * s.row + (j + c) * LANES, sums[r][c])


cdef inline ptrdiff_t block_columns() noexcept nogil:
    return 4 if TILE_ROWS == 8 else 2  # the tile has eight rows where there are 32 registers


cdef void solve_systems(Systems s) noexcept nogil:
    """Replace the right-hand sides by the solutions, and the triangles by their factors."""
    cdef ptrdiff_t i, j
    cdef real* x = s.a + s.size * s.row
    cdef vec solved
    for i from 0 <= i <= s.size by BAND:
        for j from 0 <= j < min(i + BAND, s.size) by block_columns():
            factorise_block(s, i, j)
    for i in reversed(range(s.size)):
        solved = load(x + i * LANES) * load(s.inverses + i * LANES)
        store(x + i * LANES, solved)
        for j from 0 <= j < i * LANES by LANES:
            store(x + j, vfma(-solved, load(s.a + i * s.row + j), load(x + j)))
