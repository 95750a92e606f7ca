"""Generated ratings for the workloads of recommenders."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastml.bench.inputs import Source

_TASTES = 8
_NOISE = 0.7
_HELD_OUT = 1 / 8  # of all the ratings


class Rated(NamedTuple):
    """Pairs of int64 ids (user, item) with float32 ratings, to train on and to test on."""

    pairs: np.ndarray
    ratings: np.ndarray
    test_pairs: np.ndarray
    test_ratings: np.ndarray

    def rmse(self, predicted: Any) -> float:
        return float(np.sqrt(np.mean((np.asarray(predicted, float) - self.test_ratings) ** 2)))


@dataclass(frozen=True)
class Ratings:
    """`count` training ratings of low rank plus noise, with skewed activity and popularity.

    Ids are scattered over twelve digits, and rows are in no order.
    """

    count: int
    users: int
    items: int
    noise: float = _NOISE

    def __call__(self, source: Source) -> Rated:
        share = source.rows(self.count // 10) / (self.count // 10)
        users, items = (max(round(n * share), min(n, 200)) for n in (self.users, self.items))
        return _generate(round(self.count * share), users, items, self.noise)


@cache
def _generate(count: int, users: int, items: int, noise: float) -> Rated:
    rng, total = np.random.default_rng(0), round(count / (1 - _HELD_OUT))
    activity, popularity = rng.lognormal(0, 0.9, users), (np.arange(items) + 20.0) ** -0.9
    cells = np.empty(0, np.int64)
    while len(cells) < total:
        user = np.repeat(np.arange(users), rng.multinomial(total, activity / activity.sum()))
        item = np.repeat(np.arange(items), rng.multinomial(total, popularity / popularity.sum()))
        cells = np.sort(np.concatenate([cells, user * items + rng.permutation(item)]))
        cells = cells[np.diff(cells, prepend=-1) > 0]
    user, item = np.divmod(rng.permutation(cells)[:total], items)

    ratings = 3.5 + rng.normal(0, noise, total)
    ratings += rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item]
    for taste in range(_TASTES):
        ratings += rng.normal(0, 0.4 * 0.9**taste, users)[user] * rng.normal(size=items)[item]
    names = [rng.choice(10**12, n, replace=False) for n in (users, items)]
    pairs, ratings = np.column_stack([names[0][user], names[1][item]]), ratings.astype(np.float32)
    trained = [np.bincount(at[:count], minlength=at.max() + 1)[at] > 0 for at in (user, item)]
    test = count + np.flatnonzero((trained[0] & trained[1])[count:])  # peers differ on strangers
    return Rated(pairs[:count], ratings[:count], pairs[test], ratings[test])
