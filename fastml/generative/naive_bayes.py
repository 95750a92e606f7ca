"""Classes within which the columns are independent."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from fastml._fitting.alerts import warn
from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_reads
from fastml._fitting.columns import column_name, fitted_labels
from fastml._fitting.inputs import Matrix, check_dense_X, check_X, require_finite
from fastml._storage import needed, optional, private, record
from fastml.generative._base import GaussianClassifier, affine, log
from fastml.generative._tallies import Counts, NaiveBayes
from fastml.kernels.scan import all_finite
from fastml.kernels.summaries.counts import class_sums
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.kernels.unsupervised.gaussians import Gaussians, gaussians

_MIN_ALPHA = 1e-10
# Up to this, var_smoothing is meant only to avoid a division by zero.
_SLIGHT_SMOOTHING = 1e-8
# The share of a column's variance that the classes must explain for it to tell them apart, and
# the share of all that is explained which smoothing must leave.
_TELLING = 0.1


@atomic_reads
class GaussianNB(GaussianClassifier, NaiveBayes):
    """Naive Bayes with a normal distribution for each class and column.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The classes' probabilities; by default, their shares of the rows.
    var_smoothing : float, default=1e-9
        This share of the largest variance of a column is added to every variance.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the variances with `epsilon_` added.
    epsilon_ : float
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "priors": ["array-like", None],
        "var_smoothing": [Interval(Real, 0, None, closed="left")],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("n_features_in_:d theta_:cd var_:cd class_prior_:c"),
        *optional("class_count_:c epsilon_"),
        private(
            "row summary",
            "_summary",
            record(Moments, *needed("counts:cd means:cd variances:cd")),
            needed=False,
        ),
    )

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_jobs = n_jobs

    def _check(self, X: Any, *, reset: bool) -> Matrix:
        return check_dense_X(self, X, reset=reset, scan=False)

    def _measure(
        self, X: Matrix, rows: slice, codes: np.ndarray, weights: np.ndarray | None
    ) -> Moments:
        classes = len(self.classes_)
        moments = column_moments(X[rows], weights, codes, classes, self.n_jobs, round_up=True)
        whole = weights is None and moments.counts.sum() == len(codes) * X.shape[1]
        doubtful = not (whole and np.isfinite(moments.variances).all())
        if doubtful and not all_finite(X[rows], None, self.n_jobs):
            require_finite(self, X)  # all of it, since the message counts rows from the first
        return moments

    def _adopt(self, summary: Moments) -> None:
        counts = summary.counts[:, 0].copy()
        shares = (counts / counts.sum())[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = summary.means - summary.means[counts.argmax()]  # exactly 0 for a constant
            gaps -= (shares * gaps).sum(0)
            largest = (shares * (summary.variances + gaps**2)).sum(0).max()
        if not np.isfinite(largest):
            raise ValueError("The variance of a column of X overflows; scale the data.")
        if largest < np.finfo(np.float64).tiny and (
            summary.variances.any() or gaps[counts > 0].any()
        ):
            raise ValueError("The variance of every column of X underflows; scale the data.")
        self.epsilon_ = float(self.var_smoothing * (largest or 1))
        self.theta_, self.var_ = summary.means.copy(), summary.variances + self.epsilon_
        self.class_count_, self.class_prior_ = counts, shares[:, 0]
        if self.priors is not None:
            priors = self._given_priors("priors")
            if not np.isclose(priors.sum(), 1):
                raise ValueError(f"The sum of the priors should be 1, but is {priors.sum():g}.")
            self.class_prior_ = priors
        if summary.variances.min() < self.epsilon_:
            self._warn_if_drowned(gaps, (shares * summary.variances).sum(0), shares)

    def _warn_if_drowned(self, gaps: np.ndarray, within: np.ndarray, shares: np.ndarray) -> None:
        """Smoothing follows the largest column, and may hide what a far smaller one tells."""
        between = (shares * gaps**2).sum(0)
        varied = np.where(between > 0, between + within, 1)
        explained, smoothed = between / varied, between / (varied + self.epsilon_)
        drowned = explained.max() > _TELLING and smoothed.sum() < _TELLING * explained.sum()
        if drowned and self.var_smoothing <= _SLIGHT_SMOOTHING:
            name = column_name(fitted_labels(self), (explained - smoothed).argmax())
            warn(
                f"Column {name} of X tells the classes apart, but its variance is below the "
                f"{self.epsilon_:.3g} that var_smoothing adds for the sake of the largest column. "
                "Standardise X, as with make_pipeline(StandardScaler(), model)."
            )

    def _gaussians(self, dtype: np.dtype) -> Gaussians:
        shape = len(self.classes_), self.n_features_in_
        variances = checked_array(self, "var_", shape, "finite and at least 0")
        if not variances.all():
            k, column = np.argwhere(variances == 0)[0]
            name = column_name(fitted_labels(self), column)
            raise ValueError(
                f"Column {name} is constant in the class {self.classes_[k]}, so it has no "
                "density; fit with a var_smoothing above 0."
            )
        priors = checked_array(self, "class_prior_", shape[:1], "finite and at least 0")
        offsets = log(priors) - np.log(2 * np.pi * variances).sum(1) / 2
        means = checked_array(self, "theta_", shape)
        return gaussians(means, 1 / np.sqrt(variances), offsets, dtype)


@atomic_reads
class MultinomialNB(NaiveBayes):
    """Naive Bayes for counts, dense or sparse: each class draws words from a distribution.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        With False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the priors are the classes' shares of the rows, or all equal.
    class_prior : array-like of shape (n_classes,), optional
        Priors to use instead.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "force_alpha": ["boolean"],
        "fit_prior": ["boolean"],
        "class_prior": ["array-like", None],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("feature_log_prob_:cd class_log_prior_:c"),
        *optional("class_count_:c feature_count_:cd"),
        private("row summary", "_summary", record(Counts, *needed("rows:c sums:cd")), needed=False),
    )

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    def _check(self, X: Any, *, reset: bool) -> Matrix:
        return check_X(self, X, reset=reset, scan=False)

    def _measure(
        self, X: Matrix, rows: slice, codes: np.ndarray, weights: np.ndarray | None
    ) -> Counts:
        classes = len(self.classes_)
        sums = class_sums(X, rows, weights, codes, classes, self.n_jobs)
        if not np.isfinite(sums).all():
            require_finite(self, X)  # names the place of a NaN or an infinity
            if (least := (X.data if sp.issparse(X) else X).min()) < 0:
                raise ValueError(
                    f"Negative values in data passed to MultinomialNB, such as {least:g}. "
                    "It models counts; use GaussianNB for other numbers."
                )
        return Counts(np.bincount(codes, weights, classes).astype(np.float64), sums)

    def _adopt(self, summary: Counts) -> None:
        self.class_count_, self.feature_count_ = summary
        with np.errstate(over="ignore"):
            smoothed = summary.sums + self._alpha()
            totals = smoothed.sum(1, keepdims=True)
        if not np.isfinite(totals).all():
            raise ValueError("The sum of the counts in X overflows; scale the data.")
        self.feature_log_prob_ = log(smoothed)
        self.feature_log_prob_ -= np.log(np.where(totals > 0, totals, 1))
        if self.class_prior is not None:
            priors = self._given_priors("class_prior")
        else:
            priors = summary.rows if self.fit_prior else np.ones(len(totals))
            priors = priors / priors.sum()
        self.class_log_prior_ = log(priors)

    def _alpha(self) -> np.ndarray:
        shape = (self.n_features_in_,) if np.ndim(self.alpha) else ()
        alpha = checked_array(self, "alpha", shape, "finite and at least 0")
        if self.force_alpha or alpha.min() >= _MIN_ALPHA:
            return alpha
        warn(f"alpha too small: it is raised to {_MIN_ALPHA}. Set force_alpha=True to keep it.")
        return np.maximum(alpha, _MIN_ALPHA)

    def _log_joint(self, X: Any) -> np.ndarray:
        self._require_fitted()
        X = check_X(self, X, reset=False)
        shape = len(self.classes_), X.shape[1]
        logs = checked_array(self, "feature_log_prob_", shape, "finite or -inf").T
        priors = checked_array(self, "class_log_prior_", shape[:1], "finite or -inf")
        if (unseen := np.isinf(logs)).any():  # a word that a row lacks counts 0, not 0 * -inf
            scores = affine(X, np.where(unseen, 0, logs), priors, self.n_jobs)
            # A copy, since SciPy's `abs` would sort the caller's entries in place.
            counts = abs(X.copy() if sp.issparse(X) else X)
            scores[affine(counts, unseen * 1.0, 0, self.n_jobs) > 0] = -np.inf
        else:
            scores = affine(X, logs, priors, self.n_jobs)
        if np.isinf(scores).any() and (impossible := np.isinf(scores).all(1)).any():
            raise ValueError(
                f"Row {impossible.argmax()} is impossible in every class; "
                "fit with an alpha and priors above 0."
            )
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags
