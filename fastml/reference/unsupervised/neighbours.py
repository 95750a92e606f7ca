"""Nearest neighbours in Euclidean distance."""

import numpy as np

from fastml.reference.recommend.top_k import top_k


def pair_distances(A: np.ndarray, B: np.ndarray, columns: np.ndarray, scale: float) -> np.ndarray:
    """The squared distance from A[i] to B[columns[i, j]], with differences times `scale`."""
    return np.square((A[:, None].astype(np.float64) - B[columns]) * scale).sum(axis=2)


def sketches(X: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Coordinates along the orthonormal columns of `axes`, and the length of what they leave.

    Two sketches are never further apart than their rows, so they can rule a neighbour out.
    """
    along = X @ axes
    return np.column_stack([along, np.linalg.norm(X - along @ axes.T, axis=1)])


def nearest(A: np.ndarray, B: np.ndarray, k: int) -> np.ndarray:
    """For each row of A, the k nearest rows of B, the nearest first.

    |a - b|^2 = |a|^2 - 2 (a . b - |b|^2 / 2), so the nearest b has the highest bracket.
    """
    centre = B.mean(axis=0)
    A, B = A - centre, B - centre
    return top_k(A, B, k, -np.square(B).sum(axis=1) / 2)[0]
