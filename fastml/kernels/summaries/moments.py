"""Weighted counts, means and variances of columns, in one pass and in float64.

Each value updates its column's running mean and sum of squared deviations (West's recurrence), so
no large sums are ever subtracted, and a constant column has a variance of exactly zero. The rows
are cut into pieces by sizes alone, and the pieces' moments are merged in order.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import frozen, helper, kernel
from fastml.kernels.rows import ROWS_AHEAD, Csr, request_row, sparse_rows
from fastml.kernels.simd import prefetch
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

# A piece has this many values, or enough for each of its sums to repay being merged.
VALUES_PER_PIECE = 1 << 21
VALUES_PER_SUM = 48


_FLOAT64 = np.finfo(np.float64)
_LEAST = float(_FLOAT64.smallest_subnormal)
# Around a larger mean, a variance that underflows is within the rounding of a constant column.
_FAINT_MEAN = np.sqrt(_FLOAT64.tiny) / _FLOAT64.eps

# What a sparse entry touches, side by side in one cache line. `rows` counts the rows up to the
# last one that had the column, which reveals a repeated entry.
_COLUMN = np.dtype([("count", "f8"), ("mean", "f8"), ("squares", "f8"), ("rows", "i8")])
_ENTRIES_AHEAD = 32  # between the request for a column's sums and their use


class Moments(NamedTuple):
    """Float64 arrays of shape (columns,), or (classes, columns). All are 0 where nothing counts."""

    counts: np.ndarray  # the total weight of the values that are not NaN
    means: np.ndarray
    variances: np.ndarray  # about the means, and divided by the counts

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        both = np.array([self, other], np.float64)  # which refuses unlike shapes
        _merge(*both.reshape(2, 3, -1))
        return Moments(*both[0].copy())


def column_moments(
    X: Any,
    weights: np.ndarray | None = None,
    codes: np.ndarray | None = None,
    classes: int = 1,
    n_jobs: int | None = None,
    *,
    round_up: bool = False,
) -> Moments:
    """The moments of a checked array or CSR matrix; with `codes`, those of each class's rows.

    `weights` (rows,) are not negative, and `codes` (rows,) lie in range(classes). NaN is left out.
    Infinity or overflow gives a variance that is not finite, which is for the caller to report.
    With `round_up`, a variance that underflows is the least float above 0, and `merge` keeps it
    so; then only a constant column has a variance of 0.
    """
    rows, columns = X.shape
    weights = frozen(np.ascontiguousarray(() if weights is None else weights, np.float64))
    labels = frozen(np.ascontiguousarray(() if codes is None else codes, np.int64))
    dense = isinstance(X, np.ndarray)
    values = max(VALUES_PER_PIECE, VALUES_PER_SUM * classes * columns)
    parts = pieces.of_size(rows, -(-rows // max(1, round(X.size / values))))
    seconds = cost.seconds(values=X.size / 2) if dense else cost.seconds(lookups=X.size)
    measure = _dense_moments if dense else _sparse_moments
    found = pieces.each(
        lambda part: measure(X, part, weights[part], labels[part], classes),
        parts,
        team.threads_for(n_jobs, seconds),
    )
    total = reduce(Moments.merge, found)
    if not round_up:
        total.variances[total.variances == _LEAST] = 0
    return Moments(*(field[0] for field in total)) if codes is None else total


def refuse_underflow(means: np.ndarray, variances: np.ndarray) -> None:
    """For those who divide each column by its spread. The variances must have been rounded up."""
    faint = (variances > 0) & (variances < _FLOAT64.tiny) & (np.abs(means) < _FAINT_MEAN)
    if faint.any():
        raise ValueError(
            f"The variance of column {faint.argmax()} of X is too small for float64; "
            "multiply the column by a large constant."
        )


def _dense_moments(
    X: np.ndarray, part: slice, weights: np.ndarray, codes: np.ndarray, classes: int
) -> Moments:
    sums = aligned_zeros((4, classes, X.shape[1]), np.float64)
    counts, centres, means, squares = sums
    totals = aligned_zeros(classes, np.float64)
    _add_whole_rows(frozen(X[part]), weights, codes, totals, centres, means, squares)
    if np.isfinite(squares).all():
        counts[:] = totals[:, None]
    else:
        sums[:] = 0
        _add_rows_with_gaps(frozen(X[part]), weights, codes, counts, centres, means, squares)
    _finish(*sums.reshape(4, -1))
    return Moments(counts, means, squares)


def _sparse_moments(
    X: Any, part: slice, weights: np.ndarray, codes: np.ndarray, classes: int
) -> Moments:
    sums = aligned_zeros((classes, X.shape[1]), _COLUMN)
    totals, missing = aligned_zeros(classes, np.float64), np.zeros(sums.shape)
    if not _add_entries(sparse_rows(X, part), weights, codes, totals, sums, missing):
        summed = X[part].copy()
        summed.sum_duplicates()
        return _sparse_moments(summed, slice(0, summed.shape[0]), weights, codes, classes)
    fields = np.array([sums["count"], np.zeros(sums.shape), sums["mean"], sums["squares"]])
    _finish(*fields.reshape(4, -1))
    stored = Moments(fields[0], *fields[2:])
    zeros = totals[:, None] - stored.counts - missing
    # Beside NaN the three sums round differently, and a trace of zeros would spoil a constant.
    rounding = (part.stop - part.start) * _FLOAT64.eps * totals[:, None]
    zeros[(missing > 0) & (zeros <= rounding)] = 0
    return stored.merge(Moments(zeros, *np.zeros((2, *zeros.shape))))


@helper
def _rounded_up(spread: float, varies: bool) -> float:
    return _LEAST if varies & (spread == 0) else spread


@kernel
def _finish(
    counts: np.ndarray, centres: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> None:
    """Move `means` from their centres to zero, and turn `squares` into variances."""
    for j in range(len(counts)):
        means[j] += centres[j]
        squares[j] = _rounded_up(squares[j] / (counts[j] if counts[j] else 1), squares[j] > 0)


@kernel
def _merge(total: np.ndarray, other: np.ndarray) -> None:
    """Add `other` to `total`. Each is (3, columns): counts, means and variances."""
    for j in range(total.shape[1]):
        count = total[0, j] + other[0, j]
        divisor = count if count else 1
        mine, theirs = total[0, j] / divisor, other[0, j] / divisor
        gap = other[1, j] - total[1, j]
        variance = mine * total[2, j] + theirs * other[2, j] + mine * gap * (theirs * gap)
        varies = (total[2, j] > 0) | (other[2, j] > 0) | ((mine > 0) & (theirs > 0) & (gap != 0))
        total[0, j], total[2, j] = count, _rounded_up(variance, varies)
        total[1, j] += theirs * gap


@helper
def _weight_and_class(weights: np.ndarray, codes: np.ndarray, row: int) -> tuple[float, int]:
    return weights[row] if len(weights) else 1.0, codes[row] if len(codes) else 0


@kernel
def _add_whole_rows(
    X: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    totals: np.ndarray,
    centres: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Without NaN all columns have one count, `totals` (classes,), so a row costs one division.

    `means` are taken from `centres`, each class's first row, which keeps the digits of a column
    that lies far from zero. Empty `weights` are all 1, and empty `codes` all 0.
    """
    for row in range(len(X)):
        weight, k = _weight_and_class(weights, codes, row)
        if weight == 0:
            continue
        x, centre, mean, square = X[row], centres[k], means[k], squares[k]
        before = totals[k]
        if before == 0:
            for j in range(len(x)):
                centre[j] = x[j]
        totals[k] += weight
        share = weight / totals[k]
        for j in range(len(x)):
            gap = (x[j] - centre[j]) - mean[j]
            mean[j] += share * gap
            square[j] = _rounded_up(square[j] + before * share * gap * gap, gap != 0)


