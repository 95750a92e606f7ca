"""Workloads of the generative classifiers and the density estimators."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp

import fastml
from fastml.bench.inputs import Components, Digits, Images, Source, SparseRows, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, fit_quietly
from fastml.reference.summaries import counts
from fastml.reference.unsupervised import gaussians

_RIDGE = 1e-6  # the mixtures' default


def _classifying(model: Any, data: Split) -> Contender:
    return Contender(
        lambda: model.fit(data.X, data.y), lambda fit: data.accuracy(fit.predict(data.X_test))
    )


@dataclass(frozen=True)
class GaussianBayes(Workload):
    """`GaussianNB.fit`."""

    smoothing: float = 1e-9

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is `fastml`, or any other module with scikit-learn's names."""
        return _classifying(library.GaussianNB(var_smoothing=self.smoothing, **options), data)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(fastml, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        return Contender(
            lambda: gaussians.naive_bayes(data.X, data.y, self.smoothing),
            lambda fit: data.accuracy(gaussians.scores(data.X_test, *fit).argmax(0)),
        )

    def limit(self, data: Split) -> Limit:
        return bandwidth(data.X.nbytes, passes=1)


@dataclass(frozen=True)
class CountingBayes(Workload):
    """`MultinomialNB.fit` on sparse rows."""

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        return _classifying(library.MultinomialNB(**options), data)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(fastml, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        def fit() -> np.ndarray:
            sums = counts.class_sums(data.X, None, data.y, data.classes) + 1
            return np.log(sums / sums.sum(1, keepdims=True))

        priors = np.log(np.bincount(data.y))
        return Contender(fit, lambda logs: data.accuracy((data.X_test @ logs.T + priors).argmax(1)))

    def limit(self, data: Split) -> Limit:
        return bandwidth(stored_bytes(data.X), passes=1)


@dataclass(frozen=True)
class Mixing(Workload):
    """`GaussianMixture.fit` with full covariances: so many steps from unit spheres on some rows."""

    measure: ClassVar[str] = "log density"

    components: int = 10
    steps: int = 10

    @property
    def note(self) -> str:
        return f"{self.steps} steps from a given start for all"

    def start(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        spheres = np.tile(np.eye(X.shape[1], dtype=X.dtype), (self.components, 1, 1))
        return np.full(self.components, 1 / self.components, X.dtype), X[: self.components], spheres

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        names = "weights_init", "means_init", "precisions_init"
        options.update(zip(names, self.start(data.X), strict=True))
        model = library.GaussianMixture(self.components, max_iter=self.steps, tol=0, **options)
        return Contender(lambda: fit_quietly(model, data.X), lambda fit: fit.score(data.X_test))

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(fastml, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        def fit() -> Any:
            state: Any = self.start(data.X)
            for _ in range(self.steps):
                weights, means, covariances = state
                state = gaussians.em_step(data.X, weights, means, covariances, _RIDGE)
            return gaussians.mixture(data.X, *state)

        return Contender(fit, lambda fit: logsumexp(gaussians.scores(data.X_test, *fit), 0).mean())

    def limit(self, data: Split) -> Limit:
        """A triangle of products for each row and component, in each half of a step."""
        return fma_peak(2 * self.steps * self.components * data.X.size * (data.X.shape[1] + 1))


class DefaultMixing(Mixing):
    """Each library starts and stops by its default rules."""

    @property
    def note(self) -> str:
        return ""

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        model = library.GaussianMixture(self.components, random_state=0, **options)
        return Contender(lambda: fit_quietly(model, data.X), lambda fit: fit.score(data.X_test))

    def limit(self, data: Split) -> Limit:
        return Mixing.limit(replace(self, steps=self.ours(data, None).run().n_iter_), data)


@dataclass(frozen=True)
class Smoothing(Workload):
    """`KernelDensity.fit`, and `score_samples` on some test rows."""

    measure: ClassVar[str] = "log density"

    queries: int = 200
    width: float = 0.5

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        model, queries = library.KernelDensity(bandwidth=self.width, **options), self._queries(data)
        return Contender(lambda: model.fit(data.X).score_samples(queries), _typical)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(fastml, data, n_jobs=n_jobs)

    def reference(self, data: Split) -> Contender:
        widths, queries = np.full(data.X.shape[1], self.width), self._queries(data)
        return Contender(
            lambda: gaussians.log_kernel_density(data.X, None, widths, queries), _typical
        )

    def limit(self, data: Split) -> Limit:
        return fma_peak(2 * data.X.size * len(self._queries(data)))

    def _queries(self, data: Split) -> np.ndarray:
        return data.X_test[: self.queries]


def _typical(logs: np.ndarray) -> float:
    """The median, because scikit-learn's tree overstates the density far from the data."""
    return float(np.median(logs))


def _sparse_counts(source: Source) -> Split:
    X, y, X_test, y_test = SparseRows(180_000)(source)
    return Split(X.maximum(0), y, X_test.maximum(0), y_test)


_PEER: dict[str, Any] = {"targets": {"sklearn": 1}, "spread": 0.01}

WORKLOADS = [
    GaussianBayes("gaussian_nb", Images(60_000), targets={"sklearn": 4}, spread=0.01),
    GaussianBayes("gaussian_nb_narrow", Components(60_000, 3), **_PEER),
    GaussianBayes("gaussian_nb_tiny", Digits(), **_PEER),
    CountingBayes("multinomial_nb", _sparse_counts, **_PEER),
    Mixing("gaussian_mixture", Components(60_000, 32), targets={"sklearn": 3}, spread=0.01),
    DefaultMixing(
        "gaussian_mixture_default",
        Components(60_000, 32),
        targets={"sklearn": 1},
        spread=3,
        with_reference=False,
    ),
    Mixing("gaussian_mixture_narrow", Components(60_000, 2), 7, **_PEER),
    Mixing("gaussian_mixture_wide", Components(9001, 131), 1, 3, **_PEER),
    Mixing("gaussian_mixture_tiny", Components(500, 5), 3, **_PEER),
    Smoothing("kernel_density", Components(60_000, 32), targets={"sklearn": 3}, spread=0.01),
    Smoothing("kernel_density_curve", Components(20_000, 1), 500, 0.05, **_PEER),
    Smoothing("kernel_density_one", Components(5001, 7), 1, **_PEER),
]

DEMOS: list[Workload] = [GaussianBayes("GaussianNB", Digits(), smoothing=0.1)]
