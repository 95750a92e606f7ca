"""The ratings that a factor model predicts for pairs of users and items."""

from typing import NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, pieces, team

_PAIRS_PER_PIECE = 1 << 16


class Factors(NamedTuple):
    """rating = mean + user_bias[user] + item_bias[item] + user_factors[user] @ item_factors[item]

    The arrays are C-contiguous and of one float type. The number -1 stands for a stranger, whose
    bias is zero. So are a strange item's factors; a strange user's are `stranger`.
    """

    mean: float
    user_bias: np.ndarray
    item_bias: np.ndarray
    user_factors: np.ndarray
    item_factors: np.ndarray
    stranger: np.ndarray


def predict(model: Factors, users: np.ndarray, items: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The ratings of pairs of int32 numbers."""
    ratings = np.empty(len(users), model.item_factors.dtype)
    kernel = compiled.load("factors", ratings.dtype).predict
    pieces.each(
        lambda part: kernel(model, users[part], items[part], ratings[part]),
        pieces.of_size(len(users), _PAIRS_PER_PIECE),
        team.threads_for(n_jobs, cost.seconds(lookups=len(users))),
    )
    return ratings


def squared_error(
    model: Factors,
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    weights: np.ndarray | None,
    n_jobs: int | None,
) -> float:
    """The weighted sum of squares of the pairs' errors."""
    kernel = compiled.load("factors", ratings.dtype).predict

    def total(part: slice) -> float:
        errors = np.empty_like(ratings[part])
        kernel(model, users[part], items[part], errors)
        with np.errstate(over="ignore", invalid="ignore"):
            errors -= ratings[part]
            errors *= errors
            return float((errors if weights is None else errors * weights[part]).sum())

    threads = team.threads_for(n_jobs, cost.seconds(lookups=len(users)))
    return sum(pieces.each(total, pieces.of_size(len(users), _PAIRS_PER_PIECE), threads))
