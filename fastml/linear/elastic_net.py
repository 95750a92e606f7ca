"""The lasso and the elastic net, at a given penalty or along a path."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.stopping import warn_not_converged
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import optional
from fastml.kernels.linear.coordinates import Penalty
from fastml.linear._base import LinearRegressor
from fastml.linear._coordinates.paths import Squares
from fastml.linear._coordinates.solver import Optimum, Stop
from fastml.linear._regression import finite_model
from fastml.linear._rounding import warn_if_coarse
from fastml.linear._squares.table import Passes, check_table
from fastml.linear.ridge import check_penalties
from fastml.runtime import blas

_TINY_ALPHA = float(np.finfo(float).resolution)


class SparseRegressor(LinearRegressor):
    _parameter_constraints: ClassVar[dict] = {
        "fit_intercept": ["boolean"],
        "precompute": ["boolean", StrOptions({"auto"}), "array-like"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "copy_X": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "positive": ["boolean"],
        "random_state": ["random_state"],
        "selection": [StrOptions({"cyclic", "random"})],
        "n_jobs": [Integral, None],
    }
    _stores = optional("n_iter_ dual_gap_")

    @property
    def sparse_coef_(self) -> sp.csr_matrix:
        """`coef_` as a CSR matrix."""
        return sp.csr_matrix(self.coef_)

    def _penalty(self, alpha: float, l1_ratio: float, total: float) -> Penalty:
        """For the sum of the errors of rows with this `total` weight."""
        strength = total * float(alpha)
        return Penalty(strength * l1_ratio, strength * (1 - l1_ratio), bool(self.positive))

    def _solve(
        self,
        table: Passes,
        problems: Iterable[Squares],
        penalty: Penalty,
        total: float,
        starts: Any,
    ) -> None:
        """Set the fitted attributes. `starts` has a row for each target, or is None."""
        optima: list[Optimum] = []
        models = []
        for target, problem in enumerate(problems):
            start = None if starts is None else starts[target]
            optima += problem.path([penalty], Stop(self.tol, self.max_iter), start)
            models.append(problem.model(optima[-1]))
        self._review(optima)
        coefs, intercepts = map(np.array, zip(*models, strict=True))
        coef, intercept = finite_model(coefs, intercepts, table.layout.dtype)
        own: Any = 0 if len(optima) == 1 else slice(None)
        self.coef_, self.intercept_ = coef[own], intercept[own]
        self.n_iter_ = [max(optimum.iterations, 1) for optimum in optima][own]
        self.dual_gap_ = np.array([optimum.gap / total for optimum in optima])[own]
        warn_if_coarse(intercept, table.spread())

    def _review(self, optima: Iterable[Optimum]) -> None:
        if not all(optimum.converged for optimum in optima):
            warn_not_converged("max_iter", self.max_iter)

    def _grid(self, alphas: Any, eps: float, l1_ratio: float, strongest: float) -> np.ndarray:
        """The given penalties, or so many from where all weights are zero; the largest first."""
        if not isinstance(alphas, Integral):
            return np.sort(check_penalties(alphas, "alphas"))[::-1]
        if not l1_ratio:
            raise ValueError("At l1_ratio=0 no penalty makes the weights zero; list the alphas.")
        if strongest / l1_ratio <= _TINY_ALPHA:
            return np.full(int(alphas), _TINY_ALPHA)
        return np.sort(strongest / l1_ratio * np.geomspace(1, eps, int(alphas)))[::-1]


def enet_path(
    X: ArrayLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: int | ArrayLike | None = 100,
    positive: bool = False,
    fit_intercept: bool = False,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The elastic net's weights at many penalties, each fit starting from the last.

    `alphas` is a list, or how many to take from the least that makes all weights zero down to `eps`
    times that. As in scikit-learn, there is no intercept unless you ask for one.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The largest first.
    coefs : ndarray of shape (n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    """
    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=fit_intercept, positive=positive)
    model.set_params(tol=tol, max_iter=max_iter, n_jobs=n_jobs)._validate_params()
    check_scalar(eps, "eps", Real, min_val=0, include_boundaries="neither")
    alphas = 100 if alphas is None else alphas
    if isinstance(alphas, Integral):
        check_scalar(alphas, "alphas", Integral, min_val=1)
    table, _ = check_table(model, X, y, None, multi_output=False)
    with blas.single_threaded(), np.errstate(all="ignore"):
        (problem,), total = Squares.of_table(table), table.total
        grid = model._grid(alphas, eps, l1_ratio, problem.strongest_pull(positive) / total)
        penalties = (model._penalty(alpha, l1_ratio, total) for alpha in grid)
        optima = list(problem.path(penalties, Stop(tol, max_iter, exact=False)))
    model._review(optima)
    coefs = np.stack([optimum.theta[0, :-1] for optimum in optima], 1).astype(table.X.dtype)
    return grid, coefs, np.array([optimum.gap / total for optimum in optima])


def lasso_path(X: ArrayLike, y: ArrayLike, **options: Any) -> tuple[np.ndarray, ...]:
    """`enet_path` at `l1_ratio=1`."""
    return enet_path(X, y, **{"l1_ratio": 1.0, **options})


@atomic_reads
class ElasticNet(MultiOutputMixin, SparseRegressor):
    """Least squares with a penalty that makes some weights exactly zero.

    It minimises half the mean squared error, plus
    `alpha * (l1_ratio * sum(|coef|) + (1 - l1_ratio) * |coef|² / 2)`.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most rounds, each of which has many sweeps over the weights.
    tol : float, default=1e-4
        The duality gap must be below this share of the variance of y. Up to 1,024 weights that are
        not zero, the fit then goes on to the exact optimum.
    warm_start : bool, default=False
        Start from the last fit's weights.
    positive : bool, default=False
        No weight may be negative.
    precompute, copy_X, random_state, selection
        Accepted as in scikit-learn, with no effect on the optimum.
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        The objective is at most this far above its least.
    n_iter_ : int or list of int
    """

    _parameter_constraints: ClassVar[dict] = {
        **SparseRegressor._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "warm_start": ["boolean"],
    }
    path: ClassVar[Any] = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit to y of shape (n_samples,) or (n_samples, n_targets). Input is always checked."""
        table, _ = check_table(self, X, y, sample_weight)
        self._fit(table, table.total)
        check_units(self, table.X, table.Y, table.weights, self._answers, PENALTIES)
        return self

    def _fit(self, table: Passes, total: float) -> None:
        penalty, starts = self._penalty(self.alpha, self.l1_ratio, total), self._starts(table)
        with blas.single_threaded(), np.errstate(all="ignore"):
            self._solve(table, Squares.of_table(table), penalty, total, starts)

    def _starts(self, table: Passes) -> np.ndarray | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef, (_, columns, targets, _) = self.sparse_coef_.toarray().astype(float), table.layout
        if coef.shape != (targets, columns):
            raise ValueError(
                f"warm_start found weights of shape {coef.shape}, but these targets and features "
                f"need {(targets, columns)}. Fit a new estimator."
            )
        return coef.clip(0) if self.positive else coef


@atomic_reads
class Lasso(ElasticNet):
    """`ElasticNet` at `l1_ratio=1`: half the mean squared error, plus `alpha * sum(|coef|)`."""

    l1_ratio = 1.0
    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
