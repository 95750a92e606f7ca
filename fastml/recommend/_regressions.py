"""Half a sweep of alternating least squares: a ridge regression for each user, or each item."""

from typing import NamedTuple

import numpy as np

from fastml.kernels.grouping import Entries
from fastml.kernels.recommend.conjugate import ConjugateSolver
from fastml.kernels.recommend.factors import Factors, predict
from fastml.kernels.recommend.ridges import RidgeSolver


class Half(NamedTuple):
    """The users' part of a model, or the items'."""

    factors: np.ndarray
    bias: np.ndarray

    def plus(self, other: "Half") -> "Half":
        return Half(self.factors + other.factors, self.bias + other.bias)

    def minus(self, other: "Half") -> "Half":
        return Half(self.factors - other.factors, self.bias - other.bias)


def halves(model: Factors) -> tuple[Half, Half]:
    return Half(model.user_factors, model.user_bias), Half(model.item_factors, model.item_bias)


def joined(model: Factors, users: Half, items: Half) -> Factors:
    return Factors(model.mean, users.bias, items.bias, users.factors, items.factors, model.stranger)


class Regressions:
    """Of the rows of one matrix: exact, or with `steps` by so many of conjugate gradients.

    Those that are `centred` are shrunk towards given values, and the others towards zero.
    """

    def __init__(
        self,
        matrix: Entries,
        width: int,
        intercept: bool,
        n_jobs: int | None,
        steps: int = 0,
        centred: bool = False,
    ) -> None:
        self.n_jobs, self.steps, self._matrix = n_jobs, steps, matrix
        if centred:  # the solver then fits what the centres leave of the targets
            self._rows, self._rest = matrix.rows(n_jobs), np.empty_like(matrix.values)
            matrix = matrix._replace(values=self._rest)
        self._solver = (
            ConjugateSolver(matrix, width, intercept, steps, n_jobs)
            if steps
            else RidgeSolver(matrix, width, intercept, n_jobs)
        )

    def solve(self, problem: tuple, start: Half | None = None, centre: Half | None = None) -> Half:
        """`problem` is the arguments of `RidgeSolver.solve`. The next call may reuse the arrays."""
        if centre:
            features, (_, columns, targets, _) = problem[0], self._matrix
            zeros = np.zeros(len(features), features.dtype)
            model = Factors(0, centre.bias, zeros, centre.factors, features, features[0])
            np.subtract(targets, predict(model, self._rows, columns, self.n_jobs), self._rest)
        if isinstance(self._solver, RidgeSolver):
            found = Half(*self._solver.solve(*problem))
        else:
            assert start is not None
            found = Half(*self._solver.solve(start.minus(centre) if centre else start, *problem))
        return found.plus(centre) if centre else found
