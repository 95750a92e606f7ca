"""Ordinary least squares."""

import numpy as np

from fastml._fitting.atomic import atomic_reads
from fastml._storage import optional, private
from fastml.linear._regression import LeastSquares
from fastml.linear._squares.solution import Solution
from fastml.runtime import blas


@atomic_reads
class LinearRegression(LeastSquares):
    """Ordinary least squares. Where columns are dependent, the shortest coefficients.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never written to.
    tol : float, default=1e-6
        Where the iteration on large sparse input stops. It plays no part in the rank.
    n_jobs : int, default=None
        The most threads to use; None for all cores.
    positive : bool, default=False
        No weight may be negative.
    standard_errors : bool, default=False
        Whether to compute `coef_stderr_` and `intercept_stderr_`.

    Attributes
    ----------
    coef_, coef_stderr_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_, intercept_stderr_ : float or ndarray of shape (n_targets,)
    noise_precision_ : float or ndarray of shape (n_targets,)
        The maximum-likelihood estimate: one over the mean squared residual.
    rank_ : int
        That of the centred X. Absent after an iteration or with `positive`, as is `singular_`.
    singular_ : ndarray
        The singular values of the centred X.
    """

    _stores = (*optional("rank_"), private("singular values", "_singular", needed=False))

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        standard_errors: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.standard_errors = standard_errors

    @property
    def singular_(self) -> np.ndarray:
        self._require_fitted()
        # On demand, since they cost more than the factorisation.
        if self._summary and hasattr(self, "rank_"):
            with blas.single_threaded():
                singular = self._summary.singular_values()
            return np.where(np.arange(len(singular)) < self.rank_, singular, 0)
        if self._singular is None:
            raise AttributeError("An iterative fit gives no singular values.")
        return self._singular

    def _penalties(self, targets: int) -> np.ndarray:
        return np.zeros(targets)

    def _finish(self, solution: Solution, total: float, dtype: np.dtype, dimensions: int) -> None:
        self._adopt(solution, total, dtype, dimensions)
        self._singular: np.ndarray | None = None
        self.__dict__.pop("rank_", None)
        if solution.rank is not None:
            self.rank_ = int(solution.rank[0])

    def _forget_summary(self) -> None:
        self._singular, self._summary = getattr(self, "singular_", None), None
