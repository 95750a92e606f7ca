"""Workloads of the L1 penalty. Each is scored by its objective."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml import linear
from fastml.bench.inputs import Correlated, Images, SparseRows, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.reference.linear import coordinates

PENALTIES = 100


def by_column(X: Any) -> Any:
    """As the peers want it."""
    return np.asfortranarray(X) if isinstance(X, np.ndarray) else X.tocsc()


@dataclass(frozen=True)
class Lasso(Workload):
    """Whether a row is of the first class, at `alpha` or with `folds` at the best of a path."""

    measure: ClassVar[str] = "objective"
    alpha: ClassVar[float] = 1e-3

    folds: int | None = None

    def fitting(self, model: Any, X: Any, data: Split) -> Contender:
        y = (data.y == 0).astype(X.dtype)

        def score(fitted: Any) -> float:
            alpha = fitted.alpha_ if self.folds else self.alpha
            return self.objective(data, fitted.coef_, fitted.intercept_, alpha)

        return Contender(lambda: fit_quietly(model, X, y), score)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        model = linear.LassoCV(cv=self.folds) if self.folds else linear.Lasso(self.alpha)
        return self.fitting(model.set_params(n_jobs=n_jobs), data.X, data)

    def reference(self, data: Split) -> Contender:
        return Contender(
            lambda: coordinates.fit(data.X, 1.0 * (data.y == 0), self.alpha),
            lambda model: self.objective(data, model[0], model[1], self.alpha),
        )

    def objective(self, data: Split, coef: np.ndarray, intercept: float, alpha: float) -> float:
        errors = data.X @ coef.astype(data.X.dtype) + intercept - (data.y == 0)
        return float(np.mean(errors**2, dtype=float) / 2 + alpha * np.abs(coef).sum())

    def limit(self, data: Split) -> Limit:
        return fma_peak(data.X.size * min(data.X.shape))


@dataclass(frozen=True)
class LassoPath(Workload):
    """From the penalty that makes all weights zero down to a hundredth of it; no intercept."""

    measure: ClassVar[str] = "mean objective"

    def alphas(self, data: Split) -> np.ndarray:
        return np.abs(data.y @ data.X).max() / len(data.y) * np.geomspace(1, 0.01, PENALTIES)

    def following(self, path: Callable[[np.ndarray], Any], data: Split) -> Contender:
        """`path` takes the penalties, and gives the weights as (features, penalties)."""
        alphas = self.alphas(data)

        def run() -> np.ndarray:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return path(alphas)

        def score(coefs: np.ndarray) -> float:
            errors = data.X @ coefs - data.y[:, None]
            return float(np.mean(errors**2) / 2 + np.mean(alphas * np.abs(coefs).sum(0)))

        return Contender(run, score)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        X, y = data.X, data.y
        return self.following(lambda a: linear.lasso_path(X, y, alphas=a, n_jobs=n_jobs)[1], data)

    def reference(self, data: Split) -> Contender:
        raise NotImplementedError("The twin's Gram matrix would take gigabytes.")

    def limit(self, data: Split) -> Limit:
        return bandwidth(stored_bytes(data.X), passes=PENALTIES)


@dataclass(frozen=True)
class L1Logistic(Workload):
    """Two classes at C=1."""

    measure: ClassVar[str] = "objective"

    def fitting(self, model: Any, X: Any, data: Split) -> Contender:
        def score(fitted: Any) -> float:
            coef = np.ravel(fitted.coef_).astype(float)
            margins = (2 * data.y - 1) * (data.X @ coef + fitted.intercept_)
            return float(np.logaddexp(0, -margins).sum() + np.abs(coef).sum()) / len(data.y)

        return Contender(lambda: fit_quietly(model, X, data.y), score)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(linear.LogisticRegression(l1_ratio=1, n_jobs=n_jobs), data.X, data)

    def reference(self, data: Split) -> Contender:
        raise NotImplementedError("The twin's Gram matrix would take gigabytes.")

    def limit(self, data: Split) -> Limit:
        passes = int(self.ours(data, None).run().n_iter_[0]) + 1
        return bandwidth(stored_bytes(data.X), passes=passes)


_NO_TWIN: dict[str, Any] = {"with_reference": False, "spread": 1e-3}

WORKLOADS = [
    Lasso(
        "lasso",
        Images(60_000),
        targets=dict.fromkeys(("sklearn", "skglm", "celer", "glum"), 1.5),
        spread=1e-4,
    ),
    Lasso(
        "lasso_cv",
        Images(20_000),
        folds=5,
        targets=dict.fromkeys(("sklearn", "glum"), 5),  # celer's fails on scikit-learn 1.9
        **_NO_TWIN,
    ),
    LassoPath(
        "lasso_path",
        Correlated(1000, 20_000),
        targets=dict.fromkeys(("sklearn", "skglm", "celer", "adelie"), 1.2),
        **_NO_TWIN,
    ),
    L1Logistic("l1_logistic", SparseRows(180_000), targets={"sklearn": 3, "skglm": 3}, **_NO_TWIN),
]

DEMOS: list[Workload] = []
