"""Principal components: the leading eigenvectors of the covariance matrix."""

import numpy as np


def fit(X: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The variances (count,), largest first, and their axes (count, columns)."""
    centred = X - X.mean(0)
    if len(X) < X.shape[1]:  # the singular vectors are the same axes, without the large matrix
        _, singular, axes = np.linalg.svd(centred, full_matrices=False)
        squares = singular**2
    else:
        squares, vectors = np.linalg.eigh(centred.T @ centred)
        squares, axes = squares[::-1], vectors.T[::-1]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])
    return squares[:count] / (len(X) - 1), (signs[:, None] * axes)[:count]
