"""Gram matrices around a centre."""

import numpy as np


def gram(X: np.ndarray, Y: np.ndarray, origin: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The total weight, the sums and the products of [X, Y] - origin, in one matrix."""
    Z = np.column_stack([np.ones(len(X)), np.hstack([X, Y]) - origin])
    return Z.T @ (weights[:, None] * Z)


def row_products(X: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return (X - centre) @ (X - centre).T


def centred(rows: np.ndarray, shift: np.ndarray, gain: float = 1.0) -> np.ndarray:
    return gain * (rows[:, 1:] - np.outer(rows[:, 0], shift))
