"""Gram matrices around a centre, as block products merged in float64."""

from typing import Any

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.rows import dense_rows
from fastml.runtime import pieces, team
from fastml.runtime.memory import aligned_zeros

# The rows summed before a merge. Their float32 sum keeps about six digits.
_RUN = 2304
_SAMPLE_ROWS = 256
_SECONDS_PER_PRODUCT_BYTE = 3e-12
_SECONDS_PER_VALUE = 1e-9


def gram(
    X: Any,
    Y: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray | None,
    dtype: np.dtype,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Z' diag(weights) Z in float64, where Z = [1, [X, Y] - origin], multiplied in `dtype`.

    X is dense or CSR, and Y is float64 with any number of columns. `dtype` must hold `origin`.
    """
    module = compiled.load("gram", dtype)
    size, width = 1 + len(origin), module.strip
    shift = np.concatenate([[0], origin]).astype(dtype)
    per_row = size * (_SECONDS_PER_VALUE + size * dtype.itemsize * _SECONDS_PER_PRODUCT_BYTE)
    runs = max(1, min(round(pieces.SECONDS_PER_PIECE / (_RUN * per_row)), X.shape[0] // _RUN))

    def products(rows: slice) -> np.ndarray:
        packed = aligned_zeros(module.packed_rows * (size + width), dtype)
        lowers = aligned_zeros((runs, module.lower_size(size)), dtype)
        share = None if weights is None else weights[rows]
        module.add_gram(dense_rows(X, rows), Y[rows], share, shift, packed, lowers)
        return lowers[0] if runs == 1 else lowers.sum(0, np.float64)

    threads = team.threads_for(n_jobs, X.shape[0] * per_row)
    lower = pieces.total(products, pieces.of_size(X.shape[0], runs * _RUN), threads)

    full = np.empty((size, size))
    for first in range(0, size, width):
        strip, lower = np.split(lower, [(size - first) * width])
        strip = strip.reshape(-1, width)[:, : size - first]
        corner = np.tril(strip[:width])
        strip[:width] = corner + np.tril(corner, -1).T
        full[first:, first : first + width] = strip
        full[first : first + width, first:] = strip.T
    return full


def scatter(
    X: Any, centre: np.ndarray, weights: np.ndarray | None = None, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted column sums and Gram matrix of X - centre, with `centre` rounded to X's type."""
    full = gram(X, np.empty((X.shape[0], 0)), centre, weights, X.dtype, n_jobs)
    return full[0, 1:], full[1:, 1:]


def rough_centre(X: Any, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of a few rows, in X's type. It is exact for a constant column."""
    counted = range(X.shape[0]) if weights is None else np.flatnonzero(weights)
    rows = np.asarray(counted[:: len(counted) // _SAMPLE_ROWS | 1])
    shares = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].max()
    sample = X[rows]
    low, high = sample.min(0), sample.max(0)
    if isinstance(sample, np.ndarray):
        mean = np.einsum("i,ij->j", shares / shares.sum(), sample)  # BLAS's bits vary with threads
    else:
        mean, low, high = shares / shares.sum() @ sample, low.toarray(), high.toarray()
    return mean.clip(low, high).astype(X.dtype)
