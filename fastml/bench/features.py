"""Workloads of the feature transformers."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from fastml import features
from fastml.bench.inputs import Digits, Images, Noise, SparseRows, Split
from fastml.bench.limits import Limit, bandwidth, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload
from fastml.reference.features import polynomial, scaling

_SCORED_ROWS = 500


def _transforming(transform: Callable[[Any], Any], X: Any) -> Contender:
    """Scores some evenly spaced rows of the result by a sum in which every column has its place."""

    def checksum(out: Any) -> float:
        rows = abs(out[:: max(1, out.shape[0] // _SCORED_ROWS)]).astype(np.float64)
        return float(np.log((rows @ np.linspace(1, 2, out.shape[1])).mean()))

    return Contender(lambda: transform(X), checksum)


@dataclass(frozen=True)
class Scaling(Workload):
    """`StandardScaler.fit_transform`, without centring if the rows are sparse."""

    measure: ClassVar[str] = "checksum"

    def transforming(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is `fastml.features`, or any other module with scikit-learn's names."""
        model = library.StandardScaler(with_mean=not sp.issparse(data.X), **options)
        return _transforming(model.fit_transform, data.X)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.transforming(features, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        return _transforming(scaling.standardize, data.X)

    def limit(self, data: Split) -> Limit:
        return bandwidth(stored_bytes(data.X), passes=3)  # two reads and a write


@dataclass(frozen=True)
class Expansion(Workload):
    """`PolynomialFeatures.fit_transform`."""

    measure: ClassVar[str] = "checksum"

    degree: int = 3

    def transforming(self, library: Any, data: Split, **options: Any) -> Contender:
        model = library.PolynomialFeatures(self.degree, **options)
        return _transforming(model.fit_transform, data.X)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.transforming(features, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        return _transforming(lambda X: polynomial.expand(X, self.degree), data.X)

    def limit(self, data: Split) -> Limit:
        rows, columns = data.X.shape
        return bandwidth(rows * comb(columns + self.degree, columns) * data.X.itemsize, passes=1)


_ROUNDING = 1e-4

WORKLOADS = [
    Scaling("scaler", Images(60_000), targets={"sklearn": 3}, spread=_ROUNDING),
    Scaling("scaler_narrow", Noise(2_000_000, 3), targets={"sklearn": 1}, spread=_ROUNDING),
    Scaling("scaler_sparse", SparseRows(180_000), targets={"sklearn": 1}, spread=_ROUNDING),
    Scaling("scaler_tiny", Digits(), targets={"sklearn": 1}, spread=_ROUNDING),
    Expansion("polynomial", Noise(200_000, 12), targets={"sklearn": 2}, spread=_ROUNDING),
    Expansion("polynomial_curve", Noise(500_000, 1), 9, targets={"sklearn": 1}, spread=_ROUNDING),
    Expansion("polynomial_wide", Noise(501, 203), 2, targets={"sklearn": 1}, spread=_ROUNDING),
    Expansion("polynomial_tiny", Noise(7, 5), targets={"sklearn": 1}, spread=_ROUNDING),
]

DEMOS: list[Workload] = []
