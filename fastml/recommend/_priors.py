"""Features of users or items, as what their factors and biases are expected to be.

The penalty pulls each one towards a linear function of its features, rather than towards zero. So
one without ratings is that function, and one with many is where its ratings put it. The function is
a ridge regression of the factors and biases on the features, which is fitted again in each sweep.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml._fitting.ids import Ids
from fastml._fitting.inputs import Matrix
from fastml.kernels.recommend.factors import Factors
from fastml.kernels.summaries.moments import column_moments
from fastml.linear import Ridge
from fastml.recommend._ratings import History, places, spread
from fastml.recommend._regressions import Half, halves, joined
from fastml.recommend._tables import Described, require_described
from fastml.runtime import blas
from fastml.unsupervised import PCA

# The regression's penalty, in mean squared lengths of the centred rows. However many features there
# are, they then add at most its inverse to the freedom that the factors have without them.
_STIFFNESS = 10.0
# Factors are pulled towards this share of the function, and for the rest towards zero. Otherwise
# what the features can express would go unpenalised, and a long fit would bend that to the noise.
_TRUST = 0.9
# The ratings to come go mostly to popular ones, whose factors are also the best known. So in the
# regression that scores newcomers, each one weighs this power of its number of ratings.
_POPULARITY = 0.75


class Prior(NamedTuple):
    """What is expected of one side: the `traits` that `_tastes` reads, the factors and the bias."""

    names: list[str]  # of the features
    ids: np.ndarray  # sorted: all that have been described
    coefficients: np.ndarray  # (features + 1, traits + factors + 1); the last row is the intercept
    means: np.ndarray  # (ids, traits + factors + 1)
    traits: int

    def of(self, ids: np.ndarray) -> Half:
        return _split(self.means[places(ids, self.ids), self.traits :])

    def extended(self, table: Described) -> "Prior":
        table.require_new(self.ids, len(self.coefficients) - 1)
        ids = table.ids.joined(self.ids)
        means = spread(self.means, self.ids, ids)
        means[table.ids.among(ids)] = _expected(table.features, self.coefficients, means.dtype)
        return self._replace(ids=ids, means=means)


Priors = Sequence[Prior | None]  # of the users, and of the items


class Expectation:
    """Learns a `Prior` from those that are `rated`. Its `centre` is what it expects of them."""

    def __init__(
        self,
        table: Described,
        rated: Ids,
        weights: np.ndarray | None,
        own: Half,
        n_jobs: int | None,
    ) -> None:
        self._names, (self._ids, self._all) = table.names, table.sorted()
        require_described(rated, self._ids)
        self._rated = places(np.sort(rated.distinct), self._ids)
        self._counts = np.bincount(rated.sorted().places, weights)
        features = self._all[self._rated]
        self._scales = _scales(features, n_jobs)
        self._features = features @ sp.diags_array(self._scales)
        variance = column_moments(self._features, n_jobs=n_jobs).variances.sum()
        self._alpha, self._length = _STIFFNESS * float(variance or 1), float(variance or 1) ** 0.5
        self._ridge = Ridge(self._alpha, n_jobs=n_jobs)
        self._trust = np.append(np.full(own.factors.shape[1], _TRUST), 1)
        self.centre = Half(np.zeros_like(own.factors), np.zeros_like(own.bias))

    def learn(self, own: Half) -> None:
        targets = np.column_stack(own).astype(np.float64)
        if np.isfinite(targets).all():  # or the fit is about to report that it has diverged
            self._ridge.fit(self._features, targets)
            expected = self._trust * self._ridge.predict(self._features)
            self.centre = _split(expected.astype(own.bias.dtype))

    def penalised(self, own: Half) -> Half:
        """All that the penalties apply to: the deviations, the centre and the coefficients."""
        parts = [
            np.column_stack(own.minus(self.centre)),
            np.column_stack(self.centre) * (1 / self._trust - 1) ** 0.5,
            self._ridge.coef_.T * (self._trust * self._alpha) ** 0.5,
        ]
        return _split(np.concatenate(parts, dtype=own.bias.dtype))

    def prior(self, own: Half, traits: bool) -> Prior:
        """Traits are the features' leading principal components, no more than there are factors."""
        weights = self._counts**_POPULARITY
        ridge = self._ridge.fit(self._features, np.column_stack(own), weights / weights.mean())
        slopes, intercepts = ridge.coef_, ridge.intercept_
        if count := traits * min(own.factors.shape[1], *self._features.shape):
            pca = PCA(count, n_jobs=ridge.n_jobs).fit(self._features)
            axes = pca.components_ / self._length
            slopes = np.vstack([axes, slopes])
            intercepts = np.append(-np.einsum("ij,j", axes, pca.mean_), intercepts)
        coefficients = np.vstack([(slopes * self._scales).T, intercepts])
        means = _expected(self._all, coefficients, own.bias.dtype)
        counted = self._counts > 0
        means[self._rated[counted], count:] = np.column_stack(self.centre)[counted]
        return Prior(self._names, self._ids, coefficients, means, count)


def with_described(history: History, model: Factors, priors: Priors) -> tuple[History, Factors]:
    """Add those who have features but no ratings yet, as they are expected to be."""
    ids, sides = [history.user_ids, history.item_ids], list(halves(model))
    if not any(priors):
        return history, model
    for side, prior in enumerate(priors):
        if prior:
            own, at = prior.of(prior.ids), places(ids[side], prior.ids)
            ratings = history.by_user
            owners = ratings.columns if side else ratings.rows()
            rated = np.bincount(owners, ratings.weights, len(at)) > 0
            own.factors[at[rated]], own.bias[at[rated]] = (part[rated] for part in sides[side])
            ids[side], sides[side] = prior.ids, own
    return history.renumbered(*ids), joined(model, *sides)


def _scales(features: Matrix, n_jobs: int | None) -> np.ndarray:
    """Mean |deviation| over twice the variance. A flag then steps by 1, however rare it is.

    The deviation alone would make much of rare flags, and the span little of bell-shaped columns.
    """
    spans = features.max(0) - features.min(0)
    spans = spans.toarray().ravel() if sp.issparse(spans) else spans
    rough = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
    features = features @ sp.diags_array(rough)  # whose squares neither overflow nor vanish
    rows, (_, means, variances) = features.shape[0], column_moments(features, n_jobs=n_jobs)
    if sp.issparse(features):
        centres = means[features.indices]
        excess = abs(features.data - centres) - abs(centres)  # over the deviation of a zero
        deviations = abs(means) + np.bincount(features.indices, excess, len(means)) / rows
    else:
        deviations = abs(features - means).mean(axis=0)
    return rough * deviations / np.where(variances > 0, 2 * variances, 1)


def _expected(features: Matrix, coefficients: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with blas.single_threaded(), np.errstate(over="ignore", invalid="ignore"):  # the model tells
        return (features @ coefficients[:-1] + coefficients[-1]).astype(dtype)


def _split(both: np.ndarray) -> Half:
    return Half(both[:, :-1].copy(), both[:, -1].copy())
