"""What the least-squares estimators share: fitting in one go or in chunks, and the noise."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval

from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import Field, needed, optional, private, record
from fastml.linear._base import LinearRegressor
from fastml.linear._coordinates import nonnegative
from fastml.linear._rounding import warn_if_coarse
from fastml.linear._squares import direct, iterative
from fastml.linear._squares.solution import Solution
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import Passes, Table, check_table
from fastml.runtime import blas

# `fit` keeps a summary of at most this many numbers, for `partial_fit` to carry on from.
MAX_KEPT_VALUES = 1 << 20
# `partial_fit` and standard errors need a square matrix of the columns: 3.2 GB at this many.
MAX_FACTORISED_COLUMNS = 20_000

_SUMMARY = record(Summary, *needed("matrix is_root origin columns:d intercept total rounding"))


class GaussianRegressor(MultiOutputMixin, LinearRegressor):
    """A linear model whose residuals are taken for Gaussian noise."""

    _stores = optional("noise_precision_ coef_stderr_:*d intercept_stderr_")

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """`X @ coef_.T + intercept_`, and with `return_std` the noise's standard deviation.

        That is the same for all rows: it leaves out the doubt about the coefficients, which
        `BayesianRidge` includes.
        """
        mean = super().predict(X)
        if mean.ndim == 1 and type(self.coef_) is np.ndarray and self.coef_.ndim == 2:
            mean = mean[:, None]
        if not return_std:
            return mean
        with np.errstate(divide="ignore"):
            return mean, np.full(mean.shape, np.power(self.noise_precision_, -0.5), mean.dtype)

    def _adopt(
        self,
        solution: Solution,
        total: float,
        dtype: np.dtype,
        dimensions: int,
        ravel: bool = False,
    ) -> None:
        """Set the fitted attributes, with an axis for the targets if y had two `dimensions`.

        With `ravel`, a single column of y leaves none on `coef_`, as in scikit-learn's ridge.
        """
        which: Any = 0 if dimensions == 1 else slice(None)
        coef, intercept = finite_model(solution.coef.T, solution.intercept, dtype)
        self.coef_, self.intercept_ = (
            coef[0 if ravel and len(coef) == 1 else which],
            intercept[which],
        )
        with np.errstate(over="ignore", divide="ignore"):
            self.noise_precision_ = (total / solution.squares)[which]
        if solution.errors is None:
            self.__dict__.pop("coef_stderr_", None)
            self.__dict__.pop("intercept_stderr_", None)
        else:
            self.coef_stderr_ = solution.errors[1:].T.reshape(self.coef_.shape)
            self.intercept_stderr_ = solution.errors[0][which]


class LeastSquares(GaussianRegressor):
    _parameter_constraints: ClassVar[dict] = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "positive": ["boolean"],
        "standard_errors": ["boolean"],
        "n_jobs": [Integral, None],
    }
    fit_intercept: bool
    tol: float
    positive: bool
    standard_errors: bool
    _summary: Summary | None
    _stores: ClassVar[tuple[Field, ...]] = (
        private("row summary", "_summary", _SUMMARY, needed=False),
    )

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to y of shape (n_samples,) or (n_samples, n_targets). Weights count as repeats."""
        table, dimensions = check_table(self, X, y, sample_weight)
        self._fit(table, dimensions)
        if self._penalties(table.Y.shape[1]).any():
            check_units(self, table.X, table.Y, table.weights, self._answers, PENALTIES)
        return self

    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows. The result is that of one `fit` to all the rows so far."""
        fitted = hasattr(self, "coef_")
        table, dimensions = check_table(self, X, y, sample_weight, reset=not fitted)
        earlier = getattr(self, "_summary", None)
        if fitted and earlier is None:
            raise ValueError(
                "This model keeps no summary of its rows, as `fit` leaves none with more than "
                "about 1,000 columns. Give every chunk to partial_fit, the first included."
            )
        if earlier:
            before = len(earlier.origin) - earlier.columns, earlier.intercept
            if (now := (table.Y.shape[1], self.fit_intercept)) != before:
                raise ValueError(
                    f"The number of targets and fit_intercept were {before} for the earlier rows, "
                    f"but are {now} now. Start again with fit."
                )
            table = table._replace(origin=earlier.origin)
        return self._solve(table, dimensions, earlier, factorise=True)

    def _fit(self, table: Passes, dimensions: int) -> Self:
        self._solve(table, dimensions, None, self.standard_errors)
        if self._summary and self._summary.matrix.size > MAX_KEPT_VALUES:
            self._forget_summary()
        return self

    def _solve(
        self, table: Passes, dimensions: int, earlier: Summary | None, factorise: bool
    ) -> Self:
        if self.positive and self.standard_errors:
            raise ValueError("There are no standard errors under positive=True; leave one out.")
        _, columns, targets, dtype = table.layout
        if factorise:
            instead = "plain fit, or SGDRegressor"
            check_factorisable(columns, "partial_fit or standard_errors=True", instead)
        alphas = self._penalties(targets)
        # Overflow on a cheap route only sends the solver to the next; `_adopt` checks the last.
        with blas.single_threaded(), np.errstate(all="ignore"):
            if self.positive:
                solution, self._summary, total = nonnegative.solve(
                    table, alphas, earlier, factorise
                )
            elif isinstance(table, Table) and iterative.suits(table.X) and not factorise:
                max_iter = getattr(self, "max_iter", None)
                solution, self._summary = iterative.solve(table, alphas, self.tol, max_iter), None
                total = table.total
            else:
                solution, self._summary = direct.solve(
                    table, alphas, earlier, errors=self.standard_errors, exact=factorise
                )
                total = self._summary.total
        self._finish(solution, total, dtype, dimensions)
        if self.standard_errors:
            warn_unless_repeats(table, total, "The standard errors are")
        warn_if_coarse(self.intercept_, table.spread())
        return self

    def _penalties(self, targets: int) -> np.ndarray:
        raise NotImplementedError

    def _finish(self, solution: Solution, total: float, dtype: np.dtype, dimensions: int) -> None:
        raise NotImplementedError

    def _forget_summary(self) -> None:
        self._summary = None


def warn_unless_repeats(table: Passes, total: float, subject: str) -> None:
    """Fractional weights are most often precisions, whose sum is no number of rows."""
    rows, fractional = table.layout.rows, total % 1  # all that is known of rows on a cluster
    if isinstance(table, Table):
        if table.weights is None:
            return
        weights = table.weights
        rows, total, fractional = int(np.count_nonzero(weights)), table.total, (weights % 1).any()
    if fractional and not math.isclose(total, rows, rel_tol=0.01):
        warn(
            f"sample_weight counts as repeats of rows. {subject} therefore those of {total:.4g} "
            f"rows, and not of {rows}. If the weights are precisions or shares, such as "
            "1 / variance, divide them by their mean."
        )


def check_factorisable(columns: int, what: str, instead: str) -> None:
    if columns > MAX_FACTORISED_COLUMNS:
        raise ValueError(
            f"{what} needs a square matrix of the columns and takes at most "
            f"{MAX_FACTORISED_COLUMNS:,}, but X has {columns:,}. Use {instead}."
        )


def finite_model(coef: np.ndarray, intercept: Any, dtype: np.dtype) -> tuple[np.ndarray, Any]:
    """Both in `dtype`, which must hold them."""
    with np.errstate(over="ignore"):
        coef, intercept = np.ascontiguousarray(coef, dtype), intercept.astype(dtype)
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise FloatingPointError(f"The fit diverged: its weights overflow {dtype}. Scale X and y.")
    return coef, intercept
