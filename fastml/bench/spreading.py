"""Workloads of label spreading. One row in `_ONE_IN` keeps its label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import semisupervised
from fastml.bench.inputs import Components, Split
from fastml.bench.limits import Limit, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.reference.unsupervised import neighbours, propagation

_ONE_IN = 20


@dataclass(frozen=True)
class Spreading(Workload):
    """A fit on the graph of `k` nearest neighbours, scored on the labels that it infers."""

    k: int = 7

    def fitting(self, library: Any, data: Split, n_jobs: int | None) -> Contender:
        """`library` is `fastml.semisupervised`, or another module with scikit-learn's names."""
        model, y = library.LabelSpreading("knn", n_neighbors=self.k, n_jobs=n_jobs), _few(data.y)
        return Contender(
            lambda: fit_quietly(model, data.X, y).transduction_,
            lambda labels: float(np.mean(labels == data.y)),
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(semisupervised, data, n_jobs)

    def reference(self, data: Split) -> Contender:
        y, model = _few(data.y), semisupervised.LabelSpreading()

        def fit() -> np.ndarray:
            seeds = (y[:, None] == np.arange(data.classes)).astype(np.float64)
            graph = neighbours.nearest(data.X, data.X, self.k)
            return propagation.spread(graph, seeds, model.alpha, model.max_iter, model.tol)

        return Contender(fit, lambda scores: float(np.mean(scores.argmax(axis=1) == data.y)))

    def limit(self, data: Split) -> Limit:
        return fma_peak(2 * len(data.X) * data.X.size)


def _few(y: np.ndarray) -> np.ndarray:
    return np.where(np.arange(len(y)) % _ONE_IN, -1, y)


WORKLOADS = [
    Spreading("label_spreading", Components(20_000, 32), targets={"sklearn": 3}, spread=2e-3),
    Spreading("label_spreading_odd", Components(5003, 13), 31, targets={"sklearn": 1}, spread=2e-3),
]

DEMOS: list[Workload] = []
