"""What the solvers may ask of the data. Every answer merges over blocks of rows.

`theta` is (models, columns + 1), with the intercepts last. `LikelihoodRows` answer for a matrix in
memory. Anything that puts the same questions to several of them and merges their answers is a
`Likelihood` too, at one round of messages a question.
"""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from fastml.kernels.linear.logistic import LogLoss, sparse_products, sparse_scores
from fastml.kernels.summaries.gram import centred, column_products
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.runtime import cost, pieces, team

_ROWS_PER_BLOCK = 4096  # whose probabilities are widened at a time
_VALUES_PER_BLOCK = 1 << 17  # likewise of X
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in with no period

# Sparse products are centred after they are summed, which loses this share of the centre's square.
_CANCELLATION = 1e-14


class RowSurvey(NamedTuple):
    """What is known of the rows before any model is."""

    shape: tuple[int, int]
    stored: int  # the number of values
    sparse: bool
    resolution: float  # the machine epsilon of the values
    lightest: float  # the least weight above zero
    class_weights: np.ndarray  # (classes,): each one's total. A regression has one class.
    moments: Moments

    def merge(self, other: "RowSurvey") -> "RowSurvey":
        return RowSurvey(
            (self.shape[0] + other.shape[0], self.shape[1]),
            self.stored + other.stored,
            self.sparse and other.sparse,
            max(self.resolution, other.resolution),
            min(self.lightest, other.lightest),
            self.class_weights + other.class_weights,
            self.moments.merge(other.moments),
        )

    def require_two_classes(self) -> None:
        if np.count_nonzero(self.class_weights) < 2:
            raise ValueError("A classifier needs two classes, but only one class has any weight.")


class Loss(NamedTuple):
    """The weighted sum of the rows' losses, and its gradient."""

    value: float
    gradient: np.ndarray

    def merge(self, other: "Loss") -> "Loss":
        return Loss(self.value + other.value, self.gradient + other.gradient)


class Curvature(NamedTuple):
    """The factors of the Hessian that `reference.linear.logistic.curvature` describes."""

    scores: np.ndarray  # (models, models)
    mass: float  # the total weight of the two below: the trace of `scores`, unless sampled
    means: np.ndarray  # (columns,)
    scatter: np.ndarray  # about the means: (columns, columns), or only the diagonal

    def merge(self, other: "Curvature") -> "Curvature":
        mine, theirs = self.mass, other.mass
        share, gap = theirs / (mine + theirs or 1), other.means - self.means
        between = mine * share * (np.outer(gap, gap) if self.scatter.ndim == 2 else gap**2)
        return Curvature(
            self.scores + other.scores,
            mine + theirs,
            self.means + share * gap,
            self.scatter + other.scatter + between,
        )


class Likelihood(Protocol):
    summary: RowSurvey

    def loss(self, theta: np.ndarray) -> Loss: ...

    def curvature(self, theta: np.ndarray, full: bool, grain: float = 0) -> Curvature: ...

    def hessian(self, theta: np.ndarray, centre: np.ndarray) -> np.ndarray: ...


