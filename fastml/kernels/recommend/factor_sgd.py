"""Stochastic gradient steps of a factor model; `reference.recommend.factorization` is the twin."""

from typing import NamedTuple

import numpy as np

from fastml.kernels.jit import kernel, summing
from fastml.kernels.simd import prefetch
from fastml.runtime.memory import CACHE_LINE

_RATINGS_AHEAD = 8


class Side(NamedTuple):
    """The users' half of the model, or the items'."""

    factors: np.ndarray  # (count, n_factors)
    # (count, 4): the bias, the step size, and what a step leaves of the factors and of the bias.
    scalars: np.ndarray


@kernel
def descend(
    users: Side,
    items: Side,
    user_at: np.ndarray,
    item_at: np.ndarray,
    ratings: np.ndarray,
    weights: np.ndarray,
) -> None:
    """One step for each rating, in order. The numbers are unsigned; `weights` may be empty."""
    width, last = users.factors.shape[1], len(ratings) - 1
    per_line = CACHE_LINE // users.factors.itemsize
    for at in range(len(ratings)):
        ahead = min(at + _RATINGS_AHEAD, last)
        for column in range(0, width, per_line):
            prefetch(users.factors, np.int64(user_at[ahead]) * width + column)
            prefetch(items.factors, np.int64(item_at[ahead]) * width + column)
        prefetch(users.scalars, np.int64(user_at[ahead]) * 4)
        user, item = user_at[at], item_at[at]
        weight = weights[at] if len(weights) else ratings.dtype.type(1)
        _step(
            users.factors[user],
            items.factors[item],
            users.scalars[user],
            items.scalars[item],
            ratings[at],
            weight,
        )


@summing
def _step(
    u: np.ndarray, v: np.ndarray, user: np.ndarray, item: np.ndarray, rating: float, weight: float
) -> None:
    one, product, slope = u.dtype.type(1), u.dtype.type(0), user[1] + item[1]
    user_step, item_step, user_keeps, item_keeps = user[1], item[1], user[2], item[2]
    for j in range(len(u)):
        product += u[j] * v[j]
        slope += user_step * v[j] * v[j] + item_step * u[j] * u[j]
    error = weight * (rating - user[0] - item[0] - product) / (one + weight * slope)
    user_move, item_move = user_step * error, item_step * error
    for j in range(len(u)):
        u[j], v[j] = (u[j] + user_move * v[j]) * user_keeps, (v[j] + item_move * u[j]) * item_keeps
    user[0] = (user[0] + user_move) * user[3]
    item[0] = (item[0] + item_move) * item[3]
