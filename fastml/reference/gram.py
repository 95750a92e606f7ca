"""The two passes over the rows that least squares needs."""

import numpy as np


def gram(X: np.ndarray, Y: np.ndarray, origin: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The total weight, the sums and the products of [X, Y] - origin, in one matrix."""
    Z = np.column_stack([np.ones(len(X)), np.hstack([X, Y]) - origin])
    return Z.T @ (weights[:, None] * Z)


def residual_sums(
    X: np.ndarray, y: np.ndarray, origin: np.ndarray, weights: np.ndarray, model: np.ndarray
) -> np.ndarray:
    """The weighted products of r = y - [1, X] @ model with [1, X - origin, r]."""
    residuals = y - model[0] - X @ model[1:]
    return (weights * residuals) @ np.column_stack([np.ones(len(X)), X - origin, residuals])
