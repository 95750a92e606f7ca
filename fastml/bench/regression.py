"""Workloads of least squares. The target is each row's class number."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgWarning
from sklearn.metrics import r2_score

from fastml import linear
from fastml.bench.inputs import Components, Images, SparseRows, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload
from fastml.reference.linear import least_squares

PATH = np.logspace(-2, 4, 10)


@dataclass(frozen=True)
class Squares(Workload):
    """Ridge at `alpha`, plain least squares at 0, or with `folds` the best of a path."""

    measure: ClassVar[str] = "test R^2"

    alpha: float = 1
    folds: int | None = None

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is `fastml.linear`, or any other module with scikit-learn's names."""
        if self.folds:
            model = library.RidgeCV(PATH, cv=self.folds, **options)
        elif self.alpha:
            model = library.Ridge(self.alpha, **options)
        else:
            model = library.LinearRegression(**options)
        y = data.y.astype(data.X.dtype)

        def fit() -> Any:
            with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
                return model.fit(data.X, y)

        return Contender(fit, lambda fitted: _score(data, (fitted.coef_, fitted.intercept_)))

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(linear, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        X, y = data.X, data.y.astype(data.X.dtype)

        def fit() -> tuple[np.ndarray, float]:
            alpha = (
                least_squares.choose_penalty(X, y, PATH, self.folds) if self.folds else self.alpha
            )
            return least_squares.fit(X, y, alpha)

        return Contender(fit, lambda model: _score(data, model))

    def limit(self, data: Split) -> Limit:
        X = data.X
        if sp.issparse(X):
            steps = self.ours(data, None).run().n_iter_[0]
            return bandwidth(stored_bytes(X), passes=steps + 1)
        return fma_peak(X.size * min(X.shape))


def _score(data: Split, model: tuple[np.ndarray, Any]) -> float:
    return r2_score(data.y_test, data.X_test @ model[0] + model[1])


_NO_SLOWER = {"sklearn": 1.0, "intel": 1.0}

WORKLOADS = [
    Squares("ridge", Images(60_000), targets={"sklearn": 1.2, "intel": 1.2}, spread=1e-3),
    Squares("ols", Images(60_000), 0, targets={"sklearn": 3, "intel": 1}, spread=1e-3),
    Squares("ridge_sparse", SparseRows(180_000), targets={"sklearn": 1.5}, spread=1e-3),
    Squares("ridge_cv", Images(20_000), folds=5, targets={"sklearn": 10}, spread=1e-3),
    Squares("ridge_odd", Components(60_000, 37), targets=_NO_SLOWER, spread=1e-3),
    Squares("ridge_wide", Images(300), targets={"sklearn": 1}, spread=1e-3),
]

DEMOS: list[Workload] = []
