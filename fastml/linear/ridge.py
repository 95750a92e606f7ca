"""Ridge regression at a given penalty."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_reads
from fastml._moved import moved_from
from fastml._storage import optional
from fastml.linear._regression import LeastSquares
from fastml.linear._squares.solution import Solution

_SOLVERS = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


@atomic_reads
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
        No weight may be negative.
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
    solver_ : "cholesky" after a factorisation, "sparse_cg", or with `positive` "lbfgs"
    """

    _parameter_constraints: ClassVar[dict] = {
        **LeastSquares._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "solver": [StrOptions(_SOLVERS)],
        "random_state": ["random_state"],
    }
    _stores = optional("n_iter_ solver_")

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
        self._store(locals())

    def _penalties(self, targets: int) -> np.ndarray:
        alphas = check_penalties(self.alpha, "alpha")
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {targets} targets.")
        return np.broadcast_to(alphas, targets)

    def _finish(self, solution: Solution, total: float, dtype: np.dtype, dimensions: int) -> None:
        self._adopt(solution, total, dtype, dimensions, ravel=True)
        factorised = solution.iterations is None
        self.n_iter_ = np.ones(len(solution.squares), int) if factorised else solution.iterations
        self.solver_ = "cholesky" if factorised else "lbfgs" if self.positive else "sparse_cg"


def check_penalties(given: Any, name: str) -> np.ndarray:
    alphas = np.atleast_1d(np.asarray(given, np.float64))
    if alphas.ndim > 1 or not alphas.size or not ((alphas >= 0) & (alphas < np.inf)).all():
        raise ValueError(f"{name} must be finite numbers of at least 0, but is {given!r}.")
    return alphas


__getattr__ = moved_from(__name__)
