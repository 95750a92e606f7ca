"""Workloads of logistic regression."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastml.bench.inputs import Components, Digits, Images, SparseRows, Split, WordWeights
from fastml.bench.limits import Limit, bandwidth, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.linear import LogisticRegression
from fastml.reference.linear import logistic

# Objectives that differ by less than this are as good as each other.
_TIE = 1e-5
_DEFAULT_ITERATIONS = LogisticRegression().max_iter


@dataclass(frozen=True)
class Logistic(Workload):
    """Reach the objective that the peers have with their default settings.

    Where they stop short at their 100 iterations, `iterations` is what fastml takes to pass them.
    Such a workload has a `_default` one beside it, in which fastml goes on as it would for a user.
    """

    measure: ClassVar[str] = "objective"

    iterations: int = _DEFAULT_ITERATIONS

    @property
    def note(self) -> str:
        early = self.iterations < _DEFAULT_ITERATIONS
        return f"fastml alone stopped early, at {self.iterations} iterations" if early else ""

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        model = LogisticRegression(max_iter=self.iterations, n_jobs=n_jobs)
        return Contender(partial(_fit, model, data), partial(self.score, data))

    def reference(self, data: Split) -> Contender:
        return Contender(partial(logistic.fit, data.X, data.y), partial(self.score, data))

    def peer(self, model: Any, data: Split) -> Contender:
        """Any estimator with scikit-learn's names. The race is off if it gets lower than fastml."""

        def score(theta: np.ndarray) -> float:
            theirs, ours = self.score(data, theta), self.score(data, self.ours(data, None).run())
            if theirs < ours - _TIE:
                raise ValueError(f"On {self.name} a peer reached {theirs}, and fastml only {ours}.")
            return theirs

        return Contender(partial(_fit, model, data), score)

    def score(self, data: Split, theta: np.ndarray) -> float:
        """The objective for each row."""
        loss = logistic.loss(data.X, data.y, np.ones(len(data.y)), theta.astype(float))[0]
        return float(loss + np.sum(theta[:, :-1] ** 2, dtype=float) / 2) / len(data.y)

    def limit(self, data: Split) -> Limit:
        model = fit_quietly(LogisticRegression(max_iter=self.iterations), data.X, data.y)
        return bandwidth(stored_bytes(data.X), passes=int(model.n_iter_[0]) + 1)


class LogisticDemo(Logistic):
    measure: ClassVar[str] = "accuracy"

    def score(self, data: Split, theta: np.ndarray) -> float:
        return data.accuracy(logistic.log_probabilities(data.X_test, theta).argmax(1))


def _fit(model: Any, data: Split) -> np.ndarray:
    fit_quietly(model, data.X, data.y)
    return np.c_[model.coef_, model.intercept_]


_NO_SLOWER = {"sklearn": 1.0, "intel": 1.0}

# The default call goes well below the peers, hence its wide spread. `peer` forbids the opposite.
WORKLOADS = [
    Logistic("logistic", Images(60_000), 17, targets={"sklearn": 5, "intel": 5}),
    Logistic(
        "logistic_default",
        Images(60_000),
        targets={"sklearn": 1, "intel": 4},
        spread=0.1,
        with_reference=False,
    ),
    Logistic("logistic_sparse", SparseRows(180_000), targets={"sklearn": 1.5}),
    Logistic("logistic_text", WordWeights(), targets={"sklearn": 1.5}),
    Logistic("logistic_odd", Components(20_000, 37), 85, targets=_NO_SLOWER),
    Logistic("logistic_odd_default", Components(20_000, 37), targets=_NO_SLOWER),
    Logistic("logistic_tiny", Digits(), targets={"sklearn": 1}),
]

DEMOS = [LogisticDemo("logistic regression", Digits())]
