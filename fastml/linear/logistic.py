"""Logistic regression, binary and multinomial."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._fitting.targets import (
    check_labels,
    check_sample_weight,
    encode_labels,
    find_classes,
    weights_by_class,
)
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import optional
from fastml.linear import _span
from fastml.linear._base import LinearClassifier
from fastml.linear._likelihood import Rows
from fastml.linear._optimum import minimise
from fastml.linear._penalised import Settings
from fastml.linear._rounding import warn_if_coarse
from fastml.runtime import blas

_SOLVERS = {"gd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}


@atomic_reads
class LogisticRegression(LinearClassifier):
    """Minimises the weighted sum of the log losses plus |coef|² / 2C. The columns need no scaling.

    Parameters
    ----------
    penalty : "l2" or None
        None is the same as `C=np.inf`. The default is L2.
    C : float
        The inverse of the penalty's strength.
    l1_ratio : float
        Only 0 is accepted.
    tol : float
        The fit stops when no component of the mean objective's gradient exceeds this, in
        coordinates where the Hessian is near the identity. For "gd", it stops when a step changes
        the mean objective by less.
    fit_intercept : bool
    intercept_scaling : float
        With "liblinear", the intercept is the penalised weight of a column of this value.
    class_weight : dict, "balanced" or None
    solver : str
        "gd" is plain gradient descent. Each of scikit-learn's names gives preconditioned L-BFGS.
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
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"}), None],
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "solver": [StrOptions(_SOLVERS)],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": [None, Integral],
    }
    _stores = optional("n_iter_")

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
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n_samples, n_features), dense or sparse. A weight of 2 is a repeated row."""
        settings = self._settings()
        matrix = check_X(self, X, reset=True)
        labels = check_labels(y, matrix.shape[0])
        classes = find_classes(labels)
        codes = encode_labels(labels, classes)
        weights = check_sample_weight(sample_weight, len(codes))
        if self.class_weight is not None:
            factors = self._class_factors(classes, np.bincount(codes, weights))[codes]
            weights = factors if weights is None else factors * weights
        design, start = self._design(matrix), self._start(classes)
        data = Rows(design, codes, weights, len(classes), self.n_jobs)
        data.summary.require_two_classes()
        if start is None and _span.suits(data.summary, settings):
            with blas.single_threaded():
                span = _span.span_of(design, weights, data.summary, settings, self.n_jobs)
                data = Rows(span.coordinates, codes, weights, len(classes), self.n_jobs)
                theta, iterations = minimise(data, settings)
                theta = span.expand(theta)
        else:
            theta, iterations = minimise(data, settings, start)
        self._adopt(theta, iterations, classes, matrix.dtype)
        check_units(self, matrix, codes, weights, self._answers, PENALTIES)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        scores = self._evaluate(X)[0]
        return (
            softmax(scores, axis=1) if scores.shape[1] > 1 else expit(np.hstack([-scores, scores]))
        )

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Their logarithms, which stay finite where a probability is rounded to zero."""
        scores = self._evaluate(X)[0]
        if scores.shape[1] > 1:
            return log_softmax(scores, axis=1)
        return log_expit(np.hstack([-scores, scores]))

    @property
    def _penalises_intercept(self) -> bool:
        return self.solver == "liblinear" and self.fit_intercept

    def _settings(self) -> Settings:
        self._check_penalty()
        strength = 0.0 if self.penalty is None else 1 / self.C
        by_ratio = self.penalty in ("deprecated", "elasticnet") and self.l1_ratio
        if strength and (by_ratio or self.penalty == "l1"):
            asked = f"l1_ratio={self.l1_ratio}" if by_ratio else "penalty='l1'"
            raise ValueError(
                f"LogisticRegression has no L1 penalty, so {asked} is refused. Use l1_ratio=0, "
                "or SGDClassifier(loss='log_loss', penalty='elasticnet')."
            )
        return Settings(
            penalty=float(strength),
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

    def _class_factors(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """What multiplies the weights of each class's rows, given the sum of those weights."""
        if not isinstance(self.class_weight, dict):
            return totals.sum() / (
                np.count_nonzero(totals) * np.where(totals > 0, totals, math.inf)
            )
        factors = weights_by_class(self.class_weight, classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        return factors

    def _design(self, X: Matrix) -> Matrix:
        if not self._penalises_intercept:
            return X
        column = np.full((X.shape[0], 1), self.intercept_scaling, X.dtype)
        return as_matrix(sp.hstack([X, column]) if sp.issparse(X) else np.hstack([X, column]))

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

    def _adopt(self, theta: np.ndarray, iterations: int, classes: np.ndarray, dtype: Any) -> None:
        columns = self.n_features_in_
        scale = self.intercept_scaling if self._penalises_intercept else 1
        self.classes_ = classes
        self.coef_ = theta[:, :columns].astype(dtype)
        self.intercept_ = (scale * theta[:, columns]).astype(dtype)
        self.n_iter_ = np.array([iterations], np.int32)
        warn_if_coarse(self.intercept_, spread=1)
