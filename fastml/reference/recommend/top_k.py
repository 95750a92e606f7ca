"""The k highest scores in each row of A @ B.T + bias."""

from typing import Any

import numpy as np

_BLOCK_ROWS = 256


def top_k(
    A: np.ndarray, B: np.ndarray, k: int, bias: np.ndarray | None = None, excluded: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and scores, best first; a row that runs out ends in -1 and -inf.

    `excluded` is (columns, spans): row i leaves out `columns[spans[i, 0]:spans[i, 1]]`. Of columns
    that tie for the last place, any may be kept.
    """
    columns, best = np.full((len(A), k), -1), np.full((len(A), k), -np.inf, B.dtype)
    kept = min(k, len(B))
    for first in range(0, len(A), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        scores = A[rows] @ B.T + (0 if bias is None else bias)
        if excluded is not None:
            for row, (start, stop) in zip(scores, excluded[1][rows], strict=True):
                row[excluded[0][start:stop]] = -np.inf
        top = np.argpartition(scores, -kept, axis=1)[:, -kept:]
        top = np.take_along_axis(top, np.lexsort((top, -np.take_along_axis(scores, top, 1))), 1)
        columns[rows, :kept], best[rows, :kept] = top, np.take_along_axis(scores, top, 1)
    return np.where(best > -np.inf, columns, -1), best
