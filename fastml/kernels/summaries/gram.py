"""Gram matrices around a centre, as block products merged in float64."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.rows import dense_rows
from fastml.runtime import pieces, team
from fastml.runtime.memory import aligned_zeros

# The rows summed before a merge. Their float32 sum keeps about six digits.
_RUN = 2304
# A result is made in bands of at most so many items, which bounds a piece's memory and time.
_BAND_ITEMS = 1 << 19
# Threads share out the runs if each gets this many, and otherwise the bands.
_PIECES_PER_THREAD = 3
_LEAST_BAND = 48  # columns, on average, that repay packing the rows once more
# A rough centre is the mean of about so many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_SAMPLED, _MOST_SAMPLED = 1 << 18, 16, 256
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
    module, size = compiled.load("gram", dtype), 1 + len(origin)
    shift = np.concatenate([[0], origin]).astype(dtype)
    per_run = _RUN * _seconds_per_term(size, dtype)
    runs = max(1, min(round(pieces.SECONDS_PER_PIECE / per_run), X.shape[0] // _RUN))

    def products(band: slice, rows: slice) -> np.ndarray:
        packed = aligned_zeros(module.packed_rows * (size + module.strip), dtype)
        lowers = aligned_zeros((runs, module.band_items(size, band)), dtype)
        share = None if weights is None else weights[rows]
        module.add_gram(dense_rows(X, rows), Y[rows], share, shift, band, packed, lowers)
        return lowers[0] if runs == 1 else lowers.sum(0, np.float64)

    return _symmetric_sum(products, size, pieces.of_size(X.shape[0], runs * _RUN), dtype, n_jobs)


def row_products(
    X: Any, centre: np.ndarray | None, dtype: np.dtype, n_jobs: int | None = None
) -> np.ndarray:
    """Z Z' in float64, where Z = X - centre, multiplied in `dtype`. X is a 2-D array or CSR."""
    module, size = compiled.load("gram", dtype), X.shape[0]
    shift = np.zeros(X.shape[1]) if centre is None else centre.astype(np.float64)

    def products(band: slice, columns: slice) -> np.ndarray:
        packed = aligned_zeros(module.packed_rows * (size + module.strip), dtype)
        lower = aligned_zeros(module.band_items(size, band), dtype)
        staged = aligned_zeros((module.panel, module.packed_rows), dtype)
        Z = dense_rows(X[:, columns], slice(None))
        Z = Z if Z[0].flags.c_contiguous else Z.copy()
        module.add_row_products(Z, shift[columns], band, packed, staged, lower)
        return lower

    return _symmetric_sum(products, size, pieces.of_size(X.shape[1], _RUN), dtype, n_jobs)


def _symmetric_sum(
    products: Callable[[slice, slice], np.ndarray],
    size: int,
    runs: list[slice],
    dtype: np.dtype,
    n_jobs: int | None,
) -> np.ndarray:
    """The matrix whose lower triangle is, band by band, the sum of `products` over the runs.

    An item's terms are added in one order however the bands are cut, so they may suit the threads.
    """
    module, matrix = compiled.load("gram", dtype), np.empty((size, size))
    threads = team.threads_for(n_jobs, runs[-1].stop * _seconds_per_term(size, dtype))
    enough = _PIECES_PER_THREAD * threads
    by_runs = threads == 1 or len(runs) >= enough or size < _LEAST_BAND * enough
    count = max(1 + size**2 // (2 * _BAND_ITEMS), 1 if by_runs else enough)

    def fill(band: slice) -> None:
        lower = pieces.total(partial(products, band), runs, threads if by_runs else 1)
        module.unpack(lower, band, matrix)

    pieces.each(fill, _bands(size, count, module.strip), 1 if by_runs else threads)
    return matrix


def _bands(size: int, count: int, strip: int) -> list[slice]:
    """Up to `count` runs of whole strips, with about equal areas of the lower triangle."""
    starts = {round(size * (1 - (1 - i / count) ** 0.5)) // strip * strip for i in range(count)}
    return [slice(*ends) for ends in pairwise(sorted({*starts, size}))]


def _seconds_per_term(size: int, dtype: np.dtype) -> float:
    return size * (_SECONDS_PER_VALUE + size * dtype.itemsize * _SECONDS_PER_PRODUCT_BYTE)


def scatter(
    X: Any, centre: np.ndarray, weights: np.ndarray | None = None, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted column sums and Gram matrix of X - centre, with `centre` rounded to X's type."""
    full = gram(X, np.empty((X.shape[0], 0)), centre, weights, X.dtype, n_jobs)
    return full[0, 1:], full[1:, 1:]


def rough_centre(X: Any, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of a few rows, in X's type. It is exact for a constant column."""
    counted = range(X.shape[0]) if weights is None else np.flatnonzero(weights)
    wanted = min(max(_SAMPLE_VALUES // max(X.shape[1], 1), _FEWEST_SAMPLED), _MOST_SAMPLED)
    rows = np.asarray(counted[:: len(counted) // wanted | 1])
    shares = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].max()
    sample = X[rows]
    low, high = sample.min(0), sample.max(0)
    if isinstance(sample, np.ndarray):
        mean = np.einsum("i,ij->j", shares / shares.sum(), sample)  # BLAS's bits vary with threads
    else:
        mean = shares / shares.sum() @ sample
        low, high = low.toarray().ravel(), high.toarray().ravel()  # 2-D in SciPy 1.13
    return mean.clip(low, high).astype(X.dtype)
