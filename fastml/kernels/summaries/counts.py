"""Each class's weighted sums of columns that hold counts, in float64."""

from typing import Any

import numpy as np

from fastml.kernels.jit import frozen, kernel
from fastml.kernels.rows import Rows, as_rows, entries, entry
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

# A piece has this many values, or enough for each of its sums to repay being merged.
VALUES_PER_PIECE = 1 << 20
VALUES_PER_SUM = 8


def class_sums(
    X: Any,
    rows: slice,
    weights: np.ndarray | None,
    codes: np.ndarray,
    classes: int,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The (classes, columns) sums of X[rows], which have these weights and codes.

    X is a checked matrix. The sums are all NaN if a value is negative or NaN.
    """
    count, columns = len(codes), X.shape[1]
    matrix, labels = as_rows(X), frozen(np.ascontiguousarray(codes, np.int64))
    shares = frozen(np.ascontiguousarray(() if weights is None else weights, np.float64))

    def add(part: slice) -> np.ndarray:
        sums = aligned_zeros((classes, columns), np.float64)
        if not _add_rows(matrix, rows.start + part.start, shares[part], labels[part], sums):
            sums[:] = np.nan
        return sums

    values = max(VALUES_PER_PIECE, VALUES_PER_SUM * classes * columns)
    size = X.size * count / X.shape[0]
    parts = pieces.of_size(count, -(-count // max(1, round(size / values))))
    return pieces.total(add, parts, team.threads_for(n_jobs, cost.seconds(values=size)))


@kernel
def _add_rows(
    X: Rows, start: int, weights: np.ndarray, codes: np.ndarray, sums: np.ndarray
) -> bool:
    """Empty `weights` are all 1. Returns whether every value is at least 0."""
    sound = True
    for i in range(len(codes)):
        row, weight, total = start + i, weights[i] if len(weights) else 1.0, sums[codes[i]]
        for at in entries(X, row):
            column, value = entry(X, row, at)
            total[column] += weight * value
            sound &= value >= 0
    return sound
