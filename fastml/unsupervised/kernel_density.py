"""A density that is the mean of a Gaussian around every row."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_random_state, check_scalar

from fastml._fitting.arguments import require_choice
from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import as_matrix, check_dense_X
from fastml._fitting.targets import check_sample_weight
from fastml._storage import needed
from fastml.kernels.summaries.moments import column_moments, refuse_underflow
from fastml.kernels.unsupervised.gaussians import log_kernel_density

# Beyond this, or its inverse, a bandwidth leaves float32 no room for squared distances.
_FLOAT32_BANDWIDTH = 1e30


@atomic_reads
class KernelDensity(Estimator):
    """Kernel density estimation with a Gaussian kernel, summed over all rows.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman", default=1.0
        The kernel's standard deviation. A rule gives each column its own, in step with its spread.
    kernel : "gaussian"
    metric : "euclidean" or "l2"
    metric_params : None
    algorithm, atol, rtol, breadth_first, leaf_size
        Options of scikit-learn's trees, which have no effect.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    bandwidth_ : float, or for a rule an ndarray of shape (n_features,)
    points_ : ndarray of shape (n_samples, n_features)
        The training rows; not a copy, if they were a C-contiguous float array.
    weights_ : ndarray of shape (n_samples,) or None
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "bandwidth": [
            Interval(Real, 0, None, closed="neither"),
            StrOptions({"scott", "silverman"}),
        ],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree"})],
        "kernel": [str],
        "metric": [str],
        "atol": [Interval(Real, 0, None, closed="left")],
        "rtol": [Interval(Real, 0, None, closed="left")],
        "breadth_first": ["boolean"],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "metric_params": [None, dict],
        "n_jobs": [Integral, None],
    }
    _stores = needed("n_features_in_:d points_:nd weights_:n bandwidth_")

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows of X (n_samples, n_features), and settle the bandwidth."""
        require_choice(self, "kernel", ["gaussian"])
        require_choice(self, "metric", ["euclidean", "l2"])
        require_choice(self, "metric_params", [None, {}])
        self.points_ = check_dense_X(self, X, reset=True)
        self.weights_ = check_sample_weight(sample_weight, len(self.points_))
        self.bandwidth_ = self._by_rule() if isinstance(self.bandwidth, str) else self.bandwidth
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log density at each row."""
        points, weights, bandwidths = self._state()
        queries = check_dense_X(self, X, reset=False)
        moderate = np.abs(np.log(bandwidths)).max() < np.log(_FLOAT32_BANDWIDTH)
        dtype = np.result_type(points, queries) if moderate else np.float64
        points, queries = points.astype(dtype, copy=False), queries.astype(dtype, copy=False)
        return log_kernel_density(points, weights, bandwidths, queries, self.n_jobs)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The sum of the rows' log densities."""
        return float(self.score_samples(X).sum())

    def sample(
        self, n_samples: int = 1, random_state: int | np.random.RandomState | None = None
    ) -> np.ndarray:
        """Random rows from the density, of shape (n_samples, n_features)."""
        points, weights, bandwidths = self._state()
        check_scalar(n_samples, "n_samples", Integral, min_val=0)
        rng = check_random_state(random_state)
        ends = np.cumsum(np.ones(len(points)) if weights is None else weights / weights.max())
        chosen = np.searchsorted(ends, rng.uniform(size=n_samples) * ends[-1], "right")
        return rng.normal(points[chosen], bandwidths)

    def _by_rule(self) -> np.ndarray:
        """Weighted rows count as so many equal ones as would give as steady a mean."""
        weights = None if self.weights_ is None else self.weights_ / self.weights_.max()
        rows, columns = self.points_.shape
        count = rows if weights is None else weights.sum() ** 2 / (weights**2).sum()
        _, means, variances = column_moments(
            self.points_, weights, n_jobs=self.n_jobs, round_up=True
        )
        refuse_underflow(means, variances)
        if not np.isfinite(variances).all():
            raise ValueError("The variance of a column of X overflows; scale the data.")
        unbiased = variances * (count / (count - 1) if count > 1 else 1)
        if self.bandwidth == "silverman":
            count *= (columns + 2) / 4
        return np.sqrt(np.where(unbiased > 0, unbiased, 1)) * count ** (-1 / (columns + 4))

    def _state(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        self._require_fitted()
        points, columns = (
            as_matrix(self.points_, name="points_", n_jobs=self.n_jobs),
            self.n_features_in_,
        )
        if not isinstance(points, np.ndarray) or points.shape[1] != columns:
            raise ValueError(f"points_ must be a dense array with {columns} columns.")
        shape = (columns,) if np.ndim(self.bandwidth_) else ()
        bandwidths = checked_array(self, "bandwidth_", shape, "finite and positive")
        weights = check_sample_weight(self.weights_, len(points))
        return points, weights, np.broadcast_to(bandwidths, columns)
