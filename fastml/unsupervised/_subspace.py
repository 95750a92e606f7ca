"""What a fitted PCA can do: map rows to its axes and back, and serve as a Gaussian model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._fitting.arrays import checked_array, with_dropped_digits
from fastml._fitting.columns import in_output_order
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import as_matrix, check_X
from fastml.kernels.rows import dense_rows
from fastml.runtime import blas, cost, pieces, team
from fastml.unsupervised._projection import project

_VALUES_PER_PIECE = 1 << 18
# A spread must exceed so many roundings of its columns, and this share of the largest spread.
_ROUNDINGS, _SOLVER_ERROR = 64, 1e-14


class Subspace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The methods of `PCA` that only read its fitted attributes."""

    whiten: bool
    n_jobs: int | None

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The coordinates (n_samples, n_components) of the centred rows along the axes."""
        mean, axes = self._mean_and_axes()
        matrix = check_X(self, X, reset=False)
        if self.whiten:
            axes = axes / self._deviations(mean, axes, matrix.dtype)[:, None]
        return project(matrix, mean, axes.T, 0, self.n_jobs)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The rows (n_samples, n_features) that have these coordinates and lie in the subspace."""
        mean, axes = self._mean_and_axes()
        matrix = as_matrix(in_output_order(self, X), n_jobs=self.n_jobs)
        if matrix.shape[1] != len(axes):
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but PCA has {len(axes)} components."
            )
        if self.whiten:
            axes = axes * self._deviations(mean, axes, matrix.dtype)[:, None]
        return project(matrix, np.zeros(len(axes)), axes, mean, self.n_jobs)

    def get_covariance(self) -> np.ndarray:
        """The covariance (n_features, n_features) of the probabilistic PCA model."""
        _, axes, variances, noise = self._gaussian()
        return self._spectral(axes, variances, noise)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`."""
        _, axes, variances, noise = self._gaussian(invertible=True)
        return self._spectral(axes, 1 / variances, 1 / noise)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each row's log density under the probabilistic PCA model."""
        mean, axes, variances, noise = self._gaussian(invertible=True)
        matrix, (count, columns) = check_X(self, X, reset=False), axes.shape

        def distances(rows: slice) -> np.ndarray:
            rest = dense_rows(matrix, rows) - mean
            along = rest @ axes.T
            rest -= along @ axes
            with np.errstate(over="ignore"):  # a density of 0
                return along**2 @ (1 / variances) + np.einsum("ij,ij->i", rest, rest) / noise

        parts = pieces.of_size(matrix.shape[0], _VALUES_PER_PIECE // columns + 1)
        seconds = cost.seconds(values=5 * matrix.shape[0] * columns)
        threads = team.threads_for(self.n_jobs, seconds)
        with blas.single_threaded():
            squares = np.concatenate(pieces.each(distances, parts, threads))
        volume = np.log(variances).sum() + (columns - count) * np.log(noise)
        return (-(squares + volume + columns * np.log(2 * np.pi)) / 2).astype(matrix.dtype)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def _mean_and_axes(self) -> tuple[np.ndarray, np.ndarray]:
        self._require_fitted()
        mean = checked_array(self, "mean_", (self.n_features_in_,))
        mean = with_dropped_digits(mean, self._mean)
        shape = (*np.shape(self.components_)[:1], len(mean))
        return mean, checked_array(self, "components_", shape)

    def _deviations(self, mean: np.ndarray, axes: np.ndarray, dtype: Any) -> np.ndarray:
        """What whitening divides by, for rows of `dtype`.

        An axis whose spread is only the rounding of the columns in it gets the largest spread of
        all. Its coordinate then stays near 0, and can still be mapped back.
        """
        variances = checked_array(self, "explained_variance_", (len(axes),)).clip(0)
        deviations = np.sqrt(variances)
        largest = deviations.max(initial=0)
        coarse = np.float32 in (dtype, getattr(self.components_, "dtype", None))
        eps = float(np.finfo(np.float32 if coarse else np.float64).eps)
        if deviations.min(initial=np.inf) > _ROUNDINGS * eps * (largest + abs(mean).max()):
            return deviations
        squares = axes**2
        of_columns = np.einsum("k,kj->j", variances, squares)
        rounding = (_ROUNDINGS * eps) ** 2 * of_columns + (eps / 2 * mean) ** 2
        floor = np.sqrt(np.einsum("kj,j->k", squares, rounding)) + _SOLVER_ERROR * largest
        return np.where(deviations > floor, deviations, largest or 1)

    def _gaussian(self, invertible: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        """The mean, the axes, the variances along them, and the variance in any other direction."""
        mean, axes = self._mean_and_axes()
        explained = checked_array(self, "explained_variance_", (len(axes),))
        noise = float(checked_array(self, "noise_variance_", ()))
        variances = np.maximum(explained, noise)
        if len(axes) == len(mean):
            noise = variances.max()  # there is no other direction, so any value serves
        if invertible and variances.min(initial=noise) <= 0:
            raise ValueError(
                "The data has no variance in some direction, so the model has no density; "
                "lower n_components."
            )
        return mean, axes, variances, noise

    def _spectral(self, axes: np.ndarray, along: np.ndarray, elsewhere: float) -> np.ndarray:
        rest = elsewhere if len(axes) < axes.shape[1] else 0
        with blas.single_threaded():
            matrix = axes.T * (along - rest) @ axes
        matrix[np.diag_indices_from(matrix)] += rest
        return matrix.astype(np.result_type(np.asarray(self.components_), np.float32))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
