"""Gaussian classes that share a covariance, and so have flat boundaries."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.alerts import warn
from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import column_name, fitted_labels
from fastml._storage import needed, optional, private
from fastml.generative._base import BayesClassifier, affine, log
from fastml.generative._covariance import CONSTRAINTS, Group, estimate, read_classes, spreads
from fastml.kernels.summaries.moments import refuse_underflow
from fastml.runtime import blas

_EPS = np.finfo(np.float64).eps
# Data this many spreads from the origin has scores of its square, which leaves them ten digits.
_FAR = 1e3
# The gap between classes, in spreads of a column, that may be left out unremarked.
_UNSEEN = 0.5


@atomic_reads
class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BayesClassifier
):
    """A linear classifier from the classes' means and their common covariance.

    `transform` gives the directions that best separate the classes.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        "svd" leaves out directions in which no class varies, and takes no shrinkage. The others
        weigh the classes' covariances by their priors. "lsqr" has no `transform`.
    shrinkage : "auto" or float in [0, 1], optional
        How far each covariance moves towards a sphere; "auto" is Ledoit and Wolf's amount.
    priors : array-like of shape (n_classes,), optional
        The classes' probabilities; by default, their shares of the rows.
    n_components : int, optional
        The columns of `transform`: at most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Whether "svd" keeps `covariance_`. The others always do.
    tol : float, default=1e-4
        The singular value, of the standardised rows, below which "svd" leaves a direction out.
    covariance_estimator : estimator, optional
        Gives each class's `covariance_`, in place of `shrinkage`.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    means_ : ndarray of shape (n_classes, n_features)
    covariance_ : ndarray of shape (n_features, n_features)
    scalings_ : ndarray of shape (n_features, rank)
    explained_variance_ratio_ : ndarray of shape (n_components,)
    xbar_ : ndarray of shape (n_features,)
        The overall mean, with "svd".
    classes_, priors_ : ndarray of shape (n_classes,)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CONSTRAINTS,
        "solver": [StrOptions({"svd", "lsqr", "eigen"})],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
    }
    means_: np.ndarray
    priors_: np.ndarray
    _stores = (
        *needed("coef_:kd intercept_:k"),
        *optional(
            "means_:cd priors_:c covariance_:dd scalings_:dr xbar_:d explained_variance_ratio_"
        ),
        private("output count", "_n_features_out", needed=False),
    )

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: str | float | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (n_samples, n_features) and the labels y."""
        for stale in ("covariance_", "scalings_", "explained_variance_ratio_", "xbar_"):
            self.__dict__.pop(stale, None)
        groups, moments = read_classes(self, X, y)
        if len(groups[0].X) == len(groups):
            raise ValueError("The number of samples must be more than the number of classes.")
        if self.shrinkage in (None, 0, "auto") and self.covariance_estimator is None:  # unit-free
            refuse_underflow(np.abs(moments.means).max(0), moments.variances.max(0))
        if abs(self.priors_.sum() - 1) > 1e-5:
            warn("The priors do not sum to 1, and are rescaled.")
            self.priors_ /= self.priors_.sum()
        most = min(len(groups) - 1, self.n_features_in_)
        self._n_features_out = self.n_components or most
        if self._n_features_out > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
            )
        shares = moments.counts[:, 0] / len(groups[0].X)
        with blas.single_threaded():
            if self.solver == "svd":
                coef, origin = self._solve_whitened(groups, shares, moments.variances)
            else:
                self.covariance_ = self._pooled(groups, self.priors_)
                whitening = _whitening(self.covariance_, 0)
                if self.solver == "lsqr":
                    self._warn_if_unseen(groups, self.covariance_, whitening)
                if self.solver == "eigen":
                    self._find_directions(groups, shares, whitening)
                coef, origin = self._solve_pooled(whitening)
        intercept = log(self.priors_) - (coef * (self.means_ + origin)).sum(1) / 2
        if len(groups) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.coef_, self.intercept_ = coef, intercept
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n_samples, n_classes); for two classes, the second's log odds."""
        rows = self._dense(X)
        models = 1 if len(self.classes_) == 2 else len(self.classes_)
        coef = checked_array(self, "coef_", (models, rows.shape[1]))
        intercept = checked_array(self, "intercept_", (models,), "free of NaN")
        scores = affine(rows, coef.T, intercept, self.n_jobs)
        return scores[:, 0] if models == 1 else scores

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The rows along the best directions, in units of the spread within a class."""
        (centre, axes), rows = self._projection(), self._dense(X)
        shift = np.einsum("i,ij->j", centre, axes)
        return affine(rows, axes, -shift, self.n_jobs).astype(rows.dtype, copy=False)

    def _projection(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre, and the directions as columns."""
        if self.solver == "lsqr":
            raise NotImplementedError("The solver 'lsqr' has no transform; use 'svd' or 'eigen'.")
        self._require_fitted()
        shape = self.n_features_in_, np.atleast_2d(self.scalings_).shape[1]
        axes = checked_array(self, "scalings_", shape)[:, : self._n_features_out]
        centre = checked_array(self, "xbar_", shape[:1]) if self.solver == "svd" else 0 * axes[:, 0]
        return centre, axes

    def _log_joint(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return scores if scores.ndim == 2 else np.minimum(0, np.c_[-scores, scores])

    def _pooled(self, groups: list[Group], shares: np.ndarray) -> Any:
        return sum(s * estimate(self, group) for s, group in zip(shares, groups, strict=True))

    def _solve_whitened(
        self, groups: list[Group], shares: np.ndarray, variances: np.ndarray
    ) -> tuple[np.ndarray, Any]:
        """Whiten the classes; the best directions are then the principal axes of their means."""
        (rows, columns), within = groups[0].X.shape, None
        if rows >= columns:
            within = self._pooled(groups, shares)
            whitening = _whitening(within, self.tol)
            self._warn_if_unseen(groups, within, whitening)
        else:  # the rows are smaller than their covariance
            scales = spreads(shares @ variances)
            gaps = np.vstack([(group.X[group.rows] - group.mean) / scales for group in groups])
            _, lengths, axes = linalg.svd(gaps / np.sqrt(rows), full_matrices=False)
            kept = lengths > max(self.tol, columns * _EPS * lengths[0])
            whitening = (axes[kept] / scales).T / lengths[kept]
        if self.store_covariance:
            known = within is not None and self.priors is None
            self.covariance_ = within if known else self._pooled(groups, self.priors_)
        if not whitening.size:
            raise ValueError("No column of X varies within a class; add rows, or lower tol.")
        self.xbar_ = self.priors_ @ self.means_
        centred = self.means_ - self.xbar_
        between = np.sqrt(self.priors_)[:, None] * centred @ whitening
        _, lengths, axes = linalg.svd(between, full_matrices=False)
        self._explain(lengths**2)
        self.scalings_ = whitening @ axes[lengths > self.tol * lengths[0]].T
        self._n_features_out = min(self._n_features_out, self.scalings_.shape[1])
        return centred @ self.scalings_ @ self.scalings_.T, self.xbar_

    def _warn_if_unseen(self, groups: list[Group], within: np.ndarray, kept: np.ndarray) -> None:
        """The directions in which no class varies are left out, even if the classes differ there.

        With few rows there are many such by chance, so only whole columns count.
        """
        centred = self.means_ - self.means_[0]
        unseen = np.abs(centred - centred @ kept @ (kept.T @ within)).max(0)
        if len(groups[0].X) < 2 * len(within) + len(groups):
            unseen *= within.diagonal() == 0
        shares = unseen / spreads(within.diagonal() + centred.var(0))
        if shares.max() > _UNSEEN:
            name = column_name(fitted_labels(self), shares.argmax())
            warn(
                f"Column {name} of X, alone or with others, is constant within each class but "
                "differs between them, and the fit leaves that out. If it gives the label away, "
                "drop it; to use it, set solver='lsqr' and shrinkage=1e-6."
            )

    def _solve_pooled(self, whitening: np.ndarray) -> tuple[np.ndarray, Any]:
        """Around 0, as in scikit-learn, unless the part that all scores share would drown them."""
        centre = self.priors_ @ self.means_
        origin = centre if np.linalg.norm(centre @ whitening) > _FAR else 0
        means = self.means_ - origin
        # Of all solutions the shortest, as least squares gives, but whatever the columns' units.
        varying = np.count_nonzero(self.covariance_.diagonal())
        if 0 < whitening.shape[1] < varying:
            span = linalg.qr(self.covariance_ @ whitening, mode="economic")[0]
            whitening = span @ (span.T @ whitening)
        return means @ whitening @ whitening.T, origin

    def _find_directions(
        self, groups: list[Group], shares: np.ndarray, whitening: np.ndarray
    ) -> None:
        X = groups[0].X
        if whitening.shape[1] < X.shape[1]:
            raise linalg.LinAlgError(
                "The covariance within the classes is singular; set shrinkage, or use solver='svd'."
            )
        total = estimate(self, Group(X, np.arange(len(X)), shares @ self.means_))
        ratios, axes = np.linalg.eigh(whitening.T @ (total - self.covariance_) @ whitening)
        self._explain(ratios[::-1])
        self.scalings_ = whitening @ axes[:, ::-1]

    def _explain(self, variances: np.ndarray) -> None:
        self.explained_variance_ratio_ = variances[: self._n_features_out] / (variances.sum() or 1)


def _whitening(covariance: np.ndarray, tol: float) -> np.ndarray:
    """W with W' covariance W = I, over the directions whose standardised spread exceeds `tol`."""
    scales = spreads(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    kept = variances > max(tol**2, len(variances) * _EPS * variances[-1])
    axes[covariance.diagonal() == 0] = 0  # a constant column takes no part, even by rounding
    return axes[:, kept] / np.sqrt(variances[kept]) / scales[:, None]