@kernel
def _add_rows_with_gaps(
    X: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    centres: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    """As `_add_whole_rows`, with a count for each column. It selects, so as to stay in vectors."""
    for row in range(len(X)):
        weight, k = _weight_and_class(weights, codes, row)
        if weight == 0:
            continue
        x, count, centre, mean, square = X[row], counts[k], centres[k], means[k], squares[k]
        for j in range(len(x)):
            value, before, origin = np.float64(x[j]), count[j], centre[j]
            present = value == value
            origin = value if present & (before == 0) else origin
            gap = (value - origin) - mean[j]
            gap = gap if present else 0.0
            share = weight / (before + weight)
            centre[j] = origin
            count[j] = before + (weight if present else 0.0)
            mean[j] += share * gap
            square[j] = _rounded_up(square[j] + before * share * gap * gap, gap != 0)


@kernel
def _add_entries(
    X: Csr,
    weights: np.ndarray,
    codes: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    missing: np.ndarray,
) -> bool:
    """Add the stored values to `sums` (classes, columns), and the weight of NaN to `missing`.

    Returns False, unfinished, if a row holds a column twice.
    """
    last = np.int64(len(X.columns) - 1)
    for row in range(len(X.starts) - 1):
        weight, k = _weight_and_class(weights, codes, row)
        if weight == 0:
            continue
        totals[k] += weight
        columns = sums[k]
        request_row(X, row + ROWS_AHEAD)
        for at in range(X.starts[row], X.starts[row + 1]):
            prefetch(columns, X.columns[min(np.int64(at) + _ENTRIES_AHEAD, last)])
            value, column = X.values[at], columns[X.columns[at]]
            if column.rows > row:
                return False
            column.rows = row + 1
            if value != value:
                missing[k, X.columns[at]] += weight
                continue
            gap, share = value - column.mean, weight / (column.count + weight)
            squares = column.squares + column.count * share * gap * gap
            column.squares = _rounded_up(squares, (gap != 0) & (column.count > 0))
            column.mean += share * gap
            column.count += weight
    return True
