"""k-means on sparse rows, in float64, at a cost that follows their entries.

Centres are columns of a (features, k) matrix, so an entry meets all of them in one run of memory.
"""

import numpy as np

from fastml.kernels.jit import helper, kernel, summing
from fastml.kernels.rows import Csr
from fastml.kernels.simd import mix

# Of |x|^2 + |c|^2. A squared distance below this share of it is all rounding.
_ROUNDING = 8 * np.finfo(np.float64).eps
_STRIP = 64  # features that are transposed at a time


@kernel
def lay_out(points: np.ndarray, shift: np.ndarray, columns: np.ndarray, norms: np.ndarray) -> None:
    """columns = (points + shift).T, with their squared lengths added to `norms`."""
    for start in range(0, len(shift), _STRIP):
        stop = min(start + _STRIP, len(shift))
        for k in range(len(points)):
            norms[k] += _copy(points[k, start:stop], shift[start:stop], columns[start:stop], k)


@summing
def _copy(point: np.ndarray, shift: np.ndarray, columns: np.ndarray, k: int) -> float:
    total = 0.0
    for j in range(len(point)):
        columns[j, k] = point[j] + shift[j]
        total += (point[j] + shift[j]) ** 2
    return total


@helper
def _score(
    X: Csr, row: int, scale: float, columns: np.ndarray, norms: np.ndarray, scores: np.ndarray
) -> None:
    """|c|^2 - 2 x . c for each centre c, in `scores`, which is padded for `mix`."""
    own = slice(X.starts[row], X.starts[row + 1])
    mix(X.values[own], X.columns[own], columns, scores)
    for k in range(len(norms)):
        scores[k] = norms[k] - 2 * scale * scores[k]


@kernel
def nearest(
    X: Csr,
    scale: float,
    columns: np.ndarray,
    norms: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
) -> None:
    """`scores` is working memory."""
    for row in range(len(labels)):
        _score(X, row, scale, columns, norms, scores)
        label, least = 0, scores[0]
        for k in range(1, len(norms)):
            if scores[k] < least:
                label, least = k, scores[k]
        labels[row] = label


@kernel
def square_rows(X: Csr, scale: float, zeros: np.ndarray, out: np.ndarray) -> None:
    """The squared lengths. `zeros` (features,) gathers a row's repeated entries."""
    for row in range(len(out)):
        own = 0.0
        for at in range(X.starts[row], X.starts[row + 1]):
            zeros[X.columns[at]] += scale * X.values[at]
        for at in range(X.starts[row], X.starts[row + 1]):
            own += zeros[X.columns[at]] ** 2
            zeros[X.columns[at]] = 0
        out[row] = own


@kernel
def squares(
    X: Csr,
    scale: float,
    columns: np.ndarray,
    norms: np.ndarray,
    scores: np.ndarray,
    row_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """The squared distances (rows, k)."""
    for row, own in enumerate(row_norms):
        _score(X, row, scale, columns, norms, scores)
        for k in range(len(norms)):
            square = scores[k] + own
            out[row, k] = 0 if square < _ROUNDING * (own + norms[k]) else square


@kernel
def transfer(
    X: Csr,
    scale: float,
    shift: Csr,
    rows: np.ndarray,
    clusters: np.ndarray,
    weights: np.ndarray,
    first: int,
    sums: np.ndarray,
) -> None:
    """Add each weighted row, less the one row of `shift`, to its cluster's sum if that is here.

    `sums` holds the clusters from `first` on, and their total weights in its last column.
    """
    for i in range(len(rows)):
        if first <= clusters[i] < first + len(sums):
            total = sums[clusters[i] - first]
            for at in range(X.starts[rows[i]], X.starts[rows[i] + 1]):
                total[X.columns[at]] += weights[i] * (scale * X.values[at])
            for at in range(len(shift.values)):
                total[shift.columns[at]] -= weights[i] * shift.values[at]
            total[-1] += weights[i]
