"""Workloads of k-means and principal components."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from fastml import unsupervised
from fastml.bench.inputs import Components, Digits, Images, Noise, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.reference.unsupervised import kmeans, pca

_DEFAULT_ITERATIONS = unsupervised.KMeans().max_iter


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
        return 1 - float(np.mean(distances**2, dtype=float) / data.X.var(0, dtype=float).sum())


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


def _kept(data: Split, axes: np.ndarray) -> float:
    return float((data.X @ axes.T).var(0, dtype=float).sum() / data.X.var(0, dtype=float).sum())


_PEERS = ("sklearn", "intel", "faiss")
_TWICE, _NO_SLOWER = dict.fromkeys(_PEERS, 2.0), dict.fromkeys(_PEERS, 1.0)

WORKLOADS = [
    Clustering("kmeans", Images(60_000), targets=_TWICE, spread=1e-4),
    SeededClustering(
        "kmeans_default", Images(60_000), targets={"sklearn": 1, "intel": 1}, spread=0.01
    ),
    SeededClustering(
        "kmeans_1000", Images(60_000), 1000, 10, targets={"superkmeans": 1}, spread=0.03
    ),
    Clustering("kmeans_odd", Components(60_000, 37), 7, targets=_NO_SLOWER, spread=1e-3),
    Clustering("kmeans_many", Components(60_000, 3), 500, targets=_NO_SLOWER, spread=1e-3),
    Decomposition("pca", Images(60_000), targets={"sklearn": 1.1}, spread=1e-4),
    Decomposition("pca_odd", Components(60_000, 37), 7, targets={"sklearn": 1}, spread=1e-3),
    Decomposition("pca_few_rows", Images(300), targets={"sklearn": 1}, spread=1e-3),
    RandomizedDecomposition("pca_wide", Noise(3000, 9000), 40, targets={"sklearn": 1}, spread=0.01),
]

DEMOS = [ClusteringDemo("k-means, 64 labels", Digits())]
