"""The Cholesky factor by blocks of rows, and its triangular systems."""

import numpy as np


def upper_factor(
    matrix: np.ndarray, diagonal: np.ndarray, gain: float = 1.0, block: int = 48
) -> np.ndarray | None:
    """U, where U'U is gain * matrix with another diagonal; None if a pivot is not positive."""
    upper = gain * np.tril(matrix, -1).T + np.diag(diagonal)
    for top in range(0, len(upper), block):
        rows = slice(top, min(top + block, len(upper)))
        # Nearly all the work is this product, in which no column depends on another.
        upper[rows, top:] -= upper[:top, rows].T @ upper[:top, top:]
        for k in range(top, rows.stop):
            upper[k, k:] -= upper[top:k, k] @ upper[top:k, k:]
            if not 0 < upper[k, k] < np.inf:
                return None
            upper[k, k:] /= np.sqrt(upper[k, k])
    return np.triu(upper)


def solve(upper: np.ndarray, rows: np.ndarray, transposed: bool) -> np.ndarray:
    """U⁻¹ x, or U'⁻¹ x, for each row x."""
    triangle, found = upper.T if transposed else upper, np.zeros_like(rows)
    for i in range(len(upper))[:: 1 if transposed else -1]:
        found[:, i] = (rows[:, i] - found @ triangle[i]) / triangle[i, i]
    return found
