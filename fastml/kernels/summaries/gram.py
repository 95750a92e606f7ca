"""Gram matrices around a centre, as block products merged in float64."""

from collections.abc import Callable
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.rows import dense_rows
from fastml.runtime import cost, pieces, team

_FLOAT64 = np.dtype(np.float64)
# The most rows summed before a merge. Their float32 sum keeps about six digits.
_RUN = 2304
# So many items for each thread wait to be merged, which bounds the memory and a piece's time.
_BAND_ITEMS = 1 << 19
# Every band packs the rows again, which is as much work as so many more columns.
_PACKING_COLUMNS = 12
_PIECES_PER_THREAD = 4  # beyond which the threads finish no closer together
# A rough centre is the mean of about so many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_SAMPLED, _MOST_SAMPLED = 1 << 18, 16, 256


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
    Rows of no weight cost nothing, so a sample needs no copy.
    """
    shift, dense = np.concatenate([[0], origin]).astype(dtype), isinstance(X, np.ndarray)
    counted = range(X.shape[0]) if weights is None else (weights != 0).nonzero()[0]

    def operands(run: slice) -> tuple:
        rows = counted[run]
        chosen: Any = slice(rows[0], rows[-1] + 1) if dense or weights is None else rows
        return dense_rows(X, chosen), Y[chosen], None if weights is None else weights[chosen]

    return _symmetric_sum(operands, len(counted), not dense, len(shift), shift, dtype, n_jobs)


def column_products(
    X: Any, origin: np.ndarray, weights: np.ndarray | None, dtype: np.dtype, n_jobs: int | None
) -> np.ndarray:
    """`gram` with no Y."""
    return gram(X, np.empty((X.shape[0], 0)), origin, weights, dtype, n_jobs)


def row_products(
    X: Any, centre: np.ndarray | None, dtype: np.dtype, n_jobs: int | None = None
) -> np.ndarray:
    """Z Z' in float64, where Z = X - centre, multiplied in `dtype`. X is a 2-D array or CSR."""
    shift = np.zeros(X.shape[1]) if centre is None else centre.astype(np.float64)
    copied = not (isinstance(X, np.ndarray) and X[0].flags.c_contiguous)

    def operands(columns: slice) -> tuple:
        Z = dense_rows(X[:, columns], slice(None))
        return np.ascontiguousarray(Z) if copied else Z, shift[columns]

    return _symmetric_sum(operands, X.shape[1], copied, X.shape[0], None, dtype, n_jobs)


def _symmetric_sum(
    operands: Callable[[slice], tuple],
    terms: int,
    copied: bool,
    size: int,
    origin: np.ndarray | None,
    dtype: np.dtype,
    n_jobs: int | None,
) -> np.ndarray:
    """The sum of `Products` over runs of the terms, whose `operands` are views unless `copied`.

    A piece is one band of the lower triangle for one run. An item's runs are added in one order
    however many are made at once and however the bands are cut, so both may suit the threads.
    """
    if not terms:
        return np.zeros((size, size))
    module, matrix = compiled.load("gram", dtype), np.empty((size, size))
    runs = pieces.of_size(terms, ceil(terms / ceil(terms / _RUN)))
    per_term = cost.seconds(products=size**2 / 2, itemsize=dtype.itemsize, values=size)
    threads = team.threads_for(n_jobs, terms * per_term, native=True)
    products = module.Products(size, origin, threads)

    def sum_of_runs(first: int, stop: int) -> np.ndarray:
        items, total = module.band_items(size, first, stop), None
        at_once = max(1, threads * _BAND_ITEMS // items)
        if at_once > threads:
            at_once = threads if copied else at_once // threads * threads
        lowers = np.empty((min(at_once, len(runs)), items), dtype)
        for wave in pieces.of_size(len(runs), at_once):
            given = pieces.each(operands, runs[wave], threads if copied else 1)
            bands = _count_bands(len(given), stop - first, threads)
            edges = _edges(size, first, stop, bands, module.strip)
            products.assign(given, edges, lowers)
            pieces.loop(products, len(given) * (len(edges) - 1), threads)
            if len(runs) > 1:
                total = pieces.add_in_order(lowers[: len(given)], threads, total)
        return lowers[0].astype(_FLOAT64, copy=False) if total is None else total

    spans = 1 + size**2 // (2 * _BAND_ITEMS * threads)
    for first, stop in pairwise(_edges(size, 0, size, spans, module.strip)):
        work = module.Unpacking(sum_of_runs(first, stop), first, stop, matrix)
        pieces.loop(work, work.pieces, _threads_for_items(threads, size * (stop - first)))
    return matrix


def _count_bands(runs: int, columns: int, threads: int) -> int:
    """The number with which the threads finish soonest, if all pieces take equally long."""

    def duration(bands: int) -> float:
        return -(-runs * bands // threads) * (columns / bands + _PACKING_COLUMNS)

    return min(range(1, 2 + _PIECES_PER_THREAD * (threads - 1) // runs), key=duration)


def _edges(size: int, first: int, stop: int, count: int, strip: int) -> list[int]:
    """Those of up to `count` bands of whole strips, with about equal areas of a lower triangle."""
    before, after = (size - first) ** 2, (size - stop) ** 2
    starts = (size - (before + (after - before) * i / count) ** 0.5 for i in range(count))
    return sorted({*(min(round(start / strip) * strip, stop) for start in starts), stop})


def _threads_for_items(n_jobs: int | None, items: int) -> int:
    return team.threads_for(n_jobs, cost.seconds(values=2 * items), native=True)


def centred(
    rows: np.ndarray, shift: np.ndarray, gain: float = 1.0, n_jobs: int | None = None
) -> np.ndarray:
    """gain * (rows[:, 1:] - rows[:, :1] * shift): for a Gram matrix less its first row, or a root
    of one, the same about a centre that is `shift` from the origin. All is float64."""
    out, module = np.empty((len(rows), len(shift))), compiled.load("gram", _FLOAT64)
    work = module.Centring(np.ascontiguousarray(rows), shift, gain, out)
    pieces.loop(work, len(rows), _threads_for_items(n_jobs, out.size))
    return out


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
        low, high = low.toarray().ravel(), high.toarray().ravel()
    return mean.clip(low, high).astype(X.dtype)
