"""Workloads of the perceptron and of stochastic gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastml import linear
from fastml.bench.inputs import Components, Digits, Images, SparseRows, Split
from fastml.bench.limits import Limit, bandwidth, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, engines, predicting
from fastml.reference.linear import perceptron, sgd


@dataclass(frozen=True)
class Online(Workload):
    """A fixed number of epochs of SGD on `loss`, or of the perceptron where that is None."""

    loss: str | None = None
    epochs: int = 5

    @property
    def note(self) -> str:
        return f"{self.epochs} epochs for all"

    def _stopping(self) -> dict[str, Any]:
        return {"max_iter": self.epochs, "tol": None}

    def fitting(self, library: Any, data: Split, n_jobs: int | None) -> Contender:
        """`library` is `fastml.linear`, or any other module with scikit-learn's names."""
        kind = partial(library.SGDClassifier, self.loss) if self.loss else library.Perceptron
        model = partial(kind, random_state=0, n_jobs=n_jobs, **self._stopping())
        return Contender(
            lambda: model().fit(data.X, data.y),
            lambda fitted: data.accuracy(fitted.predict(data.X_test)),
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(linear, data, n_jobs)

    def reference(self, data: Split) -> Contender:
        fit: Callable = partial(sgd.fit, loss=self.loss) if self.loss else perceptron.fit
        return Contender(
            lambda: fit(data.X, data.y, self.epochs),
            lambda weights: data.accuracy(_labels(weights, data.X_test)),
        )

    def limit(self, data: Split) -> Limit:
        return bandwidth(stored_bytes(data.X), self.epochs)


class DefaultOnline(Online):
    """Each library stops by its default rule."""

    @property
    def note(self) -> str:
        return ""

    def _stopping(self) -> dict[str, Any]:
        return {}

    def limit(self, data: Split) -> Limit:
        return bandwidth(stored_bytes(data.X), passes=self.ours(data, None).run().n_iter_)


@dataclass(frozen=True)
class Prediction(Workload):
    """Labels the training rows one at a time. All contenders get the weights of `fitted`."""

    measure: ClassVar[str] = "agreement"

    def fitted(self, data: Split, n_jobs: int | None = None) -> linear.Perceptron:
        return linear.Perceptron(max_iter=1, tol=None, n_jobs=n_jobs).fit(data.X, data.y)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        model = self.fitted(data, n_jobs)
        return predicting(model.predict, data.X, 1, model.predict(data.X))

    def reference(self, data: Split) -> Contender:
        model = self.fitted(data)
        predict = partial(_labels, (model.coef_, model.intercept_))
        return predicting(predict, data.X, 1, model.predict(data.X))

    def limit(self, data: Split) -> Limit:
        return bandwidth(data.classes * data.X[0].nbytes, passes=len(data.X))


def _labels(weights: tuple[np.ndarray, np.ndarray], X: Any) -> np.ndarray:
    coef, intercept = weights
    scores = X @ coef.T + intercept
    return scores.argmax(1) if len(coef) > 1 else scores[:, 0] > 0


# The last iterate of a method with large steps depends much on the last few rows that it saw.
_NOISY = 0.1
_DEFAULT: dict[str, Any] = {"targets": {"sklearn": 1}, "spread": _NOISY, "with_reference": False}

WORKLOADS = [
    Online("perceptron", Images(60_000), targets={"sklearn": 8}, scaling=0.8, spread=_NOISY),
    DefaultOnline("perceptron_default", Images(60_000), **_DEFAULT),
    Online("sgd", Images(60_000), "log_loss", targets={"sklearn": 8}, scaling=0.8, spread=_NOISY),
    DefaultOnline("sgd_default", Images(60_000), "log_loss", **_DEFAULT),
    Online("sgd_sparse", SparseRows(180_000), "log_loss", targets={"sklearn": 1.5}),
    Online("sgd_odd", Components(20_000, 37), "hinge", targets={"sklearn": 1}, spread=_NOISY),
    Online("perceptron_tiny", Digits(), targets={"sklearn": 1}, spread=_NOISY),
    Prediction("predict_one_linear", Images(1000), targets={"sklearn": 10, **engines()}),
]

DEMOS = [
    Online("perceptron", Digits(), epochs=10),
    Online("linear SVM by SGD", Digits(), "hinge", epochs=10),
    Online("logistic model by SGD", Digits(), "log_loss", epochs=10),
]
