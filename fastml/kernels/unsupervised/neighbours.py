"""Exact nearest neighbours: a fast search proposes candidates, and their true distances decide.

The search scores a . b - |b|^2 / 2 in float32, which rounds. It returns a few candidates more
than are wanted, so its last score, less a bound on the rounding, is a floor under the distance of
every row that it left out. A row whose k-th distance is below that floor is settled. The others
are searched again for more candidates, and from the third time on in float64.
"""

from itertools import count as counting
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.kernels.unsupervised.points import (
    Points,
    in_layout,
    largest_value,
    pair_distances,
    stays_sparse,
)
from fastml.kernels.unsupervised.searches import Search, search_for
from fastml.runtime import pieces

# Candidates beyond the k wanted, enough to settle nearly every row at once. Longer sums round more.
_SPARE, _COLUMNS_PER_SPARE = 2, 192
_WIDENING, _ROUGH_ROUNDS = 4, 2
# If so many spare candidates leave a doubt of less than this share of a distance, they are a tie.
_MANY_TIES, _TIE = 128, 1e-9
_VALUES_AT_ONCE = 1 << 22
# Squares of values within this factor of 1 fit float32, also for queries so much larger again.
_MODERATE = 2.0**20
_PARALLEL = (8 * np.finfo(np.float64).eps) ** 2  # directions as near differ only by rounding
_PERPENDICULAR = 1e-13  # likewise from a right angle, at which texts with no word in common tie


class Index:
    """The rows of a checked array or CSR matrix. Searches are made when first needed, and kept.

    `largest` is the magnitude of the queries, if they may be far larger than the rows.
    """

    def __init__(self, B: Any, cosine: bool, n_jobs: int | None, largest: float = 0) -> None:
        B, self._cosine, self._scale = in_layout(B, stays_sparse(B)), cosine, 1.0
        if (
            not cosine
            and not 1 / _MODERATE < (largest := max(largest, largest_value(B))) < _MODERATE
        ):
            self._scale = 2.0 ** -max(int(np.frexp(largest)[1]), -1000)
        self._points = self._as_points(B, n_jobs)
        self._searches: dict[np.dtype, Search] = {}

    def nearest(self, A: Any, k: int, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """For each row of A, its k nearest rows and their distances, the nearest first.

        Of rows at one distance the earliest comes first, but of very many, any may be given.
        """
        B = self._points.X
        if not self._cosine and (largest := largest_value(A)) * self._scale > _MODERATE**2:
            return Index(B, False, n_jobs, largest).nearest(A, k, n_jobs)
        found, squares = np.empty((A.shape[0], k), np.int64), np.empty((A.shape[0], k))
        width = 0 if sp.issparse(B) else B.shape[1]
        count, pending = k + _SPARE + width // _COLUMNS_PER_SPARE, np.arange(A.shape[0])
        for attempt in counting():
            count, unsettled = min(count, B.shape[0]), []
            search = self._search(np.dtype("f4" if attempt < _ROUGH_ROUNDS else "f8"), n_jobs)
            for run in pieces.of_size(len(pending), _VALUES_AT_ONCE // (8 * count + width) + 1):
                rows = pending[run]
                queries = self._as_points(in_layout(A[rows], sp.issparse(B)), n_jobs)
                found[rows], squares[rows], doubtful = self._try(search, queries, k, count, n_jobs)
                unsettled.append(rows[doubtful])
            pending = np.concatenate(unsettled)
            if count == B.shape[0] or not len(pending):
                break
            count *= _WIDENING
        return found, squares / 2 if self._cosine else np.sqrt(squares) / self._scale

    def _try(
        self, search: Search, queries: Points, k: int, count: int, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The k nearest of `count` candidates, their squared distances, and who is in doubt."""
        columns, floors, norms = search.propose(queries, count, n_jobs)
        aimless = queries.gains == 0
        columns[aimless] = np.arange(count)
        columns.sort(axis=1)
        squares = pair_distances(queries, self._points, columns, n_jobs)
        if self._cosine:
            squares[squares < _PARALLEL] = 0
            squares[abs(squares - 2) < _PERPENDICULAR] = 2
            np.minimum(squares, 4, out=squares)
        order = np.argsort(squares, axis=1, kind="stable")[:, :k]
        columns, squares = (np.take_along_axis(part, order, 1) for part in (columns, squares))
        # A row within that reach has a norm of at most |a| + reach.
        reach, limits, width = squares[:, -1], np.finfo(search.dtype), queries.X.shape[1]
        error = limits.eps * (width + 4) * (2 * np.sqrt(norms) + np.sqrt(reach)) ** 2
        error += 4 * limits.tiny * width
        tied = (error < _TIE * reach) & (count >= k + _MANY_TIES)
        return columns, squares, (reach >= floors - error) & (reach > 0) & ~tied & ~aimless

    def _as_points(self, X: Any, n_jobs: int | None) -> Points:
        return Points.directions(X, n_jobs) if self._cosine else Points.scaled(X, self._scale)

    def _search(self, dtype: np.dtype, n_jobs: int | None) -> Search:
        if (search := self._searches.get(dtype)) is None:
            search = search_for(self._points, dtype, n_jobs)
            self._searches |= {dtype: search, search.dtype: search}
        return search


def nearest(A: Any, B: Any, k: int, n_jobs: int | None = 1) -> np.ndarray:
    """For each row of A, the numbers of the k <= len(B) rows of B at the least distance."""
    return Index(B, False, n_jobs).nearest(A, k, n_jobs)[0]
