"""The leading singular vectors of a table that is not centred."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import in_output_order
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._storage import needed, optional
from fastml.kernels.summaries.moments import column_moments
from fastml.kernels.summaries.randomized import Centred, randomized_svd
from fastml.unsupervised import _axes
from fastml.unsupervised._lanczos import deflated_lanczos
from fastml.unsupervised._projection import project


@atomic_reads
class TruncatedSVD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Like `PCA`, but the rows are not centred. On TF-IDF weights it is latent semantic analysis.

    Parameters
    ----------
    n_components : int, default=2
    algorithm : {"randomized", "arpack"}, default="randomized"
        An approximation from a few products, or Lanczos iterations until they converge.
    n_iter : int, default=5
        The rounds in which "randomized" improves its guess.
    n_oversamples : int, default=10
        The spare vectors that it carries along.
    random_state : int or RandomState, optional
        Draws its first guess.
    tol, power_iteration_normalizer
        Have no effect.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The right singular vectors. The largest entry of each is positive.
    singular_values_ : ndarray of shape (n_components,)
        In falling order.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of the training rows along each component, and its share of their total.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "algorithm": [StrOptions({"arpack", "randomized"})],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("n_features_in_:d components_:kd"),
        *optional("singular_values_:k explained_variance_:k explained_variance_ratio_:k"),
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        tol: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components, self.algorithm = n_components, algorithm
        self.n_iter, self.n_oversamples = n_iter, n_oversamples
        self.power_iteration_normalizer, self.tol = power_iteration_normalizer, tol
        self.random_state, self.n_jobs = random_state, n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the components of X, which may be sparse. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        """`fit(X).transform(X)`, at no more cost than the fit."""
        self._validate_params()
        return self._fit(X)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The coordinates (n_samples, n_components) of the rows along the components."""
        axes = self._checked_axes()
        return self._product(check_X(self, X, reset=False), axes.T)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The dense rows (n_samples, n_features) that have these coordinates."""
        axes, matrix = self._checked_axes(), as_matrix(in_output_order(self, X), n_jobs=self.n_jobs)
        if matrix.shape[1] != len(axes):
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but TruncatedSVD has {len(axes)} components."
            )
        return self._product(matrix, axes)

    def _fit(self, X: ArrayLike) -> np.ndarray:
        matrix, count = check_X(self, X, reset=True), self.n_components
        if count > matrix.shape[1]:
            raise ValueError(f"n_components={count} must be at most n_features={matrix.shape[1]}.")
        _axes.require_visible(matrix, self.n_jobs)
        _, means, variances = column_moments(matrix, n_jobs=self.n_jobs)
        with np.errstate(over="ignore"):
            squares = _axes.finite(matrix.shape[0] * (variances + means**2).sum())
        if variances.sum() > np.finfo(matrix.dtype).max:
            raise ValueError(f"The variance of X is too large for {matrix.dtype}; scale the data.")
        if self.algorithm == "arpack":
            singular, axes = self._converged(matrix, squares)
        else:
            plan = self.n_oversamples, self.n_iter, check_random_state(self.random_state)
            singular, axes = randomized_svd(Centred(matrix, None, self.n_jobs), count, *plan)
        self.components_ = np.ascontiguousarray(_axes.oriented(axes), matrix.dtype)
        self.singular_values_ = singular.astype(matrix.dtype)
        coordinates = self._product(matrix, self.components_.T)
        explained = column_moments(coordinates, n_jobs=self.n_jobs).variances
        self.explained_variance_ = explained.astype(matrix.dtype)
        self.explained_variance_ratio_ = (explained / (variances.sum() or 1)).astype(matrix.dtype)
        return coordinates

    def _converged(self, X: Matrix, squares: float) -> tuple[np.ndarray, np.ndarray]:
        if self.n_components >= min(X.shape):
            raise ValueError(
                f"algorithm='arpack' needs n_components={self.n_components} to be below both "
                f"n_samples={X.shape[0]} and n_features={X.shape[1]}; use 'randomized'."
            )
        times = _axes.scatter_product(X, np.zeros(X.shape[1]), self.n_jobs)
        resolution = np.finfo(X.dtype).eps
        values, axes = deflated_lanczos(times, X.shape[1], self.n_components, squares, resolution)
        return np.sqrt(values), axes.T

    def _product(self, X: Matrix, matrix: np.ndarray) -> np.ndarray:
        return project(X, np.zeros(len(matrix)), matrix, 0, self.n_jobs)

    def _checked_axes(self) -> np.ndarray:
        self._require_fitted()
        shape = (*np.shape(self.components_)[:1], self.n_features_in_)
        return checked_array(self, "components_", shape)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
