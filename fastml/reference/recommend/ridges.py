"""A ridge regression for each row of a sparse matrix.

A row has entries with a column j, a value y and a weight w (1 if there are none). Its coefficients
x and intercept b minimise

    sum(w * (y - offsets[j] - features[j] @ x - b) ** 2) + alpha * x @ x + intercept_alpha * b ** 2

and b is 0 if `intercept_alpha` is None.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np


def solve_ridges(
    matrix: Any, features: np.ndarray, *penalties: Any
) -> tuple[np.ndarray, np.ndarray]:
    """`matrix` is CSR as (starts, columns, values, weights or None). `systems` names the rest."""
    solutions = np.empty((len(matrix[0]) - 1, features.shape[1] + 1), features.dtype)
    for row, (left, right) in enumerate(systems(matrix, features, *penalties)):
        solutions[row] = np.linalg.solve(left, right)
    return solutions[:, :-1], solutions[:, -1]


def improve_ridges(
    matrix: Any, start: Any, steps: int, features: np.ndarray, alpha: float, *others: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Steps of conjugate gradients from `start`, which is coefficients and intercepts.

    After `steps`, a row goes on while it might gain over three times what it has, up to 32 in all.
    The intercept is measured in the unit that gives it the coefficients' penalty.
    """
    solutions, units = np.column_stack(start).astype(float), np.ones(features.shape[1] + 1)
    units[-1] = (alpha / others[1]) ** 0.5 if len(others) > 1 else 0
    for x, (left, right) in zip(solutions, systems(matrix, features, alpha, *others), strict=True):
        direction = residual = units * (right - left @ x)
        step, gained, more = 0, 0.0, True
        while more and step < 32 and (square := residual @ residual):
            step += 1
            more = step < steps or square / alpha > 3 * gained
            image = units * (left @ (units * direction))
            length = square / (direction @ image)
            x += length * units * direction
            gained, residual = gained + length * square, residual - length * image
            direction = residual + residual @ residual / square * direction
    return solutions[:, :-1], solutions[:, -1]


def systems(
    matrix: Any,
    features: np.ndarray,
    alpha: float,
    offsets: np.ndarray | None = None,
    intercept_alpha: float | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each row's normal equations, with the intercept as the last unknown."""
    starts, columns, values, weights = matrix
    constant = np.full(len(features), intercept_alpha is not None, features.dtype)
    features = np.column_stack([features, constant])
    penalty = np.diag([alpha] * (features.shape[1] - 1) + [intercept_alpha or 1])
    targets = values if offsets is None else values - offsets[columns]
    for start, stop in pairwise(starts):
        design = features[columns[start:stop]]
        weighted = design.T if weights is None else design.T * weights[start:stop]
        yield weighted @ design + penalty, weighted @ targets[start:stop]
