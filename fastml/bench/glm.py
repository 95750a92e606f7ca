"""The workload of generalised linear models."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastml.bench.inputs import Correlated, Split
from fastml.bench.limits import Limit, bandwidth, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.linear import PoissonRegressor
from fastml.reference.linear import deviance


@dataclass(frozen=True)
class Poisson(Workload):
    measure: ClassVar[str] = "objective"
    alpha: ClassVar[float] = 1e-4

    def fitting(self, model: Any, data: Split) -> Contender:
        return Contender(
            lambda: fit_quietly(model, data.X, data.y),
            lambda fitted: self.objective(data, np.append(fitted.coef_, fitted.intercept_)),
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(PoissonRegressor(alpha=self.alpha, n_jobs=n_jobs), data)

    def reference(self, data: Split) -> Contender:
        return Contender(
            lambda: deviance.fit(data.X, data.y, 1, self.alpha),
            lambda theta: self.objective(data, theta),
        )

    def objective(self, data: Split, theta: np.ndarray) -> float:
        scores, penalty = data.X @ theta[:-1] + theta[-1], self.alpha / 2 * theta[:-1] @ theta[:-1]
        return float(np.mean(np.exp(scores) - data.y * scores) + penalty)

    def limit(self, data: Split) -> Limit:
        return bandwidth(stored_bytes(data.X), passes=self.ours(data, None).run().n_iter_ + 1)


WORKLOADS = [
    Poisson(
        "poisson",
        Correlated(500_000, 60, counts=True),
        targets={"sklearn": 3, "glum": 3},
        spread=1e-5,
    )
]

DEMOS: list[Workload] = []
