"""Affine maps of rows, a cache-sized piece at a time."""

from typing import Any

import numpy as np

from fastml.runtime import blas, cost, pieces, team

_VALUES_PER_PIECE = 1 << 17
_LEAST_ROWS = 96  # that repay BLAS's packing of the matrix


def project(
    X: Any, before: np.ndarray, matrix: np.ndarray, after: Any, n_jobs: int | None
) -> np.ndarray:
    """(X - before) @ matrix + after, in X's type. The other arguments are float64."""
    dense, (columns, width) = isinstance(X, np.ndarray), matrix.shape
    out = np.empty((X.shape[0], width), X.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        # Dense rows are centred as far as their type can, and the rest is applied to the product.
        shift = before.astype(X.dtype) if dense else np.zeros(columns)
        after = after - np.einsum("i,ij->j", before - shift, matrix)
        working = X.dtype if dense else np.float64
        matrix, after = np.ascontiguousarray(matrix, working), after.astype(working)

    def apply(rows: slice) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            np.add((X[rows] - shift if dense else X[rows]) @ matrix, after, out=out[rows])
        return bool(np.isfinite(out[rows]).all())

    size = max(_LEAST_ROWS, _VALUES_PER_PIECE // (X.size // X.shape[0] + width + 1))
    seconds = cost.seconds(products=X.size * width, streamed=8 * X.size)
    with blas.single_threaded():
        finite = pieces.each(
            apply, pieces.of_size(len(out), size), team.threads_for(n_jobs, seconds)
        )
    if not all(finite):
        raise ValueError(f"The result is too large for {X.dtype}; scale the data.")
    return out
