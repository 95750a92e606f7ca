"""Generalised linear models: for counts, for costs, and for amounts that are often zero."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import fitted_labels
from fastml._fitting.inputs import check_X
from fastml._fitting.targets import check_real_targets, check_sample_weight
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import optional, private
from fastml.kernels.linear.deviance import Family
from fastml.linear._base import LinearRegressor
from fastml.linear._regression import finite_model
from fastml.linear._smooth.deviance import NORMAL, TargetRows, require_range
from fastml.linear._smooth.likelihood import Likelihood
from fastml.linear._smooth.optimum import minimise
from fastml.linear._smooth.problem import SolverSettings
from fastml.linear._squares.table import FLOAT64


class GeneralisedLinearModel(LinearRegressor):
    _parameter_constraints: ClassVar[dict] = {
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "solver": [StrOptions({"lbfgs", "newton-cholesky"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *optional("n_iter_"),
        private("fitted power", "_power"),
        private("log link", "_log_link"),
    )
    power: float
    link = "log"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n_samples, n_features), dense or sparse. Only the weights' ratios matter."""
        matrix = check_X(self, X, reset=True)
        y = check_real_targets(y, matrix.shape[0], FLOAT64)
        weights = check_sample_weight(sample_weight, len(y))
        rows = self._rows(matrix, y, weights, self._family(), self.n_jobs)
        self._fit(rows, rows.target_total(), matrix.dtype)
        if self.alpha:
            check_units(self, matrix, y[:, None], weights, self._means, PENALTIES)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The expected target of each row."""
        scores = super().predict(X)
        if not self._log_link:
            return scores
        with np.errstate(over="ignore"):
            means = np.exp(scores)
        if np.isinf(means).any():
            raise FloatingPointError(
                f"The prediction for row {np.isinf(means).argmax()} overflows {means.dtype}. "
                "Scale X as the training data was."
            )
        return means

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """D², the share of the deviance that the model explains. For power 0 that is R².

        As with R², a constant y scores 1 if it is predicted exactly, and otherwise 0.
        """
        means = self.predict(X).astype(float)[:, None]
        y = check_real_targets(y, len(means), FLOAT64)
        weights = check_sample_weight(sample_weight, len(y))
        # As a model of one column, which holds the predictions.
        rows = self._rows(means, y, weights, Family(self._power, False), self.n_jobs)
        counted = slice(None) if weights is None else weights > 0
        if not np.ptp(y[counted]):  # there is no deviance to explain
            return float(np.array_equal(means[counted, 0], y[counted]))
        ours, constant = (
            rows.loss(np.array([theta])).value
            for theta in ([1.0, 0.0], [0.0, np.average(y, weights=weights)])
        )
        return 1 - ours / constant if 0 < constant < math.inf else math.nan

    def _family(self) -> Family:
        log_link = self.link == "log" or (self.link == "auto" and self.power > 0)
        return Family(float(self.power), log_link)

    def _rows(
        self, X: Any, y: Any, weights: Any, family: Family, n_jobs: Any, first_row: int = 0
    ) -> TargetRows:
        require_range(y, family.power, type(self).__name__, first_row)
        with np.errstate(over="ignore", invalid="ignore"):
            return TargetRows(X, y, weights, family, n_jobs, first_row)

    def _fit(self, data: Likelihood, target_total: float, dtype: np.dtype) -> None:
        family, total = self._family(), data.summary.class_weights.sum()
        constant = self._constant_model(family, target_total / total)
        with np.errstate(over="ignore", invalid="ignore"):
            unit = data.loss(constant).value / total
        if not math.isfinite(unit):
            raise ValueError(
                "The deviance of a constant prediction is not finite. Scale y down, or with "
                "link='identity' and a power other than 0, keep fit_intercept=True."
            )
        settings = SolverSettings(
            penalty=float(total * self.alpha),
            intercept=bool(self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
            verbose=self.verbose,
            n_jobs=self.n_jobs,
            unit=unit if unit > 0 else 1.0,
            separable=family.log_link and 0 < family.power < 2,
            names=fitted_labels(self),
        )
        start = self._start(constant)
        if start is not constant and not data.loss(start).value < unit * total:
            start = constant
        theta, self.n_iter_ = minimise(data, settings, start)
        self.coef_, self.intercept_ = finite_model(theta[0, :-1], theta[0, -1], dtype)
        self._power, self._log_link = family

    def _constant_model(self, family: Family, mean: float) -> np.ndarray:
        if family != NORMAL and not mean > 0:
            raise ValueError(
                f"The mean of y is {mean:g}, but {type(self).__name__} needs it above 0."
            )
        theta = np.zeros((1, self.n_features_in_ + 1))
        theta[0, -1] = self.fit_intercept * (math.log(mean) if family.log_link else mean)
        return theta

    def _start(self, constant: np.ndarray) -> np.ndarray:
        if not (self.warm_start and hasattr(self, "coef_")):
            return constant
        theta = np.append(sp.csr_array(self.coef_).toarray(), self.intercept_).astype(float)[None]
        if theta.shape != constant.shape:
            raise ValueError(
                f"warm_start found {theta.size - 1} weights, but X has {self.n_features_in_} "
                "features. Fit a new estimator."
            )
        return theta

    def _means(self, X: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self._answers(X)) if self._log_link else self._answers(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.power, Real) and self.power > 0
        return tags


@atomic_reads
class PoissonRegressor(GeneralisedLinearModel):
    """For counts and rates. It predicts `exp(X @ coef_ + intercept_)`, and y must be at least 0.

    It minimises half the mean deviance, plus `alpha * |coef|² / 2`. The columns need no scaling.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True
    solver : str, default="lbfgs"
        Both of scikit-learn's names give preconditioned L-BFGS.
    max_iter : int, default=100
    tol : float, default=1e-4
        The fit stops when no component of the gradient exceeds this, in coordinates where the
        Hessian is near the identity. So it depends on the units of neither X nor y.
    warm_start : bool, default=False
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int
    """

    power = 1.0


@atomic_reads
class GammaRegressor(GeneralisedLinearModel):
    """For amounts above 0 whose spread grows with their mean; otherwise as `PoissonRegressor`."""

    power = 2.0


@atomic_reads
class TweedieRegressor(GeneralisedLinearModel):
    """A model in which the variance of y is proportional to its mean to a `power`.

    Parameters
    ----------
    power : float, default=0
        0 is least squares, 1 Poisson and 2 gamma. Between 1 and 2, it suits amounts that are often
        exactly 0.
    link : {"auto", "identity", "log"}, default="auto"
        "auto" is "log" for a power above 0.

    The other parameters and the attributes are those of `PoissonRegressor`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **GeneralisedLinearModel._parameter_constraints,
        "power": [Interval(Real, None, None, closed="neither")],
        "link": [StrOptions({"auto", "identity", "log"})],
    }

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
