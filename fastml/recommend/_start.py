"""Where a factorisation starts, and what the ratings say about the penalty."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from fastml.kernels.grouping import Entries, sizes_of
from fastml.kernels.recommend.factors import Factors
from fastml.runtime import cost, pieces, team

# Below about this share of the penalty that would erase all noise, a fit starts to feed on its own
# falling error, and ends by interpolating the noise.
_SHARE_OF_NOISE = 0.75
# The share of the variance that the factors explain: up to the first figure they may be fitting
# noise, and from the second on they clearly are not. It is judged once, after so many iterations,
# because a lower penalty would raise it.
_DOUBTFUL, _CLEAR, _JUDGED_AT = 0.35, 0.45, 8
# Ratings with no noise at all must leave some penalty for those who have few of them.
_LEAST_NOISE = 0.01  # of the spread
_NO_SPREAD = 1e-9  # stands in for 0, which has no unit to divide by
# A few heavy pairs are fitted whatever the penalty, and must not raise it for all the others. So
# the weights above this quantile count as no more than so many times the typical one.
_BULK, _HEAVIEST = 0.9, 2.5
# The length of a random factor vector, for ratings of spread 1.
_FIRST_LENGTH = 0.3
_VALUES_PER_PIECE = 1 << 16


class Baseline(NamedTuple):
    """Biases alone, after one sweep, and the root mean square of what they leave."""

    mean: float
    user_bias: np.ndarray
    item_bias: np.ndarray
    spread: float


def baseline(by_user: Entries, items: int, bias_alpha: float, n_jobs: int | None) -> Baseline:
    starts, columns, values, weights = by_user
    mean, user_bias = mean_rating(by_user, n_jobs), np.zeros(len(starts) - 1)
    threads = team.threads_for(n_jobs, cost.seconds(lookups=2 * len(values)))

    def sums_by(at: np.ndarray, count: int, residuals: np.ndarray, part: slice) -> np.ndarray:
        """The weighted sums of the residuals, and of the weights."""
        shares = None if weights is None else weights[part]
        weighted = residuals if shares is None else residuals * shares
        return np.array([np.bincount(at, weighted, count), np.bincount(at, shares, count)])

    def item_sums(part: slice) -> np.ndarray:
        return sums_by(columns[part].astype(np.intp), items, values[part] - np.float64(mean), part)

    def settle_users(run: slice) -> np.ndarray:
        """Returns the weighted sum of the squares that are left."""
        part, lengths = (
            slice(starts[run.start], starts[run.stop]),
            np.diff(starts[run.start : run.stop + 1]),
        )
        residuals = values[part] - np.float64(mean) - item_bias.take(columns[part])
        sums, masses = sums_by(
            np.arange(len(lengths)).repeat(lengths), len(lengths), residuals, part
        )
        user_bias[run] = sums / (masses + bias_alpha)
        squares = np.square(residuals - user_bias[run].repeat(lengths))
        return (squares if weights is None else squares * weights[part]).sum(keepdims=True)

    parts = pieces.of_size(len(values), max(_VALUES_PER_PIECE, 4 * items))
    sums, masses = pieces.total(item_sums, parts, threads)
    item_bias = sums / (masses + bias_alpha)
    squares = pieces.total(settle_users, by_user.runs(_VALUES_PER_PIECE), threads)
    spread = float(np.sqrt(squares[0] / masses.sum()))
    if not spread < np.sqrt(np.finfo(values.dtype).max / len(values)):
        raise ValueError(
            f"Ratings as large as {abs(by_user.values).max():g} overflow {by_user.values.dtype} "
            "when they are squared; scale them."
        )
    return Baseline(mean, user_bias, item_bias, spread or _NO_SPREAD)


def mean_rating(ratings: Entries, n_jobs: int | None = 1) -> float:
    values, weights = ratings.values, ratings.weights

    def sums(part: slice) -> np.ndarray:
        if weights is None:
            return np.array([values[part].sum(dtype=float), part.stop - part.start])
        shares = weights[part].astype(float)
        return np.array([(values[part] * shares).sum(), shares.sum()])

    threads = team.threads_for(n_jobs, cost.seconds(values=len(values)))
    total, mass = pieces.total(sums, pieces.of_size(len(values), _VALUES_PER_PIECE), threads)
    return float(total / mass)


class AutomaticAlpha:
    """The penalty erases the components of the residuals whose singular values are below it.

    Noise of spread s, with m entries in a row and n in a column, has singular values up to
    s * (sqrt(m) + sqrt(n)). Here m and n are those of the average rating, and s is what the model
    so far leaves unexplained.

    A few popular items dominate that average, and their penalty is too much for all the others.
    So where the structure is clear, m and n move to the geometric means.
    """

    def __init__(self, by_user: Entries, items: int, spread: float, n_jobs: int | None) -> None:
        weights, squares = by_user.weights, spread**2 * len(by_user.values)
        if weights is not None:
            weights, squares = _capped(weights), spread**2 * weights.sum(dtype=float)
            totals = [np.bincount(by_user.rows(), weights), np.bincount(by_user.columns, weights)]
        else:
            totals = [by_user.lengths() * 1.0, sizes_of(by_user.columns, items, n_jobs)]
        self._total, self._least = totals[0].sum(), _LEAST_NOISE * spread
        self._breadth = sum(np.sqrt(np.square(total).sum() / self._total) for total in totals)
        typical = sum(np.exp(xlogy(total, total).sum() / self._total / 2) for total in totals)
        self._relief, self._spread = typical / self._breadth, spread
        if weights is not None:  # a rating's noise grows with its weight, not the root
            self._breadth *= np.average(weights * 1.0, weights=weights) ** 0.5
        self.first = self.after(0, squares)

    def after(self, iteration: int, squared_error: float) -> float:
        noise = max(np.sqrt(squared_error / self._total), self._least)
        if iteration == _JUDGED_AT:
            explained = 1 - (noise / self._spread) ** 2
            self._breadth *= self._relief ** np.interp(explained, [_DOUBTFUL, _CLEAR], [0, 1])
        return float(_SHARE_OF_NOISE * self._breadth * noise)


def _capped(weights: np.ndarray) -> np.ndarray:
    positive = weights[weights > 0]
    bulk = float(np.quantile(positive, _BULK))
    typical = float(np.minimum(positive, bulk).mean(dtype=float))
    return np.minimum(weights, max(bulk, _HEAVIEST * typical))


def first_model(
    start: Baseline, n_factors: int, dtype: np.dtype, key: int, n_jobs: int | None
) -> Factors:
    width = _FIRST_LENGTH * (12 * start.spread / n_factors) ** 0.5
    biases, users = (
        (start.user_bias.astype(dtype), start.item_bias.astype(dtype)),
        len(start.user_bias),
    )
    values = np.empty((users + len(start.item_bias)) * n_factors, dtype)

    def draw(part: slice) -> None:
        stream = np.random.PCG64(key).advance(part.start // 2)  # a step yields two float32
        values[part] = np.random.Generator(stream).random(part.stop - part.start, "f4")
        values[part] -= 0.5
        values[part] *= width

    threads = team.threads_for(n_jobs, cost.seconds(values=3 * len(values)))
    pieces.each(draw, pieces.of_size(len(values), _VALUES_PER_PIECE), threads)
    factors = values.reshape(-1, n_factors)
    return Factors(
        start.mean, *biases, factors[:users], factors[users:], np.zeros(n_factors, dtype)
    )
