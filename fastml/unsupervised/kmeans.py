"""k-means clustering."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.alerts import warn
from fastml._fitting.arrays import checked_array, with_dropped_digits
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import in_fitted_order
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._fitting.targets import check_sample_weight
from fastml._storage import needed, optional, private
from fastml.kernels.rows import dense_rows
from fastml.kernels.unsupervised import kmeans
from fastml.unsupervised import _lloyd
from fastml.unsupervised._clusters import ClusteredRows, Clusters


@atomic_reads
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Finds centres that make the sum of squared distances to the nearest one small.

    The iterations are Lloyd's. Bounds skip the distances that cannot change a label.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        How to start; by default, greedy k-means++. A callable takes X, `n_clusters` and
        `random_state`, and returns the centres.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" or a callable,
        and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once the centres' squared steps sum to this share of the columns' mean variance.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int or RandomState, optional
    copy_x : bool, default=True
        Has no effect: X is neither copied nor changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: both name the same iterations.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("cluster_centers_:kd"),
        *optional("labels_ inertia_ n_iter_"),
        private("cluster masses", "_masses", axes="k", needed=False),
        private("exact centres", "_exact_centres", needed=False),
    )

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        rows = self._rows(X, sample_weight, reset=True)
        return self._fit(rows, rows.X)

    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Move each centre to the mean of all the rows that it has been given, these included.

        The first call draws the start from X. `labels_` and `inertia_` describe the latest X.
        """
        first = not hasattr(self, "_masses")
        rows = self._rows(X, sample_weight, reset=first)
        if first:
            starts = list(self._starts(rows, rows.X))
            if len(starts) > 1:
                starts.sort(key=lambda start: _lloyd.inertia_of(rows, start))
            return self._keep(_lloyd.absorb(rows, starts[0], np.zeros(self.n_clusters)), rows.dtype)
        centres, masses = self._centres(rows.X), self._masses
        if not len(centres) == len(masses) == self.n_clusters:
            raise ValueError(
                f"n_clusters is {self.n_clusters} and cluster_centers_ has {len(centres)} rows, "
                f"but {len(masses)} clusters were fitted; call fit to start again."
            )
        dtype = np.promote_types(np.asarray(self.cluster_centers_).dtype, rows.dtype)
        return self._keep(_lloyd.absorb(rows, centres, masses), dtype)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The number of each row's nearest centre."""
        matrix, centres, k, _ = self._prepared(X)
        found = kmeans.over_rows(
            lambda rows: kmeans.nearest(matrix, centres, rows), matrix, k, self.n_jobs
        )
        for _, farthest in found:
            _lloyd.require_finite(farthest, matrix.dtype)
        return np.concatenate([labels for labels, _ in found])

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The distances (n_samples, n_clusters) from the rows to the centres."""
        matrix, centres, k, scale = self._prepared(X)
        out = np.empty((matrix.shape[0], k), matrix.dtype)

        def measure(rows: slice) -> float:
            with np.errstate(over="ignore"):
                out[rows] = (np.sqrt(kmeans.squares(matrix, centres, rows)) / scale).T
            return out[rows].max()

        _lloyd.require_finite(
            np.max(kmeans.over_rows(measure, matrix, k, self.n_jobs)), matrix.dtype
        )
        return out

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of X."""
        self._require_fitted()
        rows = self._rows(X, sample_weight, reset=False)
        return -_lloyd.inertia_of(rows, self._centres(rows.X))

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return the distances from the rows to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _rows(self, X: ArrayLike, sample_weight: Any, reset: bool) -> ClusteredRows:
        matrix = check_X(self, X, reset=reset)
        return ClusteredRows(
            matrix, check_sample_weight(sample_weight, matrix.shape[0]), self.n_jobs
        )

    def _fit(self, data: Clusters, X: Matrix) -> Self:
        """Only a callable `init` reads X itself."""
        found = _lloyd.solve(data, self._starts(data, X), self.max_iter, self.tol, self.verbose)
        if (distinct := np.count_nonzero(found.masses)) < self.n_clusters:
            if 0 < np.abs(found.centres).max() < np.finfo(data.dtype).tiny:
                raise ValueError(f"The values of X underflow {data.dtype}; scale the data.")
            warn(
                f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
                f"({self.n_clusters}). X may have too few distinct rows; lower n_clusters.",
                ConvergenceWarning,
            )
        elif not found.converged:
            warn(
                f"KMeans was still moving after max_iter={self.max_iter} iterations; "
                "raise max_iter or tol.",
                ConvergenceWarning,
            )
        return self._keep(found, data.dtype)

    def _starts(self, data: Clusters, X: Matrix) -> Iterator[np.ndarray]:
        init, k, rng = self.init, self.n_clusters, check_random_state(self.random_state)
        if data.shape[0] < k:
            raise ValueError(f"n_samples={data.shape[0]} should be >= n_clusters={k}.")
        if isinstance(init, str) or callable(init):
            automatic = 1 if init == "k-means++" else 10
            for _ in range(automatic if self.n_init == "auto" else int(self.n_init)):
                if callable(init):
                    yield self._given_start(init(X, k, random_state=rng), data)
                else:
                    yield _lloyd.draw_start(data, init, k, rng)
            return
        if self.n_init not in ("auto", 1):
            warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={self.n_init}.",
                RuntimeWarning,
            )
        yield self._given_start(init, data)

    def _given_start(self, start: Any, data: Clusters) -> np.ndarray:
        start = as_matrix(in_fitted_order(self, start), computed_in=data.dtype, name="init")
        if start.shape != (self.n_clusters, data.shape[1]):
            raise ValueError(
                f"The shape of the initial centers {start.shape} does not match the "
                f"{self.n_clusters} clusters and the {data.shape[1]} features of the data."
            )
        return dense_rows(start, slice(None))

    def _keep(self, found: _lloyd.Solution, dtype: np.dtype) -> Self:
        self.cluster_centers_, self._masses = found.centres.astype(dtype), found.masses
        self._exact_centres = found.centres
        self.labels_, self.inertia_, self.n_iter_ = found.labels, found.inertia, found.iterations
        return self

    def _centres(self, X: Matrix) -> np.ndarray:
        shape = (*np.shape(self.cluster_centers_)[:1], X.shape[1])
        centres = checked_array(self, "cluster_centers_", shape)
        if not centres.size or np.abs(centres).max() > np.finfo(X.dtype).max:
            raise ValueError(f"cluster_centers_ is empty, or too large for X's type, {X.dtype}.")
        return with_dropped_digits(centres, getattr(self, "_exact_centres", centres))

    def _prepared(self, X: ArrayLike) -> tuple[Matrix, Any, int, float]:
        self._require_fitted()
        matrix = check_X(self, X, reset=False)
        centres = self._centres(matrix)
        frame = kmeans.Frame.around(centres, matrix.dtype)
        prepared = kmeans.prepare(matrix, frame.enter(centres), frame)
        return matrix, prepared, len(centres), frame.scale

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
