"""Least squares with a ridge penalty: minimise |y - X w - b|^2 + alpha |w|^2."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg


def residual_sums(
    X: np.ndarray, Y: np.ndarray, origin: np.ndarray, weights: np.ndarray, model: np.ndarray
) -> np.ndarray:
    """The weighted products of r = [1, X, Y] @ model with [1, [X, Y] - origin, r]."""
    Z = np.hstack([X, Y])
    residuals = model[0] + Z @ model[1:]
    return (weights * residuals) @ np.column_stack([np.ones(len(X)), Z - origin, residuals])


def fit(X: Any, y: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """The best b makes the residuals sum to zero. What is left is a problem in the centred
    columns Z, whose gradient vanishes where (Z'Z + alpha I) w = Z'y."""
    means, centred = X.mean(0), y - y.mean()
    if sp.issparse(X):  # centring would fill X in, so it is applied to the vectors instead

        def times(w: np.ndarray) -> np.ndarray:
            return X.T @ (X @ w - means @ w) + alpha * w

        normal = LinearOperator((len(means),) * 2, times, dtype=X.dtype)
        coef = cg(normal, X.T @ centred, rtol=1e-4)[0]
    elif len(X) < len(means):  # the same answer, from the smaller matrix
        Z = X - means
        coef = Z.T @ np.linalg.solve(Z @ Z.T + alpha * np.eye(len(X)), centred)
    else:
        Z = X - means
        coef = np.linalg.solve(Z.T @ Z + alpha * np.eye(len(means)), Z.T @ centred)
    return coef, y.mean() - means @ coef


def choose_penalty(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: int) -> float:
    """The penalty with the best mean R^2 on the held-out folds.

    With Z'Z = V diag(values) V', each penalty's answer is V (V'Z'y / (values + alpha)).
    """
    scores = np.zeros(len(alphas))
    for test in np.array_split(np.arange(len(X)), folds):
        X_train, y_train = np.delete(X, test, 0), np.delete(y, test)
        means, level = X_train.mean(0), y_train.mean()
        Z = X_train - means
        values, vectors = np.linalg.eigh((Z.T @ Z).astype(float))
        moments = vectors.T @ (Z.T @ (y_train - level))
        coefs = vectors @ (moments[:, None] / np.add.outer(values, alphas))
        errors = (X[test] - means) @ coefs.astype(X.dtype) + level - y[test, None]
        scores += 1 - np.mean(errors**2, 0) / y[test].var()
    return alphas[int(scores.argmax())]
