"""The perceptron: a row on the wrong side of a separator is added to it."""

from typing import Any

import numpy as np

from fastml.reference.linear.sgd import Separators, batches, one_vs_rest


def fit(
    X: Any,
    y: np.ndarray,
    epochs: int,
    seed: int | None = 0,
    *,
    margin: float = 0.0,
    fit_intercept: bool = True,
    average: bool = False,
) -> Separators:
    """Weights (models, features) and intercepts (models,) for the class numbers `y`.

    X is dense or CSR. With `seed` None the rows are taken in order.
    """
    signs = one_vs_rest(y).astype(X.dtype)
    weights = np.zeros((signs.shape[1], X.shape[1]), X.dtype)
    intercepts = np.zeros(signs.shape[1], X.dtype)
    weight_sum, intercept_sum = np.zeros(weights.shape), np.zeros(intercepts.shape)

    for (row,), columns, (x,) in batches(X, epochs, seed, size=1):
        mistaken = signs[row] * (weights[:, columns] @ x + intercepts) <= margin
        for model in mistaken.nonzero()[0]:
            weights[model, columns] += signs[row, model] * x
            intercepts[model] += signs[row, model] * fit_intercept
        if average:
            weight_sum += weights
            intercept_sum += intercepts

    if average:
        return weight_sum / (epochs * len(y)), intercept_sum / (epochs * len(y))
    return weights, intercepts


def margins(X: Any, y: np.ndarray, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Each separator's distance to the nearest row; negative if a row is on the wrong side."""
    agreement = one_vs_rest(y) * (X @ weights.T + intercepts)
    return agreement.min(axis=0) / np.linalg.norm(weights, axis=1)