class LikelihoodRows(ABC):
    """A checked X, with float64 `weights` or None.

    `first_row` is the block's place among all rows, so that a sample ignores how they were divided.
    """

    def __init__(
        self, X: Any, weights: Any, class_weights: np.ndarray, n_jobs: int | None, first_row: int
    ) -> None:
        self.X, self._weights, self.n_jobs, self._first_row = X, weights, n_jobs, first_row
        self.summary = RowSurvey(
            X.shape,
            X.size,
            sp.issparse(X),
            float(np.finfo(X.dtype).eps),
            1.0 if weights is None else weights.min(where=weights > 0, initial=np.inf),
            class_weights,
            column_moments(X, weights, n_jobs=n_jobs),
        )

    @abstractmethod
    def loss(self, theta: np.ndarray) -> Loss: ...

    @abstractmethod
    def by_row(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """New arrays of the `slopes`, `weights` and `chances` of the kernels' `RowTerms`."""

    @abstractmethod
    def _score_curvature(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum over rows of their Hessians in the scores, and the trace of each."""

    def curvature(self, theta: np.ndarray, full: bool, grain: float = 0) -> Curvature:
        """With a `grain`, a dense row whose trace is less is sampled in proportion to its trace."""
        X, centre = self.X, self.summary.moments.means
        scores, traces = self._score_curvature(theta)
        mass = traces.sum()
        if not full:
            moments = column_moments(X, traces, n_jobs=self.n_jobs)
            return Curvature(scores, mass, moments.means, mass * moments.variances)
        if not sp.issparse(X):
            return Curvature(scores, *self._dense_scatter(centre.astype(X.dtype), traces, grain))
        sums, products = sparse_products(X, traces)
        products.flat[:: len(sums) + 1] *= 1 + _CANCELLATION
        means = sums / (mass or 1)
        products -= np.outer(sums, means)
        return Curvature(scores, mass, means, products)

    def hessian(self, theta: np.ndarray, centre: np.ndarray) -> np.ndarray:
        raise NotImplementedError("For one model, `curvature` is the Hessian.")

    def _dense_scatter(
        self, origin: np.ndarray, traces: np.ndarray, grain: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if grain:
            lots = (self._first_row + np.arange(len(traces))) * _GOLDEN_RATIO
            lots -= np.floor(lots)
            traces = np.maximum(traces, grain) * (traces > grain * lots)
        X, mass, unit = self.X, traces.sum(), traces.max() or 1.0
        products = column_products(X, origin, traces / unit, X.dtype, self.n_jobs)
        shift = products[0, 1:] / (mass / unit or 1)
        return mass, origin + shift, centred(products[1:], shift, unit, self.n_jobs)


class LabelledRows(LikelihoodRows):
    """For the log loss, with int64 `labels` in range(classes)."""

    def __init__(
        self,
        X: Any,
        labels: np.ndarray,
        weights: np.ndarray | None,
        classes: int,
        n_jobs: int | None = None,
        first_row: int = 0,
    ) -> None:
        totals = np.bincount(labels, weights, classes).astype(float)
        super().__init__(X, weights, totals, n_jobs, first_row)
        self._labels = labels
        models = 1 if classes == 2 else classes
        # Weights of any size would not all fit float32, so the kernel sees them in this unit.
        self._unit = 1.0 if weights is None else weights.max() or 1.0
        relative = None if weights is None else weights / self._unit
        self._loss = LogLoss(X, labels, relative, models, self.summary.moments.means, n_jobs)

        self._chances = np.empty((len(labels), models), X.dtype)
        self._chances_at = np.empty(0)  # the theta that gave them

    def loss(self, theta: np.ndarray) -> Loss:
        self._chances_at = np.empty(0)
        value, gradient = self._loss(theta, self._chances)
        self._chances_at = theta.copy()
        gradient *= self._unit
        return Loss(value * self._unit, gradient)

    def hessian(self, theta: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """For three or more classes: (classes, columns + 1) twice over, of the rows less `centre`.

        diag(p) - pp' is the sum over pairs of classes of p[a] p[b] (e[a] - e[b]) (e[a] - e[b])', so
        each pair adds one Gram matrix, and nothing cancels. Blocks of rows merge by adding.
        """
        chances, weights = self._chances_and_weights(theta)
        hessian = np.zeros(theta.shape * 2)
        for a, b in combinations(range(len(theta)), 2):
            shares = weights * chances[:, a] * chances[:, b]
            pair = column_products(self.X, centre, shares, np.dtype(float), self.n_jobs)
            hessian[a, :, b] = hessian[b, :, a] = -pair
            hessian[a, :, a] += pair
            hessian[b, :, b] += pair
        return np.roll(hessian, -1, (1, 3))  # the intercepts go last

    def by_row(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chances, weights = self._chances_and_weights(theta)
        p = np.array(chances.T, float, order="C")
        if len(p) == 1:  # that is of the less likely class
            signs = 2 * self._labels - 1
            errors = np.where(signs * scores_of(self.X, theta[0], self.n_jobs) > 0, p, 1 - p)
            return -weights * signs * errors, weights * p * (1 - p), p[:0]
        p /= p.sum(0)
        return weights * (p - (self._labels == np.arange(len(p))[:, None])), weights * p, p

    def _chances_and_weights(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not np.array_equal(theta, self._chances_at):
            self.loss(theta)
        weights = np.ones(len(self._chances)) if self._weights is None else self._weights
        return self._chances, weights

    def _score_curvature(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's Hessian is weight * (diag(p) - pp')."""
        chances, weights = self._chances_and_weights(theta)
        rows, models = chances.shape
        if models == 1:
            traces = weights * chances[:, 0] * (1 - chances[:, 0])
            return traces.sum().reshape(1, 1), traces
        traces = np.empty(rows)

        def pairs_of(block: slice) -> np.ndarray:
            p = chances[block].astype(float)
            weighted = weights[block, None] * p
            traces[block] = np.einsum("ik,ik->i", weighted, p.sum(1, keepdims=True) - p)
            return weighted.T @ p

        seconds = cost.seconds(values=8 * chances.size, products=chances.size * models, itemsize=8)
        threads = team.threads_for(self.n_jobs, seconds)
        pairs = pieces.total(pairs_of, pieces.of_size(rows, _ROWS_PER_BLOCK), threads)
        np.fill_diagonal(pairs, 0)  # p - p² has no digits left near 1; p times the others has
        return np.diag(pairs.sum(1)) - pairs, traces


def scores_of(X: Any, theta: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Of one model, in float64 whatever X is."""
    if sp.issparse(X):
        return sparse_scores(X, theta, n_jobs)
    blocks = pieces.of_size(len(X), max(1, _VALUES_PER_BLOCK // X.shape[1]))
    threads = team.threads_for(n_jobs, cost.seconds(values=X.size))
    return (
        np.concatenate(pieces.each(lambda rows: X[rows] @ theta[:-1], blocks, threads)) + theta[-1]
    )
