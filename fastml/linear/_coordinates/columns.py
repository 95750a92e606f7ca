"""Coordinate descent on the columns themselves, for a table that is wide or sparse."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.kernels.grouping import Entries
from fastml.kernels.linear.coordinates import (
    Coordinates,
    Penalty,
    RowTerms,
    measure_columns,
    sweep_columns,
)
from fastml.kernels.rows import as_rows, dense_rows
from fastml.linear._coordinates import gram
from fastml.runtime import pieces

_MOST_SWEEPS = 200
_VALUES_PER_CALL = 1 << 24  # between two looks for Ctrl-C
_BLOCK_VALUES = 1 << 18
_DENSE_GAIN = 16  # how many times as fast a matrix product is as a sweep, for each product
_CANCELLATION = 1e-13  # a curvature of this share of its uncentred size is rounding


class Transposed:
    """X's columns as rows. Those of a dense X are copied when first needed, less their `centre`."""

    def __init__(self, X: Any, centre: np.ndarray, n_jobs: int | None) -> None:
        self._X, self._count, self._sparse = X, 0, sp.issparse(X)
        self.centre = (centre * (not self._sparse)).astype(X.dtype)
        if self._sparse:
            entries = Entries(X.indptr, X.indices.astype(np.int32, copy=False), X.data, None)
            starts, rows, values, _ = entries.transposed(X.shape[1], n_jobs)
            starts = starts.astype(X.indptr.dtype)
            self.rows = sp.csr_array((values, rows, starts), X.shape[::-1])
            self.rows.sum_duplicates()
        else:
            self.rows, self._places = np.empty((0, len(X)), X.dtype), np.full(X.shape[1], -1)

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Their numbers in `rows`."""
        if self._sparse:
            return columns
        new = np.unique(columns[self._places[columns] < 0])
        start, stop = self._count, self._count + len(new)
        if stop > len(self.rows):
            grown = np.empty((min(2 * stop, len(self._places)), len(self._X)), self._X.dtype)
            grown[:start], self.rows = self.rows[:start], grown
        for block in pieces.of_size(
            len(self._X) * bool(len(new)), 1 + _BLOCK_VALUES // (len(new) + 1)
        ):
            self.rows[start:stop, block] = (self._X[block].take(new, 1) - self.centre[new]).T
        self._places[new], self._count = np.arange(start, stop), stop
        return self._places[columns]

    def sizes(self, places: np.ndarray) -> np.ndarray:
        return np.diff(self.rows.indptr)[places] if self._sparse else 0 * places + len(self._X)


class ColumnQuadratic:
    """The second-order model of a loss in some weights, with the intercepts at their best."""

    def __init__(
        self, X: Transposed, models: np.ndarray, columns: np.ndarray, by_row: tuple, intercept: bool
    ) -> None:
        slopes, weights, chances = by_row
        places, count = X.places(columns), len(slopes)
        self._X, self._rows, self._centre = X, as_rows(X.rows), X.centre[columns]
        # The part of the slopes that centring removes.
        self._offsets = self._centre * slopes.sum(1)[models]
        self._sizes = X.sizes(places)
        between, own = np.diag(weights.sum(1)), weights
        if len(chances):
            own, between = weights * (1 - chances), -weights @ chances.T
            np.fill_diagonal(between, own.sum(1))
        inverse = intercept * np.linalg.pinv(between, 1e-12, hermitian=True)
        self._first_intercepts = -inverse @ slopes.sum(1)
        mixed = np.zeros(slopes.shape[1])
        self._terms = RowTerms(slopes, weights, chances, mixed, self._first_intercepts.copy())
        couplings, centres = np.empty((2, len(places), count))
        self._of = of = Coordinates(places, models, np.empty(len(places)), couplings, centres)
        measure_columns(self._rows, of, self._terms, own)
        centres[:] = couplings @ inverse
        centred = of.curvatures - np.einsum("ck,ck->c", couplings, centres)
        of.curvatures[:] = centred * (centred > _CANCELLATION * of.curvatures)

    def minimise(
        self, slopes: np.ndarray, start: np.ndarray, penalty: Penalty, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The new weights and the intercepts' change. `slopes` are those at the `start`.

        Once the sweeps have cost as much as the Hessian would, it goes on with that.
        """
        coef, every = start.copy(), np.arange(len(start))
        rows, size = len(self._terms.mixed), len(start)
        affordable = size**2 * (rows / 2 / _DENSE_GAIN + 1) if size <= gram.MOST_WEIGHTS else np.inf
        first = gain = self._sweep(coef, penalty, every)
        spent, order = 0.0, every
        for _ in range(_MOST_SWEEPS):
            if not gain > share * first and order is every:
                break
            if spent > affordable:
                coef = self._by_gram(slopes, start, coef, penalty, share)
                break
            # The zeros are looked at again only once the others have settled.
            order = np.flatnonzero(coef) if gain > share * first else every
            gain, spent = (
                self._sweep(coef, penalty, order),
                spent + 2 * self._sizes[order].sum() + 1e4,
            )
        move, of = coef - start, self._of
        shifts = np.bincount(of.models, self._centre * move, len(self._first_intercepts))
        return coef, self._first_intercepts - move @ of.centres - shifts

    def _sweep(self, coef: np.ndarray, penalty: Penalty, order: np.ndarray) -> float:
        runs = pieces.of_cost(self._sizes[order], _VALUES_PER_CALL)
        state = self._rows, self._of, self._terms, coef, penalty
        return sum(pieces.each(lambda run: sweep_columns(*state, order[run]), runs, 1))

    def _by_gram(
        self,
        slopes: np.ndarray,
        start: np.ndarray,
        coef: np.ndarray,
        penalty: Penalty,
        share: float,
    ) -> np.ndarray:
        of, (_, weights, chances, *_) = self._of, self._terms
        hessian, chosen = -of.couplings @ of.centres.T, self._X.rows[of.columns]
        alike = of.models[:, None] == of.models if len(chances) else 1
        for block in pieces.of_size(weights.shape[1], max(256, _BLOCK_VALUES // len(coef))):
            x = dense_rows(chosen[:, block], slice(None))
            rooted = x * np.sqrt(weights[:, block])[of.models]
            hessian += alike * (rooted @ rooted.T)
            if len(chances):
                rooted *= np.sqrt(chances[of.models, block])
                hessian -= rooted @ rooted.T
        np.fill_diagonal(hessian, of.curvatures)
        slopes = slopes - self._offsets + of.couplings @ self._first_intercepts
        slopes += hessian @ (coef - start)
        gram.GramQuadratic(hessian).minimise(slopes, coef, penalty, share)
        return coef
