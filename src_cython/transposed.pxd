from libc.stddef cimport ptrdiff_t

from simd cimport real, transpose4


cdef inline void transpose(
    real* target, ptrdiff_t target_row, const real* source, ptrdiff_t source_row,
    ptrdiff_t rows, ptrdiff_t columns,
) noexcept nogil:
    """target[j, i] = source[i, j] for a source of (rows, columns). It touches nothing beyond."""
    cdef ptrdiff_t i, j, whole_rows = rows & -4, whole_columns = columns & -4
    for i from 0 <= i < whole_rows by 4:
        for j from 0 <= j < whole_columns by 4:
            transpose4(
                target + j * target_row + i, target_row, source + i * source_row + j, source_row
            )
    for j in range(whole_columns, columns):
        for i in range(whole_rows):
            target[j * target_row + i] = source[i * source_row + j]
    for i in range(whole_rows, rows):
        for j in range(columns):
            target[j * target_row + i] = source[i * source_row + j]
