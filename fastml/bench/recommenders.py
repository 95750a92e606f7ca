"""Workloads of recommenders. A fit starts from the user's own ids."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from fastml.bench.limits import Limit, fma_peak
from fastml.bench.race import Contender
from fastml.bench.ratings import Rated, Ratings
from fastml.bench.workload import Workload
from fastml.recommend import MatrixFactorization
from fastml.reference.recommend import factorization
from fastml.reference.recommend.top_k import top_k

BIAS_ALPHA = 3.0
CONFIDENCE = 10.0
_CHECKED_USERS = 200


def numbered(data: Rated) -> tuple[sp.csr_array, Callable[[np.ndarray], list]]:
    """The ratings as a matrix, and a function that gives the rows and columns of pairs of ids."""
    (user_ids, users), (item_ids, items) = (np.unique(c, return_inverse=True) for c in data.pairs.T)

    def places(pairs: np.ndarray) -> list:
        return [user_ids.searchsorted(pairs[:, 0]), item_ids.searchsorted(pairs[:, 1])]

    return sp.csr_array((data.ratings, (users.astype("i4"), items.astype("i4")))), places


@dataclass(frozen=True)
class Factoring(Workload):
    """Sweeps of ALS, with the same penalties for everyone."""

    measure: ClassVar[str] = "test RMSE"

    n_factors: int = 32
    alpha: float = 10.0  # cmfrec's default
    sweeps: int = 10

    @property
    def note(self) -> str:
        return f"{self.sweeps} sweeps and the same penalties for all"

    def judged(self, data: Rated, predict: Callable[[np.ndarray], Any]) -> float:
        return data.rmse(predict(data.test_pairs))

    def estimator(self, n_jobs: int | None) -> MatrixFactorization:
        penalties: dict[str, Any] = {"alpha": self.alpha, "bias_alpha": BIAS_ALPHA}
        return MatrixFactorization(
            self.n_factors, max_iter=self.sweeps, random_state=0, n_jobs=n_jobs, **penalties
        )

    def ours(self, data: Rated, n_jobs: int | None) -> Contender:
        return Contender(
            lambda: self.estimator(n_jobs).fit(data.pairs, data.ratings),
            lambda model: self.judged(data, model.predict),
        )

    def reference(self, data: Rated) -> Contender:
        def fit() -> Callable[[np.ndarray], np.ndarray]:
            matrix, places = numbered(data)
            sides = [(m.indptr, m.indices, m.data, None) for m in (matrix, matrix.tocsc())]
            users, rng = matrix.shape[0], np.random.default_rng(0)
            U = rng.standard_normal((users, self.n_factors), "f4") * 0.05
            model: tuple = matrix.data.mean(), np.zeros(users, "f4"), None, U
            for _ in range(self.sweeps):
                model = self._sweep(model, *sides)
            return lambda pairs: factorization.predict(model, *places(pairs))

        return Contender(fit, partial(self.judged, data))

    def _sweep(self, model: tuple, by_user: tuple, by_item: tuple) -> tuple:
        return factorization.sweep(model, by_user, by_item, self.alpha, BIAS_ALPHA)

    def limit(self, data: Rated) -> Limit:
        """On each side, a rating adds to one triangle of a system."""
        return fma_peak(self.sweeps * 2 * len(data.ratings) * (self.n_factors + 2) ** 2)


@dataclass(frozen=True)
class Feedback(Factoring):
    """The same on implicit feedback: each pair counts once, and its rating is ignored."""

    measure: ClassVar[str] = "AUC"

    def judged(self, data: Rated, predict: Callable[[np.ndarray], Any]) -> float:
        """How often a held-out item beats a random one."""
        pairs = data.test_pairs
        others = np.random.default_rng(0).choice(np.unique(pairs[:, 1]), len(pairs))
        return float(np.mean(predict(pairs) > predict(np.column_stack([pairs[:, 0], others]))))

    def ours(self, data: Rated, n_jobs: int | None) -> Contender:
        model = self.estimator(n_jobs).set_params(implicit=True, confidence=CONFIDENCE)
        return Contender(lambda: model.fit(data.pairs).predict, partial(self.judged, data))

    def _sweep(self, model: tuple, by_user: tuple, by_item: tuple) -> tuple:
        def solve(side: tuple, fixed: np.ndarray) -> np.ndarray:
            counts = *side[:2], np.ones_like(side[2])
            return factorization.solve_implicit(counts, fixed, self.alpha, CONFIDENCE)

        V = solve(by_item, model[3])
        return 0, model[1], np.zeros(len(V)), solve(by_user, V), V


@dataclass(frozen=True)
class Descending(Factoring):
    """Twenty epochs of SGD. The reference is still ALS: in NumPy, that is far the faster."""

    @property
    def note(self) -> str:
        return f"{2 * self.sweeps} epochs for all"

    def estimator(self, n_jobs: int | None) -> MatrixFactorization:
        return super().estimator(n_jobs).set_params(solver="sgd", max_iter=2 * self.sweeps)


@dataclass(frozen=True)
class Listing(Workload):
    """The k best unseen items of every user, or of the first `users`, `batch_size` to a call."""

    measure: ClassVar[str] = "share of the best items"

    n_factors: int = 32
    k: int = 10
    users: int | None = None
    batch_size: int | None = None

    def model(self, data: Rated, n_jobs: int | None = None) -> MatrixFactorization:
        """Of implicit feedback, since the peer has no biases."""
        options: dict[str, Any] = {"max_iter": 3, "random_state": 0, "n_jobs": n_jobs}
        return MatrixFactorization(self.n_factors, implicit=True, **options).fit(data.pairs)

    def listing(
        self,
        data: Rated,
        model: Any,
        recommend: Callable[[np.ndarray], tuple],
        own_ids: bool = False,
    ) -> Contender:
        """`recommend` takes and gives numbers of users and items, or their `own_ids`."""
        users = (model.user_ids_ if own_ids else np.arange(len(model.user_ids_)))[: self.users]
        size = self.batch_size or len(users)
        batches = [users[start : start + size] for start in range(0, len(users), size)]

        def score(lists: list) -> float:
            found = np.concatenate(lists)[:_CHECKED_USERS]
            found = model.item_ids_.searchsorted(found) if own_ids else found
            scores = model.user_factors_[: len(found)].astype(float) @ model.item_factors_.T
            scores[numbered(data)[0][: len(found)].tocoo().coords] = -np.inf
            bar = np.sort(scores)[:, [-self.k]]
            return float(np.mean(np.take_along_axis(scores, found, 1) >= bar - 1e-5))

        return Contender(lambda: [recommend(batch)[0] for batch in batches], score)

    def ours(self, data: Rated, n_jobs: int | None) -> Contender:
        model = self.model(data, n_jobs)
        return self.listing(data, model, partial(model.recommend, k=self.k), own_ids=True)

    def reference(self, data: Rated) -> Contender:
        model, seen = self.model(data), numbered(data)[0]
        U, V = model.user_factors_, model.item_factors_
        spans = np.column_stack([seen.indptr[:-1], seen.indptr[1:]])
        return self.listing(
            data, model, lambda at: top_k(U[at], V, self.k, None, (seen.indices, spans[at]))
        )

    def limit(self, data: Rated) -> Limit:
        users, items = numbered(data)[0].shape
        return fma_peak(2 * min(users, self.users or users) * items * self.n_factors)


class FactoringDemo(Factoring):
    measure: ClassVar[str] = "share within one point"

    def judged(self, data: Rated, predict: Callable[[np.ndarray], Any]) -> float:
        return float(np.mean(np.abs(predict(data.test_pairs) - data.test_ratings) < 1))


MANY, FEW = Ratings(1_750_000, 40_000, 8000), Ratings(175_000, 4000, 801)
THIN = Ratings(300_000, 70_001, 9001)
_NO_LOSS: dict[str, Any] = {"targets": {"cmfrec": 1}, "spread": 0.02}
_SAME_LISTS: dict[str, Any] = {"targets": {"implicit": 1}, "spread": 0}

WORKLOADS = [
    Factoring("als", MANY, targets={"cmfrec": 3}, spread=0.02, scaling=0.8),
    Factoring("als_narrow", FEW, 7, **_NO_LOSS),
    Factoring("als_wide", FEW, 101, **_NO_LOSS),
    Factoring("als_thin", THIN, 19, **_NO_LOSS),
    Feedback("als_implicit", MANY, targets={"implicit": 1}),
    *(
        Feedback(f"ials_{n}", MANY, n, sweeps=5, targets={"implicit": 2.5}, with_reference=False)
        for n in (64, 256)
    ),
    Descending("factor_sgd", FEW, targets={"surprise": 1}, spread=0.1),
    Listing("top_k", MANY, targets={"implicit": 4}, spread=0, scaling=0.8),
    Listing("top_k_long", FEW, 101, 100, **_SAME_LISTS),
    *(
        Listing(f"top_k_batch_{size}", MANY, 37, 10, 1000, size, **_SAME_LISTS)
        for size in (1, 7, 500)
    ),
]

DEMOS = [FactoringDemo("matrix factorisation", Ratings(40_000, 600, 300, 0.3), 16, 3)]
