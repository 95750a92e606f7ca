"""rating = mean + user_bias[user] + item_bias[item] + U[user] @ V[item], and ways to fit it.

With one side fixed, each row of the other is a ridge regression. Alternating least squares solves
the sides in turn, so its objective never rises. Matrices are (starts, columns, values, weights).
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fastml.reference.recommend.ridges import solve_ridges


def predict(model: Any, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    mean, user_bias, item_bias, U, V = model[:5]
    return mean + user_bias[users] + item_bias[items] + np.einsum("ij,ij->i", U[users], V[items])


def sweep(model: Any, by_user: Any, by_item: Any, alpha: float, bias_alpha: float) -> tuple:
    mean, user_bias, _, U = model[:4]
    V, item_bias = solve_ridges(by_item, U, alpha, mean + user_bias, bias_alpha)
    U, user_bias = solve_ridges(by_user, V, alpha, mean + item_bias, bias_alpha)
    return mean, user_bias, item_bias, U, V


def solve_implicit(counts: Any, fixed: np.ndarray, alpha: float, confidence: float) -> np.ndarray:
    """One side's factors, where every cell aims at count > 0 with weight 1 + confidence * |count|.

    The empty cells are the same for all rows, so a row only corrects for its own counts.
    """
    starts, columns, values = counts[:3]
    if_empty = fixed.T @ fixed + alpha * np.eye(fixed.shape[1], dtype=fixed.dtype)
    solved = np.empty((len(starts) - 1, fixed.shape[1]), fixed.dtype)
    for row, (start, stop) in enumerate(pairwise(starts)):
        design, extra = fixed[columns[start:stop]], confidence * abs(values[start:stop])
        aims = (1 + extra) * (values[start:stop] > 0)
        solved[row] = np.linalg.solve(if_empty + design.T * extra @ design, aims @ design)
    return solved


def descend(users: Any, items: Any, *rows: np.ndarray) -> None:
    """A gradient step for each of the rows (user, item, rating less the mean, weight), in place.

    A side is (factors, scalars). A row of scalars has the bias, the step size, and the shares of
    the factors and the bias that the penalty leaves after a step. The error is the one that would
    remain after the step, to first order, so that no step size overshoots.
    """
    for user, item, rating, weight in zip(*rows, strict=True):
        u, v = users[0][user].copy(), items[0][item].copy()
        of_user, of_item = users[1][user], items[1][item]
        slope = of_user[1] * (1 + v @ v) + of_item[1] * (1 + u @ u)
        error = weight * (rating - of_user[0] - of_item[0] - u @ v) / (1 + weight * slope)
        for own, other, scalars in ((users[0][user], v, of_user), (items[0][item], u, of_item)):
            bias, step, factors_keep, bias_keeps = scalars
            own[:] = (own + step * error * other) * factors_keep
            scalars[0] = (bias + step * error) * bias_keeps
