"""The rows of a table that are nearest to a query."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_scalar

from fastml._fitting.arguments import Call, require_choice
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml.neighbors._base import Neighbourhoods

# A search by radius asks for so many neighbours, and so many times more while all are within it.
_FIRST_COUNT, _GROWTH = 16, 4


@atomic_reads
class NearestNeighbors(Neighbourhoods):
    """Finds exactly the nearest of the fitted rows, which may be dense or sparse.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many `kneighbors` finds, unless it is told.
    radius : float, default=1.0
        How far `radius_neighbors` looks, unless it is told.
    metric : {"minkowski", "euclidean", "l2", "cosine"}, default="minkowski"
        The first three are the Euclidean distance. The last is 1 - the cosine of the angle.
    p : 2
    metric_params : None
    algorithm, leaf_size
        Options of scikit-learn's trees, which have no effect.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    effective_metric_ : str
    n_samples_fit_ : int
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Neighbourhoods._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both"), None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X. A C-contiguous float array is not copied, so leave it unchanged."""
        self._keep(X)
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """As `kneighbors`, for the rows within `radius`: an array of arrays, one for each query.

        The nearest always come first, whatever `sort_results` is.
        """
        distances, rows, counts = self._within(X, radius)
        lists = tuple(
            np.fromiter(np.split(part, counts.cumsum()[:-1]), object) for part in (distances, rows)
        )
        return lists if return_distance else lists[1]

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> sp.csr_matrix:
        """`radius_neighbors` as a matrix, like that of `kneighbors_graph`."""
        require_choice(Call(mode=mode), "mode", ["connectivity", "distance"])
        return self._graph(*self._within(X, radius), mode)

    def _within(self, X: Any, radius: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All queries' distances and rows, end to end, and how many each has."""
        queries, radius = self._queries(X), self.radius if radius is None else radius
        if not check_scalar(radius, "radius", Real) >= 0:
            raise ValueError(f"radius is {radius}; it must be at least 0.")
        pending, k = np.arange(queries.shape[0]), _FIRST_COUNT
        parts: list[tuple[np.ndarray, ...]] = []
        while len(pending):
            k, asked = min(k, self.n_samples_fit_), queries[pending] if parts else queries
            rows, distances = self._index.nearest(asked, k, self.n_jobs)
            more = (distances[:, -1] <= radius) & (k < self.n_samples_fit_)
            kept = (distances <= radius) & ~more[:, None]
            if X is None:
                kept &= rows != pending[:, None]
            parts.append((pending.repeat(kept.sum(1)), distances[kept], rows[kept]))
            pending, k = pending[more], k * _GROWTH
        owners, distances, rows = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners, kind="stable")
        return distances[order], rows[order], np.bincount(owners, minlength=queries.shape[0])
