"""The elastic net by plain coordinate descent."""

import numpy as np


def sweep(gram: np.ndarray, slopes: np.ndarray, coef: np.ndarray, l1: float, l2: float) -> None:
    """Move each weight in turn to the least of the quadratic plus l1 |x| + l2 x² / 2, in place."""
    for j in np.flatnonzero(gram.diagonal() > 0):
        pull = gram[j, j] * coef[j] - slopes[j]
        new = np.sign(pull) * max(abs(pull) - l1, 0) / (gram[j, j] + l2)
        slopes += (new - coef[j]) * gram[j]
        coef[j] = new


def fit(
    X: np.ndarray, y: np.ndarray, alpha: float, l1_ratio: float = 1, tol: float = 1e-4
) -> tuple[np.ndarray, float]:
    """The weights and the intercept, once a sweep moves no weight by `tol` of the largest."""
    centre, level = X.mean(0), y.mean()
    gram = ((X - centre).T @ (X - centre) / len(X)).astype(float)
    slopes, coef = ((level - y) @ (X - centre) / len(X)).astype(float), np.zeros(X.shape[1])
    while True:
        before = coef.copy()
        sweep(gram, slopes, coef, alpha * l1_ratio, alpha * (1 - l1_ratio))
        if np.abs(coef - before).max() <= tol * np.abs(coef).max():
            return coef, level - centre @ coef
