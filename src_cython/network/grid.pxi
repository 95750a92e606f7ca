# A product's output, cut into pieces for the threads to claim.

cdef enum:
    CLAIMED_ROWS = 96  # enough to repay reading a layer's weights


cdef struct Grid:
    ptrdiff_t rows, row_unit, down
    ptrdiff_t columns, column_unit, across


cdef Grid cut_grid(
    const Step* step, ptrdiff_t rows, ptrdiff_t row_unit, ptrdiff_t most_rows, ptrdiff_t columns,
    ptrdiff_t column_unit, double row_cost, double column_cost,
) noexcept nogil:
    """The grid that is soonest done, in pieces of whole units and at most `most_rows` rows.

    A piece pays `row_cost` to prepare each row of its left operand, and `column_cost` for each
    unit of its right one. Both are multiples of the time that one row takes with one such unit.
    """
    cdef ptrdiff_t high, wide, down, across, best = 1
    cdef ptrdiff_t row_units = ceil_div(rows, row_unit), units = ceil_div(columns, column_unit)
    cdef double cost, least = INFINITY
    for across in range(1, min(units, step.threads) + 1):
        high = min(ceil_div(row_units, step.threads // across) * row_unit, rows)
        wide = ceil_div(units, across)
        cost = high * (wide + row_cost) + wide * column_cost * ceil_div(high, most_rows)
        if cost < least:
            best, least = across, cost
    down = round_up(ceil_div(row_units, most_rows // row_unit), step.threads // best)
    return Grid(rows, row_unit, min(down, row_units), columns, column_unit, best)


cdef inline ptrdiff_t piece_count(Grid grid) noexcept nogil:
    return grid.down * grid.across


cdef inline Block piece_of(Grid grid, ptrdiff_t number) noexcept nogil:
    """They go down the columns, so that a thread's own share has one right operand."""
    return Block(
        part_in_units(grid.rows, grid.row_unit, number % grid.down, grid.down),
        part_in_units(grid.columns, grid.column_unit, number // grid.down, grid.across),
    )


cdef inline Block next_block(
    const Step* step, ptrdiff_t rows, ptrdiff_t row_unit, ptrdiff_t columns, ptrdiff_t* last
) noexcept nogil:
    """This thread's next block of a layer's rows, which is empty at the end. `last` is -1 at first.

    If they outnumber its columns, less passes between cores when each keeps its own rows from
    layer to layer, and reads all the weights. Otherwise the team covers them as a grid.
    """
    cdef ptrdiff_t pieces = rows // (CLAIMED_ROWS * step.threads) * step.threads
    if step.threads > 1 and pieces and rows >= columns:
        last[0] = claim(step, pieces, last[0])
        return Block(part_in_units(rows, max(row_unit, 6), last[0], pieces), Span(0, columns))
    last[0] += 1
    return Block(Span(0, 0), Span(0, 0)) if last[0] else share_block(step, rows, columns, row_unit)


cdef inline Block largest_piece(Grid grid) noexcept nogil:
    """One that is no smaller either way than any piece, with its columns in whole panels."""
    cdef ptrdiff_t high = ceil_div(ceil_div(grid.rows, grid.row_unit), grid.down)
    cdef ptrdiff_t wide = ceil_div(ceil_div(grid.columns, grid.column_unit), grid.across)
    return Block(
        Span(0, min(high * grid.row_unit, grid.rows)),
        Span(0, round_up(min(wide * grid.column_unit, grid.columns), PANEL)),
    )


cdef Grid cut_weights(
    ptrdiff_t rows, ptrdiff_t row_unit, ptrdiff_t columns, ptrdiff_t column_unit, ptrdiff_t most,
    ptrdiff_t wanted,
) noexcept nogil:
    """Squarish pieces of at most `most` values, and at least `wanted`, as far as the units allow.

    With more wanted, no piece is larger.
    """
    cdef Grid grid = Grid(rows, row_unit, 1, columns, column_unit, 1)
    cdef ptrdiff_t high, most_down = ceil_div(rows, row_unit)
    cdef ptrdiff_t wide, most_across = ceil_div(columns, column_unit)
    while grid.down < most_down or grid.across < most_across:
        high, wide = largest_piece(grid).rows.stop, largest_piece(grid).columns.stop
        if high * wide <= most and piece_count(grid) >= wanted:
            break
        if grid.across == most_across or (grid.down < most_down and high >= wide):
            grid.down = min(2 * grid.down, most_down)
        else:
            grid.across = min(2 * grid.across, most_across)
    return grid
