"""Workloads of k-means, principal components and nearest neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin_min

from fastml import neighbors, unsupervised
from fastml.bench.inputs import Components, Digits, Images, MessageWeights, Noise, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.kernels.summaries.moments import column_moments
from fastml.reference.unsupervised import kmeans, neighbours, pca

_DEFAULT_ITERATIONS = unsupervised.KMeans().max_iter
_CHECKED_QUERIES = 50


@dataclass(frozen=True)
class Clustering(Workload):
    """Lloyd's iterations, with the first rows as the start."""

    measure: ClassVar[str] = "share of variance explained"

    clusters: int = 64
    iterations: int = 20

    @property
    def note(self) -> str:
        return f"{self.iterations} iterations from given centres for all"

    def _settings(self, data: Split) -> dict[str, Any]:
        return {"init": data.X[: self.clusters], "max_iter": self.iterations, "tol": 0}

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is any module with scikit-learn's `KMeans`."""
        model = library.KMeans(self.clusters, **self._settings(data), **options)
        return Contender(
            lambda: fit_quietly(model, data.X).cluster_centers_,
            lambda centres: self.explained(data, centres),
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(unsupervised, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        X, weights = data.X, np.ones(len(data.X), data.X.dtype)
        return Contender(
            lambda: kmeans.lloyd(X, X[: self.clusters], weights, self.iterations),
            lambda centres: self.explained(data, centres),
        )

    def limit(self, data: Split) -> Limit:
        """That of reading every row in every pass, which bounds can beat."""
        return bandwidth(data.X.nbytes, passes=self.iterations + 1)

    @staticmethod
    def explained(data: Split, centres: np.ndarray) -> float:
        _, distances = pairwise_distances_argmin_min(data.X, centres)
        return 1 - float(np.mean(distances**2, dtype=float) / _variance(data))


@dataclass(frozen=True)
class SeededClustering(Clustering):
    """Each library's own seeding is timed too, and it may stop before `iterations`."""

    iterations: int = _DEFAULT_ITERATIONS
    with_reference: bool = field(default=False, kw_only=True)

    @property
    def note(self) -> str:
        capped = self.iterations < _DEFAULT_ITERATIONS
        return f"seeding and {self.iterations} iterations for all" if capped else ""

    def _settings(self, data: Split) -> dict[str, Any]:
        return {"max_iter": self.iterations, "random_state": 0}

    def limit(self, data: Split) -> Limit:
        """That of every distance in every iteration, which bounds can beat. Seeding is extra."""
        model = fit_quietly(unsupervised.KMeans(self.clusters, **self._settings(data)), data.X)
        return fma_peak(2 * data.X.size * self.clusters * model.n_iter_)


class ClusteringDemo(Clustering):
    measure: ClassVar[str] = "accuracy"

    @staticmethod
    def explained(data: Split, centres: np.ndarray) -> float:
        """Each centre takes the label of its nearest row."""
        labels = data.y[pairwise_distances_argmin_min(centres, data.X)[0]]
        return data.accuracy(labels[pairwise_distances_argmin_min(data.X_test, centres)[0]])


@dataclass(frozen=True)
class Decomposition(Workload):
    """The leading principal components."""

    measure: ClassVar[str] = "share of variance explained"

    components: int = 50

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is any module with scikit-learn's `PCA`."""
        model = library.PCA(self.components, random_state=0, **options)
        return Contender(lambda: model.fit(data.X).components_, lambda axes: _kept(data, axes))

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(unsupervised, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        return Contender(
            lambda: pca.fit(data.X, self.components)[1], lambda axes: _kept(data, axes)
        )

    def limit(self, data: Split) -> Limit:
        return fma_peak(data.X.size * min(data.X.shape))


@dataclass(frozen=True)
class RandomizedDecomposition(Decomposition):
    """The same by `svd_solver="randomized"`."""

    with_reference: bool = field(default=False, kw_only=True)

    @property
    def note(self) -> str:
        return "the randomised solver for all"

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(unsupervised, data, svd_solver="randomized", n_jobs=n_jobs)

    def limit(self, data: Split) -> Limit:
        """That of scikit-learn's recipe: 16 products with a block of 10 more columns."""
        return fma_peak(16 * 2 * data.X.size * (self.components + 10))


@dataclass(frozen=True)
class Truncation(Workload):
    """`TruncatedSVD.fit_transform`."""

    measure: ClassVar[str] = "share of variance explained"

    components: int = 100

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is any module with scikit-learn's `TruncatedSVD`."""
        model = library.TruncatedSVD(self.components, random_state=0, **options)
        return Contender(
            lambda: model.fit_transform(data.X), lambda codes: codes.var(0).sum() / _variance(data)
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(unsupervised, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        X: Any = data.X
        return Contender(
            lambda: pca.randomized_svd(X, self.components, 10, 5, np.random.RandomState(0))[1],
            lambda axes: _kept(data, axes),
        )

    def limit(self, data: Split) -> Limit:
        """That of making twelve blocks orthonormal."""
        return fma_peak(6 * 3 * sum(data.X.shape) * (self.components + 10) ** 2)


@dataclass(frozen=True)
class Searching(Workload):
    """Indexing the rows, and finding exactly the k nearest of them for some test rows."""

    measure: ClassVar[str] = "share of the nearest rows"

    queries: int = 3000
    k: int = 5

    def searching(self, data: Split, search: Callable[[np.ndarray], np.ndarray]) -> Contender:
        def score(found: np.ndarray) -> float:
            squares = cdist(data.X_test[:_CHECKED_QUERIES], data.X, "sqeuclidean")
            bar = np.partition(squares, self.k - 1)[:, [self.k - 1]]
            return float(np.mean(np.take_along_axis(squares, found[: len(bar)], 1) <= bar))

        return Contender(lambda: search(data.X_test[: self.queries]), score)

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is any module with scikit-learn's `NearestNeighbors`."""
        model = library.NearestNeighbors(n_neighbors=self.k, **options)
        return self.searching(data, lambda queries: model.fit(data.X).kneighbors(queries)[1])

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(neighbors, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        return self.searching(data, lambda queries: neighbours.nearest(queries, data.X, self.k))

    def limit(self, data: Split) -> Limit:
        """That of every distance, which bounds can beat."""
        return fma_peak(2 * data.X.size * len(data.X_test[: self.queries]))


def _kept(data: Split, axes: np.ndarray) -> float:
    return float((data.X @ axes.T).var(0, dtype=float).sum() / _variance(data))


def _variance(data: Split) -> float:
    return float(column_moments(data.X).variances.sum())


_PEERS = ("sklearn", "intel", "faiss")
_TWICE, _NO_SLOWER = dict.fromkeys(_PEERS, 2.0), dict.fromkeys(_PEERS, 1.0)

WORKLOADS = [
    Clustering("kmeans", Images(60_000), targets=_TWICE, spread=1e-4),
    SeededClustering(
        "kmeans_default", Images(60_000), targets={"sklearn": 1, "intel": 1}, spread=0.01
    ),
    SeededClustering(
        "kmeans_1000", Images(60_000), 1000, 10, targets={"superkmeans": 1.2}, spread=0.03
    ),
    SeededClustering(
        "kmeans_noise", Noise(20_000, 784), 1000, 10, targets={"sklearn": 2}, spread=0.01
    ),
    SeededClustering("kmeans_text", MessageWeights(), 20, targets={"sklearn": 1.5}, spread=0.01),
    Clustering("kmeans_odd", Components(60_000, 37), 7, targets=_NO_SLOWER, spread=1e-3),
    Clustering("kmeans_many", Components(60_000, 3), 500, targets=_NO_SLOWER, spread=1e-3),
    Decomposition("pca", Images(60_000), targets={"sklearn": 1.1}, spread=1e-4),
    Decomposition("pca_odd", Components(60_000, 37), 7, targets={"sklearn": 1}, spread=1e-3),
    Decomposition("pca_few_rows", Images(300), targets={"sklearn": 1}, spread=1e-3),
    RandomizedDecomposition(
        "pca_wide", Noise(3000, 9000), 40, targets={"sklearn": 1.5}, spread=0.01
    ),
    Truncation("svd_text", MessageWeights(), targets={"sklearn": 1.5}, spread=1e-3),
    Searching("neighbours", Images(60_000), targets={"faiss": 3, "sklearn": 1}, spread=0.01),
    Searching("neighbours_noise", Noise(60_000, 784, 3000), targets={"faiss": 1.5}, spread=0.01),
    Searching(
        "neighbours_odd",
        Components(60_000, 37),
        1001,
        17,
        targets={"faiss": 1, "sklearn": 1},
        spread=0.01,
    ),
]

DEMOS = [ClusteringDemo("k-means, 64 labels", Digits())]
