"""Logistic regression, binary and multinomial."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.units import PENALTIES, check_units
from fastml.linear._logistic import SOLVERS, Logistic
from fastml.linear._smooth.problem import SolverSettings


@atomic_reads
class LogisticRegression(Logistic):
    """Minimises the weighted sum of the log losses plus a penalty. The columns need no scaling.

    Parameters
    ----------
    penalty : "l1", "l2", "elasticnet" or None
        The older way to set `l1_ratio`. None is the same as `C=np.inf`.
    C : float
        The inverse of the penalty's strength.
    l1_ratio : float
        The penalty is (l1_ratio * sum(|coef|) + (1 - l1_ratio) * |coef|² / 2) / C. Above 0, it
        makes some weights exactly zero.
    tol : float
        The fit stops when no component of the mean objective's gradient exceeds this, in
        coordinates where the Hessian is near the identity. For "gd", it stops when a step changes
        the mean objective by less. With L1, it bounds the duality gap as a share of the objective.
    fit_intercept : bool
    intercept_scaling : float
        With "liblinear", the intercept is the penalised weight of a column of this value.
    class_weight : dict, "balanced" or None
    solver : str
        "gd" is plain gradient descent. Each of scikit-learn's names gives preconditioned L-BFGS,
        or with L1 coordinate descent.
    learning_rate : float or "auto"
        The step of "gd" on the mean objective. With "auto" the objective can never rise.
    max_iter : int
    verbose : int
        Show a progress bar.
    warm_start : bool
        Start from the last fit's weights.
    n_jobs : int or None
        The most threads to use. It does not change the result.
    dual, random_state
        Without effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    n_iter_ : ndarray of shape (1,)
    """

    _parameter_constraints: ClassVar[dict] = {
        **Logistic._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "solver": [StrOptions({"gd", *SOLVERS})],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict | str | None = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        learning_rate: float | str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n_samples, n_features), dense or sparse. A weight of 2 is a repeated row."""
        settings = self._settings()
        matrix, codes, weights, classes = self._check_data(X, y, sample_weight)
        design, start = self._design(matrix), self._start(classes)
        theta, iterations = self._solve(design, codes, weights, len(classes), settings, start)
        self._adopt(theta, iterations, classes, matrix.dtype)
        check_units(self, matrix, codes, weights, self._answers, PENALTIES)
        return self

    def _settings(self) -> SolverSettings:
        self._check_penalty()
        strength = 0.0 if self.penalty is None else 1 / self.C
        ratio = {"l1": 1, "l2": 0}.get(str(self.penalty), self.l1_ratio or 0)
        if strength * ratio and self.solver == "gd":
            raise ValueError("solver='gd' takes no L1 penalty; leave solver at its default.")
        return SolverSettings(
            penalty=float(strength * (1 - ratio)),
            l1=float(strength * ratio),
            intercept=bool(self.fit_intercept) and not self._penalises_intercept,
            tol=self.tol,
            max_iter=self.max_iter,
            plain=self.solver == "gd",
            learning_rate=None if self.learning_rate == "auto" else float(self.learning_rate),
            verbose=self.verbose,
            n_jobs=self.n_jobs,
        )

    def _check_penalty(self) -> None:
        """`penalty`, if it is given, overrules the other two parameters."""
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if self.penalty == "l2" and self.l1_ratio:
            warn(
                f"Inconsistent values: penalty=l2 with l1_ratio={self.l1_ratio}. The penalty is "
                "L2 alone; leave out one of the two."
            )
        if self.penalty is None and (self.C not in (1, math.inf) or self.l1_ratio):
            warn("Setting penalty=None will ignore the C and l1_ratio parameters; leave them out.")

    def _start(self, classes: np.ndarray) -> np.ndarray | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef = self.coef_.toarray() if sp.issparse(self.coef_) else np.asarray(self.coef_)
        shape = (1 if len(classes) == 2 else len(classes), self.n_features_in_)
        if coef.shape != shape:
            raise ValueError(
                f"warm_start found weights of shape {coef.shape}, but these classes and features "
                f"need {shape}. Fit a new estimator."
            )
        theta = np.c_[coef, self.intercept_].astype(float)
        if self._penalises_intercept:
            theta[:, -1] /= self.intercept_scaling
            return np.pad(theta, [(0, 0), (0, 1)])
        return theta
