"""What both estimators are: rows that are kept, and an index that finds the nearest of them."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.arguments import Call, require_choice, require_count
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._storage import Field, needed, optional, private
from fastml.kernels.unsupervised.neighbours import Index


class Neighbourhoods(Estimator):
    n_neighbors: int
    metric: Any
    p: float
    n_jobs: int | None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "metric": "no_validation",
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }
    _stores: ClassVar[tuple[Field, ...]] = (
        *needed("n_features_in_:d n_samples_fit_:n effective_metric_"),
        *optional("effective_metric_params_"),
        private("fitted rows", "_rows", axes="nd"),
    )
    _not_stored = ("_index",)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The fitted rows that are nearest to each row of X, the nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the fitted rows, none of which then counts as its own neighbour.
        n_neighbors : int, optional
            In place of the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        rows : ndarray of shape (n_queries, n_neighbors)
        """
        queries, k = self._queries(X), self.n_neighbors if n_neighbors is None else n_neighbors
        require_count(Call(n_neighbors=k), "n_neighbors")
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}; ask for fewer."
            )
        rows, distances = self._index.nearest(queries, k + (X is None), self.n_jobs)
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(1), -1] = False  # copies of a row have crowded it out
            rows, distances = rows[others].reshape(-1, k), distances[others].reshape(-1, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sp.csr_matrix:
        """`kneighbors` as a matrix (n_queries, n_samples_fit) of ones, or of the "distance"."""
        require_choice(Call(mode=mode), "mode", ["connectivity", "distance"])
        distances, rows = self.kneighbors(X, n_neighbors)
        return self._graph(distances.ravel(), rows.ravel(), np.full(len(rows), rows.shape[1]), mode)

    def _keep(self, X: Any) -> None:
        require_choice(self, "metric", ["minkowski", "euclidean", "l2", "cosine"])
        require_choice(self, "metric_params", [None, {}])
        if self.metric == "minkowski" and self.p != 2:
            raise ValueError(
                f"p={self.p!r} is not supported; use p=2, the Euclidean distance, or "
                "metric='cosine'."
            )
        self._rows = check_X(self, X, reset=True)
        self.n_samples_fit_ = self._rows.shape[0]
        self.effective_metric_ = "euclidean" if self.metric == "minkowski" else self.metric
        self.effective_metric_params_: dict = {}
        self._index = Index(self._rows, self.effective_metric_ == "cosine", self.n_jobs)

    def _queries(self, X: Any) -> Matrix:
        self._require_fitted()
        return self._rows if X is None else check_X(self, X, reset=False)

    def _graph(
        self, distances: np.ndarray, rows: np.ndarray, counts: np.ndarray, mode: str
    ) -> sp.csr_matrix:
        values = distances if mode == "distance" else np.ones(len(rows))
        starts = np.append(0, counts.cumsum())
        return sp.csr_matrix((values, rows, starts), (len(counts), self.n_samples_fit_))

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        super()._take_attributes(attributes)
        if {"_rows", "effective_metric_"} <= attributes.keys():
            self._rows = as_matrix(self._rows, n_jobs=1, name="The fitted rows")
            self._index = Index(self._rows, self.effective_metric_ == "cosine", 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
