"""The two objectives of a factorisation, each with its minimum over one side."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastml.kernels.grouping import Entries, starts_of
from fastml.kernels.products import product
from fastml.kernels.recommend.factors import Factors, predict, squared_error, sum_of_squares
from fastml.kernels.summaries.gram import column_products
from fastml.recommend._regressions import Half, Regressions
from fastml.runtime import blas


class Explicit(NamedTuple):
    """The squared error of the ratings, with penalties on the factors and the biases."""

    mean: float
    alpha: float
    bias_alpha: float

    @staticmethod
    def observed(ratings: Entries) -> Entries:
        """A repeated pair becomes one rating: their mean, with the sum of their weights."""
        first = _first_of_pairs(ratings)
        return ratings if first is None else _merged(ratings, first)

    def minimise(
        self, solver: Regressions, other: Half, start: Half | None, centre: Half | None
    ) -> Half:
        """The half of the solver's rows, given the `other`. The penalties pull towards `centre`."""
        problem = other.factors, self.alpha, other.bias + self.mean, self.bias_alpha
        return solver.solve(problem, start, centre)

    def error(
        self, model: Factors, users: np.ndarray, by_user: Entries, n_jobs: int | None
    ) -> float:
        return squared_error(model, users, *by_user[1:], n_jobs)

    def penalty(self, model: Factors, n_jobs: int | None) -> float:
        on_factors = self.alpha * _squares(n_jobs, model.user_factors, model.item_factors)
        return on_factors + self.bias_alpha * _squares(n_jobs, model.user_bias, model.item_bias)

    def stranger(self, user_factors: np.ndarray) -> np.ndarray:
        return np.zeros_like(user_factors[0])


class Implicit(NamedTuple):
    """The squared error of every cell, against p = 1 where its count is above 0, and else p = 0.

    A cell's weight is 1 + w, with w = confidence * |count|. A row x then solves

        (F'F + alpha I + sum(w f f')) x = sum((1 + w) p f),

    where the sums are over its counts alone. In coordinates that turn F'F + alpha I into the
    identity, that is a ridge regression with the penalty 1, weights w and targets p (1 + w) / w.
    They also suit conjugate gradients, for which only the row's own counts are left to resolve.
    """

    alpha: float
    confidence: float

    def observed(self, counts: Entries) -> Entries:
        """The targets and weights of those regressions. The counts of a repeated pair add up."""
        rows, columns = counts.rows(), counts.columns
        first = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(columns, prepend=-1))
        values = counts.values if counts.weights is None else counts.values * counts.weights
        weights = float(self.confidence) * np.add.reduceat(values, first)
        counted = abs(weights) >= np.finfo(weights.dtype).tiny
        first, weights = first[counted], weights[counted]
        starts = starts_of(np.bincount(rows[first], minlength=len(counts.starts) - 1))
        return Entries(starts, columns[first], (1 + 1 / abs(weights)) * (weights > 0), abs(weights))

    def minimise(
        self, solver: Regressions, other: Half, start: Half | None, centre: Half | None
    ) -> Half:
        def times(half: Half, matrix: np.ndarray) -> Half:
            return half._replace(factors=product(half.factors, matrix, solver.n_jobs))

        with blas.single_threaded():
            spectrum, axes = scipy.linalg.eigh(_gram(other.factors, solver.n_jobs))
        roots = np.sqrt(spectrum.clip(0) + self.alpha)
        start = times(start, axes * roots) if start and solver.steps else None
        centre = times(centre, axes * (self.alpha / roots)) if centre else None
        solved = solver.solve((times(other, axes / roots).factors, 1), start, centre)
        return times(solved, (axes / roots).T)

    def error(
        self, model: Factors, users: np.ndarray, by_user: Entries, n_jobs: int | None
    ) -> float:
        U, V = model.user_factors, model.item_factors
        scores = predict(model, users, by_user.columns, n_jobs)
        as_if_empty = (_gram(U, n_jobs) * _gram(V, n_jobs)).sum()
        liked = by_user.values > 0
        counted = (by_user.weights * (liked - scores) ** 2 + liked * (1 - 2 * scores)).sum(
            dtype=float
        )
        return float(as_if_empty + counted)

    def penalty(self, model: Factors, n_jobs: int | None) -> float:
        return self.alpha * _squares(n_jobs, model.user_factors, model.item_factors)

    def stranger(self, user_factors: np.ndarray) -> np.ndarray:
        """With no biases to fall back on, the average user stands in."""
        return user_factors.mean(axis=0, dtype=float).astype(user_factors.dtype)


Objective = Explicit | Implicit


def solve_rows(
    objective: Objective,
    matrix: Entries,
    other: Half,
    n_jobs: int | None,
    centre: Half | None = None,
) -> Half:
    """The best half for the rows of `matrix`, given that of its columns."""
    biased, width = isinstance(objective, Explicit), other.factors.shape[1]
    solver = Regressions(matrix, width, biased, n_jobs, centred=centre is not None)
    return objective.minimise(solver, other, None, centre)


def disagreement(ratings: Entries) -> float:
    """The squared error of repeated pairs about their own means, which no model can lower."""
    first = _first_of_pairs(ratings)
    if first is None:
        return 0.0
    means = _merged(ratings, first).values.repeat(np.diff(first, append=len(ratings.values)))
    squares = np.square(ratings.values - means, dtype=float)
    return float((squares if ratings.weights is None else squares * ratings.weights).sum())


def _first_of_pairs(ratings: Entries) -> np.ndarray | None:
    """Where each distinct pair starts in sorted rows, or None if no pair is repeated."""
    is_first = np.ones(len(ratings.columns) + 1, bool)
    np.not_equal(ratings.columns[1:], ratings.columns[:-1], out=is_first[1:-1])
    is_first[ratings.starts] = True
    return None if is_first.all() else np.flatnonzero(is_first[:-1])


def _merged(ratings: Entries, first: np.ndarray) -> Entries:
    values = ratings.values
    weights = np.ones_like(values) if ratings.weights is None else ratings.weights
    totals = np.add.reduceat(weights, first, dtype=float)
    means = np.add.reduceat(weights * values.astype(float), first) / np.where(totals, totals, 1)
    starts, dtype = first.searchsorted(ratings.starts), values.dtype
    return Entries(starts, ratings.columns[first], means.astype(dtype), totals.astype(dtype))


def _squares(n_jobs: int | None, *arrays: np.ndarray) -> float:
    return sum(sum_of_squares(array, n_jobs) for array in arrays)


def _gram(factors: np.ndarray, n_jobs: int | None) -> np.ndarray:
    return column_products(factors, np.zeros(factors.shape[1]), None, factors.dtype, n_jobs)[1:, 1:]
