"""The ratings that a factor model predicts for pairs of users and items."""

from typing import NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, pieces, team

_PAIRS_PER_PIECE = 1 << 13
_SQUARES_PER_PIECE = 1 << 17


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
    work = compiled.load("factors", ratings.dtype).Pairs(
        model, users, items, _PAIRS_PER_PIECE, ratings
    )
    pieces.loop(work, -(-len(users) // _PAIRS_PER_PIECE), _threads(model, len(users), n_jobs))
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
    parts = np.empty(-(-len(users) // _PAIRS_PER_PIECE))
    work = compiled.load("factors", ratings.dtype).Pairs(
        model, users, items, _PAIRS_PER_PIECE, parts, ratings, weights
    )
    return _total(work, parts, _threads(model, len(users), n_jobs))


def sum_of_squares(values: np.ndarray, n_jobs: int | None) -> float:
    """Of a C-contiguous array of floats."""
    parts = np.empty(-(-values.size // _SQUARES_PER_PIECE))
    work = compiled.load("factors", values.dtype).Squares(values, _SQUARES_PER_PIECE, parts)
    seconds = cost.seconds(streamed=values.nbytes)
    return _total(work, parts, team.threads_for(n_jobs, seconds, native=True))


def _threads(model: Factors, pairs: int, n_jobs: int | None) -> int:
    seconds = pairs * cost.seconds(lookups=1, streamed=model.stranger.nbytes / 4)
    return team.threads_for(n_jobs, seconds, native=True)


def _total(work: team.Native, parts: np.ndarray, threads: int) -> float:
    """Run a loop that fills `parts`, and add them."""
    pieces.loop(work, len(parts), threads)
    return float((pieces.add_in_order(parts[:, None], 1) if len(parts) > 1 else parts).sum())
