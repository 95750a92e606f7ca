"""The lasso and the elastic net, at a penalty chosen by cross-validation."""

from itertools import product
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.progress import Progress
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import optional
from fastml.linear._coordinates.paths import Squares
from fastml.linear._coordinates.products import Products, suits_gram
from fastml.linear._coordinates.solver import Stop
from fastml.linear._splits import (
    Split,
    Splitting,
    check_ratios,
    require_test_weight,
    training_weights,
)
from fastml.linear._squares.table import Table, check_table
from fastml.linear.elastic_net import SparseRegressor, enet_path, lasso_path
from fastml.runtime import blas, cost, pieces, team

_BLOCK_VALUES = 1 << 18  # of test rows, and of their predictions


@atomic_reads
class ElasticNetCV(Splitting, SparseRegressor):
    """`ElasticNet` at the penalty with the least squared error on held-out rows.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
    eps : float, default=1e-3
    alphas : int or array, default=100
        The penalties, or how many to take from the least that makes all weights zero down to
        `eps` times that.
    cv : int, splitter or iterable of splits, default=None
        None is 5 folds.
    verbose : int, default=0
        Show a progress bar.

    The other parameters are those of `ElasticNet`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,), or (n_l1_ratios, n_alphas) if each has its own
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds), without its axes of length 1
    coef_, intercept_, dual_gap_, n_iter_
        As in `ElasticNet`, fitted to all rows.
    """

    _parameter_constraints: ClassVar[dict] = {
        **SparseRegressor._parameter_constraints,
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"],
        "eps": [Interval(Real, 0, None, closed="neither")],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "cv": ["cv_object"],
        "verbose": ["verbose"],
    }
    _stores = optional("alpha_ l1_ratio_ alphas_ mse_path_")
    path: ClassVar[Any] = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: float | ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty and fit to all rows. `groups` and any `params` go to the splitter."""
        table, _ = check_table(self, X, y, sample_weight, multi_output=False)
        ratios = check_ratios(self.l1_ratio)
        splits = self._splits(table.X, table.Y[:, 0], groups, params)
        with blas.single_threaded(), np.errstate(all="ignore"):
            whole = Products.of(table) if suits_gram(table) else None
            (problem,) = Squares.of_summary(whole.summary) if whole else Squares.of_table(table)
            strongest = problem.strongest_pull(self.positive) / table.total
            grids = np.array([self._grid(self.alphas, self.eps, r, strongest) for r in ratios])
            errors = self._errors(table, whole, splits, ratios, grids)
            best = np.unravel_index(np.argmin(errors.mean(-1)), grids.shape)
            self.alpha_, self.l1_ratio_ = grids[best], ratios[best[0]]
            penalty = self._penalty(self.alpha_, self.l1_ratio_, table.total)
            self._solve(table, [problem], penalty, table.total, None)
        own_grids = isinstance(self.alphas, Integral) and len(ratios) > 1
        self.alphas_, self.mse_path_ = grids if own_grids else grids[0], errors.squeeze()
        check_units(self, table.X, table.Y, table.weights, self._answers, PENALTIES)
        return self

    def _errors(
        self, table: Table, whole: Products | None, splits: list[Split], ratios: Any, grids: Any
    ) -> np.ndarray:
        """(ratios, alphas, folds). A sweep is serial, so the threads take whole paths."""
        (rows, columns), jobs = table.X.shape, list(product(range(len(ratios)), splits))
        work = cost.seconds(values=len(jobs) * grids.shape[1] * 10 * columns * min(rows, columns))
        threads = min(team.threads_for(self.n_jobs, work), len(jobs))
        table = table._replace(n_jobs=max(1, team.threads_for(self.n_jobs, work) // threads))

        def errors(job: tuple[int, Split]) -> np.ndarray:
            number, (train, test) = job
            with np.errstate(all="ignore"):
                if whole:
                    fold, summary = whole.of_fold(table, train)
                    (problem,) = Squares.of_summary(summary)
                else:
                    fold = table._replace(weights=training_weights(table.weights, train, rows))
                    (problem,) = Squares.of_table(fold)
                path = (self._penalty(a, ratios[number], fold.total) for a in grids[number])
                optima = list(problem.path(path, Stop(self.tol, self.max_iter, exact=False)))
                unfinished.extend(optimum for optimum in optima if not optimum.converged)
                progress.advance()
                return _mean_squares(table, test, *zip(*map(problem.model, optima), strict=True))

        unfinished: list = []
        with Progress(self.verbose, len(jobs), "path") as progress:
            found = np.array(pieces.each(errors, jobs, threads))
        self._review(unfinished)
        return found.reshape(len(ratios), len(splits), -1).transpose(0, 2, 1)


def _mean_squares(table: Table, test: np.ndarray, coefs: Any, intercepts: Any) -> np.ndarray:
    """Each model's weighted mean squared error on these rows."""
    weights = np.ones(len(test)) if table.weights is None else table.weights[test]
    require_test_weight(weights)
    coefs, total = np.array(coefs).T, np.zeros(len(intercepts))
    for block in pieces.of_size(len(test), 1 + _BLOCK_VALUES // max(coefs.shape)):
        rows = test[block][weights[block] > 0]
        errors = table.X[rows] @ coefs + intercepts - table.Y[rows]
        total += weights[block][weights[block] > 0] @ errors**2
    return total / weights.sum()


@atomic_reads
class LassoCV(ElasticNetCV):
    """`ElasticNetCV` at `l1_ratio=1`."""

    l1_ratio = 1.0
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())
