"""Ridge regression, at a given penalty or at one chosen by cross-validation."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit
from fastml.linear._regression import GaussianRegressor, LeastSquares
from fastml.linear._rounding import rough_spread, warn_if_coarse
from fastml.linear._squares import direct, iterative, selection
from fastml.linear._squares.solution import Solution
from fastml.linear._squares.table import Table, check_table
from fastml.runtime import team

_SOLVERS = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


class Ridge(LeastSquares):
    """Minimises the sum of squared errors plus `alpha` times the squared length of `coef_`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
        The intercept is not penalised.
    max_iter : int, default=None
    tol : float, default=1e-4
        Both serve the iteration on large sparse input. Other input is solved exactly.
    copy_X, solver, random_state
        Accepted as in scikit-learn, with no effect on the optimum.
    positive : bool, default=False
        True is refused.
    standard_errors : bool, default=False
        Whether to compute `coef_stderr_` and `intercept_stderr_`, which leave out the bias.
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    coef_, coef_stderr_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_, intercept_stderr_ : float or ndarray of shape (n_targets,)
    noise_precision_ : float or ndarray of shape (n_targets,)
        One over the mean squared residual.
    n_iter_ : ndarray of shape (n_targets,)
        1 after a factorisation.
    solver_ : "cholesky" after a factorisation, or "sparse_cg"
    """

    _parameter_constraints: ClassVar[dict] = {
        **LeastSquares._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "solver": [StrOptions(_SOLVERS)],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        alpha: float | ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        standard_errors: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.standard_errors = standard_errors
        self.n_jobs = n_jobs

    def _penalties(self, targets: int) -> np.ndarray:
        alphas = _check_penalties(self.alpha, "alpha")
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {targets} targets.")
        return np.broadcast_to(alphas, targets)

    def _finish(self, solution: Solution, total: float, dtype: np.dtype, dimensions: int) -> None:
        self._adopt(solution, total, dtype, dimensions, ravel=True)
        factorised = solution.iterations is None
        self.n_iter_ = np.ones(len(solution.squares), int) if factorised else solution.iterations
        self.solver_ = "cholesky" if factorised else "sparse_cg"


class RidgeCV(GaussianRegressor):
    """Ridge regression with the best of `alphas`, by leave-one-out or k-fold cross-validation.

    One decomposition for each training set serves all the penalties.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        Positive for leave-one-out.
    fit_intercept : bool, default=True
    scoring : str or callable, default=None
        None is the negative mean squared error for leave-one-out, and R^2 for folds.
    cv : int, splitter or iterable of splits, default=None
        None for leave-one-out, in closed form.
    gcv_mode : str, default=None
        Accepted as in scikit-learn, with no effect.
    store_cv_results : bool, default=False
        For leave-one-out: keep each row's squared error, or with `scoring` its prediction.
    alpha_per_target : bool, default=False
        For leave-one-out: choose a penalty for each target.
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
    coef_, intercept_, noise_precision_
        As in `Ridge`, fitted to all rows.
    """

    _parameter_constraints: ClassVar[dict] = {
        "alphas": ["array-like", Interval(Real, 0, None, closed="neither")],
        "fit_intercept": ["boolean"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "cv": ["cv_object"],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
        "store_cv_results": ["boolean"],
        "alpha_per_target": ["boolean"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty and fit to all rows. `groups` go to the splitter."""
        table, dimensions = check_table(self, X, y, sample_weight)
        alphas = _check_penalties(self.alphas, "alphas")
        self.__dict__.pop("cv_results_", None)
        with team.single_threaded_blas(), np.errstate(all="ignore"):
            if self.cv is None:
                scores = self._leave_one_out(table, alphas, dimensions)
            else:
                scores = self._k_fold(table, alphas, groups)
            if np.isnan(scores).all(-1).any():
                raise ValueError(
                    "No penalty has a score. If a fold has only one test row, R^2 is undefined: "
                    "use fewer folds or another scoring. If one row has nearly all the weight, "
                    "it cannot be left out."
                )
            self.alpha_, self.best_score_ = alphas[np.nanargmax(scores, -1)], np.nanmax(scores, -1)
            chosen = np.broadcast_to(self.alpha_, table.Y.shape[1])
            if iterative.suits(table.X):
                solution = iterative.solve(table, chosen, tol=1e-8, max_iter=None)
            else:
                solution = direct.solve(table, chosen)[0]
        self._adopt(solution, table.total, table.X.dtype, dimensions, ravel=True)
        warn_if_coarse(self.intercept_, rough_spread(table.Y))
        return self

    def _leave_one_out(self, table: Table, alphas: np.ndarray, dimensions: int) -> np.ndarray:
        """Scores of shape (alphas,), or (targets, alphas) for a penalty each."""
        if not alphas.all():
            raise ValueError("Leave-one-out needs positive alphas; drop 0, or give a cv.")
        rows, targets = table.Y.shape
        if (rows if table.weights is None else np.count_nonzero(table.weights)) < 2:
            raise ValueError("Leave-one-out needs two rows with weight, but there is 1 sample.")
        errors = selection.leave_one_out(table, alphas)
        apart = self.alpha_per_target and targets > 1
        if self.scoring is None:
            results = np.square(errors, out=errors)
            if table.weights is not None:
                results[table.weights == 0] = 0  # whatever such a row holds
                results *= table.weights[:, None, None]
            scores = -results.mean(0 if apart else (0, 1))
        else:
            results, score = table.Y[..., None] - errors, self._scorer(table.weights)
            sets: list = [[target] for target in range(targets)] if apart else [slice(None)]
            scores = np.array(
                [[score(table.Y[:, s], p[:, s]) for p in results.transpose(2, 0, 1)] for s in sets]
            )
            scores = scores if apart else scores[0]
        if self.store_cv_results:
            self.cv_results_ = (results[:, 0] if dimensions == 1 else results).astype(table.X.dtype)
        return scores

    def _k_fold(self, table: Table, alphas: np.ndarray, groups: Any) -> np.ndarray:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise ValueError(f"{option}=True is for leave-one-out only; leave cv as None.")
        y, weights, rows = _raveled(table.Y), table.weights, np.arange(len(table.Y))
        splits = [(rows[a], rows[b]) for a, b in check_cv(self.cv).split(table.X, y, groups)]
        if not splits or not all(len(test) for _, test in splits):
            raise ValueError("cv must give at least one split, and each needs a test row.")
        if callable(self.scoring) or iterative.suits(table.X) or not alphas.all():
            # Each needs a whole model: for its scorer, its iteration or its decision on rank.
            ridge = Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
            search = GridSearchCV(
                ridge, {"alpha": alphas}, scoring=self.scoring, cv=splits, refit=False
            )
            search.fit(table.X, y, **{} if weights is None else {"sample_weight": weights})
            return search.cv_results_["mean_test_score"]

        def score(test: np.ndarray, predicted: np.ndarray) -> float:
            scorer = self._scorer(None if weights is None else weights[test])
            return scorer(table.Y[test], predicted)

        return selection.k_fold(table, alphas, splits, score).mean(0)

    def _scorer(self, weights: np.ndarray | None) -> Any:
        """A function of the true and the predicted (rows, targets)."""
        scorer = check_scoring(_Echo(), self.scoring)
        extra = {} if weights is None else {"sample_weight": weights}
        return lambda Y, predicted: scorer(_Echo(), _raveled(predicted), _raveled(Y), **extra)


class _Echo(RegressorMixin, BaseEstimator):
    """Hands ready predictions to a scorer, which expects an estimator."""

    def fit(self, X: Any, y: Any) -> Self:
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def _raveled(Y: np.ndarray) -> np.ndarray:
    return Y[:, 0] if Y.shape[1] == 1 else Y


def _check_penalties(given: Any, name: str) -> np.ndarray:
    alphas = np.atleast_1d(np.asarray(given, np.float64))
    if alphas.ndim > 1 or not alphas.size or not ((alphas >= 0) & (alphas < np.inf)).all():
        raise ValueError(f"{name} must be finite numbers of at least 0, but is {given!r}.")
    return alphas
