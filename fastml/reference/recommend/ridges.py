"""A ridge regression for each row of a sparse matrix.

A row has entries with a column j, a value y and a weight w (1 if there are none). Its coefficients
x and intercept b minimise

    sum(w * (y - offsets[j] - features[j] @ x - b) ** 2) + alpha * x @ x + intercept_alpha * b ** 2

and b is 0 if `intercept_alpha` is None.
"""

from itertools import pairwise
from typing import Any

import numpy as np


def solve_ridges(
    matrix: Any,
    features: np.ndarray,
    alpha: float,
    offsets: np.ndarray | None = None,
    intercept_alpha: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`matrix` is CSR as (starts, columns, values, weights or None)."""
    starts, columns, values, weights = matrix
    constant = np.full(len(features), intercept_alpha is not None, features.dtype)
    features = np.column_stack([features, constant])
    penalty = np.diag([alpha] * (features.shape[1] - 1) + [intercept_alpha or 1])
    targets = values if offsets is None else values - offsets[columns]
    solutions = np.empty((len(starts) - 1, features.shape[1]), features.dtype)
    for row, (start, stop) in enumerate(pairwise(starts)):
        design = features[columns[start:stop]]
        weighted = design.T if weights is None else design.T * weights[start:stop]
        solutions[row] = np.linalg.solve(
            weighted @ design + penalty, weighted @ targets[start:stop]
        )
    return solutions[:, :-1], solutions[:, -1]
