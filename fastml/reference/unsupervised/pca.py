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


def randomized_svd(
    X: np.ndarray, count: int, spare: int, iterations: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """About the largest singular values (count,), and their right vectors as rows.

    Products with A A' turn random vectors towards A's leading left singular vectors. A is then
    projected on them, which leaves a matrix that is small enough to decompose.
    """
    wide = X.shape[0] < X.shape[1]
    A = X.T if wide else X
    basis = np.linalg.qr(A @ rng.normal(size=(A.shape[1], count + spare)).astype(X.dtype))[0]
    for _ in range(iterations):
        basis = np.linalg.qr(A @ np.linalg.qr(A.T @ basis)[0])[0]
    left, singular, right = np.linalg.svd(basis.T @ A, full_matrices=False)
    return singular[:count], ((basis @ left).T if wide else right)[:count]
